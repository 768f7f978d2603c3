//! Reads an image that `docker save`, Podman or a builder wrote: an archive, or a folder in the OCI layout.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use mcpgate_model::{Failure, Gap, Progress, UsageError};
use serde_json::Value;

use super::layers::Tree;
use super::{Config, MAX_CONFIG_BYTES, MAX_LAYERS, architecture, finish, unusable};
use crate::cache::{self, Installed};
use crate::files;
use crate::image::Image;

/// An index may list further ones.
const MAX_DEPTH: usize = 4;
const NO_IMAGE: &str =
    "it has neither a manifest.json nor an index.json, as a file from `docker save` has";

/// It is not kept in the cache, where it would lie under digests that it only claims to have.
pub(super) async fn unpack(
    image: &Image,
    path: &Path,
    progress: Progress<'_>,
) -> Result<(Installed, Config), Failure> {
    progress(&format!("unpacking {image}"));
    let (outer, mut folder) = (cache::scratch()?, path);
    if path.is_file() {
        let opened = File::open(path).and_then(|file| Tree::new(outer.path()).add(file));
        opened.map_err(|error| unusable(image, error))?;
        folder = outer.path();
    }
    let parts = parts(folder).map_err(|cause| UsageError(unusable(image, cause).message))?;
    let config = read(folder, &parts.config).map_err(|it| it.to_string());
    let config =
        config.and_then(|it| Config::parse(&it)).map_err(|cause| unusable(image, cause))?;
    let root = cache::noted_entry(None, async |root| -> Result<_, Gap> {
        let mut tree = Tree::new(root);
        for layer in &parts.layers {
            open(folder, layer)
                .and_then(|file| tree.add(file))
                .map_err(|it| unusable(image, it))?;
        }
        finish(&tree, &config, image)
    });
    Ok((root.await?, config))
}

/// The names of an image's files.
struct Parts {
    config: String,
    layers: Vec<String>,
}

fn open(folder: &Path, name: &str) -> io::Result<File> {
    let path = files::beneath(folder, name).ok().filter(|path| path.is_file());
    File::open(path.ok_or_else(|| io::Error::other(format!("it lacks `{name:.100}`")))?)
}

fn read(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(folder, name)?.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

fn parts(folder: &Path) -> Result<Parts, String> {
    let json = |name: &str| {
        let text = mcpgate_model::decoded(&read(folder, name).map_err(|error| error.to_string())?);
        serde_json::from_str::<Value>(&text).map_err(|error| format!("{name:.100}: {error}"))
    };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let only = |mut all: Vec<Value>| match all.len() {
        1 => Ok(all.remove(0)),
        count => {
            Err(format!("it holds {count} images for linux/{}; save just one", architecture()))
        }
    };
    let parts = if folder.join("manifest.json").exists() {
        let manifest = only(list(&json("manifest.json")?))?;
        let name = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Parts {
            config: name(&manifest["Config"]),
            layers: list(&manifest["Layers"]).iter().map(name).collect(),
        }
    } else if folder.join("index.json").exists() {
        let blob = |it: &Value| {
            format!("blobs/{}", it["digest"].as_str().unwrap_or_default().replace(':', "/"))
        };
        let fits = |it: &Value| {
            it["platform"]["architecture"].as_str().is_none_or(|it| it == architecture())
        };
        let mut manifest = json("index.json")?;
        for _ in 0..MAX_DEPTH {
            if manifest.get("manifests").is_some() {
                let mut listed: Vec<_> =
                    list(&manifest["manifests"]).into_iter().filter(fits).collect();
                // Each of its tags is listed.
                listed.dedup_by_key(|it| blob(it));
                manifest = json(&blob(&only(listed)?))?;
            }
        }
        Parts {
            config: blob(&manifest["config"]),
            layers: list(&manifest["layers"]).iter().map(blob).collect(),
        }
    } else {
        return Err(NO_IMAGE.into());
    };
    if parts.layers.len() > MAX_LAYERS {
        return Err(format!("it has more than {MAX_LAYERS} layers"));
    }
    Ok(parts)
}
