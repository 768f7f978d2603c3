//! `--base`: the revision that a change is compared with.

mod export;
mod generated;
mod kinds;
mod reach;
mod select;
mod submodules;
mod touch;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::is_source;
use mcpgate_model::{Gap, GapCode, UsageError};

use self::export::Export;
pub use self::reach::{Imports, Reach, reaches_outside};
pub use self::select::Candidate;
use self::submodules::Submodule;
use crate::files;
use crate::git::{Git, Kind, Object, Tree};
use crate::manifest::repository_root;
use crate::target::Target;
use crate::workspace::project_root;

const MAX_LINKS: usize = 8;
const MAX_DISTANT_BYTES: u64 = 4 << 20;

pub struct Base {
    git: Git,
    /// As the user gave it.
    revision: String,
    /// Where the change branched off. Code is compared with this.
    commit: String,
    has_fork_point: bool,
    tree: Tree,
    /// The revision's own files. The gate's come from here, or a branch from an old commit could
    /// choose an old, looser config.
    latest: Tree,
    /// The scanned folder. This and the paths below are relative to the repository's root.
    top: PathBuf,
    tracked: BTreeSet<PathBuf>,
    changed: BTreeSet<PathBuf>,
    /// Those of the base, each before the ones inside it.
    submodules: Vec<Submodule>,
    /// The folders of the work tree's servers, once they are known.
    servers: RefCell<BTreeSet<PathBuf>>,
    export: OnceCell<Export>,
    pub imports: Imports,
}

/// Whose a file is that the user names on the command line.
pub enum Origin {
    /// The repository's, so that a change can edit it.
    Repository(PathBuf),
    User,
}

impl Base {
    pub fn open(revision: &str, target: &Target) -> Result<Self, UsageError> {
        let Target::Folder(folder) = target else {
            return Err(UsageError(
                "`--base` needs a folder in a git repository as the target".into(),
            ));
        };
        let root = repository_root(folder).ok_or_else(|| {
            UsageError(format!(
                "`--base` needs a git repository, and {} is in none",
                folder.display()
            ))
        })?;
        let git = Git::at(root)?;
        let tip = git.commit(revision).ok_or_else(|| missing(revision, &git))?;
        let fork_point = git.fork_point(&tip);
        let commit = fork_point.clone().unwrap_or_else(|| tip.clone());
        let tree = git.tree(&commit)?;
        let mut base = Self {
            revision: revision.to_owned(),
            latest: if commit == tip { tree.clone() } else { git.tree(&tip)? },
            top: folder.strip_prefix(root).unwrap_or(folder).to_owned(),
            tracked: git.tracked()?,
            changed: git.changed_since(&commit)?,
            submodules: Vec::new(),
            servers: RefCell::default(),
            export: OnceCell::new(),
            imports: Imports::beneath(root),
            has_fork_point: fork_point.is_some(),
            git,
            commit,
            tree,
        };
        base.open_submodules();
        Ok(base)
    }

    pub fn missing_history(&self) -> Option<Gap> {
        let message = format!(
            "the clone does not show where the change left `{}`, so what was fixed there since counts as new; set `fetch-depth: 0`, or run `git fetch --unshallow`",
            self.revision
        );
        (!self.has_fork_point).then(|| Gap::new(GapCode::NoForkPoint, message))
    }

    pub fn root(&self) -> &Path {
        &self.git.root
    }

    /// The scanned folder, relative to the root.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Relative to the root.
    pub fn changed(&self) -> &BTreeSet<PathBuf> {
        &self.changed
    }

    /// A file's text where the change branched off. Empty if it was not there.
    pub fn text_before(&self, path: &Path) -> Result<String, UsageError> {
        let file = self.tree.get(path).filter(|object| object.kind != Kind::Submodule);
        file.map_or(Ok(String::new()), |object| self.text(object))
    }

