//! Installs packages and dependencies, jailed. Fetching gets out through our proxy and runs none of
//! the target's code; building runs the target's code and has no network.

mod as_of;
mod compiled;
pub(crate) mod image;
mod interpreter;
mod job;
mod node;
mod proxy;
mod python;
mod routes;
mod rules;
mod staged;
mod step;
mod user;

use std::path::{Path, PathBuf};

use mcpgate_model::{Failure, Gap, InstallScript, Progress};

pub use self::as_of::{earlier_time, is_time};
use self::job::Job;
use self::staged::copy_failed;
pub use self::user::UserSettings;
use crate::package::{Package, Registry};
use crate::program::{Fetched, Prepared, Program};
use crate::runtime::Runtimes;
use crate::setup::Setup;
use crate::workspace::Ecosystem;
use crate::{cache, files, manifest};

pub(crate) async fn package(
    package: &Package,
    with: &[String],
    as_of: Option<&str>,
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    progress(&format!("installing {package}"));
    match package.registry {
        Registry::Npm => Box::pin(node::package::fetch(package, with, as_of, progress)).await,
        Registry::Pypi => Box::pin(python::package::install(package, with, as_of, progress)).await,
    }
}

/// `None` for a folder. The command is empty when the package has no executable.
pub(crate) async fn package_program(
    prepared: &Prepared,
    progress: Progress<'_>,
) -> Result<Option<Program>, Gap> {
    match (&prepared.fetched, &prepared.release) {
        (Some(Fetched::Ready(program)), _) => Ok(Some((**program).clone())),
        (Some(Fetched::Npm(files)), Some(release)) => {
            Box::pin(node::package::program(release, &prepared.manifest, files.clone(), progress))
                .await
                .map(Some)
        }
        _ => Ok(None),
    }
}

/// The install scripts of a package from npm and of its dependencies, none of which has run.
pub fn declared_scripts(prepared: &Prepared) -> Vec<InstallScript> {
    match &prepared.fetched {
        Some(Fetched::Npm(files)) => node::scripts::all_declared(files.path()),
        _ => Vec::new(),
    }
}

/// Makes a copy of the project with its dependencies in, and builds it. `entry` is the file that
/// creates the server. `start` gets the copy, and the program that runs TypeScript in it, and sets
/// the command. Returns where the copy is.
pub(crate) async fn folder(
    (project, entry): (&Path, &str),
    setup: &Setup,
    program: &mut Program,
    start: impl FnOnce(&Path, Option<&str>, &mut Program) -> Result<(), Gap>,
    progress: Progress<'_>,
) -> Result<PathBuf, Failure> {
    let (copy, folder) = (cache::scratch()?, program.folder.clone());
    let server =
        Job { setup, project, root: &folder, folder: &folder, copy: copy.path(), progress };
    let [node, python, rust, go] = jobs(&server, entry);

    let node = match &node {
        Some(job) => Some(Box::pin(node::Project::install(job, program)).await?),
        None => None,
    };
    let is_shown = |file: &walkdir::DirEntry| !setup.withheld.iter().any(|it| it == file.path());
    files::copy(project, files::own_files(project).filter(is_shown), copy.path())
        .map_err(copy_failed)?;
    // First, since a Python package may carry a page that Node builds.
    if let Some(node) = &node {
        Box::pin(node.build(program)).await?;
    }
    if let Some(job) = &python {
        Box::pin(python::install(job, &folder.join(entry), program)).await?;
    }
    match (rust.filter(|_| python.is_none()), go) {
        (Some(job), _) => compiled::rust(&job, program).await?,
        (_, Some(job)) => compiled::go(&job, program).await?,
        _ if setup.build.is_some() => {
            server.run_build(server.build(&[], &Runtimes::default(), program), "").await?
        }
        _ => {}
    }
    start(copy.path(), node.as_ref().map(node::Project::typescript_runner), program)?;
    if let Some(node) = &node {
        node.provide(&program.command.join(" "), program).await?;
    }
    let path = copy.path().to_owned();
    drop(node);
    program.runtimes.hold(copy);
    Ok(path)
}

/// One for each of [`Ecosystem::ALL`] that is to be installed. When mcpgate builds and starts the
/// server in its own way, that is only the server's: a Python project's package.json is for its docs
/// or its releases. A server with no manifest of its own has its dependencies declared further up.
fn jobs<'a>(server: &Job<'a>, entry: &str) -> [Option<Job<'a>>; 4] {
    let is_script = !manifest::inline_metadata(&server.folder.join(entry)).is_null();
    let of = |ecosystem| {
        server.of(ecosystem).or((is_script && ecosystem == Ecosystem::Python).then_some(*server))
    };
    let own = Ecosystem::of_source(entry).filter(|&own| of(own).is_some());
    let nearest = Ecosystem::ALL.into_iter().filter_map(of).map(|job| job.folder).max();
    let is_own_way = server.setup.build.is_none() && server.setup.words.is_empty();
    Ecosystem::ALL.map(|ecosystem| {
        let is_beside = |job: &Job| Some(job.folder) == nearest && (own.is_none() || !is_own_way);
        of(ecosystem).filter(|job| own == Some(ecosystem) || is_beside(job))
    })
}
