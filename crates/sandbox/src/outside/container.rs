//! Readies a container for jails. Everything here stays in the container's own namespaces.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount, mount_remount};

/// Where the v2 tree is mounted when the engine shows none. No jail sees /dev's other folders.
const OWN_TREE: &str = "/dev/cgroup";

/// Makes `folders` read-only, and the container's own cgroups writable. The container must have a
/// cgroup namespace, so that these are all that it can reach.
pub fn settle_in_container(folders: &[PathBuf]) -> Result<(), crate::Error> {
    // Without cgroups there are still rlimits and the seccomp observer.
    let _ = claim_cgroups();
    folders.iter().try_for_each(|folder| {
        mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY, "").map_err(|error| {
            crate::Error::Failed(format!("making {} read-only: {error}", folder.display()))
        })
    })
}

fn claim_cgroups() -> Result<()> {
    let mut unified = None;
    for line in fs::read_to_string("/proc/self/mounts")?.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        if let [_, path, kind @ ("cgroup" | "cgroup2"), ..] = fields[..]
            && mount_remount(path, MountFlags::BIND, "").is_ok()
            && kind == "cgroup2"
        {
            unified = Some(PathBuf::from(path));
        }
    }
    if unified.is_none() {
        fs::create_dir(OWN_TREE)?;
        mount("cgroup2", OWN_TREE, "cgroup2", MountFlags::empty(), None)?;
    }
    hand_down_controllers(unified.as_deref().unwrap_or(Path::new(OWN_TREE)))
}

/// A cgroup that holds a process cannot give its children limits, so this one moves to a leaf.
fn hand_down_controllers(top: &Path) -> Result<()> {
    let controllers = fs::read_to_string(top.join("cgroup.controllers"))?;
    if !(controllers.contains("memory") && controllers.contains("pids")) {
        return Ok(());
    }
    fs::create_dir(top.join("worker"))?;
    fs::write(top.join("worker/cgroup.procs"), "0")?;
    fs::write(top.join("cgroup.subtree_control"), "+memory +pids").context("enabling limits")
}
