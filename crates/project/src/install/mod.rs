//! Installs packages and dependencies, jailed. Fetching gets out through our proxy and runs none of
//! the target's code; building runs the target's code and has no network.

mod compiled;
mod npm;
mod proxy;
mod pypi;
mod routes;
mod step;
mod user;

use std::path::{Path, PathBuf};

use mcpgate_model::{Failure, Gap, GapCode, Progress};

use self::step::BuildFolders;
pub use self::user::UserSettings;
use crate::manifest::{Manifest, project_root};
use crate::package::{Package, Registry};
use crate::program::{Prepared, Program};
use crate::setup::Setup;
use crate::{cache, files};

/// Where an installed package is in every jail, so that the paths written into it stay right.
const PACKAGE_FOLDER: &str = "/srv/package";

pub(crate) async fn package(
    package: &Package,
    with: &[String],
    arguments: &[String],
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    progress(&format!("installing {package}"));
    let mut prepared = match package.registry {
        Registry::Npm => npm::package(package, with).await?,
        Registry::Pypi => pypi::package(package, with).await?,
    };
    if let Some(program) = prepared.program.as_mut().filter(|program| !program.command.is_empty()) {
        program.is_guessed = arguments.is_empty();
        program.command.extend_from_slice(arguments);
    }
    Ok(prepared)
}

/// Makes a copy of the project with its dependencies in, and builds it. Returns where the copy is.
pub(crate) async fn folder(
    project: &Path,
    setup: &Setup,
    program: &mut Program,
    progress: Progress<'_>,
) -> Result<PathBuf, Failure> {
    progress("installing dependencies");
    let copy = cache::scratch()?;
    let is_shown = |file: &walkdir::DirEntry| !setup.withheld.iter().any(|it| it == file.path());
    files::copy(project, files::own_files(project).filter(is_shown), copy.path())
        .map_err(|error| copy_failed(&error))?;
    // A server with no manifest of its own has its dependencies declared further up.
    let above = program.folder.ancestors().take_while(|above| above.starts_with(project));
    let mut manifests = above.map(|folder| (folder.to_owned(), Manifest::read(folder)));
    let (folder, manifest) = &manifests
        .find(|(_, manifest)| manifest.has_code() || manifest.requirements.is_some())
        .unwrap_or_default();
    let workspace = project_root(folder);
    let folders = BuildFolders { project, workspace: &workspace, folder, copy: copy.path() };
    let is_python = !manifest.pyproject.is_null() || manifest.requirements.is_some();
    if is_python {
        pypi::folder(&folders, manifest, &setup.with, program).await?;
    }
    if !manifest.package.is_null() {
        npm::folder(&folders, program).await?;
    }
    if !manifest.cargo.is_null() && !is_python {
        compiled::rust(&folders).await?;
    }
    if manifest.go_module.is_some() {
        compiled::go(&folders).await?;
    }
    let path = copy.path().to_owned();
    program.installs.push(copy);
    Ok(path)
}

fn copy_failed(error: &std::io::Error) -> Gap {
    Gap::new(GapCode::InstallFailed, format!("could not copy the project: {error}"))
}

fn not_installed(program: &str) -> Gap {
    Gap::new(
        GapCode::NoRuntime,
        format!("`{program}` is not on PATH; install it, or use `--static-only` on a folder"),
    )
}
