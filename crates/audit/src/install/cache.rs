//! Where installs are kept. An entry appears whole, by a rename, or not at all.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};

use mcpgate_model::Gap;
use tempfile::TempDir;

use crate::Failure;

/// Changes when entries are laid out differently.
const LAYOUT: &str = "v1";
const SCRATCH_PREFIX: &str = "scratch-";

/// A folder that is either in the cache, or is deleted when this is dropped.
pub(crate) struct Installed {
    path: PathBuf,
    /// Locked while in use, so that a later run can tell what a killed one left behind.
    _scratch: Option<(TempDir, File)>,
}

impl Installed {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

pub(crate) fn root() -> io::Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = variable("MCPGATE_CACHE_DIR").or_else(|| Some(shared()?.join("mcpgate")));
    let root = root.ok_or_else(|| io::Error::other("there is no home folder"))?.join(LAYOUT);
    let described = |error: io::Error| io::Error::other(format!("{}: {error}", root.display()));
    fs::create_dir_all(root.with_file_name("")).map_err(described)?;
    let mut folder = DirBuilder::new();
    // Private, because a build may leave a set-user-id file in it.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(&root).map_err(described)?;
    root.canonicalize()
}

fn unusable(error: io::Error) -> Gap {
    Gap::blocking(
        "install-failed",
        format!("the cache cannot be used: {error}; set MCPGATE_CACHE_DIR to a writable folder"),
    )
}

pub(super) fn scratch() -> Result<Installed, Gap> {
    let root = root().map_err(unusable)?;
    for entry in root.read_dir().map_err(unusable)?.flatten() {
        // One that has its `files` was locked before that, and so is not merely new.
        if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
            && entry.path().join("files").exists()
            && File::open(entry.path()).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let make = || {
        let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&root)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        let path = folder.path().join("files");
        fs::create_dir(&path)?;
        Ok(Installed { path, _scratch: Some((folder, lock)) })
    };
    make().map_err(unusable)
}

/// The entry for `key`, which `fill` makes if need be. With no key it is made afresh and not kept.
pub(crate) async fn entry(
    key: Option<Vec<String>>,
    fill: impl AsyncFnOnce(&Path) -> Result<(), Failure>,
) -> Result<Installed, Failure> {
    let root = root().map_err(unusable)?;
    let kept = key.map(|key| root.join(&mcpgate_model::digest(key)[..32]));
    if let Some(path) = kept.clone().filter(|path| path.is_dir()) {
        return Ok(Installed { path, _scratch: None });
    }
    let fresh = scratch()?;
    fill(fresh.path()).await?;
    match kept {
        // The rename fails when another audit got there first, and this one then uses its own copy.
        Some(path) if fs::rename(fresh.path(), &path).is_ok() => {
            Ok(Installed { path, _scratch: None })
        }
        _ => Ok(fresh),
    }
}
