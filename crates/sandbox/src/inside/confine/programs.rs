//! The files that the kernel has to execute in order to run a list of programs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::Spec;

/// Libraries run `/bin/sh` and the like without a search.
const FIXED_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/sbin", "/usr/sbin"];
/// As much of a `#!` line as the kernel reads. It also bounds a loader's path.
const LINE_BYTES: usize = 256;
const LOADER_SEGMENT: u64 = 3;

/// The listed programs, the jail's own command, and the interpreter or loader of each.
pub(super) fn files(spec: &Spec, listed: &[String]) -> BTreeSet<PathBuf> {
    let names = listed.iter().chain(spec.command.first());
    let mut pending: Vec<_> = names.flat_map(|name| candidates(spec, name)).collect();
    let own = spec.command.first().and_then(|name| candidates(spec, name).into_iter().next());
    let runtime = own.and_then(|script| behind_env(&script));
    pending.extend(runtime.iter().flat_map(|name| candidates(spec, name)));
    let mut files = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if file.is_file() && files.insert(file.clone()) {
            pending.extend(interpreter(&file));
        }
    }
    files
}

fn candidates(spec: &Spec, name: &str) -> Vec<PathBuf> {
    if name.contains('/') {
        return vec![spec.folder.join(name)];
    }
    let path = spec.environment.get("PATH").map_or("", String::as_str);
    let within = |folder: &str| spec.folder.join(folder).join(name);
    let found = path.split(':').map(within).find(|file| file.is_file());
    found.into_iter().chain(FIXED_FOLDERS.map(within)).collect()
}

/// The `node` of `#!/usr/bin/env node`.
fn behind_env(script: &Path) -> Option<String> {
    let start = bytes_at(&File::open(script).ok()?, 0)?;
    let text = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = text.lines().next()?.split_whitespace();
    words.next().filter(|program| program.ends_with("/env"))?;
    words.find(|word| !word.starts_with('-') && !word.contains('=')).map(str::to_owned)
}

fn interpreter(program: &Path) -> Option<PathBuf> {
    let file = File::open(program).ok()?;
    let start = bytes_at(&file, 0)?;
    let text = match start.strip_prefix(b"#!") {
        Some(line) => line.trim_ascii_start().to_vec(),
        None => bytes_at(&file, loader_offset(&file, &start)?)?,
    };
    let path = text.split(|byte| *byte == 0 || byte.is_ascii_whitespace()).next()?;
    Some(OsStr::from_bytes(path).into())
}

/// Where a 64-bit, little-endian ELF file names its loader.
fn loader_offset(file: &File, header: &[u8]) -> Option<u64> {
    let number = |bytes: &[u8], at: usize, size: usize| {
        Some(
            bytes.get(at..at + size)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        )
    };
    header.starts_with(b"\x7fELF\x02\x01").then_some(())?;
    let (table, size, count) =
        (number(header, 32, 8)?, number(header, 54, 2)?, number(header, 56, 2)?);
    let mut segments =
        (0..count).map_while(|index| bytes_at(file, table.checked_add(index * size)?));
    number(&segments.find(|segment| number(segment, 0, 4) == Some(LOADER_SEGMENT))?, 8, 8)
}

fn bytes_at(file: &File, offset: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; LINE_BYTES];
    let read = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(read);
    Some(bytes)
}
