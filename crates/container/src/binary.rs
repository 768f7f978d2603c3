//! Brings mcpgate into a container, so that no code of the image's runs with its capabilities.

use std::env::consts::ARCH;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use bollard::models::{ContainerCreateBody, ImageInspect};
use bollard::query_parameters::DownloadFromContainerOptions;
use futures_util::TryStreamExt;
use mcpgate_model::{Gap, Progress};

use crate::archive::Archive;
use crate::cleanup::Container;
use crate::definition::OWN_FOLDER;
use crate::engine::{Engine, failed, refused};

/// Where the Dockerfile puts it.
const IN_IMAGE: &str = "/usr/local/bin/mcpgate";

/// Adds a binary that can run in `image`, and returns the words that start it.
pub(crate) async fn bring(
    engine: &Engine,
    image: &ImageInspect,
    archive: &mut Archive,
    progress: Progress<'_>,
) -> Result<Vec<String>, Gap> {
    let program = format!("{OWN_FOLDER}/mcpgate");
    let architecture = match image.architecture.as_deref().unwrap_or_default() {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    };
    if cfg!(target_os = "linux") && architecture == ARCH {
        return add_running(program, archive).map_err(failed("copying mcpgate"));
    }
    let source = engine.image(engine.default_image(), progress).await?;
    if source.id == image.id {
        return Ok(vec![IN_IMAGE.to_owned()]);
    }
    let binary = read_from(engine, source).await?;
    if !is_static(&binary) {
        let name = engine.default_image();
        let cause = format!(
            "the one in `{name}` is not a static binary; build that image from its Dockerfile"
        );
        return Err(failed("copying mcpgate")(cause));
    }
    archive.add_bytes(&program, 0o755, &binary).map_err(failed("copying mcpgate"))?;
    Ok(vec![program])
}

fn add_running(program: String, archive: &mut Archive) -> io::Result<Vec<String>> {
    let file = std::env::current_exe()?;
    // After an upgrade the path leads to another release, or to nothing.
    let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    archive.add_bytes(&program, 0o755, &fs::read(&running)?)?;
    let maps = fs::read_to_string("/proc/self/maps")?;
    let mapped = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let Some(loader) = mapped.filter(|path| *path != file).find(|path| is_loader(path)) else {
        return Ok(vec![program]);
    };

    // Only the loader knows the name by which each library is asked for: `NAME => PATH (ADDRESS)`.
    let list =
        Command::new(loader).arg("--list").arg(&running).env_remove("LD_PRELOAD").output()?;
    if !list.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&list.stderr).into_owned()));
    }
    for line in String::from_utf8_lossy(&list.stdout).lines() {
        if let Some((name, rest)) = line.trim().split_once(" => ")
            && let Some((path, _)) = rest.rsplit_once(" (")
            && !name.contains('/')
        {
            archive.add_bytes(&format!("{OWN_FOLDER}/{name}"), 0o755, &fs::read(path)?)?;
        }
    }
    let own_loader = format!("{OWN_FOLDER}/loader");
    archive.add_bytes(&own_loader, 0o755, &fs::read(loader)?)?;
    Ok(vec![own_loader, "--library-path".into(), OWN_FOLDER.into(), program])
}

fn is_loader(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("ld-") && name.contains(".so")
}

/// A container that never starts is the one way to read a file of an image.
async fn read_from(engine: &Engine, image: ImageInspect) -> Result<Vec<u8>, Gap> {
    let container = Container::reserve(engine)?;
    let read = async {
        let cmd = Some(vec![IN_IMAGE.to_owned()]);
        container
            .create(ContainerCreateBody { image: image.id, cmd, ..Default::default() })
            .await?;
        let options = DownloadFromContainerOptions { path: IN_IMAGE.into() };
        let chunks = engine.docker.download_from_container(container.name(), Some(options));
        let tar = chunks.try_collect::<Vec<_>>().await?.concat();
        let mut binary = Vec::new();
        if let Some(entry) = tar::Archive::new(&tar[..]).entries()?.next() {
            entry?.read_to_end(&mut binary)?;
        }
        Ok(binary)
    };
    let binary = read.await.map_err(refused("reading mcpgate from its image"));
    container.remove().await;
    binary
}

/// Whether it is a 64-bit, little-endian ELF file that names no loader.
fn is_static(binary: &[u8]) -> bool {
    const HEADER_BYTES: usize = 56;
    const NAMES_LOADER: [u8; 4] = 3u32.to_le_bytes();
    let headers = || {
        let start = u64::from_le_bytes(*binary.get(32..)?.first_chunk()?);
        let count = u16::from_le_bytes(*binary.get(56..)?.first_chunk()?);
        binary.get(usize::try_from(start).ok()?..)?.get(..usize::from(count) * HEADER_BYTES)
    };
    binary.starts_with(b"\x7fELF\x02\x01")
        && headers()
            .is_some_and(|all| !all.chunks(HEADER_BYTES).any(|one| one.starts_with(&NAMES_LOADER)))
}

#[cfg(test)]
mod tests {
    use super::is_static;

    #[test]
    fn a_binary_is_static_unless_it_names_a_loader() {
        let with_segment = |kind: u8| {
            let mut elf = [b"\x7fELF\x02\x01", &[0; 114][..]].concat();
            (elf[32], elf[56], elf[64]) = (64, 1, kind);
            elf
        };
        assert!(is_static(&with_segment(1)));
        assert!(!is_static(&with_segment(3)));
        assert!(!is_static(&with_segment(1)[..100]));
        assert!(!is_static(b"#!/bin/sh"));
    }
}
