//! What may be read, written and run, as Landlock rules.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};

use super::programs;
use crate::inside::mounts::TOP_LEVEL;
use crate::world::PROGRAMS;
use crate::{Confinement, Spec, sys};

// From linux/landlock.h.
const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
/// Removing, and making each kind of file.
const CHANGE_FOLDER: u64 = 0x1ff << 4;
const MOVE_ACROSS_FOLDERS: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const ABSTRACT_SOCKETS: u64 = 1;

const READ: u64 = READ_FILE | READ_FOLDER;
const WRITE: u64 = READ | WRITE_FILE | CHANGE_FOLDER | MOVE_ACROSS_FOLDERS | TRUNCATE;
const ON_A_FILE: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;

/// What a container gives every process, beside the system's programs and libraries.
const ALWAYS: &[(&str, u64)] = &[
    ("/etc", READ),
    ("/proc", READ),
    ("/dev", READ | WRITE_FILE | TRUNCATE),
    ("/dev/shm", WRITE),
    (PROGRAMS, READ),
];

pub(in crate::inside) fn ruleset(spec: &Spec, confinement: &Confinement) -> Result<OwnedFd> {
    let version = sys::landlock_version().context(
        "a profile needs Landlock, which this kernel lacks or has not switched on (Linux 5.13 or later, with `landlock` in `lsm=`)",
    )?;
    let known = match version {
        1 => WRITE & !(MOVE_ACROSS_FOLDERS | TRUNCATE),
        2 => WRITE & !TRUNCATE,
        _ => WRITE,
    };
    let handled = known | if confinement.programs.is_some() { EXECUTE } else { 0 };
    // On the host's network, these would lead to its display and its buses.
    let scoped = if version >= 6 { ABSTRACT_SOCKETS } else { 0 };
    let ruleset = sys::landlock_ruleset(handled, scoped)?;
    let allow = |path: &Path, rights: u64| {
        // What is not there needs no right.
        let Ok(place) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        else {
            return Ok(());
        };
        let rights = rights & handled & if path.is_dir() { u64::MAX } else { ON_A_FILE };
        sys::landlock_allow(ruleset.as_fd(), place.as_fd(), rights)
            .with_context(|| format!("allowing {}", path.display()))
    };

    ALWAYS.iter().try_for_each(|(path, rights)| allow(Path::new(path), *rights))?;
    TOP_LEVEL.iter().try_for_each(|path| allow(Path::new(path), READ))?;
    let mounted = spec.mounts.iter().map(|mount| &mount.target);
    mounted.chain(&confinement.readable).try_for_each(|path| allow(path, READ))?;
    for path in &confinement.writable {
        // Below a read-only mount this fails, and so will the server's writes.
        let _ = std::fs::create_dir_all(path);
        allow(path, WRITE)?;
    }
    if let Some(listed) = &confinement.programs {
        programs::files(spec, listed).iter().try_for_each(|file| allow(file, EXECUTE))?;
    }
    Ok(ruleset)
}
