//! The paths in git's index. They are analysed whatever `.gitignore` says.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_index::State;
use gix_index::decode::Options;

const MAX_INDEX_BYTES: u64 = 256 * 1024 * 1024;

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
        let bytes = is_usable.then(|| fs::read(index).ok())??;
        let (time, hash) = (SystemTime::UNIX_EPOCH.into(), gix_index::hash::Kind::Sha1);
        // Version 4 compresses its paths, so that a small hostile file could fill the memory.
        let bytes = bytes.get(7).is_some_and(|version| *version < 4).then_some(&bytes)?;
        let options =
            Options { alloc_limit_bytes: Some(MAX_INDEX_BYTES as usize), ..Options::default() };
        let (state, _) = State::from_bytes(bytes, time, hash, options).ok()?;
        // A split index keeps most of its entries in another file.
        let paths = state.entries().iter().map(|it| top.join(it.path(&state).to_string()));
        state.link().is_none().then(|| paths.collect())
    }
}
