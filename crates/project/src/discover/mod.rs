//! Finds each server beneath a folder.

mod unaudited;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Rules, Survey, UnreadServer, creates_server, is_source};

pub(crate) use self::unaudited::Unaudited;
pub use self::unaudited::unaudited;
use crate::files::{self, CONFIG_FILE};
use crate::manifest::Manifest;

/// Folders that are inside a project, and so never a server's own.
const INNER: [&str; 8] = ["src", "lib", "source", "internal", "pkg", "cmd", "dist", "build"];

const INSTALLED: [&str; 4] = ["node_modules", "site-packages", ".venv", "venv"];

const MODULE_SETTINGS: [&str; 2] = ["type", "sideEffects"];

/// How the user wants servers to be looked for.
pub struct Search<'a> {
    pub rules: &'a Rules,
    /// A start command makes the folder one server, whatever is in it.
    pub is_named: bool,
    /// Folders whose servers are not audited.
    pub exclude: &'a [PathBuf],
    /// Each client's config in a folder, with a path that it runs a server from. Both are relative.
    pub started_in: fn(&Path) -> Vec<(PathBuf, PathBuf)>,
}

impl Search<'_> {
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|excluded| path.starts_with(excluded))
    }

    /// Relative to `top`. Where none is recognised, `top` itself may be one.
    pub fn server_folders(
        &self,
        top: &Path,
        survey: &Survey,
        may_be_server: impl FnOnce() -> bool,
    ) -> BTreeSet<PathBuf> {
        let whole = BTreeSet::from([PathBuf::new()]);
        if self.is_named {
            return whole;
        }
        let mut folders = folders(top, survey, self);
        if folders.is_empty() && may_be_server() {
            return whole;
        }
        folders.retain(|folder| !self.excludes(folder));
        folders
    }
}

/// None is found where only a closer look would tell.
fn folders(top: &Path, survey: &Survey, search: &Search) -> BTreeSet<PathBuf> {
    let rules = search.rules;
    let projects = Projects::new(top, survey);
    let tests = projects.tests(survey, rules);
    let is_test = |file: &Path| tests.contains(projects.folder_of(file));
    let creators = || survey.creators.iter().map(Path::new).filter(|file| !is_test(file));
    let homes: BTreeSet<_> = creators().map(|file| projects.home_of(file)).collect();
    // A lone server's tools may stand beside its folder, and import it.
    let home = |file: &Path| {
        let project = projects.folder_of(file);
        let is_outside = |user: &String| {
            let is_own_server =
                survey.unread_servers.iter().any(|it| it.path == *user && !it.may_be_library);
            let user = Path::new(user);
            projects.folder_of(user) == project
                && !is_own_server
                && !homes.iter().any(|home| user.starts_with(home))
        };
        let is_alone = homes.iter().filter(|home| projects.folder_of(home) == project).count() == 1;
        let is_spread = is_alone && survey.sdk_users.iter().any(is_outside);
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
        let is_marked =
            is_nested && holds(CONFIG_FILE) && !is_from_harden() || manifest.is_registry_entry();
        // The server has moved, and left its manifest behind.
        let is_left_over = || {
            let mut servers = projects.all.iter().filter(|(other, _)| creating.contains(other));
            servers.any(|(_, server)| server.name().is_some() && server.name() == manifest.name())
                && !survey.sources.iter().any(|file| Path::new(file).starts_with(folder))
        };
        // Its tools are in a dependency. One that uses an SDK and creates no server is a client.
        let is_launcher = manifest.says_server()
            && !has_sdk_user
            && (creating.is_empty()
                || manifest.is_built_as_server() && !is_left_over()
                || manifest
                    .entry_files()
                    .iter()
                    .any(|it| makes_server(top, &folder.join(it), rules)));
        let runs_server =
            manifest.has_program() && (is_launcher || wraps_server) && !tests.contains(&**folder);
        if !holds_server && (is_marked || runs_server) {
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
    for unread_server in &survey.unread_servers {
        let file = Path::new(&unread_server.path);
        let home = match &unread_server.project {
            _ if is_source(&unread_server.path) => projects.home_of(file),
            Some(project) => project.into(),
            None => own_folder(top, PathBuf::new(), file),
        };
        let is_held = holder(&found, file)
            .is_some_and(|folder| !creating.contains(folder) || folder.starts_with(&home));
        if !is_held && !is_test(file) && !is_library(top, unread_server, &survey.creators) {
            // A lone server is started by the manifest at the top.
            let is_lone = found.is_empty() && survey.unread_servers.len() == 1;
            found.insert(if is_lone && Manifest::read(top).has_code() {
                PathBuf::new()
            } else {
                home
            });
        }
    }
    for (_, path) in (search.started_in)(top) {
        let name = files::slashed(&path);
        let was_searched = survey.sources.iter().any(|file| Path::new(file).starts_with(&path))
            && !survey.set_aside.iter().any(|file| Path::new(file).starts_with(&path))
            || survey.unread_servers.iter().any(|unread_server| unread_server.path == name);
        if is_installed(&path) || was_searched && holder(&found, &path).is_some() {
            continue;
        }
        let home = home_apart(top, &path);
        let holds_server = || {
            let inner = mcpgate_core_analysis::survey(&top.join(&home), rules);
            !inner.creators.is_empty() || !inner.unread_servers.is_empty()
        };
        let is_above_others = found.iter().any(|folder| folder.starts_with(&home));
        if makes_server(top, &path, rules) || !is_above_others && holds_server() {
            found.insert(home);
        }
    }
    found
}

/// Whether the file makes a server, be it one that the analysis cannot read.
pub(crate) fn makes_server(top: &Path, file: &Path, rules: &Rules) -> bool {
    let name = files::slashed(file);
    (is_source(&name) || rules.may_be_other_server(&name))
        && files::read_beneath(top, file).is_ok_and(|text| is_server_text(&name, &text, rules))
}

pub(crate) fn is_server_text(path: &str, text: &str, rules: &Rules) -> bool {
    creates_server(path, text, rules) || rules.other_server(path, text).is_some()
}

pub(crate) fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| INSTALLED.iter().any(|name| part == *name))
}

