//! Pulls an image. Every request goes through the installers' proxy, since a registry names further
//! hosts in its redirects and its sign-in.

use std::error::Error;
use std::fs::File;
use std::io::{Seek, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use mcpgate_model::address::is_loopback;
use mcpgate_model::{Failure, Gap, Progress};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use tokio::net::TcpListener;
use tokio::time::timeout;
use url::Url;

use super::layers::{MAX_BYTES, Tree};
use super::{Config, MAX_CONFIG_BYTES, MAX_LAYERS, architecture, finish, unusable};
use crate::cache::{self, Installed};
use crate::image::Image;
use crate::install::proxy::Proxy;
use crate::install::user::{HOSTS_VARIABLE, IMAGES, UserSettings};
use crate::manifest::parse;

const SILENCE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

type Fault = Box<dyn Error + Send + Sync>;

pub(super) async fn pull(
    image: &Image,
    progress: Progress<'_>,
) -> Result<(Installed, Config), Failure> {
    progress(&format!("pulling {image}"));
    let reference = image.reference().ok_or_else(|| unusable(image, "that is no image's name"))?;
    let places = ["https", "http"]
        .map(|scheme| Url::parse(&format!("{scheme}://{}", reference.resolve_registry())));
    let places: Vec<_> = places.into_iter().flatten().collect();
    let is_local = places.iter().any(|url| url.host_str().is_some_and(is_loopback));
    let mut user = UserSettings::of(&[IMAGES]);
    user.registries.extend(places.into_iter().filter(|_| is_local || !image.is_from_config));

    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(|it| unusable(image, it))?;
    let proxy = format!("http://{}", listener.local_addr().map_err(|it| unusable(image, it))?);
    let pull = Box::pin(Pull { image, reference, proxy, is_local }.run(progress));
    let cause = tokio::select! {
        pulled = timeout(TIMEOUT, pull) => match pulled {
            Ok(pulled) => return Ok(pulled?),
            Err(_) => format!("the pull took more than {} minutes", TIMEOUT.as_secs() / 60),
        },
        place = Proxy::new(&user).first_refusal_on(listener) => format!(
            "it leads to `{place}`, which is a loopback, private or link-local address, so that was not contacted; if you trust it, add it to {HOSTS_VARIABLE}"
        ),
    };
    Err(unusable(image, cause).into())
}

struct Pull<'a> {
    image: &'a Image,
    reference: Reference,
    proxy: String,
    /// A registry on this machine may speak plain HTTP.
    is_local: bool,
}

impl Pull<'_> {
    async fn run(self, progress: Progress<'_>) -> Result<(Installed, Config), Gap> {
        let mut opened = self.open(ClientProtocol::Https).await;
        if opened.is_err() && self.is_local {
            opened = self.open(ClientProtocol::Http).await;
        }
        let advice =
            "if only your engine has it or can sign in for it, scan the file from `docker save`";
        let (client, manifest) =
            opened.map_err(|it| unusable(self.image, format!("{}; {advice}", root_cause(&*it))))?;
        let failed = |fault: Fault| unusable(self.image, root_cause(&*fault));
        let total = manifest
            .layers
            .iter()
            .fold(0_u64, |sum, it| sum.saturating_add(it.size.unsigned_abs()));
        if total > MAX_BYTES || manifest.layers.len() > MAX_LAYERS {
            let cause = format!("it has more than {} GiB or {MAX_LAYERS} layers", MAX_BYTES >> 30);
            return Err(unusable(self.image, cause));
        }
        let mut text = Vec::new();
        self.download(&client, &manifest.config, MAX_CONFIG_BYTES, &mut text)
            .await
            .map_err(failed)?;
        let config = Config::parse(&text).map_err(|cause| unusable(self.image, cause))?;

        let parts = manifest.layers.iter().chain([&manifest.config]).map(|it| it.digest.clone());
        let root = cache::noted_entry(Some(parts.collect()), async |root| {
            let (mut tree, work) = (Tree::new(root), cache::scratch()?);
            for (number, layer) in (1..).zip(&manifest.layers) {
                progress(&format!("unpacking layer {number} of {}", manifest.layers.len()));
                let unpack = async {
                    let mut file: File = tempfile::tempfile_in(work.path())?;
                    self.download(&client, layer, MAX_BYTES, &mut file).await?;
                    file.rewind()?;
                    Ok(tree.add(file)?)
                };
                unpack.await.map_err(failed)?;
            }
            finish(&tree, &config, self.image)
        });
        Ok((root.await?, config))
    }

    async fn open(&self, protocol: ClientProtocol) -> Result<(Client, OciImageManifest), Fault> {
        #[allow(
            deprecated,
            reason = "it lacks post-quantum algorithms, but is the one that we ship"
        )]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        let client = Client::try_from(ClientConfig {
            protocol,
            platform_resolver: Some(Box::new(for_the_jail)),
            read_timeout: Some(SILENCE),
            connect_timeout: Some(SILENCE),
            http_proxy: Some(self.proxy.clone()),
            https_proxy: Some(self.proxy.clone()),
            ..ClientConfig::default()
        })?;
        let login = login(self.reference.registry()).unwrap_or(RegistryAuth::Anonymous);
        let (manifest, _) =
            timeout(SILENCE, client.pull_image_manifest(&self.reference, &login)).await??;
        Ok((client, manifest))
    }

    /// The stream ends in an error unless it has the digest.
    async fn download(
        &self,
        client: &Client,
        blob: &OciDescriptor,
        limit: u64,
        out: &mut impl Write,
    ) -> Result<(), Fault> {
        let mut stream = client.pull_blob_stream(&self.reference, blob.digest.as_str()).await?;
        let mut room = blob.size.unsigned_abs().min(limit);
        while let Some(bytes) = stream.next().await.transpose()? {
            room = room
                .checked_sub(bytes.len() as u64)
                .ok_or("a part is larger than its manifest says")?;
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

fn for_the_jail(listed: &[ImageIndexEntry]) -> Option<String> {
    let fits = |entry: &&ImageIndexEntry| {
        let platform = entry.platform.as_ref();
        platform.is_none_or(|it| {
            it.os.to_string() == "linux" && it.architecture.to_string() == architecture()
        })
    };
    listed.iter().find(fits).map(|entry| entry.digest.clone())
}

/// What `docker login` has stored in its own file.
fn login(registry: &str) -> Option<RegistryAuth> {
    let named = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let folder =
        named.or_else(|| Some(std::env::home_dir()?.join(".docker")))?.canonicalize().ok()?;
    let config = parse(&folder, "config.json").ok()?;
    let is_for_it = |(place, _): &(&String, _)| {
        let host =
            place.rsplit("://").next().and_then(|it| it.split('/').next()).unwrap_or_default();
        host == registry || host.strip_prefix("index.") == Some(registry)
    };
    let (_, entry) = config["auths"].as_object()?.iter().find(is_for_it)?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    pair.split_once(':').map(|(user, password)| RegistryAuth::Basic(user.into(), password.into()))
}

/// The outer errors say only that a request failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error);
    let cause = format!("{:.400}", root.to_string());
    if cause.contains("tunnel") { "its registry could not be reached".into() } else { cause }
}
