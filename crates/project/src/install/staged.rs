//! All that a fetch sees of a project: chosen files, some of them rewritten.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode};

use crate::files;

/// Where they are in the jail, so that what is fetched is the same for every checkout.
pub(super) const STAGED_FOLDER: &str = "/srv/project";

/// By their paths in the project.
#[derive(Clone, Default)]
pub(super) struct Staged(BTreeMap<PathBuf, Vec<u8>>);

impl Staged {
    pub(super) fn add(&mut self, name: PathBuf, content: impl Into<Vec<u8>>) {
        self.0.insert(name, content.into());
    }

    pub(super) fn mentions(&self, text: &str) -> bool {
        self.0.values().any(|content| String::from_utf8_lossy(content).contains(text))
    }

    pub(super) fn digest(&self) -> String {
        let fields = self.0.iter().map(|(name, it)| [name.as_os_str().as_encoded_bytes(), it]);
        mcpgate_model::digest(fields.flatten())
    }

    /// `folder` has to be new, since a link in it would be followed.
    pub(super) fn write(&self, folder: &Path) -> Result<(), Gap> {
        let write = |(name, content): (&PathBuf, &Vec<u8>)| {
            fs::create_dir_all(folder.join(name).with_file_name(""))?;
            fs::write(folder.join(name), content)
        };
        self.0.iter().try_for_each(write).map_err(copy_failed)
    }
}

/// The place in the jail of a folder of the project's.
pub(super) fn staged_path(inner: &Path) -> PathBuf {
    files::joined(Path::new(STAGED_FOLDER), inner)
}

pub(super) fn copy_failed(error: std::io::Error) -> Gap {
    Gap::new(GapCode::InstallFailed, format!("could not copy the files to install: {error}"))
}

pub(super) fn unreadable(name: &Path, cause: impl std::fmt::Display) -> Gap {
    let message = format!("{} cannot be read, so nothing was installed: {cause}", name.display());
    Gap::new(GapCode::InstallFailed, message)
}
