//! Folders that last as long as a jail. One is locked for as long as its supervisor lives, so an
//! unlocked one is stale.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

pub(super) struct Held {
    pub(super) path: PathBuf,
    pub(super) lock: File,
}

impl Held {
    pub(super) fn create(parent: &Path, prefix: &str, mode: u32) -> io::Result<Self> {
        for attempt in 0..16 {
            let path = parent.join(format!("{prefix}{}-{attempt}", std::process::id()));
            match DirBuilder::new().mode(mode).create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => created?,
            }
            // Until it is locked, another supervisor may take it for stale.
            if let Some(lock) = open_own(&path)
                && lock.lock().is_ok()
                && path.exists()
            {
                return Ok(Self { path, lock });
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    /// Those of this user's that a killed supervisor has left.
    pub(super) fn stale(parent: &Path, prefix: &str) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let named =
            entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix));
        named.filter_map(|entry| {
            let lock = open_own(&entry.path()).filter(|lock| lock.try_lock().is_ok())?;
            Some(Self { path: entry.path(), lock })
        })
    }
}

/// In a folder such as /tmp, anyone can put anything under a name.
fn open_own(path: &Path) -> Option<File> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    (folder.metadata().ok()?.uid() == geteuid().as_raw()).then_some(folder)
}
