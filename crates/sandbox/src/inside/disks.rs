//! The places where a jail's writes end up, and whether one of them is full.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{StatVfs, fstatvfs, statvfs};
use walkdir::WalkDir;

/// What an empty file counts as, here and on a scratch space.
const MIN_FILE_BYTES: u64 = 4096;
/// How many times the limit the host's disk may lose, since others write to it too.
const HOST_ALLOWANCE: u64 = 8;

/// Those beside the jail's root.
#[derive(Default)]
pub(super) struct Disks {
    /// Overlays with a scratch space of their own.
    pub(super) in_memory: Vec<OwnedFd>,
    pub(super) on_host: Option<HostFolder>,
}

impl Disks {
    pub(super) fn is_any_full(&self, limit: u64) -> bool {
        let mut sized = self.in_memory.iter().map(fstatvfs).chain([statvfs("/")]).flatten();
        sized.any(|disk| disk.f_bavail == 0 || disk.f_favail == 0)
            || self.on_host.as_ref().is_some_and(|folder| folder.is_full(limit))
    }
}

/// The kernel gives a folder no size, so it has to be measured.
pub(super) struct HostFolder {
    handle: OwnedFd,
    free_at_start: u64,
}

impl HostFolder {
    pub(super) fn new(handle: OwnedFd) -> std::io::Result<Self> {
        Ok(Self { free_at_start: free_bytes(&fstatvfs(&handle)?), handle })
    }

    fn is_full(&self, limit: u64) -> bool {
        // The free space also shows what a walk misses: deleted files that are open, and locked folders.
        let free = fstatvfs(&self.handle).map_or(0, |disk| free_bytes(&disk));
        if free == 0 || self.free_at_start.saturating_sub(free) > limit * HOST_ALLOWANCE {
            return true;
        }
        let entries = WalkDir::new(format!("/proc/self/fd/{}", self.handle.as_raw_fd()));
        let mut used = 0;
        entries.into_iter().flatten().any(|entry| {
            used += entry.metadata().map_or(0, |file| file.blocks() * 512).max(MIN_FILE_BYTES);
            used > limit
        })
    }
}

fn free_bytes(disk: &StatVfs) -> u64 {
    disk.f_bavail.saturating_mul(disk.f_frsize)
}
