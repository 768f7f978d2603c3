//! The Node that a package asks for, and its npm.

use std::path::{Path, PathBuf};

use js_semver::Range;
use mcpgate_model::{Gap, GapCode};
use serde_json::Value;

use crate::install::interpreter::{self, Interpreter, Version, dotted};
use crate::install::job::not_installed;
use crate::runtime::Runtimes;

pub(super) struct Node {
    pub(super) interpreter: Interpreter,
    /// npm's own script, which needs no shell.
    pub(super) npm: PathBuf,
    /// With `node` and `npm` on `PATH`.
    pub(super) runtimes: Runtimes,
    /// Says what to install, when no Node here is in the range. It does not block, since most
    /// packages also run on a Node that they do not name, and npm too only warns.
    pub(super) mismatch: Option<Gap>,
}

/// A range that cannot be read, such as `lts/*`, rules nothing out.
pub(in crate::install) fn is_in(range: &str, version: &str) -> bool {
    let (range, version) = (range.trim().parse::<Range>(), version.parse());
    range.ok().zip(version.ok()).is_none_or(|(range, version)| range.satisfies(&version))
}

impl Node {
    /// `preferred` is the text of a file such as `.nvmrc`.
    pub(super) async fn for_packages(manifests: &[&Value], preferred: &str) -> Result<Self, Gap> {
        let ranges = manifests.iter().filter_map(|manifest| manifest["engines"]["node"].as_str());
        let mut ranges: Vec<_> = ranges.collect();
        ranges.dedup();
        let fits = |version: Version| ranges.iter().all(|range| is_in(range, &dotted(version)));
        let suits = |version: Version| fits(version) && is_in(preferred, &dotted(version));
        let found = interpreter::on_this_machine("Node", "node", suits).await?;
        let best = found.iter().find(|it| suits(it.version));
        let fitting = best.or(found.iter().find(|it| fits(it.version)));
        let chosen = fitting.or(found.iter().max_by_key(|it| it.version));
        let interpreter = chosen.ok_or_else(|| not_installed("node"))?.clone();
        let mismatch = fitting.is_none().then(|| {
            let wanted = ranges.join(" and ");
            let message = format!(
                "package.json asks for Node {wanted}, and this machine has {}, so {interpreter} was used; install Node {wanted}, for example with nvm",
                interpreter::listed(&found)
            );
            Gap::new(GapCode::RuntimeMismatch, message)
        });

        let mut runtimes = interpreter.runtimes.clone();
        let usual = Runtimes::default().add_program("node");
        if usual.as_ref() != Some(&interpreter.file) {
            runtimes.add_link("node", &interpreter.file);
        }
        let on_path = runtimes.add_program("npm");
        let beside = |node: &Path| {
            let prefix = node.canonicalize().ok()?.ancestors().nth(2)?.to_owned();
            Some(prefix.join("lib/node_modules/npm/bin/npm-cli.js")).filter(|it| it.is_file())
        };
        let npm = beside(&interpreter.file).or_else(|| on_path?.canonicalize().ok());
        Ok(Self { npm: npm.ok_or_else(|| not_installed("npm"))?, interpreter, runtimes, mismatch })
    }

    pub(super) fn npm(&self) -> Vec<String> {
        vec![self.interpreter.program().to_owned(), self.npm.to_string_lossy().into_owned()]
    }

    /// The folder that holds its `include`, so that node-gyp need not download the headers.
    pub(super) fn prefix(&self) -> String {
        let real = self.interpreter.file.canonicalize().unwrap_or_default();
        real.ancestors().nth(2).unwrap_or(&real).to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::is_in;

    #[test]
    fn engines_and_version_files_are_read_as_npm_and_nvm_read_them() {
        for range in [">=18", "^20.10 || >=22", "20.x", "v20\n", ">= 18.0.0 <21", "lts/*", ""] {
            assert!(is_in(range, "20.20.2"), "{range}");
        }
        for range in [">=22", "18", "v22.1.0\r\n", "^18 || ^22"] {
            assert!(!is_in(range, "20.20.2"), "{range}");
        }
    }
}
