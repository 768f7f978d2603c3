//! A submodule is a repository of its own, in which the base names one commit.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode};

use super::Base;
use super::kinds::name;
use super::reach::Reach;
use crate::git::{Git, Kind, Tree};

const MAX_NESTING: usize = 8;

pub(super) struct Submodule {
    /// From the outermost repository's root.
    pub(super) path: PathBuf,
    /// Its clone, and the files that it had in the base. None if the clone lacks that commit.
    pub(super) earlier: Option<(Git, Tree)>,
}

impl Base {
    /// Adds the base's submodules, and what has changed inside them.
    pub(super) fn open_submodules(&mut self) {
        let links = |folder: &Path, tree: &Tree, depth: usize| -> Vec<_> {
            let links =
                tree.iter().filter(|(_, it)| it.kind == Kind::Submodule && depth < MAX_NESTING);
            links.map(|(path, it)| (folder.join(path), it.id.clone(), depth)).collect()
        };
        let mut pending = links(Path::new(""), &self.tree, 0);
        while let Some((path, commit, depth)) = pending.pop() {
            let earlier = self.clone_at(&path).and_then(|git| {
                self.tracked.extend(git.tracked().ok()?.iter().map(|file| path.join(file)));
                let (tree, changed) = (git.tree(&commit).ok()?, git.changed_since(&commit).ok()?);
                self.changed.extend(changed.iter().map(|file| path.join(file)));
                pending.extend(links(&path, &tree, depth + 1));
                Some((git, tree))
            });
            self.submodules.push(Submodule { path, earlier });
        }
    }

    fn clone_at(&self, path: &Path) -> Option<Git> {
        let folder = self.git.root.join(path);
        let is_real = std::fs::canonicalize(&folder).is_ok_and(|real| real == folder);
        (is_real && folder.join(".git").exists()).then(|| Git::at(&folder).ok())?
    }

    /// For each submodule that the change moves or adds, that the server uses, and of which one
    /// side cannot be read.
    pub fn submodule_gaps(&self, reach: &Reach) -> Vec<Gap> {
        let is_empty = |path: &&PathBuf| {
            self.git.root.join(path).read_dir().is_ok_and(|mut entries| entries.next().is_none())
        };
        let is_named = |path: &&PathBuf| {
            let is_break = |letter: char| !letter.is_alphanumeric() && !"_-".contains(letter);
            let name = name(path);
            reach.names(&name) || reach.text.split(is_break).any(|word| word == name)
        };
        // Git tracks no other empty folder.
        let absent = self.changed.iter().filter(is_empty).filter(is_named).map(|path| {
            let message = format!(
                "the change moves the submodule `{}`, which is not checked out; set `submodules: recursive` on actions/checkout or `GIT_SUBMODULE_STRATEGY: recursive` on GitLab, or run `git submodule update --init --recursive`",
                path.display()
            );
            Gap::new(GapCode::SubmoduleMissing, message)
        });
        let unknown = self.submodules.iter().filter(|it| {
            let is_used = reach.read.iter().any(|file| file.starts_with(&it.path));
            it.earlier.is_none() && self.changed.contains(&it.path) && is_used
        });
        let unknown = unknown.map(|Submodule { path, .. }| {
            let message = format!(
                "the clone of the submodule `{}` lacks the base's commit, so its old flaws count as new; set `fetch-depth: 0`, or run `git fetch --unshallow` in it",
                path.display()
            );
            Gap::new(GapCode::SubmoduleBaseMissing, message)
        });
        absent.chain(unknown).collect()
    }
}
