//! The project's own Go modules, crates and npm packages, and the names by which they are imported.

use std::collections::BTreeSet;

use serde_json::Value;

use super::super::disk::{Disk, ancestors, join, parent};
use super::naming::{paths_in, subfolders};
use crate::language::Language;

const MANIFESTS: [&str; 8] = [
    "go.mod",
    "go.work",
    "Cargo.toml",
    "package.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "requirements.txt",
    "setup.py",
];

#[derive(Clone)]
pub(super) struct Package {
    pub(super) language: Language,
    pub name: String,
    pub(super) folder: String,
    /// The folder whose manifest gives it this name as a dependency. None for its own name.
    pub(super) user: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Packages {
    all: Vec<Package>,
    /// Each folder with a manifest, and a folder that the manifest points to.
    links: Vec<(String, String)>,
}

impl Packages {
    /// Starts at the `known` manifests. They may point into folders that are not searched.
    pub(super) fn find(disk: &Disk, known: &[String], own_folder: &str) -> Self {
        let above = [own_folder].into_iter().chain(ancestors(own_folder));
        let starts = known.iter().map(|path| parent(path)).chain(above);
        let mut seen: BTreeSet<_> = starts.map(str::to_owned).collect();
        let (mut pending, mut found) =
            (Vec::from_iter(seen.iter().rev().cloned()), Self::default());
        while let Some(folder) = pending.pop() {
            for name in MANIFESTS {
                let Some(text) = join(&folder, name).and_then(|it| disk.read_text(&it)) else {
                    continue;
                };
                let (language, own, dependencies) = declared(name, &text).unwrap_or_else(nothing);
                let own = own.map(|name| (name, Some(folder.clone()), None));
                let dependencies = dependencies.into_iter().map(|(name, path)| {
                    (
                        name,
                        join(&folder, &path).and_then(|it| disk.folder(it)),
                        Some(folder.clone()),
                    )
                });
                found.all.extend(own.into_iter().chain(dependencies).filter_map(
                    |(name, folder, user)| Some(Package { language, name, folder: folder?, user }),
                ));
                for other in linked(disk, &folder, &text) {
                    pending.extend(seen.insert(other.clone()).then(|| other.clone()));
                    found.links.push((folder.clone(), other));
                }
            }
        }
        found
    }

    /// The package that `specifier` starts with in the file `from`, and the rest of the specifier.
    pub(super) fn of<'s>(
        &self,
        from: &str,
        language: Language,
        specifier: &'s str,
    ) -> Option<(&str, &'s str)> {
        let matches = self.all.iter().filter(|it| it.language == language).filter_map(|package| {
            let rest = specifier.strip_prefix(package.name.as_str())?;
            let distance = match &package.user {
                Some(user) => ancestors(from).position(|folder| folder == user)?,
                None => usize::MAX,
            };
            let is_whole = rest.is_empty() || rest.starts_with('/');
            is_whole.then_some((package.folder.as_str(), rest, distance))
        });
        let (folder, rest, _) =
            matches.min_by_key(|(_, rest, distance)| (rest.len(), *distance))?;
        Some((folder, rest))
    }

    /// The folders that the manifests in `folder` point to, and those that theirs do.
    pub(super) fn linked_from(&self, folder: &str) -> Vec<String> {
        let (mut found, mut next) = (vec![folder.to_owned()], 0);
        while let Some(user) = found.get(next).cloned() {
            for (_, other) in self.links.iter().filter(|(from, _)| *from == user) {
                if !found.contains(other) {
                    found.push(other.clone());
                }
            }
            next += 1;
        }
        found.split_off(1)
    }
}

/// The workspace members and the dependencies by path, in whichever way a manifest writes them.
fn linked(disk: &Disk, folder: &str, text: &str) -> BTreeSet<String> {
    let has_manifest = |folder: &String| {
        MANIFESTS.iter().any(|name| join(folder, name).and_then(|it| disk.file(it)).is_some())
    };
    let mut found = BTreeSet::new();
    for path in paths_in(text, true).filter(|path| *path != "*") {
        let stem = path.trim_end_matches(['*', '/']);
        let Some(place) = join(folder, stem).and_then(|it| disk.folder(it)) else { continue };
        if path.ends_with('*') {
            let is_own = |name: &str| name != "node_modules";
            found.extend(subfolders(disk, &place, is_own).into_iter().filter(has_manifest));
        } else if stem.starts_with("..") || has_manifest(&place) {
            found.insert(place);
        }
    }
    found.retain(|place| !place.split('/').any(|name| name == "node_modules"));
    found
}

/// A manifest's language, its package's name, and the name and path of each dependency by path.
type Declared = (Language, Option<String>, Vec<(String, String)>);

fn nothing() -> Declared {
    (Language::Python, None, Vec::new())
}

fn declared(manifest: &str, text: &str) -> Option<Declared> {
    let entries = |table: &Value| table.as_object().cloned().into_iter().flatten();
    match manifest {
        "go.mod" | "go.work" => {
            let word = |text: &str| Some(text.split_whitespace().next()?.trim_matches('"').into());
            let name = text.lines().find_map(|line| word(line.trim().strip_prefix("module")?));
            let replaced = text.lines().filter_map(|line| {
                let (old, new) = line.trim().trim_start_matches("replace ").split_once("=>")?;
                word(old).zip(word(new))
            });
            Some((Language::Go, name, replaced.collect()))
        }
        "Cargo.toml" => {
            let manifest: Value = toml::from_str(text).ok()?;
            let name = ["lib", "package"].iter().find_map(|table| manifest[table]["name"].as_str());
            let targets = entries(&manifest["target"]).map(|(_, it)| it["dependencies"].clone());
            let tables = [&manifest, &manifest["workspace"]].map(|it| it["dependencies"].clone());
            let by_path = tables.into_iter().chain(targets).flat_map(|table| entries(&table));
            let by_path = by_path.filter_map(|(name, it)| {
                Some((name.replace('-', "_"), it["path"].as_str()?.into()))
            });
            Some((Language::Rust, name.map(|name| name.replace('-', "_")), by_path.collect()))
        }
        "package.json" => {
            let manifest: Value = serde_json::from_str(text).ok()?;
            let tables = ["dependencies", "devDependencies", "optionalDependencies"];
            let all = tables.iter().flat_map(|table| entries(&manifest[table]));
            let by_path = all.filter_map(|(name, source)| {
                let (protocol, path) =
                    source.as_str()?.split_once(':').unwrap_or(("", source.as_str()?));
                let is_path =
                    path.starts_with('.') || ["file", "link", "portal"].contains(&protocol);
                is_path.then(|| (name, path.to_owned()))
            });
            let name = manifest["name"].as_str().map(str::to_owned);
            Some((Language::JavaScript, name, by_path.collect()))
        }
        _ => None,
    }
}
