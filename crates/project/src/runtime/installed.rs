//! Shows a jail the programs that an install fetched or chose.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpgate_model::Plant;
use mcpgate_sandbox::{Mount, MountMode};

use super::Runtimes;
use crate::cache::Installed;

/// In the jail. Each fetched program has a folder here.
pub(crate) const TOOLS: &str = "/srv/tools";
const LINKS: &str = "/srv/tools/bin";

fn add_new<T: PartialEq>(own: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !own.contains(&item) {
            own.push(item);
        }
    }
}

impl Runtimes {
    /// Adds all that `other` has. On `PATH`, it comes after what is there.
    pub(crate) fn merge(&mut self, other: Self) {
        add_new(&mut self.shown, other.shown);
        add_new(&mut self.links, other.links);
        add_new(&mut self.covers, other.covers);
        add_new(&mut self.path, other.path);
        // A chosen program wins over the copies that lie beside another.
        self.path.sort_by_key(|folder| folder != Path::new(LINKS));
        self.has_python |= other.has_python;
        self.user_packages = self.user_packages.take().or(other.user_packages);
        self.variables.extend(other.variables);
        self.held.extend(other.held);
    }

    pub(crate) fn hold(&mut self, installed: impl Into<Arc<Installed>>) {
        self.held.push(installed.into());
    }

    pub(crate) fn add_cached(&mut self, installed: Installed, target: &Path) {
        let (source, target) = (installed.path().to_owned(), target.to_owned());
        add_new(&mut self.covers, vec![Mount { source, target, mode: MountMode::ReadOnly }]);
        self.hold(installed);
    }

    /// Has `name` on `PATH` lead to a file in the jail.
    pub(crate) fn add_link(&mut self, name: &str, file: &Path) {
        let mut added = Self { path: vec![LINKS.into()], ..Self::default() };
        added.link(&Path::new(LINKS).join(name), file);
        self.merge(added);
    }

    pub(crate) fn has_link(&self, name: &str) -> bool {
        let is_named = |path: &String| *path == format!("{LINKS}/{name}");
        self.links.iter().any(|link| matches!(link, Plant::Link { path, .. } if is_named(path)))
    }

    pub fn sets(&self, variable: &str) -> bool {
        self.variables.contains_key(variable)
    }

    /// The host's folders that it shows.
    pub(crate) fn shown(&self) -> &[PathBuf] {
        &self.shown
    }

    pub(crate) fn set(&mut self, variables: &[(&str, &str)]) {
        self.variables.extend(variables.iter().map(|&(name, it)| (name.into(), it.into())));
    }
}
