//! Throw-away layers over the project, and where their changes are kept.
//!
//! An overlay marks a removed or remade folder with an extended attribute, and fails with EIO where
//! it cannot. One in a user namespace needs `user.*` attributes, which tmpfs has from Linux 6.6.
//! Before that, root mounts the overlay itself, with `trusted.*` ones, and anyone else keeps the
//! changes on the host's disk.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{MemfdFlags, XattrFlags, fsetxattr, fstat, memfd_create, setxattr};
use rustix::mount::{self, MountFlags, UnmountFlags};

use super::ids::{self, NOBODY};
use super::mounting::{STAGING, attach, detach, mount_new, mount_scratch};
use crate::world::USER_ID;
use crate::{Hindrance, Limits};

/// A memfd is a file of tmpfs, and takes no mount to try.
pub(super) fn memory_takes_marks() -> bool {
    let file = memfd_create("trial", MemfdFlags::CLOEXEC);
    file.and_then(|file| fsetxattr(file, "user.mcpgate", b"y", XattrFlags::empty())).is_ok()
}

/// Made in the jail's namespace, on its scratch space or else on `disk`. Returns what to show.
pub(super) fn in_jail(
    lower: &OwnedFd,
    name: &str,
    disk: Option<&Path>,
) -> Result<(OwnedFd, Option<Hindrance>)> {
    let scratch = Path::new(STAGING).join(name);
    let (owner, lower) = (fstat(lower)?, stage(lower, &scratch)?);
    // With `volatile`, nothing waits for the disk to take changes that nobody keeps.
    let on_disk = disk.and_then(|disk| lay(&lower, &disk.join(name), "userxattr,volatile").ok());
    let takes_marks = on_disk.is_some() || memory_takes_marks();
    let Some(merged) = on_disk.or_else(|| lay(&lower, &scratch, "userxattr").ok()) else {
        return Ok((detach(&lower)?, Some(Hindrance::NoOverlay)));
    };
    // A file is copied with its owners before it changes, and the jail knows only its own.
    let hindrance = match (owner.st_uid, owner.st_gid) {
        (USER_ID, USER_ID) => (!takes_marks).then_some(Hindrance::NoMarks),
        _ => Some(Hindrance::OtherOwner),
    };
    Ok((detach(&merged)?, hindrance))
}

/// Made by root, on a scratch space of its own, over a tree that is shown as nobody's already.
pub(super) fn over_mapped(lower: &OwnedFd, limits: Limits) -> Result<(OwnedFd, Option<Hindrance>)> {
    by_root(lower, limits, "metacopy=off", |merged| Ok(chown(merged, Some(NOBODY), Some(NOBODY))?))
}

/// The same over any tree. It changes the owners in the layer, where that costs no copy of the data.
pub(super) fn for_nobody(lower: &OwnedFd, limits: Limits) -> Result<(OwnedFd, Option<Hindrance>)> {
    // Dependencies are most of the files, and only need to be readable.
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_dependency =
            entry.path().iter().any(|name| name == "node_modules" || name == "site-packages");
        !is_dependency
            || entry.metadata().is_ok_and(|file| file.is_dir() || file.mode() & 0o004 == 0)
    };
    by_root(lower, limits, "metacopy=on", |merged| ids::give_to_nobody(merged, is_wanted))
}

fn by_root(
    lower: &OwnedFd,
    limits: Limits,
    option: &str,
    hand_over: impl Fn(&Path) -> Result<()>,
) -> Result<(OwnedFd, Option<Hindrance>)> {
    let scratch = Path::new(STAGING);
    mount_scratch(limits)?;
    // The root of a rootless container may not set these.
    let takes_marks = setxattr(scratch, "trusted.mcpgate", b"y", XattrFlags::empty()).is_ok();
    let merged = stage(lower, scratch).and_then(|lower| lay(&lower, scratch, option));
    let handle = merged.and_then(|merged| hand_over(&merged).and_then(|()| Ok(detach(&merged)?)));
    mount::unmount(scratch, UnmountFlags::DETACH)?;
    Ok((handle?, (!takes_marks).then_some(Hindrance::NoMarks)))
}

fn stage(lower: &OwnedFd, scratch: &Path) -> Result<PathBuf> {
    let path = scratch.join("lower");
    fs::create_dir_all(&path)?;
    attach(lower, &path)?;
    Ok(path)
}

/// Lays a layer, kept in `layers`, over `lower`. Returns where the result is mounted.
fn lay(lower: &Path, layers: &Path, option: &str) -> Result<PathBuf> {
    for name in ["upper", "work"] {
        fs::create_dir_all(layers.join(name))?;
    }
    let (base, merged) = (layers.display(), lower.with_file_name("merged"));
    let options =
        format!("lowerdir={},upperdir={base}/upper,workdir={base}/work,{option}", lower.display());
    mount_new("overlay", &merged, MountFlags::NODEV, &options)?;
    Ok(merged)
}
