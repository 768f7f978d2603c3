//! Which package manager a project uses, and how that is told to install.

use std::path::{Path, PathBuf};

use regex::regex;
use serde_json::Value;

use crate::files;
use crate::install::job::calls;
use crate::install::rules::RULES;
use crate::manifest::parse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manager {
    Npm,
    Pnpm,
    Yarn,
    /// Yarn 2 and later, which shares little but its name with the first.
    YarnModern,
    Bun,
}

/// Of several, the first counts.
pub(in crate::install) const LOCKS: [(&str, &str); 6] = [
    ("npm", "npm-shrinkwrap.json"),
    ("npm", "package-lock.json"),
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
];
/// What shows the manager of a project with no lock file.
const SETTINGS: [(&str, &str); 3] =
    [("pnpm", "pnpm-workspace.yaml"), ("yarn", ".yarnrc.yml"), ("bun", "bunfig.toml")];

#[derive(Debug, PartialEq)]
pub(super) struct Choice {
    pub(super) manager: Manager,
    /// The one that the project names, or that its lock file needs.
    pub(super) release: Option<String>,
    pub(super) lock: Option<&'static str>,
}

impl Choice {
    /// A lock file counts for most, since it says what ships. Among several, `packageManager`
    /// decides, and then the scripts.
    pub(super) fn of(root: &Path, manifest: &Value) -> Self {
        let engine = &manifest["devEngines"]["packageManager"];
        let named = manifest["packageManager"].as_str().and_then(|text| text.split_once('@'));
        let (name, release) = named.or(engine["name"].as_str().map(|it| (it, ""))).unzip();
        let is_there = |(_, file): &(&str, &str)| root.join(file).is_file();
        let scripts = manifest["scripts"].to_string();
        let rank = |(own, _): &(&str, &str)| (name != Some(own), !calls(&scripts, own));
        let lock = LOCKS.into_iter().filter(is_there).min_by_key(rank);
        let shown = || Some(SETTINGS.into_iter().find(is_there)?.0);
        let chosen = lock.map(|(own, _)| own).or(name).or_else(shown).unwrap_or("npm");

        // Only a number is taken, since the field may also hold a URL.
        let number = |text: &str| Some(regex!(r"\d+\.\d+\.\d+").find(text)?.as_str().to_owned());
        let committed = || {
            let settings = parse(root, ".yarnrc.yml").ok().filter(|_| chosen == "yarn")?;
            number(settings["yarnPath"].as_str()?)
        };
        let writer = || {
            let text = files::read_beneath(root, lock?.1).ok()?;
            RULES.writer_of(lock?.1, &text).map(str::to_owned)
        };
        let named = release.filter(|_| name == Some(chosen)).and_then(number);
        let release = named.or_else(committed).or_else(writer);
        let is_modern = release.as_ref().map_or_else(
            || lock.is_none() && root.join(".yarnrc.yml").is_file(),
            |release| !release.starts_with("1."),
        );
        let manager = match chosen {
            "pnpm" => Manager::Pnpm,
            "yarn" if is_modern => Manager::YarnModern,
            "yarn" => Manager::Yarn,
            "bun" => Manager::Bun,
            _ => Manager::Npm,
        };
        Self { manager, release, lock: lock.map(|(_, file)| file) }
    }
}

impl Manager {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn | Self::YarnModern => "yarn",
            Self::Bun => "bun",
        }
    }

    pub(super) fn is_yarn(self) -> bool {
        matches!(self, Self::Yarn | Self::YarnModern)
    }

    /// Installs for `members` and the root, or for the whole workspace when there are none.
    pub(super) fn install(self, is_frozen: bool, members: &[PathBuf]) -> Vec<String> {
        let line = match (self, is_frozen) {
            (Self::Npm, true) => "ci --include=dev --include-workspace-root",
            (Self::Npm, false) => "install --include=dev --include-workspace-root",
            (Self::Pnpm, true) => "install --frozen-lockfile",
            (Self::Pnpm, false) => "install --no-frozen-lockfile",
            (Self::Bun, true) => "install --frozen-lockfile",
            // Yarn drops the other members' entries from its lock file, which is checked afterwards.
            (Self::YarnModern, _) => "install --no-immutable",
            (Self::Yarn, _) | (Self::Bun, false) => "install",
        };
        let no_code = match self {
            Self::Npm | Self::Bun => "--ignore-scripts",
            Self::Pnpm => "--ignore-scripts --ignore-pnpmfile --store-dir=/tmp/pnpm",
            Self::Yarn => "--ignore-scripts --ignore-engines --non-interactive --no-progress",
            Self::YarnModern => "--mode=skip-build",
        };
        let mut words: Vec<_> =
            line.split(' ').chain(no_code.split(' ')).map(String::from).collect();
        let folders = members.iter().map(|folder| format!("./{}", folder.display()));
        let with_root = folders.clone().chain((!members.is_empty()).then(|| "./".to_owned()));
        match self {
            Self::Npm => words.extend(folders.map(|folder| format!("--workspace={folder}"))),
            Self::Pnpm | Self::Bun => words.extend(with_root.map(|it| format!("--filter={it}"))),
            // Neither has a filter, so the other members are staged with no dependencies.
            Self::Yarn | Self::YarnModern => {}
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Manager::*;
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn the_lock_file_and_then_the_manifest_choose_the_manager_and_its_release() {
        let (npm, pnpm) = (("package-lock.json", ""), ("pnpm-lock.yaml", "lockfileVersion: '9.0'"));
        let named = |text: &str| json!({ "packageManager": text });
        let modern = ("yarn.lock", "__metadata:\r\n  version: 8\r\n");
        let path = (".yarnrc.yml", "yarnPath: .yarn/releases/yarn-3.6.4.cjs");
        for (files, manifest, manager, release) in [
            (vec![], json!({}), Npm, None),
            (vec![npm, pnpm], json!({}), Npm, None),
            (vec![npm, pnpm], json!({ "scripts": { "build": "pnpm -r build" } }), Pnpm, None),
            (vec![npm, pnpm], named("pnpm@9.1.0+sha512.ab"), Pnpm, Some("9.1.0")),
            (vec![npm], named("yarn@1.22.22"), Npm, None),
            (vec![], named("yarn@4.5.0"), YarnModern, Some("4.5.0")),
            (vec![pnpm], named("pnpm@https://host.example/a.tgz"), Pnpm, None),
            (vec![("pnpm-lock.yaml", "lockfileVersion: '6.0'")], json!({}), Pnpm, Some("8.15.9")),
            (vec![("pnpm-workspace.yaml", "")], json!({}), Pnpm, None),
            (vec![("yarn.lock", "# yarn lockfile v1"), (".yarnrc.yml", "")], json!({}), Yarn, None),
            (vec![modern], json!({}), YarnModern, Some("4.13.0")),
            (vec![modern, path], json!({}), YarnModern, Some("3.6.4")),
            (vec![("bun.lockb", "")], json!({}), Bun, None),
        ] {
            let (_folder, root) = folder_of(files.clone());
            let choice = Choice::of(&root, &manifest);
            assert_eq!(
                (choice.manager, choice.release.as_deref()),
                (manager, release),
                "{files:?}"
            );
        }
    }
}
