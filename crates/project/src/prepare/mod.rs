//! Turns a target into files to read and a command to run.

mod command;

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Analysis, Scope};
use mcpgate_model::{Failure, Gap, GapCode, Progress};
use mcpgate_sandbox::{Mount, MountMode};

use self::command::Found;
use crate::manifest::Manifest;
use crate::program::{Fetched, Prepared, Program};
use crate::setup::Setup;
use crate::target::Target;
use crate::{files, install};

pub async fn prepare(setup: &Setup, progress: Progress<'_>) -> Result<Prepared, Failure> {
    match &setup.target {
        Target::Package(package) => {
            install::package(package, &setup.with, setup.as_of.as_deref(), progress).await
        }
        Target::Image(image) => {
            Box::pin(install::image::fetch(image, &setup.words, progress)).await
        }
        Target::Folder(folder) => {
            let manifest = Manifest::read(folder);
            let named = setup.words.iter().map(PathBuf::from).chain(manifest.entry_files());
            let beneath = |path: PathBuf| {
                let path = folder.join(path).canonicalize().ok().filter(|path| path.is_file())?;
                Some(path.strip_prefix(&setup.place.top).ok()?.to_owned())
            };
            // A base revision is lent the work tree's.
            let projects =
                [setup.project()].into_iter().chain(setup.linked_folders.iter().cloned());
            let scope = Scope {
                installed: projects.map(|folder| (folder, setup.top_in_project())).collect(),
                root: setup.place.top.clone(),
                entry_files: named.filter_map(beneath).collect(),
                part: setup.place.part.clone(),
                ..Scope::default()
            };
            Ok(Prepared { scope, manifest, release: None, fetched: None })
        }
    }
}

impl Prepared {
    async fn package_program(
        &self,
        arguments: &[String],
        progress: Progress<'_>,
    ) -> Result<Option<Program>, Gap> {
        let Some(mut program) = install::package_program(self, progress).await? else {
            return Ok(None);
        };
        if program.command.is_empty() {
            let message = "the package has no executable; install it in a folder of your own, and give the command after `--`";
            return Err(Gap::new(GapCode::NoCommand, message));
        }
        (program.is_installed, program.is_guessed) = (true, arguments.is_empty());
        program.command.extend_from_slice(arguments);
        Ok(Some(program))
    }

    /// The scope with what `--install` has added. None when it has added nothing.
    pub fn installed_scope(&self, setup: &Setup, program: &Program) -> Option<Scope> {
        let folders = program.mounts.iter().map(|it| (it.source.clone(), setup.top_in_project()));
        let is_added = setup.install && self.fetched.is_none();
        is_added.then(|| Scope { installed: folders.collect(), ..self.scope.clone() })
    }

    /// For a folder, this is where `--install` does its work.
    pub async fn program(
        &self,
        setup: &Setup,
        analysis: &Analysis,
        progress: Progress<'_>,
    ) -> Result<Program, Failure> {
        if let Some(Fetched::Image { program, .. }) = &self.fetched {
            let message = "the image has no command; give one after `--`";
            let program = Some((**program).clone()).filter(|it| !it.command.is_empty());
            return Ok(program.ok_or_else(|| Gap::new(GapCode::NoCommand, message))?);
        }
        if let Some(program) = self.package_program(&setup.words, progress).await? {
            let module = analysis
                .entry_file
                .as_deref()
                .and_then(|entry| command::python_module(&self.scope.root, entry));
            let is_named = self.release.as_ref().is_some_and(|it| it.executable.is_some());
            return Ok(Program {
                fallback: program.fallback.or(module.filter(|_| !is_named)),
                ..program
            });
        }
        let folder = &files::joined(&self.scope.root, &self.scope.part.folder);
        // A folder that holds only a registry entry stands for the package that it names.
        if setup.words.is_empty()
            && !analysis.uses_sdk
            && !self.manifest.has_code()
            && let Some(package) = self.manifest.registry_package()
        {
            let arguments = self.manifest.registry_arguments();
            let named =
                install::package(&package, &setup.with, setup.as_of.as_deref(), progress).await?;
            if let Some(program) = named.package_program(&arguments, progress).await? {
                return Ok(program);
            }
        }

        let project = setup.project();
        let mut program = Program { folder: folder.clone(), ..Program::default() };
        (program.is_installed, program.is_guessed) = (setup.install, setup.words.is_empty());
        let entry = analysis.entry_file.as_deref().map(Path::new);
        let own = entry.and_then(|file| file.strip_prefix(&self.scope.part.folder).ok());
        let entry = &own.map(files::slashed).unwrap_or_default();
        // With `--install`, what was built is in the copy, which the jail shows in the project's place.
        let start = |source: &Path, typescript: Option<&str>, program: &mut Program| {
            let on_host = source.join(folder.strip_prefix(&project).unwrap_or(Path::new("")));
            let found = Found { files: &on_host, manifest: &self.manifest, entry, typescript };
            program.command = match program.is_guessed {
                true => found
                    .command(program)
                    .ok_or_else(|| no_command(setup, &self.manifest, folder))?,
                false => setup.words.clone(),
            };
            Ok(())
        };
        let source = if setup.install {
            Box::pin(install::folder((&project, entry), setup, &mut program, start, progress))
                .await?
        } else {
            program.hidden = [files::private_paths(&project), setup.withheld.clone()].concat();
            program.gaps.extend(program.runtimes.add_project(folder, &project).err());
            start(&project, None, &mut program)?;
            project.clone()
        };
        program.mounts.push(Mount { source, target: project, mode: MountMode::Overlay });
        for searched in
            setup.search_folders.iter().filter(|path| path.is_absolute() && path.is_dir())
        {
            program.runtimes.show(searched);
        }
        // A start script looks for it on the `PATH`.
        self.manifest.build_file.iter().for_each(|it| program.runtimes.add_missing(it.runtime()));
        program.runtimes.add_command(&mut program.command, folder, setup.words_are_trusted);
        Ok(program)
    }
}

fn no_command(setup: &Setup, manifest: &Manifest, folder: &Path) -> Gap {
    let building = match (setup.install, &setup.build) {
        _ if let Some(file) = &manifest.build_file => {
            &format!("run `{}` in its folder first, or ", file.build_command(folder))
        }
        (false, _) => "add `--install` to build it in a copy, or ",
        (true, None) => "say how it is built with `build` in mcpgate.toml, or ",
        (true, Some(_)) => "",
    };
    let message = format!(
        "found no built program that starts the server; {building}give the command after `--` or as `command` in mcpgate.toml"
    );
    Gap::new(GapCode::NoCommand, message)
}
