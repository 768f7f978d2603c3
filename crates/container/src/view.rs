//! What a container gets to see of this machine's folders.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bollard::models::{Mount, MountType, MountVolumeOptions};
use mcpgate_project::files;
use mcpgate_project::manifest::repository_root;

use crate::archive::{Archive, inside};

#[derive(Default)]
pub(crate) struct View {
    pub(crate) mounts: Vec<Mount>,
    /// Paths that the engine covers with an empty file or folder.
    pub(crate) masked: Vec<String>,
    /// The folders that were uploaded, which the worker makes read-only.
    pub(crate) uploaded: Vec<PathBuf>,
    /// What the engine's machine calls a folder, and what the container calls it.
    pub(crate) aliases: Vec<(PathBuf, PathBuf)>,
    bound: Vec<PathBuf>,
}

/// An empty volume that is removed with the container.
pub(crate) fn volume(place: &str) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        target: Some(place.to_owned()),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Mount::default()
    }
}

impl View {
    /// A folder is mounted when `on_engine` has a name for it, and is added to `archive` otherwise.
    pub(crate) fn of(
        folders: &[PathBuf],
        withheld: &[PathBuf],
        on_engine: impl Fn(&Path) -> Option<PathBuf>,
        archive: &mut Archive,
    ) -> io::Result<Self> {
        let mut view = Self::default();
        let mut outermost = folders.to_vec();
        outermost.sort();
        outermost.dedup_by(|later, earlier| later.starts_with(earlier));
        for folder in outermost {
            let is_installed = folder.ends_with("node_modules");
            let mut private = if is_installed { Vec::new() } else { files::private_paths(&folder) };
            private.extend(withheld.iter().filter(|file| file.starts_with(&folder)).cloned());
            match on_engine(&folder) {
                Some(source) => view.bind(&source, folder, &private),
                None => {
                    archive.add_folder(&folder, &private)?;
                    view.mounts.push(volume(&inside(&folder)));
                    view.uploaded.push(inside(&folder).into());
                }
            }
        }
        let mut repositories: Vec<_> =
            folders.iter().filter_map(|folder| repository_root(folder)).collect();
        repositories.sort();
        repositories.dedup();
        for repository in repositories {
            view.add_index(&repository.join(".git"), archive)?;
        }
        Ok(view)
    }

    fn bind(&mut self, source: &Path, folder: PathBuf, private: &[PathBuf]) {
        self.mounts.push(Mount {
            typ: Some(MountType::BIND),
            source: Some(inside(source)),
            target: Some(inside(&folder)),
            read_only: Some(true),
            ..Mount::default()
        });
        // The engine would follow a link, and so cover whatever the target chose.
        self.masked
            .extend(private.iter().filter(|path| !path.is_symlink()).map(|path| inside(path)));
        if source != folder {
            self.aliases.push((source.to_owned(), folder.clone()));
        }
        self.bound.push(folder);
    }

    /// Of git's files the audit needs two things: where the repository starts, and the index, which
    /// tells it the tracked files. Where it finds no index that it can read, it takes all for tracked.
    fn add_index(&mut self, git: &Path, archive: &mut Archive) -> io::Result<()> {
        let (place, is_folder) = (inside(git), fs::symlink_metadata(git)?.is_dir());
        match (is_folder, self.is_bound(git)) {
            (false, true) => return Ok(()),
            (false, false) => return archive.add_bytes(&place, 0o644, &[]),
            (true, true) => {
                self.masked.retain(|path| *path != place);
                self.mounts.push(volume(&place));
            }
            (true, false) => archive.add_empty_folder(&place)?,
        }
        let (index, place) = (git.join("index"), format!("{place}/index"));
        match fs::symlink_metadata(&index) {
            Ok(file) if file.is_file() => archive.add_resolved(&place, &index),
            Ok(_) => archive.add_bytes(&place, 0o644, &[]),
            Err(_) => Ok(()),
        }
    }

    fn is_bound(&self, path: &Path) -> bool {
        self.bound.iter().any(|folder| path.starts_with(folder))
    }

    pub(crate) fn has_binds(&self) -> bool {
        !self.bound.is_empty()
    }
}
