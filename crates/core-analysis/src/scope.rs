//! Which files the analysis is given.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The files of one server.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// A repository, an unpacked package, or a `site-packages` folder.
    pub root: PathBuf,
    /// Files that the start command or manifest names, relative to `root`. Always analysed.
    pub entry_files: Vec<PathBuf>,
    /// Files or folders, relative to `root`, to which the analysis is restricted. Empty means all.
    pub only: Vec<PathBuf>,
    /// The server's own files. Those outside it are analysed only when it imports them.
    pub part: Part,
    /// Further folders that hold its dependencies, each with the place of `root` in it: a copy of
    /// the project, a Python environment or its `site-packages`.
    pub installed: Vec<(PathBuf, PathBuf)>,
}

/// One server's share of a folder that may hold several. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub folder: PathBuf,
    /// The folders of other servers inside this one's.
    pub apart: Vec<PathBuf>,
}

impl Part {
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder) && !self.apart.iter().any(|other| path.starts_with(other))
    }

    /// The same share, seen from a folder further up.
    pub fn beneath(&self, parent: &Path) -> Self {
        let apart = self.apart.iter().map(|other| parent.join(other)).collect();
        Self { folder: parent.join(&self.folder), apart }
    }
}
