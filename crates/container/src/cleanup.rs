//! Sees to it that no container outlives its client.
//!
//! One that runs ends when its standard input closes, and the engine then removes it. One that has
//! yet to start needs a janitor: this binary run again, which waits for the client to go. Should
//! both be killed at once, a later run clears what they left.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::process::{Child, Stdio};

use bollard::Docker;
use bollard::errors::Error as DockerError;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
};
use jiff::Timestamp;
use mcpgate_model::Gap;

use crate::engine::{Engine, failed};

pub(crate) const JANITOR_VERB: &str = "__container-janitor";
/// Its value is the time, in Unix seconds, after which a container that has not started never will.
const LABEL: &str = "mcpgate.start-by";
/// Longer than an upload may take.
const SECONDS_TO_START: i64 = 60 * 60;

pub(crate) struct Container<'a> {
    docker: &'a Docker,
    name: String,
    janitor: Child,
}

impl<'a> Container<'a> {
    /// Names a container, and starts its janitor before there is anything to leave behind.
    pub(crate) fn reserve(engine: &'a Engine) -> Result<Self, Gap> {
        let name = format!("mcpgate-{:016x}", RandomState::new().hash_one(std::process::id()));
        let janitor = start_janitor(&name).map_err(failed("starting the container's janitor"))?;
        Ok(Self { docker: &engine.docker, name, janitor })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) async fn create(&self, mut body: ContainerCreateBody) -> Result<(), DockerError> {
        let start_by = Timestamp::now().as_second() + SECONDS_TO_START;
        body.labels = Some(HashMap::from([(LABEL.to_owned(), start_by.to_string())]));
        let options =
            CreateContainerOptions { name: Some(self.name.clone()), ..Default::default() };
        self.docker.create_container(Some(options), body).await.map(drop)
    }

    pub(crate) async fn remove(mut self) {
        remove(self.docker, &self.name).await;
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}

fn start_janitor(container: &str) -> io::Result<Child> {
    let mut janitor = mcpgate_sandbox::this_program()?;
    janitor.args([JANITOR_VERB, container]);
    // In a group of its own, Ctrl-C does not reach it.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut janitor, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(
            &mut janitor,
            CREATE_NEW_PROCESS_GROUP,
        );
    }
    janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// The janitor's whole work.
pub(crate) async fn remove_after_client(container: &str) {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    if let Ok(engine) = Engine::connect().await {
        remove(&engine.docker, container).await;
    }
}

/// Also waits for a removal that the engine has begun by itself.
async fn remove(docker: &Docker, container: &str) {
    const IN_PROGRESS: u16 = 409;
    let options = RemoveContainerOptions { v: true, force: true, link: false };
    for _ in 0..600 {
        match docker.remove_container(container, Some(options.clone())).await {
            Err(DockerError::DockerResponseServerError { status_code: IN_PROGRESS, .. }) => {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
            _ => return,
        }
    }
}

pub(crate) async fn remove_leftovers(docker: &Docker) {
    let filters = [("label", LABEL), ("status", "created")];
    let filters = filters.map(|(name, value)| (name.to_owned(), vec![value.to_owned()]));
    let options =
        ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
    for container in docker.list_containers(Some(options)).await.unwrap_or_default() {
        let start_by = container.labels.and_then(|labels| labels.get(LABEL)?.parse::<i64>().ok());
        if let Some(id) = container.id
            && start_by.is_some_and(|time| time < Timestamp::now().as_second())
        {
            remove(docker, &id).await;
        }
    }
}
