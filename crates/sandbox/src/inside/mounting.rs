//! The steps that every mount is made of.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

use crate::Limits;

/// Any folder would do: what it hides has been opened by then, and no other process sees the mount.
pub(super) const STAGING: &str = "/tmp";

pub(super) fn detach(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(mount::open_tree(CWD, path, flags | OpenTreeFlags::AT_RECURSIVE)?)
}

pub(super) fn attach(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(mount::move_mount(tree, "", CWD, target, flags)?)
}

pub(super) fn mount_new(kind: &str, target: &Path, flags: MountFlags, options: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    mount::mount(kind, target, kind, flags | MountFlags::NOSUID, CString::new(options)?.as_c_str())
        .with_context(|| format!("mounting a {kind} file system"))
}

pub(super) fn mount_scratch(limits: Limits) -> Result<()> {
    let options =
        format!("mode=755,size={},nr_inodes={}", limits.disk_bytes, limits.disk_bytes >> 12);
    mount_new("tmpfs", Path::new(STAGING), MountFlags::NODEV, &options)
}
