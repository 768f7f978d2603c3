//! Writes the base's files into a temporary folder. The user's work tree is only read.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use mcpgate_model::UsageError;
use tempfile::TempDir;

use crate::files;
use crate::git::{Git, Kind, Tree};

/// Where a project keeps what it has installed. Never its built files: those are the change's.
const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", ".venv", "venv", "env"];

pub(super) struct Export {
    pub(super) root: PathBuf,
    _folder: TempDir,
}

fn failure(cause: io::Error) -> UsageError {
    UsageError(format!("cannot write the base's files to a temporary folder: {cause}"))
}

/// A forged tree may name `..` or `.git`. Ignore files go too, as every file here is tracked.
fn is_plain(path: &Path) -> bool {
    path.components().all(|part| {
        matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git") && name != ".gitignore")
    })
}

impl Export {
    /// An empty one, which only the user can enter.
    pub(super) fn new(work_tree: &Path) -> Result<Self, UsageError> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temporary = builder.prefix("mcpgate-base-").tempdir().map_err(failure)?;
        // Under the repository's own name, by which a Python package may import itself.
        let name = work_tree.file_name().unwrap_or("repository".as_ref());
        let root = fs::canonicalize(temporary.path()).map_err(failure)?.join(name);
        fs::create_dir_all(root.join(".git")).map_err(failure)?;
        Ok(Self { root, _folder: temporary })
    }

    /// Writes the files of `tree` into `folder`.
    pub(super) fn write(
        &self,
        git: &Git,
        tree: &Tree,
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<(), UsageError> {
        let beneath = tree.iter().map(|(path, object)| (folder.join(path), object));
        let beneath = beneath.filter(|(path, _)| is_plain(path) && is_wanted(path));
        let (submodules, mut entries): (Vec<_>, Vec<_>) =
            beneath.partition(|(_, object)| object.kind == Kind::Submodule);
        // Links come last, so that no file is written through one.
        entries.sort_by_key(|(_, object)| object.kind == Kind::Link);
        let objects: Vec<_> = entries.iter().map(|(_, object)| *object).collect();
        git.read(&objects, |index, bytes| {
            let Some(path) = self.vacant(&entries[index].0)? else { return Ok(()) };
            if objects[index].kind == Kind::Link {
                // Where links cannot be made, the base merely lacks them.
                let _ = files::link(io::read_to_string(bytes).unwrap_or_default(), &path);
                return Ok(());
            }
            io::copy(bytes, &mut File::create_new(&path)?)?;
            if objects[index].kind == Kind::Program {
                files::make_executable(&path)
            } else {
                Ok(())
            }
        })?;
        for (path, _) in submodules {
            if let Some(place) = self.vacant(&path).map_err(failure)? {
                fs::create_dir(place).map_err(failure)?;
            }
        }
        Ok(())
    }

    /// The place for `path`, with its folder made, unless something is there or a link leads to it.
    fn vacant(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let place = self.root.join(path);
        let mut above = path.ancestors().skip(1).map(|folder| self.root.join(folder));
        if above.any(|folder| folder.is_symlink() || folder.is_file())
            || place.symlink_metadata().is_ok()
        {
            return Ok(None);
        }
        fs::create_dir_all(place.with_file_name(""))?;
        Ok(Some(place))
    }

    /// Copies one regular file of the work tree.
    pub(super) fn borrow_file(&self, work_tree: &Path, path: &Path) -> Result<(), UsageError> {
        let Some(place) = self.vacant(path).map_err(failure)? else { return Ok(()) };
        fs::copy(work_tree.join(path), place).map(drop).map_err(failure)
    }

    /// Fills an unchanged submodule that has no clone from the work tree.
    pub(super) fn copy_submodule(&self, work_tree: &Path, path: &Path) -> Result<(), UsageError> {
        let (from, to) = (work_tree.join(path), self.root.join(path));
        let is_real = |path: &Path| fs::canonicalize(path).is_ok_and(|real| real == path);
        if is_real(&from) && is_real(&to) {
            files::copy(&from, files::own_files(&from), &to).map_err(failure)?;
        }
        Ok(())
    }

    /// Lends the work tree's installed dependencies to the server in `folder`, which is `earlier`
    /// in the base. Those that the change commits are its own code, and are not lent.
    pub(super) fn borrow_dependencies(
        &self,
        work_tree: &Path,
        (folder, earlier): (&Path, &Path),
        is_tracked: impl Fn(&Path) -> bool,
    ) {
        let above = folder.ancestors().skip(1).map(|ancestor| (ancestor, ancestor));
        for (from, to) in [(folder, earlier)].into_iter().chain(above) {
            for name in DEPENDENCY_FOLDERS {
                let installed = work_tree.join(from).join(name);
                if installed.is_dir()
                    && !is_tracked(&from.join(name))
                    && let Ok(Some(place)) = self.vacant(&to.join(name))
                {
                    let _ = files::link(installed, &place);
                }
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::Export;

    #[test]
    fn the_copy_is_private_and_goes_when_it_is_dropped() {
        let export = Export::new("project".as_ref()).unwrap();
        let folder = export.root.parent().unwrap().to_owned();
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        drop(export);
        assert!(!folder.exists());
    }
}
