//! Gets a container image without an engine, and makes its files the root of a jail.

mod layers;
mod registry;
mod saved;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::{Failure, Gap, GapCode, Plant, Progress};
use mcpgate_sandbox::{Mount, MountMode, world};
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::layers::Tree;
use crate::cache::Installed;
use crate::image::Image;
use crate::manifest::Manifest;
use crate::program::{Fetched, Prepared, Program};

const MAX_CONFIG_BYTES: u64 = 8 << 20;
const MAX_LAYERS: usize = 256;
/// The jail has its own.
const REPLACED: [&str; 11] = [
    "/dev",
    "/proc",
    "/sys",
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/run/empty",
];

/// What an image says of itself.
struct Config {
    /// Of its text.
    digest: String,
    settings: Value,
}

impl Config {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut whole: Value = serde_json::from_slice(bytes)
            .map_err(|it| format!("its configuration is not JSON: {it}"))?;
        let [system, processor] =
            ["os", "architecture"].map(|key| whole[key].as_str().unwrap_or_default());
        if !["", "linux"].contains(&system) || !["", architecture()].contains(&processor) {
            let own = architecture();
            return Err(format!(
                "it is for {system:.20}/{processor:.20}, and the jail is linux/{own}"
            ));
        }
        let settings = whole.get_mut("config").map(Value::take).unwrap_or_default();
        Ok(Self { digest: format!("{:x}", Sha256::digest(bytes)), settings })
    }

    fn list(&self, key: &str) -> Vec<String> {
        let items = self.settings[key].as_array().into_iter().flatten();
        items.filter_map(Value::as_str).map(Into::into).collect()
    }

    fn folder(&self) -> PathBuf {
        Path::new("/").join(self.settings["WorkingDir"].as_str().unwrap_or_default())
    }

    /// As `docker run` puts it together.
    fn command(&self, image: &Image, words: &[String]) -> Vec<String> {
        let (start, usual) = match &image.entrypoint {
            Some(own) => (Vec::from_iter((!own.is_empty()).then(|| own.clone())), Vec::new()),
            None => (self.list("Entrypoint"), self.list("Cmd")),
        };
        [start, if words.is_empty() { usual } else { words.to_vec() }].concat()
    }
}

/// As images name this machine's.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

fn unusable(image: &Image, cause: impl std::fmt::Display) -> Gap {
    Gap::new(GapCode::ImageUnusable, format!("`{image}` cannot be used: {cause}"))
}

/// Takes out what would be in the way of the jail's own files and of the decoys.
fn finish(tree: &Tree, config: &Config, image: &Image) -> Result<Vec<Gap>, Gap> {
    let plants = world::plants();
    let decoys = plants.iter().filter_map(|plant| match plant {
        Plant::File { path, .. } | Plant::Repository { path } => Some(path.as_str()),
        _ => None,
    });
    let clear = || {
        REPLACED.into_iter().chain(decoys).try_for_each(|path| tree.remove(Path::new(path)))?;
        fs::create_dir_all(tree.place(&config.folder())?)
    };
    clear().map_err(|error| unusable(image, error))?;
    Ok(tree.gap().into_iter().collect())
}

pub(crate) async fn fetch(
    image: &Image,
    words: &[String],
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    let (root, config): (Installed, _) = match &image.saved {
        Some(path) => saved::unpack(image, path, progress).await?,
        None => registry::pull(image, progress).await?,
    };
    let variables = config.list("Env");
    let variables: Vec<_> = variables.iter().filter_map(|it| it.split_once('=')).collect();
    let mut program = Program {
        command: config.command(image, words),
        is_guessed: words.is_empty(),
        is_installed: true,
        folder: config.folder(),
        mounts: vec![Mount {
            source: root.path().into(),
            target: "/".into(),
            mode: MountMode::Overlay,
        }],
        gaps: root.gaps.clone(),
        ..Program::default()
    };
    program.runtimes.set(&variables);
    let path = variables.iter().rfind(|(name, _)| *name == "PATH").map_or("", |it| it.1);
    path.split(':')
        .filter(|it| !it.is_empty())
        .for_each(|it| program.runtimes.search_first(it.into()));

    let scope = source::scope(root.path(), &program, &variables);
    let manifest = Manifest::read(&scope.root);
    program.runtimes.hold(root);
    let fetched = Fetched::Image { program: program.into(), digest: config.digest };
    Ok(Prepared { scope, manifest, release: None, fetched: Some(fetched) })
}
