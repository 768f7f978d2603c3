//! Whether a change can affect a server. It can, unless each changed file is known to be inert or to
//! belong elsewhere, and the server neither imports nor names it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Rules, is_source};

use super::Base;
use super::kinds::{
    ending, is_dependency_file, is_document, is_for_people, is_inert, is_same_language, is_test,
    name,
};
use super::reach::Reach;
use crate::manifest::Manifest;

/// The start command and the variables of the server in a folder, unless they cannot be told.
pub(crate) type StartOf<'a> = &'a dyn Fn(&Path) -> Option<String>;

impl Base {
    /// For each of the servers, whose `parts` are relative to the scanned folder.
    pub(super) fn touched(&self, parts: &[Part], start_of: StartOf, rules: &Rules) -> Vec<bool> {
        let servers: Vec<_> = parts.iter().map(|part| part.beneath(&self.top)).collect();
        let reach = |(part, own): (&Part, &Part)| {
            let (folder, own) = (part.folder.clone(), own.clone());
            LazyCell::new(move || Some(self.imports.reach(&own, &start_of(&folder)?, rules)))
        };
        let reaches: Vec<_> = parts.iter().zip(&servers).map(reach).collect();
        self.servers.replace(servers.iter().map(|own| own.folder.clone()).collect());
        let is_imported =
            |path: &Path| reaches.iter().flat_map(|it| &**it).any(|it| it.read.contains(path));
        let is_touched = |(own, reach): (&Part, &LazyCell<Option<Reach>, _>)| {
            let is_own = |path: &PathBuf| {
                path.strip_prefix(&own.folder).is_ok_and(|it| own.holds(path) && !is_inert(it))
                    || own.folder.starts_with(path)
            };
            self.changed.iter().any(is_own)
                || !self.changed.is_empty()
                    && (**reach).as_ref().is_none_or(|reach| {
                        reach.is_partial || self.affects(own, reach, &is_imported)
                    })
        };
        servers.iter().zip(&reaches).map(is_touched).collect()
    }

    /// Through a file that is not the server's own, or that is a document of its own.
    fn affects(&self, own: &Part, reach: &Reach, is_imported: &dyn Fn(&Path) -> bool) -> bool {
        let root = &self.git.root;
        let runs_generated = reach.read.iter().any(|file| self.is_ignored(file));
        let dependencies = LazyCell::new(|| self.dependencies(own, reach));
        self.changed.iter().any(|path| {
            let shared = path.ancestors().find(|it| own.folder.starts_with(it));
            let way = path.strip_prefix(shared.unwrap_or(Path::new(""))).unwrap_or(path);
            let is_linked = |link: &PathBuf| path.starts_with(link) || link.starts_with(path);
            if reach.read.iter().chain(&reach.linked).any(is_linked) {
                return true;
            }
            if is_inert(way) || is_document(way) {
                return is_loaded_document(path, way, own, reach);
            }
            // An import of what is gone resolves to nothing, so only its words are left.
            let is_gone = is_source(&name(path)) && !root.join(path).exists();
            let is_named = |part: &Path| {
                reach.names(part) || is_gone && reach.text.contains(&*part.to_string_lossy())
            };
            let has_named = |way: &Path| way.iter().any(|part| is_named(part.as_ref()));
            match self.home_of(path, own) {
                Some(home) => {
                    let is_generator = runs_generated && !self.is_server(home);
                    is_generator
                        || is_named(name(home).as_ref())
                        || reach.read.iter().any(|file| file.starts_with(home))
                        || Manifest::read(&root.join(home)).name().is_some_and(|name| {
                            dependencies.iter().any(|manifest| manifest.depends_on(name))
                        })
                }
                None if runs_generated || has_named(way) || has_named(&way.with_extension("")) => {
                    true
                }
                None if is_test(way) => false,
                None if is_source(&name(path)) => {
                    reach.read.iter().any(|file| is_same_language(file, path)) && !is_imported(path)
                }
                None => true,
            }
        })
    }

    /// The other server or package whose own the file is. One around the server does not count.
    fn home_of<'a>(&self, path: &'a Path, own: &Part) -> Option<&'a Path> {
        let mut apart = path.ancestors().skip(1).take_while(|it| !own.folder.starts_with(it));
        apart.find(|folder| {
            let manifest = LazyCell::new(|| Manifest::read(&self.git.root.join(folder)));
            self.is_server(folder) || manifest.name().is_some() || manifest.go_module.is_some()
        })
    }

    fn is_server(&self, folder: &Path) -> bool {
        self.servers.borrow().contains(folder)
    }

    /// Whether the file is in the folder of a server beside this one.
    pub(super) fn is_a_neighbours(&self, path: &Path, own: &Part) -> bool {
        self.home_of(path, own).is_some_and(|home| self.is_server(home))
    }

    /// The manifests of the server, and of the packages whose code it imports.
    fn dependencies(&self, own: &Part, reach: &Reach) -> Vec<Manifest> {
        let foreign = reach.read.iter().filter(|file| !own.holds(file));
        let folders: BTreeSet<_> = foreign.filter_map(|file| file.parent()).collect();
        let homes =
            folders.into_iter().filter_map(|it| Some(self.home_of(&it.join("_"), own)?.to_owned()));
        let homes: BTreeSet<_> = homes.chain([own.folder.clone()]).collect();
        homes.iter().map(|home| Manifest::read(&self.git.root.join(home))).collect()
    }

    /// Whether the change alters what is installed for the server in `folder`.
    pub fn changes_dependencies(&self, folder: &Path) -> bool {
        let is_above = |path: &&PathBuf| path.parent().is_some_and(|at| folder.starts_with(at));
        self.changed.iter().filter(is_above).any(|path| is_dependency_file(path))
    }
}

/// Whether the server names a document, its folder, or its kind. `way` leads to it from the nearest
/// folder that also holds the server.
fn is_loaded_document(path: &Path, way: &Path, own: &Part, reach: &Reach) -> bool {
    let folder = way.parent().unwrap_or(way);
    let is_beside_code =
        || reach.read.iter().any(|it| !own.holds(it) && it.parent() == path.parent());
    let is_near = own.holds(path) || folder == Path::new("") || is_beside_code();
    let is_in_named_folder = folder.iter().any(|part| reach.names(part));
    let kind = format!(".{}", ending(path));
    let is_of_named_kind = kind != "." && (reach.names(&kind) || reach.names(format!("*{kind}")));
    let is_named = reach.text.contains(&name(path)) || reach.names(name(&path.with_extension("")));
    is_named && (is_near || is_in_named_folder)
        || !is_for_people(path) && (is_in_named_folder || is_near && is_of_named_kind)
}
