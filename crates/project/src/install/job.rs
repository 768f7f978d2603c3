//! What each ecosystem's installer is given, and what it gives back.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, Progress};
use mcpgate_sandbox::MountMode;

use super::rules::RULES;
use super::step::{Failed, Step};
use crate::files;
use crate::program::Program;
use crate::runtime::Runtimes;
use crate::setup::Setup;
use crate::workspace::{Ecosystem, install_root};

/// Where an installed package or Python environment is in every jail, so that the paths written
/// into it stay right.
pub(super) const PACKAGE_FOLDER: &str = "/srv/package";
/// What a report calls a project that is built as a whole, or has no name.
pub(super) const OWN_PACKAGE: &str = "the project";

/// One package of a project. The paths are the checkout's, which is only ever read.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub(super) setup: &'a Setup,
    pub(super) project: &'a Path,
    /// Where the lock file is.
    pub(super) root: &'a Path,
    /// Where the server's manifest is.
    pub(super) folder: &'a Path,
    /// The project's copy, which a jail shows at the project's path.
    pub(super) copy: &'a Path,
    pub(super) progress: Progress<'a>,
}

impl<'a> Job<'a> {
    /// For the nearest package at or above this one's folder, if there is one.
    pub(super) fn of(&self, ecosystem: Ecosystem) -> Option<Self> {
        let mut above = self.folder.ancestors().take_while(|it| it.starts_with(self.project));
        let folder = above.find(|folder| ecosystem.has_manifest_in(folder))?;
        Some(Self { folder, root: install_root(folder, self.project, ecosystem), ..*self })
    }

    pub(super) fn inner(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.project).unwrap_or(Path::new("")).to_owned()
    }

    pub(super) fn in_copy(&self, path: &Path) -> PathBuf {
        files::joined(self.copy, &self.inner(path))
    }

    /// A file in the root, as a report names it.
    pub(super) fn name_of(&self, file: &str) -> String {
        files::slashed(&self.inner(self.root).join(file))
    }

    /// A step that may run the project's code, and so has no network. It has what `program` has so
    /// far, and the config's `build` takes the place of `usual`.
    pub(super) fn build(&self, usual: &[&str], more: &Runtimes, program: &Program) -> Step {
        let mut runtimes = program.runtimes.clone();
        runtimes.merge(more.clone());
        let own = self.setup.build.as_deref().map(|line| ["sh", "-ec", line]);
        let mut step = Step::offline(own.as_ref().map_or(usual, |own| own), &runtimes);
        step.spec.mounts.extend(program.mounts.iter().cloned());
        step.spec.environment.extend(program.environment.clone());
        let folder = if own.is_some() { &program.folder } else { self.folder };
        step.showing(self.copy, self.project, MountMode::Writable).at(folder)
    }

    pub(super) async fn run_build(&self, step: Step, usual: &str) -> Result<(), Failed> {
        let doing = if self.setup.build.is_some() { "the config's `build`" } else { usual };
        (self.progress)(&format!("building with {doing}"));
        let command = self.setup.build.as_deref().unwrap_or_default();
        step.watched(OWN_PACKAGE, "build", command).run(doing).await.map(drop)
    }

    /// Names a lock file that was passed over.
    pub(super) fn other_lock(&self) -> Option<Gap> {
        let lock = RULES.other_locks.iter().find(|name| self.root.join(name).exists())?;
        let message = format!(
            "mcpgate does not run the manager of {}, so the newest versions that the manifest allows were installed; to audit the locked ones, install them yourself and scan that folder",
            self.name_of(lock)
        );
        Some(Gap::new(GapCode::LockNotFollowed, message))
    }
}

pub(super) fn stale(lock: &str, manager: &str) -> Gap {
    let message = format!(
        "{lock} does not match the manifests, so {manager} chose the versions that it lacks; update the lock file and commit it"
    );
    Gap::new(GapCode::LockNotFollowed, message)
}

pub(super) fn not_installed(program: &str) -> Gap {
    Gap::new(
        GapCode::NoRuntime,
        format!("`{program}` is not on PATH; install it, or use `--static-only` on a folder"),
    )
}

/// Whether a shell line has the program's name as a word.
pub(super) fn calls(line: &str, program: &str) -> bool {
    let mut words = line.split(|letter: char| letter.is_whitespace() || "\"'&|;(".contains(letter));
    words.any(|word| word == program || program == "bun" && word == "bunx")
}
