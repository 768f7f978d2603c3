//! Readies a container for jails. Everything here stays in the container's own namespaces.

use std::path::PathBuf;

use rustix::mount::{MountFlags, mount_remount};

use crate::claim::claim_cgroups;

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
