//! A target whose files are at hand, and how it is run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpgate_core_analysis::{Analysis, Scope, Variable};
use mcpgate_model::{Gap, Installation, Location};
use mcpgate_sandbox::Mount;

use crate::cache::Installed;
use crate::files;
use crate::manifest::Manifest;
use crate::package::Package;
use crate::runtime::Runtimes;

/// The folder in a project's copy that takes what `--install` builds.
pub const BUILT: &str = ".mcpgate-build";

/// How to run a server, short of its variables.
#[derive(Clone, Default)]
pub struct Program {
    pub command: Vec<String>,
    /// Whether its arguments are ours to guess at, should it refuse to start.
    pub is_guessed: bool,
    /// Tried when a guessed command does not start a server.
    pub fallback: Option<Vec<String>>,
    pub folder: PathBuf,
    pub runtimes: Runtimes,
    pub mounts: Vec<Mount>,
    pub hidden: Vec<PathBuf>,
    pub environment: BTreeMap<String, String>,
    /// Whether it is a package, or `--install` was given.
    pub is_installed: bool,
    pub installations: Vec<Installation>,
    pub gaps: Vec<Gap>,
}

/// A target whose files are at hand.
pub struct Prepared {
    pub scope: Scope,
    pub manifest: Manifest,
    /// For a package, the release that was installed.
    pub release: Option<Package>,
    pub(crate) fetched: Option<Fetched>,
}

/// A package's files.
pub(crate) enum Fetched {
    /// Its install scripts have not run.
    Npm(Arc<Installed>),
    Ready(Box<Program>),
}

impl Prepared {
    /// Where a finding goes that has no better place.
    pub fn entry_file(&self, analysis: &Analysis) -> Location {
        let scope = &self.scope;
        let manifests = ["package.json", "pyproject.toml", "server.json", "Cargo.toml", "go.mod"]
            .map(|name| scope.part.folder.join(name));
        let known = scope.entry_files.iter().chain(&scope.only).chain(&manifests);
        let any = || {
            files::own_files(&scope.root.join(&scope.part.folder))
                .find(|file| file.file_type().is_file())?
                .path()
                .strip_prefix(&scope.root)
                .ok()
                .map(Path::to_owned)
        };
        let file = known
            .into_iter()
            .find(|file| scope.root.join(file).is_file())
            .cloned()
            .or_else(any)
            .unwrap_or(".".into());
        Location::file(
            analysis
                .entry_file
                .clone()
                .unwrap_or_else(|| files::slashed(&file).trim_start_matches("./").to_owned()),
        )
    }

    /// Whether the manifests or the source show a server.
    pub fn shows_server(&self, analysis: &Analysis) -> bool {
        analysis.uses_sdk || !analysis.entries.is_empty() || self.manifest.says_server()
    }

    /// The variables that the source and server.json name.
    pub fn variables(&self, analysis: &Analysis) -> Vec<Variable> {
        [analysis.variables.clone(), self.manifest.variables()].concat()
    }
}
