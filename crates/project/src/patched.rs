//! A target with some files changed, for a trial. The target itself is never written to.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, PatchedFile};
use mcpgate_sandbox::{Mount, MountMode};
use tempfile::TempDir;

use crate::files;
use crate::program::Program;
use crate::setup::Setup;
use crate::target::Target;

pub struct PatchedCopy<'a> {
    /// What to install and start.
    pub setup: Setup,
    /// The files that are laid over the installed ones, each with where its new text is.
    laid: Vec<(&'a PatchedFile, PathBuf)>,
    _folder: TempDir,
}

impl<'a> PatchedCopy<'a> {
    /// A project that mcpgate builds is copied, if the changes have to be built too.
    pub fn new(setup: &Setup, changed: &'a [PatchedFile]) -> Result<Self, Gap> {
        let failed =
            |error| Gap::new(GapCode::PatchNotTried, format!("cannot make a copy: {error}"));
        Self::make(setup, changed).map_err(failed)
    }

    fn make(setup: &Setup, changed: &'a [PatchedFile]) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let (root, mut laid, mut setup) =
            (folder.path().canonicalize()?, Vec::new(), setup.clone());
        let may_be_built = |file: &PatchedFile| !file.path.ends_with(".py");
        if setup.install
            && matches!(setup.target, Target::Folder(_))
            && changed.iter().any(may_be_built)
        {
            let project = setup.project();
            let copy = root.join(project.file_name().unwrap_or_default());
            files::copy(&project, files::own_files(&project), &copy)?;
            let top = files::joined(&copy, &setup.top_in_project());
            setup = setup.moved_to(top.clone(), setup.place.part.clone());
            for file in changed {
                let path = top.join(&file.path);
                fs::write(files::beneath(&copy, path)?, &file.after)?;
            }
        } else {
            for (number, file) in changed.iter().enumerate() {
                let path = root.join(number.to_string());
                fs::write(&path, &file.after)?;
                files::make_executable(&path)?;
                laid.push((file, path));
            }
        }
        Ok(Self { setup, laid, _folder: folder })
    }

    /// An installer puts a file where it likes, so it is found again by its name and its text.
    pub fn shown_in(&self, program: &Program) -> Program {
        let mut patched = program.clone();
        for mount in program.mounts.iter().filter(|_| !self.laid.is_empty()) {
            for entry in files::all_files(&mount.source).filter(|it| it.file_type().is_file()) {
                let is_original = |(file, _): &&(&PatchedFile, PathBuf)| {
                    Path::new(&file.path).file_name() == Some(entry.file_name())
                        && fs::read(entry.path()).is_ok_and(|it| it == file.before.as_bytes())
                };
                if let Some((_, source)) = self.laid.iter().find(is_original)
                    && let Ok(inner) = entry.path().strip_prefix(&mount.source)
                {
                    let (source, target) = (source.clone(), mount.target.join(inner));
                    patched.mounts.push(Mount { source, target, mode: MountMode::ReadOnly });
                }
            }
        }
        patched
    }
}
