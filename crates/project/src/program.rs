//! A target whose files are at hand, and how it is run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpgate_core_analysis::{Analysis, Scope, Variable};
use mcpgate_model::{Gap, Installation, Location, ScriptRun, with_line_feeds};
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
    /// What was run to install and build it. Kept only for a replay.
    pub scripts: Vec<ScriptRun>,
}

/// A target whose files are at hand.
pub struct Prepared {
    pub scope: Scope,
    pub manifest: Manifest,
    /// For a package, the release that was installed.
    pub release: Option<Package>,
    pub(crate) fetched: Option<Fetched>,
}

/// A package's or an image's files.
pub(crate) enum Fetched {
    /// Its install scripts have not run.
    Npm(Arc<Installed>),
    Ready(Box<Program>),
    Image {
        program: Box<Program>,
        digest: String,
    },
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

    /// That of the image's configuration, which `docker images` shows as its id.
    pub fn image_digest(&self) -> Option<&str> {
        let Some(Fetched::Image { digest, .. }) = &self.fetched else { return None };
        Some(digest)
    }

    /// What the package or project is called, and its README.
    pub fn readme(&self) -> String {
        let Scope { root, part, only, .. } = &self.scope;
        let is_readme = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            name.starts_with("readme")
        };
        let folders = part.folder.ancestors().map(|folder| root.join(folder));
        let files = folders.flat_map(files::children).filter(is_readme);
        let mut texts: Vec<_> = files.filter_map(|it| files::read_beneath(root, it).ok()).collect();
        // A wheel has it after the headers, whose author's address tells of no copy.
        let details =
            only.iter().filter_map(|it| files::read_beneath(root, it.join("METADATA")).ok());
        texts.extend(
            details.filter_map(|it| Some(with_line_feeds(&it).split_once("\n\n")?.1.to_owned())),
        );
        let name = self.release.as_ref().map(|it| &*it.name).or(self.manifest.name());
        texts.extend(name.map(Into::into));
        texts.join("\n")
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
