//! Turns a target into files to read and a command to run.

mod command;

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Analysis, Scope};
use mcpgate_model::{Failure, Gap, GapCode, Progress};
use mcpgate_sandbox::{Mount, MountMode};

use crate::manifest::Manifest;
use crate::program::{Prepared, Program};
use crate::setup::Setup;
use crate::target::Target;
use crate::{files, install};

pub async fn prepare(setup: &Setup, progress: Progress<'_>) -> Result<Prepared, Failure> {
    match &setup.target {
        Target::Package(package) => {
            install::package(package, &setup.with, &setup.words, progress).await
        }
        Target::Folder(folder) => {
            let manifest = Manifest::read(folder);
            let named = setup.words.iter().map(PathBuf::from).chain(manifest.entry_files());
            let beneath = |path: PathBuf| {
                let path = folder.join(path).canonicalize().ok().filter(|path| path.is_file())?;
                Some(path.strip_prefix(&setup.place.top).ok()?.to_owned())
            };
            let scope = Scope {
                root: setup.place.top.clone(),
                entry_files: named.filter_map(beneath).collect(),
                part: setup.place.part.clone(),
                ..Scope::default()
            };
            Ok(Prepared { scope, manifest, release: None, program: None })
        }
    }
}

impl Prepared {
    fn package_program(&mut self) -> Option<Result<Program, Failure>> {
        let program = self.program.take()?;
        let message = "the package has no executable; install it in a folder of your own, and give the command after `--`";
        Some(if program.command.is_empty() {
            Err(Gap::new(GapCode::NoCommand, message).into())
        } else {
            Ok(program)
        })
    }

    /// For a folder, this is where `--install` does its work.
    pub async fn program(
        &mut self,
        setup: &Setup,
        analysis: &Analysis,
        progress: Progress<'_>,
    ) -> Result<Program, Failure> {
        if let Some(program) = self.package_program() {
            return program;
        }
        let folder = &files::joined(&self.scope.root, &self.scope.part.folder);
        // A folder that holds only a registry entry stands for the package that it names.
        if setup.words.is_empty()
            && !analysis.uses_sdk
            && !self.manifest.has_code()
            && let Some(package) = self.manifest.registry_package()
        {
            let arguments = self.manifest.registry_arguments();
            if let Some(program) = install::package(&package, &setup.with, &arguments, progress)
                .await?
                .package_program()
            {
                return program;
            }
        }

        let project = setup.project();
        let mut program = Program { folder: folder.clone(), ..Program::default() };
        let source = if setup.install {
            install::folder(&project, setup, &mut program, progress).await?
        } else {
            program.hidden = [files::private_paths(&project), setup.withheld.clone()].concat();
            program.gaps.extend(program.runtimes.add_project(folder, &project).err());
            project.clone()
        };
        // With `--install`, what was built is in the copy, which the jail shows in the project's place.
        let on_host = source.join(folder.strip_prefix(&project).unwrap_or(Path::new("")));
        program.mounts.push(Mount { source, target: project, mode: MountMode::Overlay });
        for searched in
            setup.search_folders.iter().filter(|path| path.is_absolute() && path.is_dir())
        {
            program.runtimes.show(searched);
        }

        program.is_guessed = setup.words.is_empty();
        program.command = if program.is_guessed {
            let entry = analysis.entry_file.as_deref().map(Path::new);
            let own = entry.and_then(|file| file.strip_prefix(&self.scope.part.folder).ok());
            let entry = own.map(files::slashed).unwrap_or_default();
            command::detect(&on_host, &self.manifest, &entry, &mut program)?
        } else {
            setup.words.clone()
        };
        program.runtimes.add_command(&mut program.command, folder, setup.words_are_trusted);
        Ok(program)
    }
}
