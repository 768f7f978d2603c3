//! Host folders, opened as detached mounts so that they outlive the host's root.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustix::mount::{self, MountPropagationFlags, UnmountFlags};
use rustix::process::{WaitOptions, geteuid, waitpid};
use rustix::thread::UnshareFlags;

use super::ids::{NOBODY, give_to_nobody};
use super::mounting::detach;
use super::overlay;
use crate::{Hindrance, Limits, Mount, MountMode, Spec, sys};

/// Something to show in the jail.
pub(super) struct Wanted {
    pub(super) mount: Mount,
    /// Whether it is the user's own, and so has to be as open to the jail as it is to them.
    pub(super) is_personal: bool,
}

pub(super) struct Tree {
    pub(super) handle: OwnedFd,
    pub(super) target: PathBuf,
    pub(super) layer: Layer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    None,
    /// To be laid in the jail's namespace.
    Due,
    /// Laid by root, on a scratch space of its own.
    Laid(Option<Hindrance>),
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
                _ if mount.mode == MountMode::Overlay => for_overlay(mount, mapped, spec.limits)?,
                Some(tree) => tree,
                None => open_one(mount, None)?,
            });
        }
    }
    Ok(may_mount.then_some(trees))
}

/// Root lays the overlay itself wherever the jail's own would fall short.
fn for_overlay(mount: &Mount, mapped: Option<Tree>, limits: Limits) -> Result<Tree> {
    let laid = match mapped {
        Some(tree) if overlay::memory_takes_marks() => return Ok(tree),
        // Before Linux 5.19, no overlay lies on an id-mapped mount.
        mapped => mapped.and_then(|tree| overlay::over_mapped(&tree.handle, limits).ok()),
    };
    let (handle, hindrance) = match laid {
        Some(laid) => laid,
        None => overlay::for_nobody(&open_one(mount, None)?.handle, limits)?,
    };
    Ok(Tree { handle, target: mount.target.clone(), layer: Layer::Laid(hindrance) })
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
        layer: if mount.mode == MountMode::Overlay { Layer::Due } else { Layer::None },
    })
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
