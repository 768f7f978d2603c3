//! The only access to the target's files: regular ones, beneath its root.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use mcpgate_model::{GapCode, decoded, with_line_feeds};

use super::obstacle::{Extent, Obstacle};
use crate::Scope;

/// A larger file is not even searched for the signs of a server.
const MAX_FILE_BYTES: u64 = 32 * 1024 * 1024;

pub(super) struct Disk {
    pub(super) root: PathBuf,
    only: Vec<PathBuf>,
}

impl Disk {
    pub(super) fn new(scope: &Scope) -> Self {
        let root = scope.root.canonicalize().unwrap_or_else(|_| scope.root.clone());
        let only = scope.only.iter().map(|path| root.join(path)).collect();
        Self { root, only }
    }

    /// Whether the scope holds the path or, for a folder, something beneath it.
    pub(super) fn is_wanted(&self, path: &Path) -> bool {
        self.only.is_empty()
            || self.only.iter().any(|only| path.starts_with(only) || only.starts_with(path))
    }

    /// The path relative to the root with every symlink resolved, if it stays in the scope.
    pub(super) fn real(&self, path: impl AsRef<Path>) -> Option<String> {
        let real = self.root.join(path).canonicalize().ok().filter(|real| self.is_wanted(real))?;
        Some(real.strip_prefix(&self.root).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
    }

    pub(super) fn file(&self, path: impl AsRef<Path>) -> Option<String> {
        self.root.join(&path).is_file().then(|| self.real(path))?
    }

    pub(super) fn folder(&self, path: impl AsRef<Path>) -> Option<String> {
        self.root.join(&path).is_dir().then(|| self.real(path))?
    }

    /// The regular files directly inside a folder, in order.
    pub(super) fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.filter_map(|entry| self.file(entry.path())).collect();
        paths.sort();
        paths
    }

    /// `path` must have come from this disk or from a walk that follows no symlink.
    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>, Obstacle> {
        let mut bytes = Vec::new();
        let read = fs::File::open(self.root.join(path)).and_then(|file| {
            bytes.reserve(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)
        });
        let (code, message) = match read {
            Err(cause) => (GapCode::FileUnreadable, format!("Cannot read {path}: {cause}.")),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                let limit = MAX_FILE_BYTES >> 20;
                let advice = "Scan the source that it was built from.";
                (
                    GapCode::FileTooLarge,
                    format!("{path} is over {limit} MiB, and was not analysed. {advice}"),
                )
            }
            Ok(_) => return Ok(bytes),
        };
        Err(Obstacle { may_make_server: true, ..Obstacle::new(Extent::Whole, code, message) })
    }

    pub(super) fn size(&self, path: &str) -> u64 {
        fs::metadata(self.root.join(path)).map_or(0, |metadata| metadata.len())
    }

    pub(super) fn read_text(&self, path: &str) -> Option<String> {
        self.read(&self.file(path)?).ok().map(decode)
    }
}

pub(super) fn decode(bytes: Vec<u8>) -> String {
    with_line_feeds(&decoded(&bytes))
}

/// Joins relative paths and collapses their dots. None when the result leaves the root.
pub(super) fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders that hold `path`, nearest first and ending with the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |folder| (!folder.is_empty()).then(|| parent(folder)))
}
