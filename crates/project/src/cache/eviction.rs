//! Keeps the cache within its size. Beside each entry lies a note: its text is the entry's size,
//! and its time is that of the last use.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

pub(super) const SCRATCH_PREFIX: &str = "scratch-";
/// The length of an entry's name.
pub(super) const NAME_DIGITS: usize = 32;
/// The least that a file takes on most disks.
const BLOCK_BYTES: u64 = 4096;

/// The lock on the whole cache.
pub(super) fn turn(root: &Path) -> io::Result<File> {
    let lock = File::open(root)?;
    lock.lock()?;
    Ok(lock)
}

pub(super) fn size(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().filter_map(|file| file.ok()?.metadata().ok());
    files.map(|file| file.len().next_multiple_of(BLOCK_BYTES)).fold(0, u64::saturating_add)
}

fn note(entry: &Path) -> PathBuf {
    entry.with_extension("size")
}

pub(super) fn note_size(entry: &Path, size: u64) -> io::Result<()> {
    fs::write(note(entry), size.to_string())
}

pub(super) fn note_use(entry: &Path) -> io::Result<()> {
    File::options().append(true).create(true).open(note(entry))?.set_modified(SystemTime::now())
}

/// Its last use and its size. An entry without a note is measured.
fn details(entry: &Path) -> io::Result<(SystemTime, u64)> {
    let used = fs::metadata(note(entry)).or_else(|_| fs::metadata(entry))?.modified()?;
    if let Some(size) = fs::read_to_string(note(entry)).ok().and_then(|text| text.parse().ok()) {
        return Ok((used, size));
    }
    let size = size(entry);
    let _ = note_size(entry, size).and_then(|()| File::open(note(entry))?.set_modified(used));
    Ok((used, size))
}

/// Deletes the scratch folders and the entries beyond `limit`, but for those that are in use.
pub(super) fn trim(root: &Path, limit: u64) -> io::Result<()> {
    let turn = turn(root)?;
    let (mut entries, mut doomed) = (Vec::new(), Vec::new());
    for found in root.read_dir()?.flatten() {
        let (name, path) = (found.file_name().to_string_lossy().into_owned(), found.path());
        if name.starts_with(SCRATCH_PREFIX) {
            doomed.extend(unused(&path).map(|lock| (path, lock)));
        } else if name.len() == NAME_DIGITS && name.bytes().all(|it| it.is_ascii_hexdigit()) {
            entries.extend(details(&path).map(|(used, size)| (used, size, path)));
        }
    }
    // One that could never fit comes last, and so does not push out the others.
    entries.sort_by_key(|(used, size, _)| (*size > limit, Reverse(*used)));
    let mut total = 0u64;
    for (_, size, path) in entries {
        total = total.saturating_add(size);
        let Some(lock) = (total > limit).then(|| unused(&path)).flatten() else { continue };
        // Renamed first, so that one that is half deleted never counts as installed.
        let name = path.file_name().unwrap_or_default().display();
        let grave = root.join(format!("{SCRATCH_PREFIX}{name}"));
        if fs::rename(&path, &grave).is_ok() {
            let _ = fs::remove_file(note(&path));
            doomed.push((grave, lock));
        }
    }
    drop(turn);
    for (path, _lock) in doomed {
        if fs::remove_dir_all(&path).is_err() {
            #[cfg(unix)]
            unprotect(&path);
            let _ = fs::remove_dir_all(&path);
        }
    }
    Ok(())
}

pub(super) fn unused(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|lock| lock.try_lock().is_ok())
}

/// A build may leave folders that are read-only.
#[cfg(unix)]
fn unprotect(folder: &Path) {
    for inner in WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_dir()) {
        let _ =
            fs::set_permissions(inner.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700));
    }
}
