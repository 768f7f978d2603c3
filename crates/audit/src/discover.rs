//! Finds each server beneath a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Survey};

use crate::config;
use crate::prepare::manifest::Manifest;

/// Folders that are inside a project, and so never a server's own.
const INNER: [&str; 8] = ["src", "lib", "source", "internal", "pkg", "cmd", "dist", "build"];

const MODULE_SETTINGS: [&str; 2] = ["type", "sideEffects"];

/// The servers' folders, relative to `top`. None is found where only a closer look would tell.
pub(crate) fn folders(top: &Path, survey: &Survey) -> BTreeSet<PathBuf> {
    let projects = Projects::new(top, survey);
    let creators = || survey.creators.iter().map(Path::new);
    let homes: BTreeSet<_> = creators().map(|file| projects.home_of(file)).collect();
    // A lone server's tools may stand beside its folder, and import it.
    let home = |file: &Path| {
        let project = projects.folder_of(file);
        let is_stray = |user: &String| {
            let user = Path::new(user);
            projects.folder_of(user) == project && !homes.iter().any(|home| user.starts_with(home))
        };
        let is_alone = homes.iter().filter(|home| projects.folder_of(home) == project).count() == 1;
        let is_spread = is_alone && survey.sdk_users.iter().any(is_stray);
        if is_spread { project.to_owned() } else { projects.home_of(file) }
    };
    let mut found: BTreeSet<_> = creators().map(home).collect();
    let (creating, mut libraries) = (found.clone(), Vec::new());
    for (folder, manifest) in &projects.all {
        let has_sdk_user =
            survey.sdk_users.iter().any(|file| projects.folder_of(Path::new(file)) == folder);
        let wraps_server = projects.all.iter().any(|(other, library)| {
            creating.contains(other) && library.name().is_some_and(|name| manifest.depends_on(name))
        });
        let holds_server = creating.iter().any(|inner| inner.starts_with(folder));
        let is_nested = *folder != Path::new("");
        let holds = |name: &str| top.join(folder).join(name).is_file();
        // The config that `harden` writes is for the server elsewhere.
        let is_from_harden = || holds("profile.json") && holds("seccomp.json");
        let is_marked = is_nested && holds(config::FILE_NAME) && !is_from_harden()
            || manifest.is_registry_entry();
        // Its tools are in a dependency. One that uses an SDK and creates no server is a client.
        let is_launcher = manifest.has_program() && manifest.says_server() && !has_sdk_user;
        if !holds_server && (is_marked || is_launcher || wraps_server && manifest.has_program()) {
            found.insert(folder.clone());
        } else if !manifest.has_program() && !is_marked {
            libraries.extend(manifest.name().map(|name| (folder, name)));
        }
    }
    // A library that makes servers for others is audited through them.
    for (library, name) in libraries {
        let mut users = projects.all.iter().filter(|(_, user)| user.has_program());
        if users.any(|(folder, user)| found.contains(folder) && user.depends_on(name)) {
            found.remove(library);
        }
    }
    found
}

/// Each server's files: those in its folder, less those of the servers inside it.
pub(crate) fn parts(folders: &BTreeSet<PathBuf>) -> Vec<Part> {
    let part = |folder: &PathBuf| {
        let inner = folders.iter().filter(|other| *other != folder && other.starts_with(folder));
        Part { folder: folder.clone(), apart: inner.cloned().collect() }
    };
    folders.iter().map(part).collect()
}

/// The folders that have a manifest or a config.
struct Projects<'a> {
    top: &'a Path,
    all: Vec<(PathBuf, Manifest)>,
}

impl<'a> Projects<'a> {
    fn new(top: &'a Path, survey: &Survey) -> Self {
        let folders = survey.manifests.iter().filter_map(|file| Path::new(file).parent());
        let folders: BTreeSet<_> = folders.collect();
        let read = |folder: &Path| (folder.to_owned(), Manifest::read(&top.join(folder)));
        // A package.json may be there only to say what kind of modules its folder holds.
        let is_project = |(_, manifest): &(PathBuf, Manifest)| {
            manifest.package.as_object().is_none_or(|fields| {
                fields.keys().any(|key| !MODULE_SETTINGS.contains(&key.as_str()))
            })
        };
        Self { top, all: folders.into_iter().map(read).filter(is_project).collect() }
    }

    fn nearest(&self, file: &Path) -> Option<&(PathBuf, Manifest)> {
        self.all.iter().rev().find(|(folder, _)| file.starts_with(folder))
    }

    fn folder_of(&self, file: &Path) -> &Path {
        self.nearest(file).map_or(Path::new(""), |(folder, _)| folder)
    }

    /// A project with a program is one server. Any other may hold one in each of its folders.
    fn home_of(&self, file: &Path) -> PathBuf {
        let mut home = match self.nearest(file) {
            Some((folder, manifest)) if manifest.has_program() || manifest.is_compiled() => {
                return folder.clone();
            }
            Some((folder, _)) => folder.clone(),
            None => PathBuf::new(),
        };
        let below = file.parent().and_then(|folder| folder.strip_prefix(&home).ok());
        for name in below.into_iter().flatten() {
            let is_package = self.top.join(&home).join(name).join("__init__.py").is_file();
            if is_package || INNER.iter().any(|inner| name == *inner) {
                break;
            }
            home.push(name);
        }
        home
    }
}