/// The innermost of the folders that holds the file.
pub(crate) fn holder<'f>(folders: &'f BTreeSet<PathBuf>, file: &Path) -> Option<&'f PathBuf> {
    folders.iter().rfind(|folder| file.starts_with(folder))
}

/// The folder of a server in a place that is not searched, such as a hidden folder.
pub(crate) fn home_apart(top: &Path, path: &Path) -> PathBuf {
    if top.join(path).is_dir() {
        return path.to_owned();
    }
    let mut above = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
    let project = above.find(|folder| Manifest::read(&top.join(folder)).has_code());
    own_folder(top, project.unwrap_or(Path::new("")).to_owned(), path)
}

/// From `home` down towards the file, as far as the folders are not a project's inner ones.
fn own_folder(top: &Path, mut home: PathBuf, file: &Path) -> PathBuf {
    let below = file.parent().and_then(|folder| folder.strip_prefix(&home).ok());
    for name in below.into_iter().flatten() {
        let is_package = top.join(&home).join(name).join("__init__.py").is_file();
        if is_package || INNER.iter().any(|inner| name == *inner) {
            break;
        }
        home.push(name);
    }
    home
}

/// Each server's files: those in its folder, less those of the servers inside it.
pub fn parts(folders: &BTreeSet<PathBuf>) -> Vec<Part> {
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

    /// The private packages that test or evaluate a server which is elsewhere.
    fn tests(&self, survey: &Survey, rules: &Rules) -> BTreeSet<&Path> {
        let homes: BTreeSet<_> =
            survey.creators.iter().map(|file| self.folder_of(Path::new(file))).collect();
        let is_test = |(folder, manifest): &&(PathBuf, Manifest)| {
            let mut names = manifest.name().into_iter().chain(folder.to_str());
            let ships_server = homes.contains(&**folder)
                && manifest.node_program().or(manifest.python_script()).is_some();
            manifest.is_private() && !ships_server && names.any(|name| rules.is_test_package(name))
        };
        let tests: BTreeSet<_> = self.all.iter().filter(is_test).map(|(it, _)| &**it).collect();
        if homes.is_subset(&tests) { BTreeSet::new() } else { tests }
    }

    fn nearest(&self, file: &Path) -> Option<&(PathBuf, Manifest)> {
        self.all.iter().rev().find(|(folder, _)| file.starts_with(folder))
    }

    fn folder_of(&self, file: &Path) -> &Path {
        self.nearest(file).map_or(Path::new(""), |(folder, _)| folder)
    }

    /// A project with a program is one server. Any other may hold one in each of its folders.
    fn home_of(&self, file: &Path) -> PathBuf {
        match self.nearest(file) {
            Some((folder, manifest)) if manifest.has_program() || manifest.is_compiled() => {
                folder.clone()
            }
            _ => own_folder(self.top, self.folder_of(file).to_owned(), file),
        }
    }
}

/// Whether it is a module that one of `users` is built on.
pub(crate) fn is_library(top: &Path, unread_server: &UnreadServer, users: &[String]) -> bool {
    let file = Path::new(&unread_server.path);
    let stem = file.with_extension("");
    let is_index = ["index", "__init__", "mod", "lib"].iter().any(|name| stem.ends_with(name));
    // Go imports folders, as the others do for an index.
    let is_go = unread_server.path.ends_with(".go");
    let module = if is_go || is_index { file.parent() } else { Some(&*stem) };
    let module = module.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let imports = |line: &str| {
        !module.is_empty()
            && (is_go
                || ["import", "from", "require", "mod ", "use "].iter().any(|it| line.contains(it)))
            && line
                .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
                .any(|it| it == module)
    };
    let is_user = |user: &String| {
        is_go && Path::new(user).parent() == file.parent()
            || files::read_beneath(top, user).is_ok_and(|text| text.lines().any(imports))
    };
    unread_server.may_be_library
        && is_source(&unread_server.path)
        && users.iter().filter(|user| **user != unread_server.path).any(is_user)
}
