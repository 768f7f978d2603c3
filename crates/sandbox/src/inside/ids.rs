//! Who the jail's processes are, and what is taken from them.

use std::fs;
use std::os::unix::fs::lchown;
use std::path::Path;

use anyhow::Result;
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use walkdir::WalkDir;

use crate::Limits;
use crate::world::USER_ID;

/// Stands in for root on the host.
pub(super) const NOBODY: u32 = 65534;

/// The host's user and group behind the jail's. Never root: even with no capability, uid 0 owns
/// most of a machine.
pub(crate) fn on_host(own: (u32, u32)) -> Result<(u32, u32)> {
    if own.0 != 0 {
        return Ok(own);
    }
    // In a rootless container with a single id, "root" is already an ordinary user.
    let map = fs::read_to_string("/proc/self/uid_map")?;
    Ok(match map.split_whitespace().collect::<Vec<_>>()[..] {
        ["0", outside, "1"] if outside != "0" => own,
        _ => (NOBODY, NOBODY),
    })
}

pub(super) fn give_to_nobody(
    root: &Path,
    is_wanted: impl Fn(&walkdir::DirEntry) -> bool,
) -> Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry?;
        if is_wanted(&entry) {
            lchown(entry.path(), Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(())
}

/// Only root can. The kernel makes anyone else keep theirs, since a group can also deny access.
pub(super) fn leave_groups() {
    let _ = thread::set_thread_groups(&[]);
}

pub(super) fn become_jail_user() -> Result<()> {
    let (user, group) = (Uid::from_raw(USER_ID), Gid::from_raw(USER_ID));
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    Ok(())
}

pub(super) fn drop_privileges(limits: Option<Limits>) -> Result<()> {
    let limits = limits.into_iter().flat_map(|limits| {
        // A limit on address space would stop V8 and Go, which reserve far more than they use. Thread
        // stacks count as data, hence the room.
        let data = limits.memory_bytes + limits.tasks * (8 << 20);
        [(Resource::Nproc, limits.tasks), (Resource::Data, data)]
    });
    for (resource, limit) in limits.chain([(Resource::Core, 0)]) {
        let limit = Some(limit.min(process::getrlimit(resource).maximum.unwrap_or(limit)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(rustix::io::Errno::INVAL) => break,
            removed => removed?,
        }
    }
    // Init keeps the right to read the server's memory, for the seccomp observer. Since it is not
    // dumpable, the server cannot read init's, nor reach its descriptors through /proc.
    keep_only(CapabilitySet::SYS_PTRACE)?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(thread::set_no_new_privs(true)?)
}

/// Applies to the calling thread.
pub(super) fn keep_only(kept: CapabilitySet) -> Result<()> {
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}
