//! Python imports. The search path is the server's to change, so it is worked out from what the
//! server names.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::super::disk::{Disk, ancestors, join, parent};
use super::super::select::Selection;
use super::naming::{named_folders, names_in};
use super::{Importer, Target, namespace_key};

const SEARCH_PATH: [&str; 4] = ["sys.path", "from sys import", "addsitedir", "PYTHONPATH"];

pub(super) struct Modules<'a> {
    disk: &'a Disk,
    /// The folders that the server's own code and manifests put on the search path.
    added: Vec<String>,
    /// The folders that hold a top-level package.
    roots: Vec<String>,
    packages: BTreeSet<String>,
    /// Every folder that holds a Python file, and those above it.
    folders: BTreeSet<String>,
    /// The Python files that are not the server's own.
    outside: Vec<&'a str>,
}

impl<'a> Modules<'a> {
    /// `linked` holds the folders of the server's dependencies by path.
    pub(super) fn new(
        disk: &'a Disk,
        selection: &'a Selection,
        own: &str,
        linked: &[String],
    ) -> Self {
        let is_python = |path: &&String| path.ends_with(".py");
        let files = || selection.sources.iter().chain(&selection.outside).filter(is_python);
        let markers = || files().filter(|path| path.ends_with("__init__.py"));
        let packages: BTreeSet<_> = markers().map(|path| parent(path).to_owned()).collect();
        // The server's own come first, since its neighbours may have packages of the same names.
        let holders = markers().map(|path| parent(parent(path)));
        let holders = holders.filter(|holder| !packages.contains(*holder)).chain(["src"]);
        let layouts =
            |folder: &str| ["", "src"].map(|inner| join(folder, inner)).into_iter().flatten();
        let projects = selection.manifests.iter().filter(|path| path.ends_with("pyproject.toml"));
        let projects = projects.flat_map(|path| layouts(parent(path)));
        let roots = distinct(holders.map(str::to_owned).chain(projects));
        let folders = files().flat_map(|path| ancestors(path)).map(str::to_owned).collect();
        let outside = selection.outside.iter().filter(is_python).map(String::as_str).collect();
        let modules = Self { disk, added: Vec::new(), roots, packages, folders, outside };

        let config = join(own, "mcpgate.toml");
        let setters: Vec<_> = selection.sources.iter().filter(is_python).chain(&config).collect();
        let added = |path: &&String| Some(modules.added_by(path, &disk.read_text(path)?));
        let added: Vec<_> = setters.par_iter().filter_map(added).flatten().collect();
        // A dependency does not hide a package of the server's own.
        let own_layouts = layouts(own).filter(|_| !linked.is_empty());
        let linked = linked.iter().flat_map(|folder| layouts(folder));
        Self { added: distinct(added.into_iter().chain(own_layouts).chain(linked)), ..modules }
    }

    /// The folders that a file names as it extends the search path.
    fn added_by(&self, path: &str, text: &str) -> Vec<String> {
        // The search from the end is many times slower, and nearly always in vain.
        let marks = SEARCH_PATH.iter().filter(|mark| text.contains(**mark));
        let Some(end) = marks.filter_map(|mark| Some(text.rfind(mark)? + mark.len())).max() else {
            return Vec::new();
        };
        let setup = &text[..text[end..]
            .find("\nfrom ")
            .into_iter()
            .chain(text[end..].find("\nimport "))
            .min()
            .map_or(text.len(), |next| end + next)];
        let names: BTreeSet<_> = names_in(setup, true).collect();
        let is_named =
            |folder: &&String| names.contains(folder.rsplit('/').next().unwrap_or_default());
        let mut found = named_folders(self.disk, path, &names);
        found.extend(self.folders.iter().filter(is_named).cloned());
        found
    }

