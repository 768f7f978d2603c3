//! The paths in git's index. They are analysed whatever `.gitignore` says.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const MAX_INDEX_BYTES: u64 = 256 * 1024 * 1024;
/// Times, device, inode, mode, owner, size and a SHA-1.
const ENTRY_HEAD_BYTES: usize = 60;
const EXTENDED_FLAG: u8 = 0x40;

pub(super) struct Tracked {
    root: PathBuf,
    /// None when there is a repository whose index cannot be read.
    paths: OnceCell<Option<BTreeSet<PathBuf>>>,
}

impl Tracked {
    pub(super) fn of(root: &Path) -> Self {
        Self { root: root.to_owned(), paths: OnceCell::new() }
    }

    /// In doubt a file counts as tracked, so that nothing can be hidden.
    pub(super) fn contains(&self, path: &str) -> bool {
        let paths = self.paths.get_or_init(|| self.read());
        paths.as_ref().is_none_or(|paths| paths.contains(&self.root.join(path)))
    }

    fn read(&self) -> Option<BTreeSet<PathBuf>> {
        let Some(top) = self.root.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Some(BTreeSet::new());
        };
        let index = top.join(".git/index");
        let Ok(metadata) = fs::symlink_metadata(&index) else {
            return top.join(".git").is_dir().then(BTreeSet::new);
        };
        let is_usable = metadata.is_file() && metadata.len() <= MAX_INDEX_BYTES;
        let names = names(&is_usable.then(|| fs::read(index).ok())??)?;
        Some(names.into_iter().map(|name| top.join(name)).collect())
    }
}

/// Reads versions 2 and 3 of the index format.
fn names(index: &[u8]) -> Option<Vec<String>> {
    let (header, mut rest) = index.split_first_chunk::<12>()?;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, count @ ..] = *header else { return None };
    let entry = |_| {
        let flags = if rest.get(ENTRY_HEAD_BYTES)? & EXTENDED_FLAG == 0 { 2 } else { 4 };
        let start = ENTRY_HEAD_BYTES + flags;
        let name = rest.get(start..)?.split(|&byte| byte == 0).next().filter(|n| !n.is_empty())?;
        rest = rest.get((start + name.len() + 1).next_multiple_of(8)..)?;
        Some(String::from_utf8_lossy(name).into_owned())
    };
    (0..u32::from_be_bytes(count)).map(entry).collect()
}
