//! Workspaces: folders of packages that one manager installs together.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::Value;

use crate::files;
use crate::manifest::{parse, repository_root};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ecosystem {
    Node,
    Python,
    Rust,
    Go,
}

impl Ecosystem {
    pub(crate) const ALL: [Self; 4] = [Self::Node, Self::Python, Self::Rust, Self::Go];

    pub(crate) fn of_source(file: &str) -> Option<Self> {
        match file.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Some(Self::Node),
            _ => None,
        }
    }

    pub(crate) fn has_manifest_in(self, folder: &Path) -> bool {
        let names: &[&str] = match self {
            Self::Node => &["package.json"],
            Self::Python => &["pyproject.toml", "requirements.txt", "setup.py"],
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
        };
        names.iter().any(|name| folder.join(name).exists())
    }
}

pub(crate) struct Workspace {
    root: PathBuf,
    included: GlobSet,
    excluded: GlobSet,
}

impl Workspace {
    /// The one that `root` declares.
    pub(crate) fn at(root: &Path, ecosystem: Ecosystem) -> Option<Self> {
        let at = |file: &str, pointer: &str| parse(root, file).ok()?.pointer(pointer).cloned();
        let declared = match ecosystem {
            // Its members then get as far as the error, and are not installed as strangers.
            Ecosystem::Node if parse(root, "pnpm-workspace.yaml").is_err() => ["**"].into(),
            Ecosystem::Node => at("pnpm-workspace.yaml", "/packages")
                .or_else(|| at("package.json", "/workspaces/packages"))
                .or_else(|| at("package.json", "/workspaces"))?,
            Ecosystem::Python => at("pyproject.toml", "/tool/uv/workspace")?,
            Ecosystem::Rust => at("Cargo.toml", "/workspace")?,
            Ecosystem::Go => return None,
        };
        let listed = patterns(declared.get("members").unwrap_or(&declared));
        let negated = listed.iter().filter_map(|pattern| pattern.strip_prefix('!'));
        Some(Self {
            root: root.to_owned(),
            included: globs(listed.iter().copied().filter(|pattern| !pattern.starts_with('!'))),
            excluded: globs(negated.chain(patterns(&declared["exclude"]))),
        })
    }

    pub(crate) fn has(&self, folder: &Path) -> bool {
        folder.strip_prefix(&self.root).is_ok_and(|inner| {
            folder == self.root || self.included.is_match(inner) && !self.excluded.is_match(inner)
        })
    }
}

fn patterns(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A pattern that is not valid names no member, and the manager then says what is wrong with it.
fn globs<'a>(patterns: impl Iterator<Item = &'a str>) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.map(|it| it.trim_start_matches("./").trim_end_matches('/')) {
        if let Ok(glob) = GlobBuilder::new(pattern).literal_separator(true).build() {
            set.add(glob);
        }
    }
    set.build().unwrap_or_default()
}

/// Where the manager of the package in `folder` installs from, within `project`.
pub(crate) fn install_root<'a>(folder: &'a Path, project: &Path, ecosystem: Ecosystem) -> &'a Path {
    let mut above = folder.ancestors().take_while(|above| above.starts_with(project));
    let lists_it = |root: &&Path| Workspace::at(root, ecosystem).is_some_and(|it| it.has(folder));
    above.find(lists_it).unwrap_or(folder)
}

/// The workspace that the folder is in, or else the folder. Its siblings are its dependencies.
pub fn project_root(folder: &Path) -> PathBuf {
    let repository = repository_root(folder);
    let holds_it = |root: &&Path| {
        let own = Ecosystem::ALL.into_iter().filter(|it| it.has_manifest_in(folder));
        let mut workspaces = own.filter_map(|ecosystem| Workspace::at(root, ecosystem));
        // With no repository to say what belongs together, the workspace has to list the folder.
        workspaces.any(|it| repository.is_some() || it.has(folder) && !files::is_shared(root))
    };
    let is_inside = |above: &&Path| {
        repository.is_none_or(|top| above.starts_with(top)) && !files::holds_home(above)
    };
    folder.ancestors().take_while(is_inside).find(holds_it).unwrap_or(folder).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn a_member_is_installed_from_its_workspace_with_or_without_a_repository() {
        for (file, text, manifest, ecosystem) in [
            (
                "package.json",
                r#"{"workspaces": ["./apps/*/", "!apps/old"]}"#,
                "package.json",
                Ecosystem::Node,
            ),
            (
                "package.json",
                r#"{"workspaces": {"packages": ["apps/new"]}}"#,
                "package.json",
                Ecosystem::Node,
            ),
            (
                "pnpm-workspace.yaml",
                "packages:\n- apps/*\n- '!**/old'",
                "package.json",
                Ecosystem::Node,
            ),
            (
                "pyproject.toml",
                "[tool.uv.workspace]\nmembers = ['apps/*']\nexclude = ['apps/old']",
                "pyproject.toml",
                Ecosystem::Python,
            ),
            ("Cargo.toml", "[workspace]\nmembers = ['apps/new']", "Cargo.toml", Ecosystem::Rust),
        ] {
            let inner = ["apps/new", "apps/old", "apps/new/demo"];
            let manifests = inner.map(|folder| format!("{folder}/{manifest}"));
            let files = manifests.iter().map(|name| (name.as_str(), ""));
            let (_folder, top) = folder_of(files.chain([(file, text)]));
            let [new, old, demo] = inner.map(|folder| top.join(folder));
            for (folder, root) in [(&new, &top), (&old, &old), (&demo, &demo)] {
                assert_eq!(install_root(folder, &top, ecosystem), root, "{text}");
                assert_eq!(project_root(folder), *root, "{text}");
            }
        }
    }
}
