//! The side that holds the engine's socket: starts a worker, and hears it out.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error as DockerError;
use bollard::models::ImageInspect;
use bollard::query_parameters::AttachContainerOptions;
use futures_util::StreamExt;
use mcpgate_model::{Gap, Progress};
use mcpgate_project::files;
use mcpgate_project::install::UserSettings;
use mcpgate_sandbox::health::log_tail;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

use crate::archive::{Archive, inside};
use crate::binary;
use crate::cleanup::{self, Container};
use crate::definition::{Definition, HOME, Network, PRELOAD_LIST};
use crate::engine::{Engine, failed, refused};
use crate::view::View;
use crate::worker::{Message, Order};

const LOG_TAIL_BYTES: usize = 16 << 10;

/// A job, and what it needs of this machine.
pub(crate) struct Work {
    pub(crate) job: Option<serde_json::Value>,
    pub(crate) folders: Vec<PathBuf>,
    /// Files in those folders to keep from it, besides the ones that are always private.
    pub(crate) withheld: Vec<PathBuf>,
    pub(crate) installs: bool,
}

/// `T` is what the worker answers to this kind of job.
pub(crate) async fn run<T: DeserializeOwned>(
    engine: &Engine,
    image: &ImageInspect,
    work: Work,
    progress: Progress<'_>,
) -> Result<T, Gap> {
    cleanup::remove_leftovers(&engine.docker).await;
    progress("starting a container");
    let container = Container::reserve(engine)?;
    let answer = async {
        let view = create(engine, image, &container, &work, progress).await?;
        let order = Order {
            version: env!("CARGO_PKG_VERSION").into(),
            read_only: view.uploaded,
            aliases: view.aliases,
            job: work.job,
        };
        let streams = start(engine, &container).await.map_err(refused("starting the container"))?;
        converse(streams, &order, progress).await
    };
    let answer = answer.await;
    container.remove().await;
    answer
}

/// An engine behind a local socket may still be in a virtual machine, or have a /tmp of its own.
/// It then refuses the mounts, and everything is uploaded.
async fn create(
    engine: &Engine,
    image: &ImageInspect,
    container: &Container<'_>,
    work: &Work,
    progress: Progress<'_>,
) -> Result<View, Gap> {
    let mut may_bind = true;
    loop {
        let mut archive = Archive::new().map_err(failed("making a temporary file"))?;
        let program = binary::bring(engine, image, &mut archive, progress).await?;
        let on_engine = |folder: &Path| engine.path_of(folder).filter(|_| may_bind);
        let view = View::of(&work.folders, &work.withheld, on_engine, &mut archive)
            .map_err(failed("reading the project"))?;
        let user = if work.installs { UserSettings::find() } else { UserSettings::default() };
        let variables = add_settings(&user, &work.folders, &mut archive)
            .map_err(failed("reading your registry settings"))?;
        // The mask alone would not hold against a link that leads each process to another file.
        archive.add_bytes(PRELOAD_LIST, 0o644, &[]).map_err(failed("making a temporary file"))?;
        let network = match () {
            () if !work.installs => Network::None,
            () if user.names_loopback => Network::Host,
            () => Network::Bridge,
        };
        let folder = working_folder(&work.folders);
        let definition =
            Definition { image, program, view: &view, folder, network, variables: &variables };
        match container.create(definition.into_body()).await {
            Err(_) if view.has_binds() => may_bind = false,
            created => {
                created.map_err(refused("creating the container"))?;
                let upload = archive.upload(&engine.docker, container.name());
                return upload
                    .await
                    .map(|()| view)
                    .map_err(refused("copying files to the container"));
            }
        }
    }
}

/// Keys and commands are relative to where the user stands.
fn working_folder(folders: &[PathBuf]) -> String {
    let here = std::env::current_dir().and_then(|here| here.canonicalize());
    here.ok().filter(|_| !folders.is_empty()).map_or("/".into(), |here| inside(&here))
}

/// Returns the variables that go with the files.
fn add_settings(
    user: &UserSettings,
    folders: &[PathBuf],
    archive: &mut Archive,
) -> io::Result<BTreeMap<String, String>> {
    for (name, file) in &user.files {
        let place =
            if name.starts_with('/') { (*name).to_owned() } else { format!("{HOME}/{name}") };
        archive.add_resolved(&place, file)?;
    }
    // The project is there already, and its links must not be followed.
    let is_project = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
    for path in user.named_paths.iter().filter(|path| !is_project(path) && !files::holds_home(path))
    {
        let path = &files::lexical(path);
        archive.add_resolved(&inside(path), path)?;
    }
    let moved = |value: &String| match Path::new(value) {
        path if cfg!(windows) && path.is_absolute() => inside(path),
        _ => value.clone(),
    };
    Ok(user.variables.iter().map(|(name, value)| (name.clone(), moved(value))).collect())
}

/// Attached first, so that from its start the worker notices when this process goes.
async fn start(
    engine: &Engine,
    container: &Container<'_>,
) -> Result<AttachContainerResults, DockerError> {
    let options = AttachContainerOptions {
        stream: true,
        stdin: true,
        stdout: true,
        stderr: true,
        ..AttachContainerOptions::default()
    };
    let streams = engine.docker.attach_container(container.name(), Some(options)).await?;
    engine.docker.start_container(container.name(), None).await?;
    Ok(streams)
}

async fn converse<T: DeserializeOwned>(
    mut streams: AttachContainerResults,
    order: &Order,
    progress: Progress<'_>,
) -> Result<T, Gap> {
    let order = serde_json::to_string(order).map_err(failed("describing the job"))? + "\n";
    // A worker that does not read has ended, and its log says why.
    if streams.input.write_all(order.as_bytes()).await.is_ok() {
        let _ = streams.input.flush().await;
    }
    let (mut line, mut log) = (Vec::new(), Vec::new());
    while let Some(Ok(output)) = streams.output.next().await {
        if let LogOutput::StdErr { message } = output {
            tracing::debug!("{}", String::from_utf8_lossy(&message).trim_end());
            log.extend(message);
            log.drain(..log.len().saturating_sub(LOG_TAIL_BYTES));
            continue;
        }
        for piece in output.as_ref().split_inclusive(|&byte| byte == b'\n') {
            line.extend(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let message = serde_json::from_slice(&std::mem::take(&mut line));
            match message.map_err(failed("reading the container's answer"))? {
                Message::Progress(activity) => progress(&activity),
                Message::Answer(answer) => return Ok(answer),
                Message::Failed(cause) => return Err(failed("the container's work")(cause)),
            }
        }
    }
    let tail = log_tail(&String::from_utf8_lossy(&log));
    Err(failed("the container's work")(format!("it ended without a result; {tail}")))
}
