//! `--sandbox docker`: one container for each server's audit.
//!
//! The `client` alone has the engine's socket. It starts this same program in the container as a
//! `worker`, which does there what it would do natively: the same installs, jail and observers.

mod archive;
mod binary;
mod cleanup;
mod client;
mod definition;
mod engine;
mod view;
mod worker;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use mcpgate_model::{Gap, Observer, Server};
use serde::de::DeserializeOwned;

use self::archive::inside;
use self::client::Work;
use self::engine::Engine;
use self::worker::Job;
pub(crate) use self::worker::{aliases, is_worker};
use crate::harden::{Checks, Trial};
use crate::prepare::manifest::Manifest;
use crate::prepare::runtime::dependency_folders;
use crate::replay::{Outcome, Rerun};
use crate::settings::Settings;
use crate::target::{Place, Target};
use crate::{Error, Progress, Request};

/// An empty volume in the container, for the binary and its cache. No file of the image's is in it.
const OWN_FOLDER: &str = "/.mcpgate";
const HOME: &str = "/.mcpgate/home";

/// Where the jail is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sandbox {
    Native,
    Docker,
}

impl FromStr for Sandbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "native" => Ok(Self::Native),
            "docker" => Ok(Self::Docker),
            _ => Err("write `native` or `docker`".into()),
        }
    }
}

/// The choice to do an audit in a container.
#[derive(Clone)]
pub(crate) struct Docker {
    image: Option<String>,
}

impl Docker {
    pub(crate) fn chosen(request: &Request) -> Result<Option<Self>, Error> {
        let image = request.image.clone();
        let is_wanted = match request.sandbox {
            Some(Sandbox::Native) if image.is_some() => {
                return Err(Error("`--image` needs `--sandbox docker`, not `native`".into()));
            }
            Some(sandbox) => sandbox == Sandbox::Docker,
            None => image.is_some() || !cfg!(target_os = "linux"),
        };
        let is_name = |name: &&String| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-/:@".contains(it))
        };
        if let Some(name) = image.iter().find(|name| !is_name(name)) {
            return Err(Error(format!("`{name}` is not the name of an image, such as node:24")));
        }
        Ok(is_wanted.then_some(Self { image }))
    }

    pub(crate) async fn audit(
        &self,
        settings: &Settings,
        progress: Progress<'_>,
    ) -> Result<Server, Error> {
        let job = Job::Audit(relocated(settings).into());
        let answer = self.run(job, settings, progress).await;
        answer.unwrap_or_else(|gap| Ok(Server { gaps: vec![gap], ..settings.place.server() }))
    }

    pub(crate) async fn replay(
        &self,
        rerun: &Rerun,
        progress: Progress<'_>,
    ) -> Result<Outcome, Error> {
        let (settings, mut moved) = (&rerun.relaunch.settings, Box::new(rerun.clone()));
        moved.relaunch.settings = relocated(settings);
        self.run(Job::Replay(moved), settings, progress).await.unwrap_or_else(|gap| Ok(Err(gap)))
    }

    pub(crate) async fn verify(
        &self,
        trial: &Trial,
        progress: Progress<'_>,
    ) -> Result<Result<Checks, Gap>, Error> {
        let (settings, mut moved) = (&trial.relaunch.settings, Box::new(trial.clone()));
        moved.relaunch.settings = relocated(settings);
        self.run(Job::Verify(moved), settings, progress).await.unwrap_or_else(|gap| Ok(Err(gap)))
    }

    async fn run<T: DeserializeOwned>(
        &self,
        job: Job,
        settings: &Settings,
        progress: Progress<'_>,
    ) -> Result<T, Gap> {
        let engine = Engine::connect().await?;
        let image =
            engine.image(self.image.as_deref().unwrap_or(engine.default_image()), progress).await?;
        let withheld = settings.withheld.clone();
        let work = Work { job, folders: folders(settings), withheld, installs: installs(settings) };
        client::run(&engine, &image, work, progress).await
    }
}

/// For `doctor`: builds a jail in the default image, which it does not pull.
pub(crate) async fn try_jail() -> Result<String, String> {
    let engine = Engine::connect().await.map_err(|gap| gap.message)?;
    let name = engine.default_image();
    let Ok(image) = engine.docker.inspect_image(name).await else {
        return Ok(format!(
            "the engine answers; no jail was tried, since it lacks `{name}` so far"
        ));
    };
    let work =
        Work { job: Job::TryJail, folders: Vec::new(), withheld: Vec::new(), installs: false };
    let tried = client::run::<Result<Observer, String>>(&engine, &image, work, &|_| {}).await;
    let observer = tried.map_err(|gap| gap.message)??;
    Ok(format!("a jail runs in `{name}`, watched by {observer}"))
}

/// Plays this process's part for a container, if it was started for one. A binary that audits in
/// containers must call this before it reads its arguments, and exit with the code that it returns.
pub fn run_helper() -> Option<ExitCode> {
    let word = |index| std::env::args_os().nth(index)?.into_string().ok();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
    match &*word(1)? {
        worker::WORKER_VERB => runtime()?.block_on(worker::serve()),
        cleanup::JANITOR_VERB => runtime()?.block_on(cleanup::remove_after_client(&word(2)?)),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

fn folders(settings: &Settings) -> Vec<PathBuf> {
    let mut folders = settings.host_folders();
    if let (Target::Folder(folder), false) = (&settings.target, settings.install) {
        folders.extend(dependency_folders(folder, &settings.project()));
    }
    let searched =
        settings.search_folders.iter().filter(|path| path.is_absolute() && path.is_dir());
    folders.extend(searched.map(|path| crate::files::lexical(path)));
    folders.retain(|folder| !crate::files::holds_home(folder));
    folders
}

fn installs(settings: &Settings) -> bool {
    let Target::Folder(folder) = &settings.target else { return true };
    let stands_for_package =
        |manifest: Manifest| !manifest.has_code() && manifest.registry_package().is_some();
    settings.install || settings.words.is_empty() && stands_for_package(Manifest::read(folder))
}

/// The same settings, with each path as the container knows it.
fn relocated(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    let target = match &mut settings.target {
        Target::Folder(folder) => Some(folder),
        Target::Package(_) => None,
    };
    let Place { top, part, .. } = &mut settings.place;
    let lists =
        settings.lenders.iter_mut().chain(&mut settings.search_folders).chain(&mut part.apart);
    for path in lists.chain(&mut settings.withheld).chain(target).chain([top, &mut part.folder]) {
        *path = Path::new(&inside(path)).to_owned();
    }
    settings
}

/// `doing` completes "... failed".
fn failed<E: Display>(doing: &str) -> impl Fn(E) -> Gap {
    move |cause| Gap::blocking("container-failed", format!("{doing} failed: {cause}"))
}

fn refused(doing: &str) -> impl Fn(bollard::errors::Error) -> Gap {
    move |error| failed(doing)(engine::cause(&error))
}