    pub(super) fn resolve(&self, importer: &Importer, specifier: &str) -> Option<Target> {
        let from = importer.path;
        let dotted = specifier.trim_start_matches('.');
        let module = dotted.replace('.', "/");
        if let Some(levels) = (specifier.len() - dotted.len()).checked_sub(1) {
            return self.module(ancestors(from).nth(levels)?, &module, true);
        }
        let is_root = |folder: &&str| folder.is_empty() || !self.packages.contains(*folder);
        let own = importer.search_path.get_or_init(|| self.added_by(from, importer.text));
        let added = own.iter().chain(&self.added).map(String::as_str);
        let certain = ancestors(from).filter(is_root).chain(added);
        // A bare folder loses to a module anywhere on the search path.
        let found = certain.filter_map(|root| self.module(root, &module, false));
        let found = found.min_by_key(|target| target.files.is_empty());
        let found =
            found.or_else(|| self.roots.iter().find_map(|it| self.module(it, &module, false)));
        // A script that is named like a library means the library. A package may import from itself.
        let is_other = |file: &String| file != from || from.ends_with("__init__.py");
        let found = found.filter(|target| target.files.last().is_none_or(is_other));
        let found = found.or_else(|| self.in_root_package(&module));
        if found.as_ref().is_some_and(|target| !target.files.is_empty()) {
            return found;
        }
        self.elsewhere(importer, specifier, &module).or(found)
    }

    /// The root may itself be the package, imported by its folder's name.
    fn in_root_package(&self, module: &str) -> Option<Target> {
        let rest = module.strip_prefix(self.disk.root.file_name()?.to_str()?)?;
        let is_own = self.packages.contains("") && (rest.is_empty() || rest.starts_with('/'));
        is_own.then(|| self.module("", rest, true))?
    }

    /// The search path may be set where it cannot be seen. A module of the repository is taken for
    /// the one meant, and not for a library's namesake, if it defines what the importer takes from it.
    fn elsewhere(&self, importer: &Importer, specifier: &str, module: &str) -> Option<Target> {
        let (ending, prefix) = (format!("/{module}.py"), format!("{specifier}."));
        let defines_a_used_name = |text: String| {
            let definitions = text.lines().filter_map(|line| {
                let rest =
                    ["def ", "async def ", "class "].iter().find_map(|it| line.strip_prefix(it));
                rest.and_then(|rest| rest.split(['(', ':']).next())
                    .or(line.split_once(" = ").map(|it| it.0))
            });
            let is_wildcard = importer.text.contains(&format!("from {specifier} import *"));
            let alias = importer.text.split_once(&format!("import {specifier} as "));
            let alias =
                alias.and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or(specifier);
            { definitions }.any(|name| {
                importer.unit.imports.iter().any(|it| it.strip_prefix(&prefix) == Some(name))
                    || importer.text.contains(&format!("{alias}.{name}"))
                    || is_wildcard && importer.text.contains(&format!("{name}("))
            })
        };
        self.outside.iter().filter(|path| **path != importer.path).find_map(|path| {
            let root = path.strip_suffix(&ending)?;
            self.disk
                .read_text(path)
                .is_some_and(defines_a_used_name)
                .then(|| self.module(root, module, false))?
        })
    }

    /// Importing a module also runs each package on the way to it.
    fn module(&self, root: &str, module: &str, is_relative: bool) -> Option<Target> {
        let path = join(root, module)?;
        let marker = |folder: &str| self.disk.file(join(folder, "__init__.py")?);
        let Some(file) = self.disk.file(format!("{path}.py")).or_else(|| marker(&path)) else {
            let folder = self.disk.folder(&path)?;
            // A folder without a marker loses to an installed package of the same name.
            let is_package = is_relative
                || module.contains('/')
                || self.roots.contains(&folder)
                || self.disk.list(&folder).iter().any(|file| file.ends_with(".py"));
            return is_package.then(|| Target { key: format!("py:{folder}"), files: Vec::new() });
        };
        let packages = ancestors(&path).take_while(|folder| folder.len() > root.len());
        let files = packages.filter_map(marker).chain([file.clone()]).collect();
        Some(Target { key: namespace_key(&file), files })
    }
}

/// In a folder that is on the search path.
pub(super) fn installed(disk: &Disk, from: &str, specifier: &str) -> Option<Target> {
    let (added, roots, packages, folders, outside) = Default::default();
    let (modules, dotted) = (
        Modules { disk, added, roots, packages, folders, outside },
        specifier.trim_start_matches('.'),
    );
    let root = (specifier.len() - dotted.len())
        .checked_sub(1)
        .map_or(Some(""), |up| ancestors(from).nth(up));
    modules.module(root?, &dotted.replace('.', "/"), true)
}

fn distinct(folders: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    folders.filter(|folder| seen.insert(folder.clone())).collect()
}
