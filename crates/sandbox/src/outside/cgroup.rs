//! The jail's cgroups: one in the v2 tree, which tells the probes whom to record, and limits from
//! whichever version has the controllers. Without root there are none, and rlimits stand in.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::held::Held;
use crate::Limits;

const PREFIX: &str = "mcpgate-";

pub(super) struct Cgroups {
    unified: io::Result<Cgroup>,
    legacy: Vec<Cgroup>,
    has_all_limits: bool,
}

impl Cgroups {
    pub(super) fn create(limits: Limits) -> Self {
        let unified = own_cgroup(None).and_then(|own| Cgroup::create(with_controllers(&own)));
        let (mut legacy, mut has_all_limits) = (Vec::new(), true);
        for (controller, new_file, old_file, limit) in [
            ("memory", "memory.max", "memory.limit_in_bytes", limits.memory_bytes),
            ("pids", "pids.max", "pids.max", limits.tasks),
        ] {
            if unified.as_ref().is_ok_and(|cgroup| cgroup.set(new_file, limit).is_ok()) {
                continue;
            }
            match own_cgroup(Some(controller)).and_then(|own| Cgroup::create(&own)) {
                Ok(cgroup) if cgroup.set(old_file, limit).is_ok() => legacy.push(cgroup),
                _ => has_all_limits = false,
            }
        }
        Self { unified, legacy, has_all_limits }
    }

    /// The id by which eBPF knows the v2 cgroup.
    pub(super) fn id(&self) -> Result<u64> {
        match &self.unified {
            Ok(cgroup) => Ok(cgroup.0.lock.metadata()?.ino()),
            Err(error) => anyhow::bail!("it needs root and a writable cgroup v2 tree ({error})"),
        }
    }

    /// Returns whether the process is now held to every limit.
    pub(super) fn admit(&self, pid: u32) -> Result<bool> {
        let mut is_limited = self.has_all_limits;
        for cgroup in self.unified.iter().chain(&self.legacy) {
            let joined = cgroup.set("cgroup.procs", pid.into());
            is_limited &= joined.is_ok();
            // A user may be able to make a cgroup, yet not to move a process out of their session's.
            if rustix::process::geteuid().is_root() {
                joined.with_context(|| format!("joining {}", cgroup.0.path.display()))?;
            }
        }
        Ok(is_limited)
    }
}

struct Cgroup(Held);

impl Cgroup {
    fn create(parent: &Path) -> io::Result<Self> {
        Held::stale(parent, PREFIX).for_each(|stale| _ = fs::remove_dir(&stale.path));
        Held::create(parent, PREFIX, 0o755).map(Self)
    }

    fn set(&self, file: &str, value: u64) -> io::Result<()> {
        use io::Write;
        File::options()
            .write(true)
            .open(self.0.path.join(file))?
            .write_all(value.to_string().as_bytes())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // It stays busy until the kernel has finished with the last of the killed processes.
        for _ in 0..2000 {
            match fs::remove_dir(&self.0.path) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                _ => return,
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// The nearest cgroup whose children get limits. One that holds processes, as ours does, cannot
/// hand controllers down.
fn with_controllers(own: &Path) -> &Path {
    let hands_down = |path: &&Path| {
        let controllers =
            fs::read_to_string(path.join("cgroup.subtree_control")).unwrap_or_default();
        controllers.contains("memory") && controllers.contains("pids")
    };
    own.ancestors().find(hands_down).unwrap_or(own)
}

/// This process's cgroup for a v1 controller, or in the v2 tree.
fn own_cgroup(controller: Option<&str>) -> io::Result<PathBuf> {
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?).into_owned();
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    locate(&mounts, &memberships, controller).ok_or_else(|| io::Error::other("none is mounted"))
}

fn locate(mounts: &str, memberships: &str, controller: Option<&str>) -> Option<PathBuf> {
    let lists = |names: &str| names.split(',').any(|name| name == controller.unwrap_or_default());
    let member_of = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(path))
    })?;
    mounts.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let fits = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_none(),
            ["cgroup", _, options] => lists(options),
            _ => false,
        };
        let mut fields = mount.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        fits.then_some(Path::new(mount_point).join(member_of.strip_prefix(root).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroups_are_found_in_hybrid_and_container_layouts() {
        let mounts = "40 36 0:36 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      46 36 0:42 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw";
        let memberships = "4:memory:/docker/abc/job\n0::/user.slice";
        let found = |controller| locate(mounts, memberships, controller);
        assert_eq!(found(None).unwrap(), Path::new("/sys/fs/cgroup/unified/user.slice"));
        assert_eq!(found(Some("memory")).unwrap(), Path::new("/sys/fs/cgroup/memory/job"));
        assert_eq!(found(Some("pids")), None);
    }
}
