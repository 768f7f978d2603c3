//! The decision log: an append-only BLAKE3 hash chain, one JSON record to a line.

mod record;
#[cfg(test)]
mod tests;
mod verify;

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use record::Record;
use record::{CUT_MARK, Head, RECOVERED, START};
pub use verify::{LogState, verify_log};

/// Several times the longest record.
const TAIL_BYTES: u64 = 256 << 10;
/// Asking for a file's times makes the kernel journal the next write, which doubles its cost.
const DELETION_CHECK: Duration = Duration::from_millis(1);

pub(crate) struct Log {
    file: File,
    /// As opposed to a pipe or a device.
    is_file: bool,
    /// When it was last seen to have a name.
    checked_at: Option<Instant>,
    head: Head,
    /// Where the file ended after our last record.
    length: u64,
    line: Vec<u8>,
}

impl Log {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.create(true).append(true);
        // A pipe that we held open for reading would never tell us that its reader had gone.
        options.read(!path.exists() || path.is_file());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.open(path)?;
        let is_file = file.metadata()?.is_file();
        Ok(Self { file, is_file, checked_at: None, head: Head::EMPTY, length: 0, line: Vec::new() })
    }

    /// The hash of the last record that this guard wrote, and its number.
    pub(crate) fn head(&self) -> String {
        format!("{} (record {})", self.head.hash, self.head.seq)
    }

    /// The kernel has the record when this returns, so it outlives the process. Clients start a
    /// guard for each of their windows, so several may share the file.
    pub(crate) fn append(&mut self, record: &Record) -> io::Result<()> {
        self.file.lock()?;
        let appended = self.catch_up().and_then(|()| self.write(record, &[]));
        appended.and(self.file.unlock())
    }

    fn catch_up(&mut self) -> io::Result<()> {
        if self.checked_at.is_none_or(|at| at.elapsed() > DELETION_CHECK) {
            if is_deleted(&self.file.metadata()?) {
                return Err(io::Error::other("it was deleted"));
            }
            self.checked_at = Some(Instant::now());
        }
        let length = if self.is_file { self.file.seek(SeekFrom::End(0))? } else { self.length };
        if length == self.length {
            return Ok(());
        }
        // Going on from our own head after a cut leaves a break that `verify` finds.
        let (head, torn) = match self.read_tail(length)? {
            (head, torn) if head.seq < self.head.seq => (self.head, torn),
            tail => tail,
        };
        self.head = head;
        if torn.is_empty() {
            self.length = length;
            return Ok(());
        }
        let note =
            "the record before this one was not written whole, and its call was not passed on";
        self.write(&Record { event: RECOVERED, note, ..Record::default() }, &torn)?;
        self.length = length + self.line.len() as u64;
        Ok(())
    }

    /// The last whole record, and the bytes after it.
    fn read_tail(&mut self, length: u64) -> io::Result<(Head, Vec<u8>)> {
        // Another guard's single record is the usual case.
        for wanted in [TAIL_BYTES / 64, TAIL_BYTES] {
            let (start, mut tail) = (length.saturating_sub(wanted), Vec::new());
            self.file.seek(SeekFrom::Start(start))?;
            (&self.file).take(wanted).read_to_end(&mut tail)?;
            let mut end = tail.len();
            for line in tail.split_inclusive(|&byte| byte == b'\n').rev() {
                if let Some((head, _)) = Head::of(line) {
                    return Ok((head, tail[end..].to_vec()));
                }
                end -= line.len();
            }
            if start == 0 && START.starts_with(&tail[..tail.len().min(START.len())]) {
                return Ok((Head::EMPTY, tail));
            }
        }
        Err(io::Error::other("it holds something other than a guard's records"))
    }

    fn write(&mut self, record: &Record, torn: &[u8]) -> io::Result<()> {
        let mark = if torn.is_empty() { &[] } else { CUT_MARK };
        let head = record.write(&mut self.line, self.head, &[torn, mark].concat());
        self.line.splice(..0, mark.iter().copied());
        self.file.write_all(&self.line)?;
        (self.head, self.length) = (head, self.length + self.line.len() as u64);
        Ok(())
    }
}

#[cfg(unix)]
fn is_deleted(file: &Metadata) -> bool {
    file.is_file() && std::os::unix::fs::MetadataExt::nlink(file) == 0
}

#[cfg(not(unix))]
fn is_deleted(_: &Metadata) -> bool {
    false
}
