//! What to install, and what to start.

use std::path::PathBuf;

use mcpgate_core_analysis::{Analysis, Part};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::program::Prepared;
use crate::target::{Place, Target};
use crate::workspace::project_root;

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub target: Target,
    pub place: Place,
    /// The start command or, for a package, its arguments.
    pub words: Vec<String>,
    /// Whether the words are the user's own, and so may name any program on the host.
    pub words_are_trusted: bool,
    /// Host folders that the user's own variables name.
    pub search_folders: Vec<PathBuf>,
    pub with: Vec<String>,
    pub install: bool,
    /// A shell line that takes the place of the build that would be detected.
    pub build: Option<String>,
    /// The time as of which dependencies are chosen, if not now.
    pub as_of: Option<String>,
    /// For the base's files, the work tree, to whose dependencies they have links.
    pub linked_folders: Vec<PathBuf>,
    /// Files of the project that the server must not see: a client's config, with its secrets.
    pub withheld: Vec<PathBuf>,
}

impl Setup {
    /// The same, for the files in another place.
    pub fn moved_to(&self, top: PathBuf, part: Part) -> Self {
        let mut moved = self.clone();
        moved.target = Target::Folder(files::joined(&top, &part.folder));
        (moved.place.top, moved.place.part) = (top, part);
        moved
    }

    pub(crate) fn top_in_project(&self) -> PathBuf {
        self.place.top.strip_prefix(self.project()).map(PathBuf::from).unwrap_or_default()
    }

    /// The outermost folder that a server in a folder target gets to see.
    pub fn project(&self) -> PathBuf {
        let workspace = project_root(&files::joined(&self.place.top, &self.place.part.folder));
        if workspace.starts_with(&self.place.top) { self.place.top.clone() } else { workspace }
    }

    /// The user's folders, or the archive, that the audit reads.
    pub fn host_folders(&self) -> Vec<PathBuf> {
        let own = match &self.target {
            Target::Folder(_) => Some(self.project()),
            Target::Package(_) => None,
            Target::Image(image) => image.saved.clone(),
        };
        own.into_iter().chain(self.linked_folders.iter().cloned()).collect()
    }

    /// The user may also say that it is a server, by naming a package, an image or a command.
    pub fn is_server(&self, prepared: &Prepared, analysis: &Analysis) -> bool {
        prepared.fetched.is_some() || !self.words.is_empty() || prepared.shows_server(analysis)
    }
}
