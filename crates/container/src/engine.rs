//! Finding the Docker engine, and what it knows of images and of this process.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use bollard::Docker;
use bollard::errors::Error as DockerError;
use bollard::models::{ContainerInspectResponse, ImageInspect};
use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;
use mcpgate_model::{Gap, GapCode, Progress};
use serde_json::Value;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// Long enough to upload a large project over a slow link.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// What a build from source calls its image. No registry has it.
const LOCAL_IMAGE: &str = concat!("mcpgate:", env!("CARGO_PKG_VERSION"));

pub(crate) struct Engine {
    pub(crate) docker: Docker,
    mountable: Mountable,
}

/// Which of this process's files the engine can mount.
enum Mountable {
    All,
    /// This process runs in one of the engine's containers, so those that are mounted in it.
    Mounted(Box<ContainerInspectResponse>),
    None,
}

impl Engine {
    pub(crate) async fn connect() -> Result<Self, Gap> {
        let host = env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let host = if host.is_some() { host } else { context()? };
        let connect = async {
            let docker = host
                .as_deref()
                .map_or_else(Docker::connect_with_local_defaults, Docker::connect_with_host)?;
            docker.with_timeout(ANSWER_TIMEOUT).negotiate_version().await
        };
        let docker = connect.await.map_err(|error| {
            let place = host.as_deref().unwrap_or("its usual socket");
            let message = format!(
                "no Docker engine answers at {place}: {}; start one that you may use, or name it in DOCKER_HOST",
                cause(&error)
            );
            Gap::new(GapCode::NoDocker, message)
        })?;

        let is_near =
            cfg!(target_os = "linux") && host.is_none_or(|host| host.starts_with("unix:"));
        let mountable = match own_container_id() {
            Some(id) => match docker.inspect_container(&id, None).await {
                Ok(own) => Mountable::Mounted(own.into()),
                Err(_) => Mountable::None,
            },
            None if is_near => Mountable::All,
            None => Mountable::None,
        };
        Ok(Self { docker: docker.with_timeout(REQUEST_TIMEOUT), mountable })
    }

    /// The engine's own name for a file or folder, if it sees all that this process sees there.
    pub(crate) fn path_of(&self, path: &Path) -> Option<PathBuf> {
        let own = match &self.mountable {
            Mountable::All => return Some(path.to_owned()),
            Mountable::Mounted(own) => own,
            Mountable::None => return None,
        };
        let mounts = own.mounts.iter().flatten();
        let mounts =
            mounts.filter_map(|mount| Some((Path::new(mount.destination.as_ref()?), mount)));
        let related =
            mounts.filter(|(place, _)| path.starts_with(place) || place.starts_with(path));
        let (place, mount) = related.max_by_key(|(place, _)| place.components().count())?;
        let source = mount.source.as_ref().filter(|source| !source.is_empty())?;
        Some(Path::new(source).iter().chain(path.strip_prefix(place).ok()?).collect())
    }

    /// The image that holds this release of mcpgate, or failing that the one that it runs in. When
    /// they are the same, the running one is named by its id, since a tag can move.
    pub(crate) fn default_image(&self) -> &str {
        let own = match &self.mountable {
            Mountable::Mounted(own) => own.image.as_deref(),
            Mountable::All | Mountable::None => None,
        };
        let released = option_env!("MCPGATE_IMAGE").filter(|name| !name.is_empty());
        choose_image(own, env::var_os("MCPGATE_IN_OWN_IMAGE").is_some(), released)
    }

    /// Pulls it only if the engine lacks it.
    pub(crate) async fn image(
        &self,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<ImageInspect, Gap> {
        if let Ok(image) = self.docker.inspect_image(name).await {
            return Ok(image);
        }
        if name == LOCAL_IMAGE {
            let message = format!(
                "Docker has no image `{name}`; run `docker build --tag {name} .` in mcpgate's source, or name one that has your server's runtime with `--image`"
            );
            return Err(Gap::new(GapCode::NoImage, message));
        }
        progress(&format!("pulling {name}"));
        // With no tag, the engine would pull every tag.
        let is_exact = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let options = CreateImageOptions {
            from_image: Some(name.to_owned()),
            tag: (!is_exact).then(|| "latest".to_owned()),
            ..CreateImageOptions::default()
        };
        let pull = async {
            self.docker
                .create_image(Some(options), None, None)
                .try_for_each(async |_| Ok(()))
                .await?;
            self.docker.inspect_image(name).await
        };
        pull.await.map_err(|error| {
            let message = format!(
                "Docker has no image `{name}`, and could not pull it: {}; if it needs a login, run `docker pull` first",
                cause(&error)
            );
            Gap::new(GapCode::NoImage, message)
        })
    }
}

/// The innermost error says what happened; the outer ones only name the layers.
pub(crate) fn cause(error: &DockerError) -> String {
    if let DockerError::DockerResponseServerError { message, .. } = error {
        return message.clone();
    }
    let chain =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// The address that `docker context use` chose, as Docker Desktop, Colima and rootless set-ups do.
fn context() -> Result<Option<String>, Gap> {
    let folder = env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".docker"));
    let json = |file: PathBuf| serde_json::from_slice::<Value>(&fs::read(file).ok()?).ok();
    let chosen = || Some(json(folder.join("config.json"))?["currentContext"].as_str()?.to_owned());
    let name = env::var("DOCKER_CONTEXT").ok().or_else(chosen).unwrap_or_default();
    if matches!(&*name, "" | "default") {
        return Ok(None);
    }
    let contexts = folder.join("contexts/meta").read_dir().into_iter().flatten().flatten();
    let mut contexts = contexts.filter_map(|entry| json(entry.path().join("meta.json")));
    let context = contexts.find(|context| context["Name"] == *name).unwrap_or_default();
    let host = context["Endpoints"]["docker"]["Host"].as_str().ok_or_else(|| {
        let message = format!("Docker has no context `{name}`; name an engine in DOCKER_HOST");
        Gap::new(GapCode::NoDocker, message)
    })?;
    Ok(Some(host.to_owned()))
}

/// An engine mounts /etc/hostname from a folder named after the container. The host name itself
/// would not do: it can be chosen, and on the host's network it is the host's.
fn own_container_id() -> Option<String> {
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    let mount = mounts.lines().find(|line| line.split(' ').nth(4) == Some("/etc/hostname"))?;
    let is_id =
        |part: &&str| part.len() == 64 && part.chars().all(|digit| digit.is_ascii_hexdigit());
    mount.split(' ').nth(3)?.rsplit('/').find(is_id).map(str::to_owned)
}

/// `doing` completes "... failed".
pub(crate) fn failed<E: Display>(doing: &str) -> impl Fn(E) -> Gap {
    move |cause| Gap::new(GapCode::ContainerFailed, format!("{doing} failed: {cause}"))
}

pub(crate) fn refused(doing: &str) -> impl Fn(bollard::errors::Error) -> Gap {
    move |error| failed(doing)(cause(&error))
}

fn choose_image<'a>(running: Option<&'a str>, is_ours: bool, released: Option<&'a str>) -> &'a str {
    running.filter(|_| is_ours).or(released).or(running).unwrap_or(LOCAL_IMAGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_runs_in_its_image_names_no_tag_to_pull() {
        let (running, released) = (Some("sha256:1"), Some("example.test/mcpgate:1"));
        assert_eq!(choose_image(running, true, released), "sha256:1");
        assert_eq!(choose_image(running, false, released), "example.test/mcpgate:1");
        assert_eq!(choose_image(None, false, None), LOCAL_IMAGE);
    }
}
