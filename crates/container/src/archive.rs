//! Files on their way into a container.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Seek};
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::UNIX_EPOCH;

use bollard::Docker;
use bollard::errors::Error as DockerError;
use bollard::query_parameters::UploadToContainerOptions;
use tar::{Builder, EntryType, Header, HeaderMode};
use walkdir::WalkDir;

const CHUNK_BYTES: u64 = 1 << 20;

/// Where a path of this machine is in the container: the same, so that links and reports agree,
/// but with Windows' `C:\` as `/c/`.
pub(crate) fn inside(path: &Path) -> String {
    let parts = path.components().filter_map(|part| match part {
        Component::RootDir => None,
        Component::Prefix(prefix) => Some(match prefix.kind() {
            Prefix::Disk(letter) | Prefix::VerbatimDisk(letter) => {
                char::from(letter).to_ascii_lowercase().to_string()
            }
            _ => "share".to_owned(),
        }),
        part => Some(part.as_os_str().to_string_lossy().into_owned()),
    });
    let root = if path.is_absolute() { "/" } else { "" };
    format!("{root}{}", parts.collect::<Vec<_>>().join("/"))
}

/// A tar file, to be unpacked at the container's root. Everything in it belongs to root.
pub(crate) struct Archive(Builder<BufWriter<File>>);

impl Archive {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(Builder::new(BufWriter::new(tempfile::tempfile()?))))
    }

    pub(crate) fn add_bytes(&mut self, place: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let mut header = blank_header(EntryType::Regular, mode);
        header.set_size(bytes.len() as u64);
        self.0.append_data(&mut header, relative(place), bytes)
    }

    pub(crate) fn add_empty_folder(&mut self, place: &str) -> io::Result<()> {
        let mut header = blank_header(EntryType::Directory, 0o755);
        self.0.append_data(&mut header, relative(place), io::empty())
    }

    /// A file, or a folder and its files, with every link followed. For the user's own files only.
    pub(crate) fn add_resolved(&mut self, place: &str, path: &Path) -> io::Result<()> {
        let entries = WalkDir::new(path).follow_links(true).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let beneath = inside(entry.path().strip_prefix(path).map_err(io::Error::other)?);
            let place = format!("{place}/{beneath}");
            self.add(place.trim_end_matches('/'), entry.path(), &entry.metadata()?)?;
        }
        Ok(())
    }

    /// A folder in its own place. Its links stay links, and so bring nothing else along.
    pub(crate) fn add_folder(&mut self, folder: &Path, left_out: &[PathBuf]) -> io::Result<()> {
        let walk = WalkDir::new(folder).into_iter();
        for entry in walk.filter_entry(|entry| !left_out.iter().any(|path| path == entry.path())) {
            let entry = entry?;
            self.add(&inside(entry.path()), entry.path(), &entry.metadata()?).map_err(|error| {
                io::Error::other(format!("{}: {error}", entry.path().display()))
            })?;
        }
        Ok(())
    }

    fn add(&mut self, place: &str, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_metadata_in_mode(metadata, HeaderMode::Deterministic);
        // Python trusts its compiled files by their source's date.
        header.set_mtime(
            metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        );
        if cfg!(windows) {
            header.set_mode(0o755);
        }
        let place = relative(place);
        match metadata.file_type() {
            kind if kind.is_dir() => self.0.append_data(&mut header, place, io::empty()),
            kind if kind.is_file() => {
                self.0.append_data(&mut header, place, File::open(path)?.take(metadata.len()))
            }
            kind if kind.is_symlink() => {
                self.0.append_link(&mut header, place, inside(&fs::read_link(path)?))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn upload(self, docker: &Docker, container: &str) -> Result<(), DockerError> {
        let mut file = self.0.into_inner()?.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            match (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk) {
                Ok(0) => None,
                read => Some(read.map(|_| chunk.into())),
            }
        });
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let body = bollard::body_try_stream(futures_util::stream::iter(chunks));
        docker.upload_to_container(container, Some(options), body).await
    }
}

fn relative(place: &str) -> &str {
    place.trim_start_matches('/')
}

fn blank_header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header
}
