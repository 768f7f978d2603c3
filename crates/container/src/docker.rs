//! The choice to work in a container, and what a job needs there.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use mcpgate_model::{Gap, Observer, Progress, UsageError};
use mcpgate_project::files;
use mcpgate_project::manifest::Manifest;
use mcpgate_project::runtime::dependency_folders;
use mcpgate_project::setup::Setup;
use mcpgate_project::target::{Place, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::archive::inside;
use crate::cleanup;
use crate::client::{self, Work};
use crate::engine::{Engine, failed};
use crate::worker::{self, Answer};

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
pub struct Docker {
    image: Option<String>,
}

impl Docker {
    pub fn chosen(
        sandbox: Option<Sandbox>,
        image: Option<String>,
    ) -> Result<Option<Self>, UsageError> {
        let is_wanted = match sandbox {
            Some(Sandbox::Native) if image.is_some() => {
                return Err(UsageError("`--image` needs `--sandbox docker`, not `native`".into()));
            }
            Some(sandbox) => sandbox == Sandbox::Docker,
            None => image.is_some() || !cfg!(target_os = "linux"),
        };
        let is_name = |name: &&String| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-/:@".contains(it))
        };
        if let Some(name) = image.iter().find(|name| !is_name(name)) {
            return Err(UsageError(format!(
                "`{name}` is not the name of an image, such as node:24"
            )));
        }
        Ok(is_wanted.then_some(Self { image }))
    }

    /// Has a worker do `job` on the files of `setup`. Paths in the job must be [`relocated`].
    pub async fn run<T: DeserializeOwned>(
        &self,
        job: &impl Serialize,
        setup: &Setup,
        progress: Progress<'_>,
    ) -> Result<T, Gap> {
        let job = serde_json::to_value(job).map_err(failed("describing the job"))?;
        let engine = Engine::connect().await?;
        let image =
            engine.image(self.image.as_deref().unwrap_or(engine.default_image()), progress).await?;
        let withheld = setup.withheld.clone();
        let work =
            Work { job: Some(job), folders: folders(setup), withheld, installs: installs(setup) };
        client::run(&engine, &image, work, progress).await
    }
}

/// For `doctor`: builds a jail in the default image, which it does not pull.
pub async fn try_jail() -> Result<String, String> {
    let engine = Engine::connect().await.map_err(|gap| gap.message)?;
    let name = engine.default_image();
    let Ok(image) = engine.docker.inspect_image(name).await else {
        return Ok(format!(
            "the engine answers; no jail was tried, since it lacks `{name}` so far"
        ));
    };
    let work = Work { job: None, folders: Vec::new(), withheld: Vec::new(), installs: false };
    let tried = client::run::<Result<Observer, String>>(&engine, &image, work, &|_| {}).await;
    let observer = tried.map_err(|gap| gap.message)??;
    Ok(format!("a jail runs in `{name}`, watched by {observer}"))
}

fn folders(setup: &Setup) -> Vec<PathBuf> {
    let mut folders = setup.host_folders();
    if let (Target::Folder(folder), false) = (&setup.target, setup.install) {
        folders.extend(dependency_folders(folder, &setup.project()));
    }
    let searched = setup.search_folders.iter().filter(|path| path.is_absolute() && path.is_dir());
    folders.extend(searched.map(|path| files::lexical(path)));
    folders.retain(|folder| !files::holds_home(folder));
    folders
}

fn installs(setup: &Setup) -> bool {
    let Target::Folder(folder) = &setup.target else { return true };
    let stands_for_package =
        |manifest: Manifest| !manifest.has_code() && manifest.registry_package().is_some();
    setup.install || setup.words.is_empty() && stands_for_package(Manifest::read(folder))
}

/// The same, with each path as the container knows it.
pub fn relocated(setup: &Setup) -> Setup {
    let mut setup = setup.clone();
    let target = match &mut setup.target {
        Target::Folder(folder) => Some(folder),
        Target::Package(_) => None,
        Target::Image(image) => image.saved.as_mut(),
    };
    let Place { top, part, .. } = &mut setup.place;
    let lists =
        setup.linked_folders.iter_mut().chain(&mut setup.search_folders).chain(&mut part.apart);
    for path in lists.chain(&mut setup.withheld).chain(target).chain([top, &mut part.folder]) {
        *path = Path::new(&inside(path)).to_owned();
    }
    setup
}

/// Plays this process's part for a container, if it was started for one. A binary that works in
/// containers must call this before it reads its arguments, and exit with the code that it returns.
pub fn run_helper<J: DeserializeOwned>(
    work: impl AsyncFnOnce(J, Progress<'_>) -> Answer,
) -> Option<ExitCode> {
    let word = |index| std::env::args_os().nth(index)?.into_string().ok();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
    match &*word(1)? {
        worker::WORKER_VERB => runtime()?.block_on(worker::serve(work)),
        cleanup::JANITOR_VERB => runtime()?.block_on(cleanup::remove_after_client(&word(2)?)),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}
