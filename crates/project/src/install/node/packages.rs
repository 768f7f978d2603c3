//! A project's own Node packages, and which of them a server needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mcpgate_model::Gap;
use serde_json::Value;

use crate::files;
use crate::install::staged::unreadable;
use crate::manifest::parse;
use crate::workspace::{Ecosystem, Workspace};

pub(super) const DEPENDENCY_TABLES: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];

/// Each manifest by its folder: the root's, the members', and those of dependencies by path.
#[derive(Clone)]
pub(super) struct Packages {
    pub(super) manifests: BTreeMap<PathBuf, Value>,
    /// The members' folders, by name.
    pub(super) members: BTreeMap<String, PathBuf>,
    /// The files and folders that dependencies name by path.
    pub(super) named_paths: BTreeSet<PathBuf>,
}

impl Packages {
    pub(super) fn read(project: &Path, root: &Path) -> Result<Self, Gap> {
        let workspace = Workspace::at(root, Ecosystem::Node);
        let is_member = |folder: &PathBuf| workspace.as_ref().is_some_and(|it| it.has(folder));
        let manifests = files::own_files(root).filter(|file| file.file_name() == "package.json");
        let folders = manifests.filter_map(|file| Some(file.path().parent()?.to_owned()));
        let mut pending: Vec<_> = folders.filter(is_member).chain([root.to_owned()]).collect();
        let (mut manifests, mut members) = (BTreeMap::new(), BTreeMap::new());
        let mut named_paths = BTreeSet::new();
        while let Some(folder) = pending.pop() {
            let name = folder.strip_prefix(project).unwrap_or(&folder).join("package.json");
            let manifest = parse(&folder, "package.json").map_err(|it| unreadable(&name, it))?;
            if let Some(name) = manifest["name"].as_str().filter(|_| is_member(&folder)) {
                members.insert(name.to_owned(), folder.clone());
            }
            let settings = parse(&folder, "pnpm-workspace.yaml").unwrap_or_default();
            let replaced = [&manifest, &manifest["pnpm"], &settings].map(|it| &it["overrides"]);
            let replaced =
                replaced.into_iter().chain([&manifest["resolutions"]]).filter_map(Value::as_object);
            let replaced = replaced.flat_map(|table| table.values()).filter_map(Value::as_str);
            for version in dependencies(&manifest).map(|(_, version)| version).chain(replaced) {
                let path = named_path(&folder, version).filter(|it| it.starts_with(project));
                pending.extend(path.filter(|it| named_paths.insert(it.clone()) && it.is_dir()));
            }
            manifests.insert(folder, manifest);
        }
        manifests.retain(|_, manifest| manifest.is_object());
        Ok(Self { manifests, members, named_paths })
    }

    pub(super) fn manifest(&self, folder: &Path) -> &Value {
        self.manifests.get(folder).unwrap_or(&Value::Null)
    }

    /// The same packages, of which only those that `folders` need keep their dependencies.
    pub(super) fn only_for(&self, folders: &[&Path]) -> Self {
        let needed: Vec<_> = folders.iter().flat_map(|folder| self.needed_by(folder)).collect();
        let mut only = self.clone();
        let others = only.manifests.iter_mut().filter(|(folder, _)| !needed.contains(folder));
        for fields in others.filter_map(|(_, manifest)| manifest.as_object_mut()) {
            fields.retain(|name, _| !DEPENDENCY_TABLES.contains(&name.as_str()));
        }
        only
    }

    /// The package in `folder` and the local ones that it needs, each after those that it needs.
    pub(super) fn needed_by(&self, folder: &Path) -> Vec<PathBuf> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending = vec![(folder.to_owned(), false)];
        while let Some((folder, is_ready)) = pending.pop() {
            if is_ready {
                order.push(folder);
            } else if self.manifests.contains_key(&folder) && seen.insert(folder.clone()) {
                pending.push((folder.clone(), true));
                let local = dependencies(self.manifest(&folder)).filter_map(|(name, version)| {
                    named_path(&folder, version).or(self.members.get(name).cloned())
                });
                pending.extend(local.map(|folder| (folder, false)));
            }
        }
        order
    }
}

fn dependencies(manifest: &Value) -> impl Iterator<Item = (&String, &str)> {
    let tables = DEPENDENCY_TABLES.iter().filter_map(|table| manifest[table].as_object());
    tables.flatten().filter_map(|(name, version)| Some((name, version.as_str()?)))
}

fn named_path(folder: &Path, version: &str) -> Option<PathBuf> {
    let path = ["file:", "link:", "portal:"].iter().find_map(|it| version.strip_prefix(it));
    folder.join(path.or(version.starts_with('.').then_some(version))?).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn a_server_needs_its_siblings_in_order_and_no_other() {
        let (_folder, top) = folder_of([
            ("package.json", r#"{"workspaces": ["apps/*"]}"#),
            (
                "apps/server/package.json",
                r#"{"name": "server", "dependencies": {"api": "*", "core": "workspace:*", "zod": "3"}}"#,
            ),
            (
                "apps/api/package.json",
                r#"{"name": "api", "dependencies": {"core": "*", "server": "*"}}"#,
            ),
            (
                "apps/core/package.json",
                r#"{"name": "core", "devDependencies": {"x": "file:../../vendor/x", "y": "file:/"}}"#,
            ),
            ("apps/site/package.json", r#"{"name": "site", "dependencies": {"core": "*"}}"#),
            ("vendor/x/package.json", "{}"),
            ("templates/package.json", "{{ not JSON }}"),
        ]);
        let needed = Packages::read(&top, &top).unwrap().needed_by(&top.join("apps/server"));
        assert_eq!(
            needed,
            ["vendor/x", "apps/core", "apps/api", "apps/server"].map(|it| top.join(it))
        );
    }
}
