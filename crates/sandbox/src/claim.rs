//! Takes over a container's own cgroups, so that the jails in it can be given limits.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount, mount_remount};

/// Where the v2 tree is mounted when the engine shows none. No jail sees /dev's other folders.
const OWN_TREE: &str = "/dev/cgroup";
const CLAIM_VARIABLE: &str = "MCPGATE_CLAIM_CGROUPS";

/// For a CI job, whose container mcpgate did not define but has to itself. Where it fails there are
/// still rlimits, as `doctor` says.
pub(crate) fn claim_cgroups_if_asked() {
    static CLAIM: Once = Once::new();
    if std::env::var_os(CLAIM_VARIABLE).is_some_and(|value| value == "true") {
        CLAIM.call_once(|| {
            let _ = unlock_own_trees()
                .and_then(|it| it.iter().try_for_each(|top| hand_down_controllers(top)));
        });
    }
}

pub(crate) fn claim_cgroups() -> Result<()> {
    let unified = unlock_own_trees()?;
    if unified.is_none() {
        fs::create_dir(OWN_TREE)?;
        mount("cgroup2", OWN_TREE, "cgroup2", MountFlags::empty(), None)?;
    }
    hand_down_controllers(unified.as_deref().unwrap_or(Path::new(OWN_TREE)))
}

/// Makes writable each tree that starts at this process's cgroup, and returns the v2 one. Any other
/// tree shows more than the container.
fn unlock_own_trees() -> Result<Option<PathBuf>> {
    let (mut unified, own) = (None, std::process::id().to_string());
    for line in fs::read_to_string("/proc/self/mounts")?.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        if let [_, path, kind @ ("cgroup" | "cgroup2"), ..] = fields[..]
            && members(Path::new(path)).contains(&own)
            && mount_remount(path, MountFlags::BIND, "").is_ok()
            && kind == "cgroup2"
        {
            unified = Some(PathBuf::from(path));
        }
    }
    Ok(unified)
}

fn members(cgroup: &Path) -> Vec<String> {
    let list = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    list.lines().map(str::to_owned).collect()
}

/// A cgroup that holds a process cannot give its children limits, so they all move to a leaf.
fn hand_down_controllers(top: &Path) -> Result<()> {
    let controllers = fs::read_to_string(top.join("cgroup.controllers"))?;
    // Only the machine's own top has no type, and that is not ours to rearrange.
    let is_container = top.join("cgroup.type").exists();
    if !(is_container && controllers.contains("memory") && controllers.contains("pids")) {
        return Ok(());
    }
    let leaf = top.join("worker");
    fs::create_dir_all(&leaf)?;
    let attempt = || {
        members(top).iter().for_each(|pid| _ = fs::write(leaf.join("cgroup.procs"), pid));
        fs::write(top.join("cgroup.subtree_control"), "+memory +pids")
    };
    // A process may start another before it is moved.
    attempt().or_else(|_| attempt()).or_else(|_| attempt()).context("enabling limits")
}
