//! A folder on the host's disk for the overlays' changes, where the jail's memory cannot hold them.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, XattrFlags, setxattr, statfs};

use super::held::Held;
use crate::Mount;

const PREFIX: &str = "mcpgate-layers-";
/// On a disk even where /tmp is not.
const FALLBACK: &str = "/var/tmp";
/// The jail's last processes may still write while the first attempts are made.
const REMOVAL_ATTEMPTS: usize = 20;

pub(super) struct LayerFolder(Held);

impl LayerFolder {
    /// `owner` is the host's user and group behind the jail's.
    pub(super) fn create(mounts: &[Mount], owner: (u32, u32)) -> Option<Self> {
        // An overlay's layers may not lie in one another.
        let is_shown = |parent: &PathBuf| {
            let mut sources = mounts.iter().filter_map(|mount| mount.source.canonicalize().ok());
            sources.any(|source| parent.starts_with(source))
        };
        let parents = [std::env::temp_dir(), FALLBACK.into()].into_iter();
        let mut parents =
            parents.filter_map(|it| it.canonicalize().ok()).filter(|it| !is_shown(it));
        parents.find_map(|parent| Self::create_in(&parent, owner).ok())
    }

    fn create_in(parent: &Path, (user, group): (u32, u32)) -> io::Result<Self> {
        // One overlay cannot keep its changes in another, such as a container's root.
        if i128::from(statfs(parent)?.f_type) == i128::from(libc::OVERLAYFS_SUPER_MAGIC) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Held::stale(parent, PREFIX).map(Self).for_each(drop);
        let folder = Self(Held::create(parent, PREFIX, 0o700)?);
        setxattr(&folder.0.path, "user.mcpgate", b"y", XattrFlags::empty())?;
        fs::create_dir(folder.path())?;
        chown(folder.path(), Some(user), Some(group))?;
        Ok(folder)
    }

    /// One level down, so that the host's other processes of `nobody` cannot get to it.
    pub(super) fn path(&self) -> PathBuf {
        self.0.path.join("layers")
    }
}

impl Drop for LayerFolder {
    fn drop(&mut self) {
        for _ in 0..REMOVAL_ATTEMPTS {
            empty(&self.0.path);
            if fs::remove_dir(&self.0.path).is_ok() {
                return;
            }
        }
    }
}

/// The server chose what is in it. Each folder is moved to the top before it is emptied, so that no
/// depth can outrun the stack, the descriptors or the length of a path.
fn empty(top: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut pending: Vec<_> = entries(top).map(|entry| entry.path()).collect();
    let mut unused = (0u64..).map(|name| top.join(name.to_string())).filter(|it| !it.exists());
    while let Some(path) = pending.pop() {
        let Ok(folder) = unlock(&path) else {
            let _ = fs::remove_file(&path);
            continue;
        };
        for inner in entries(&path_of(&folder)).map(|entry| entry.path()) {
            if fs::remove_file(&inner).is_err() && unlock(&inner).is_ok() {
                pending.extend(unused.next().filter(|moved| fs::rename(&inner, moved).is_ok()));
            }
        }
        let _ = fs::remove_dir(&path);
    }
}

/// Gives a folder's owner all rights to it, and follows no link.
fn unlock(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::open(path, flags, Mode::empty())?;
    let _ = fs::set_permissions(path_of(&folder), Permissions::from_mode(0o700));
    Ok(folder)
}

fn path_of(folder: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}
