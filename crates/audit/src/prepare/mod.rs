//! Turns a target into files to read and a command to run.

mod command;
pub(crate) mod manifest;
pub(crate) mod runtime;
pub(crate) mod toolchain;
mod venv;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Analysis, Scope};
use mcpgate_model::Gap;
use mcpgate_sandbox::{Mount, MountMode};

use self::manifest::Manifest;
use self::runtime::Runtimes;
use crate::install::{self, Installed};
use crate::settings::Settings;
use crate::target::{Package, Target};
use crate::{Failure, Progress, files};

/// How to run a server, short of its variables.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) command: Vec<String>,
    /// Whether its arguments are ours to guess at, should it refuse to start.
    pub(crate) is_guessed: bool,
    /// Tried when a guessed command does not start a server.
    pub(crate) fallback: Option<Vec<String>>,
    pub(crate) folder: PathBuf,
    pub(crate) runtimes: Runtimes,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) environment: BTreeMap<String, String>,
    /// Keeps what was installed for this run from being deleted before its end.
    pub(crate) installs: Vec<Installed>,
    pub(crate) gaps: Vec<Gap>,
}

/// A target whose files are at hand.
pub(crate) struct Prepared {
    pub(crate) scope: Scope,
    pub(crate) manifest: Manifest,
    /// For a package, the release that was installed.
    pub(crate) release: Option<Package>,
    /// For a package, how to run it. Its command is empty when it has no executable.
    pub(crate) program: Option<Program>,
}

pub(crate) async fn prepare(
    settings: &Settings,
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    match &settings.target {
        Target::Package(package) => {
            install::package(package, &settings.with, &settings.words, progress).await
        }
        Target::Folder(folder) => {
            let manifest = Manifest::read(folder);
            let named = settings.words.iter().map(PathBuf::from).chain(manifest.entry_files());
            let beneath = |path: PathBuf| {
                let path = folder.join(path).canonicalize().ok().filter(|path| path.is_file())?;
                Some(path.strip_prefix(&settings.place.top).ok()?.to_owned())
            };
            let scope = Scope {
                root: settings.place.top.clone(),
                entry_files: named.filter_map(beneath).collect(),
                part: settings.place.part.clone(),
                ..Scope::default()
            };
            Ok(Prepared { scope, manifest, release: None, program: None })
        }
    }
}

impl Prepared {
    pub(crate) fn of_package(
        release: Package,
        scope: Scope,
        manifest: Manifest,
        mut program: Program,
        installed: Installed,
    ) -> Self {
        program.installs.push(installed);
        Self { scope, manifest, release: Some(release), program: Some(program) }
    }

    fn package_program(&mut self) -> Option<Result<Program, Failure>> {
        let program = self.program.take()?;
        let message = "the package has no executable; install it in a folder of your own, and give the command after `--`";
        Some(if program.command.is_empty() {
            Err(Gap::blocking("no-command", message).into())
        } else {
            Ok(program)
        })
    }

    /// For a folder, this is where `--install` does its work.
    pub(crate) async fn program(
        &mut self,
        settings: &Settings,
        analysis: &Analysis,
        progress: Progress<'_>,
    ) -> Result<Program, Failure> {
        if let Some(program) = self.package_program() {
            return program;
        }
        let folder = &files::joined(&self.scope.root, &self.scope.part.folder);
        // A folder that holds only a registry entry stands for the package that it names.
        if settings.words.is_empty()
            && !analysis.uses_sdk
            && !self.manifest.has_code()
            && let Some(package) = self.manifest.registry_package()
        {
            let arguments = self.manifest.registry_arguments();
            if let Some(program) = install::package(&package, &settings.with, &arguments, progress)
                .await?
                .package_program()
            {
                return program;
            }
        }

        let project = settings.project();
        let mut program = Program { folder: folder.clone(), ..Program::default() };
        let source = if settings.install {
            install::folder(&project, settings, &mut program, progress).await?
        } else {
            program.hidden = [files::private_paths(&project), settings.withheld.clone()].concat();
            program.gaps.extend(program.runtimes.add_project(folder, &project).err());
            project.clone()
        };
        // With `--install`, what was built is in the copy, which the jail shows in the project's place.
        let on_host = source.join(folder.strip_prefix(&project).unwrap_or(Path::new("")));
        program.mounts.push(Mount { source, target: project, mode: MountMode::Overlay });
        for searched in
            settings.search_folders.iter().filter(|path| path.is_absolute() && path.is_dir())
        {
            program.runtimes.show(searched);
        }

        program.is_guessed = settings.words.is_empty();
        program.command = if program.is_guessed {
            let entry = analysis.entry_file.as_deref().map(Path::new);
            let own = entry.and_then(|file| file.strip_prefix(&self.scope.part.folder).ok());
            let entry = own.map(files::slashed).unwrap_or_default();
            command::detect(&on_host, &self.manifest, &entry, &mut program)?
        } else {
            settings.words.clone()
        };
        program.runtimes.add_command(&mut program.command, folder, settings.words_are_trusted);
        Ok(program)
    }
}