    pub fn is_in_changed_submodule(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1);
        above.any(|folder| self.changed.contains(folder) && self.tracked.contains(folder))
    }

    /// The folder into which the base's files are written.
    pub fn copy(&self) -> Result<&Path, UsageError> {
        Ok(&self.export()?.root)
    }

    /// Lends what is installed for the server in `folder` to its copy, which is in `earlier`.
    pub fn lend_dependencies(&self, folder: &Path, earlier: &Path) -> Result<(), UsageError> {
        let is_tracked = |folder: &Path| self.tracked.iter().any(|file| file.starts_with(folder));
        self.export()?.borrow_dependencies(&self.git.root, (folder, earlier), is_tracked);
        Ok(())
    }

    /// Whether the change edits the file.
    pub fn edits(&self, path: &Path) -> bool {
        self.changed.contains(path)
    }

    /// For a path in the work tree.
    pub fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.git.root).unwrap_or(path).to_owned()
    }

    /// How git would name the file.
    pub fn label(&self, path: &Path) -> PathBuf {
        format!("{}:{}", self.revision, files::slashed(path)).into()
    }

    /// Links are followed only as far as the repository's root: those inside it are the change's.
    pub fn origin(&self, named: &Path) -> Origin {
        let path = files::lexical(&std::path::absolute(named).unwrap_or_default());
        let is_root =
            |folder: &&Path| std::fs::canonicalize(folder).is_ok_and(|real| real == self.git.root);
        let root = path.ancestors().filter(is_root).last();
        let inside = root.and_then(|root| path.strip_prefix(root).ok());
        let is_versioned = |inside: &&Path| {
            let mut known = self.latest.keys().chain(&self.tracked);
            known.any(|file| file.starts_with(inside) || inside.starts_with(file))
        };
        inside.filter(is_versioned).map_or(Origin::User, |inside| Origin::Repository(inside.into()))
    }

    /// The text of one of the gate's own files, if the base has it.
    pub fn gate_file(&self, path: &Path) -> Result<Option<String>, UsageError> {
        match self.latest.get(&self.follow(path)?) {
            Some(object) => self.text(object).map(Some),
            None if self.latest.contains_key(path) => Err(UsageError(format!(
                "cannot read {}: it is a link to no file of the base",
                self.label(path).display()
            ))),
            None => Ok(None),
        }
    }

    pub fn gate_files_beneath(&self, folder: &Path) -> Vec<PathBuf> {
        let folder = self.follow(folder).unwrap_or_else(|_| folder.to_owned());
        self.latest.keys().filter(|path| path.starts_with(&folder)).cloned().collect()
    }

    /// Resolves the links that the base itself holds.
    fn follow(&self, path: &Path) -> Result<PathBuf, UsageError> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let mut above = path.ancestors().filter_map(|link| self.latest.get_key_value(link));
            let Some((link, object)) = above.find(|(_, object)| object.kind == Kind::Link) else {
                return Ok(path);
            };
            let rest = path.strip_prefix(link).unwrap_or(&path);
            let target = self.git.root.join(link).with_file_name(self.text(object)?).join(rest);
            path = self.relative(&files::lexical(&target));
        }
        Err(UsageError(format!("{} is a loop of links", self.label(&path).display())))
    }

    fn text(&self, object: &Object) -> Result<String, UsageError> {
        let mut text = String::new();
        self.git.read(&[object], |_, bytes| files::text_of(bytes).map(|read| text = read))?;
        Ok(text)
    }

    /// The base's files, written out when they are first needed.
    fn export(&self) -> Result<&Export, UsageError> {
        if let Some(export) = self.export.get() {
            return Ok(export);
        }
        let project = self.relative(&project_root(&self.git.root.join(&self.top)));
        let export = Export::new(&self.git.root)?;
        // A server may read anything in its repository, but hardly a large file far from it.
        let is_wanted = |path: &Path| {
            let size = self.git.root.join(path).symlink_metadata().map_or(0, |file| file.len());
            path.starts_with(&project)
                || size <= MAX_DISTANT_BYTES
                || is_source(&path.to_string_lossy())
        };
        export.write(&self.git, &self.tree, Path::new(""), is_wanted)?;
        for Submodule { path, earlier } in &self.submodules {
            match earlier {
                Some((git, tree)) => export.write(git, tree, path, is_wanted)?,
                None if !self.changed.contains(path) => {
                    export.copy_submodule(&self.git.root, path)?
                }
                None => {}
            }
        }
        Ok(self.export.get_or_init(|| export))
    }
}

fn missing(revision: &str, git: &Git) -> UsageError {
    let name = revision.strip_prefix("origin/").unwrap_or(revision);
    let fetch = format!("`git fetch origin {name}`");
    UsageError(if git.is_shallow() {
        format!(
            "the base `{revision}` is not in this shallow clone. Fetch it first: set `fetch-depth: 0` on actions/checkout or `GIT_DEPTH: 0` on GitLab, or run `git fetch --unshallow`"
        )
    } else if git.commit(&format!("origin/{revision}")).is_some() {
        format!("the base `{revision}` is no commit of this repository; try `origin/{revision}`")
    } else {
        format!(
            "the base `{revision}` is no commit of this repository; check the name, or run {fetch}"
        )
    })
}
