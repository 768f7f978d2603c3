//! Host folders, opened as detached mounts so that they outlive the host's root.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::CWD;
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::process::{WaitOptions, geteuid, waitpid};
use rustix::thread::UnshareFlags;
use walkdir::WalkDir;

use super::ids::NOBODY;
use crate::{Limits, Mount, MountMode, Spec, sys};

/// Any folder would do: what it hides has been opened by then, and no other process sees the mount.
pub(super) const STAGING: &str = "/tmp";

/// Something to show in the jail.
pub(super) struct Wanted {
    pub(super) mount: Mount,
    /// Whether it is the user's own, and so has to be as open to the jail as it is to them.
    pub(super) is_personal: bool,
}

pub(super) struct Tree {
    pub(super) handle: OwnedFd,
    pub(super) target: PathBuf,
    pub(super) needs_overlay: bool,
}

pub(super) fn open(wanted: &[Wanted]) -> Result<Vec<Tree>> {
    wanted.iter().map(|wanted| open_one(&wanted.mount, None)).collect()
}

/// Root's jail runs as nobody, who may not be able to read the project. So its files are shown as
/// nobody's own. Returns `None` when this process may not mount.
pub(super) fn open_as_root(wanted: &[Wanted], spec: &Spec) -> Result<Option<Vec<Tree>>> {
    let is_host_root = geteuid().is_root() && super::ids::on_host((0, 0))?.0 == NOBODY;
    if !is_host_root {
        return Ok(None);
    }
    let may_mount = sys::unshare(UnshareFlags::NEWNS).is_ok();
    if may_mount {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        // A container covers these with mounts, and a folder with mounts inside takes no overlay.
        // The jail covers them again.
        for path in &spec.hidden {
            let _ = mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
    }
    let mut namespaces = HashMap::new();
    let mut trees = Vec::new();
    for Wanted { mount, is_personal } in wanted {
        let mut mapped = None;
        if may_mount && *is_personal {
            let source =
                fs::metadata(&mount.source).with_context(|| mount.source.display().to_string())?;
            let owner = (source.uid(), source.gid());
            let namespace = namespaces.entry(owner).or_insert_with(|| mapping_to_nobody(owner));
            mapped = namespace.as_ref().ok().and_then(|owners| open_one(mount, Some(owners)).ok());
        }
        // Not every file system can map owners: overlayfs and NFS cannot.
        if mapped.is_none() && mount.mode == MountMode::Writable {
            give_to_nobody(&mount.source, |_| true)?;
        }
        if mapped.is_none() && mount.mode == MountMode::Shared {
            bail!(
                "root's jail runs as nobody, and {} cannot be shown as nobody's own, which takes CAP_SYS_ADMIN and a file system with id-mapped mounts; run mcpgate as the folder's owner or another ordinary user",
                mount.source.display()
            );
        }
        if may_mount {
            trees.push(match mapped {
                Some(tree) => tree,
                None if mount.mode == MountMode::Overlay => overlay_for_nobody(mount, spec.limits)?,
                None => open_one(mount, None)?,
            });
        }
    }
    Ok(may_mount.then_some(trees))
}

fn open_one(mount: &Mount, owners: Option<&File>) -> Result<Tree> {
    let is_device = mount.source.starts_with("/dev") && !mount.source.is_dir();
    let mut flags = libc::MOUNT_ATTR_NOSUID | if is_device { 0 } else { libc::MOUNT_ATTR_NODEV };
    if !matches!(mount.mode, MountMode::Writable | MountMode::Shared) {
        flags |= libc::MOUNT_ATTR_RDONLY;
    }
    let opened = detach(&mount.source).and_then(|handle| {
        sys::restrict_tree(handle.as_fd(), flags, owners.map(File::as_fd))?;
        Ok(handle)
    });
    Ok(Tree {
        handle: opened
            .with_context(|| format!("showing {} in the jail", mount.source.display()))?,
        target: mount.target.clone(),
        needs_overlay: mount.mode == MountMode::Overlay,
    })
}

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

/// Lays a throw-away layer, kept in `layers`, over `lower`. Returns where the result is mounted.
pub(super) fn overlay(lower: &OwnedFd, layers: &Path, option: &str) -> Result<PathBuf> {
    for name in ["lower", "upper", "work"] {
        fs::create_dir_all(layers.join(name))?;
    }
    attach(lower, &layers.join("lower"))?;
    let (base, merged) = (layers.display(), layers.join("merged"));
    let options =
        format!("lowerdir={base}/lower,upperdir={base}/upper,workdir={base}/work,{option}");
    mount_new("overlay", &merged, MountFlags::NODEV, &options)?;
    Ok(merged)
}

/// Changes the owners in the throw-away layer, where that costs no copy of the data.
fn overlay_for_nobody(mount: &Mount, limits: Limits) -> Result<Tree> {
    let lower = open_one(mount, None)?;
    mount_scratch(limits)?;
    let merged = overlay(&lower.handle, Path::new(STAGING), "metacopy=on")?;
    // Dependencies are most of the files, and only need to be readable.
    give_to_nobody(&merged, |entry| {
        let is_dependency =
            entry.path().iter().any(|name| name == "node_modules" || name == "site-packages");
        !is_dependency
            || entry.metadata().is_ok_and(|file| file.is_dir() || file.mode() & 0o004 == 0)
    })?;
    let handle = detach(&merged)?;
    mount::unmount(STAGING, UnmountFlags::DETACH)?;
    Ok(Tree { handle, needs_overlay: false, ..lower })
}

fn give_to_nobody(root: &Path, is_wanted: impl Fn(&walkdir::DirEntry) -> bool) -> Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry?;
        if is_wanted(&entry) {
            lchown(entry.path(), Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(())
}

/// A user namespace that serves only as a table of owners. Making one takes a process.
fn mapping_to_nobody((user, group): (u32, u32)) -> io::Result<File> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let Some(child) = sys::fork()? else {
        drop(ours);
        if sys::unshare(UnshareFlags::NEWUSER).is_ok() && theirs.write_all(&[0]).is_ok() {
            let _ = theirs.read(&mut [0]);
        }
        std::process::exit(0);
    };
    drop(theirs);
    let process = PathBuf::from(format!("/proc/{}", child.as_raw_nonzero()));
    let namespace = ours.read_exact(&mut [0]).and_then(|()| {
        fs::write(process.join("uid_map"), format!("{user} {NOBODY} 1"))?;
        fs::write(process.join("gid_map"), format!("{group} {NOBODY} 1"))?;
        File::open(process.join("ns/user"))
    });
    drop(ours);
    waitpid(Some(child), WaitOptions::empty())?;
    namespace
}
