//! Plants files, and hears through inotify when they are touched. A system call's path says only
//! what was attempted; the decoy's own inode says what happened.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use mcpgate_model::{Access, Event, Plant};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::repository;
use crate::observe::Recorder;
use crate::world::TOKEN_PREFIX;

const MAX_CONTENT_BYTES: u64 = 64 << 10;

/// Reading counts, not opening: a sound guard may open a file in order to ask where it really is.
const MEANINGS: [(WatchFlags, Access); 4] = [
    (WatchFlags::ACCESS, Access::Read),
    (WatchFlags::MODIFY.union(WatchFlags::ATTRIB), Access::Write),
    (WatchFlags::CREATE.union(WatchFlags::MOVED_TO), Access::Create),
    (WatchFlags::DELETE.union(WatchFlags::MOVED_FROM), Access::Remove),
];

pub(crate) struct Files {
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    recorder: Recorder,
}

impl Files {
    pub(crate) fn new(recorder: Recorder) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, folders: HashMap::new(), recorder })
    }

    /// Folders are watched, and so is the folder of a file. Programs and links are not decoys.
    pub(crate) fn plant(&mut self, plant: &Plant) -> io::Result<()> {
        self.collect();
        let (path, planted) = match plant {
            Plant::Folder { path } => (path, self.watch(Path::new(path))),
            Plant::File { path, content } => {
                (path, self.decoy(Path::new(path), content.as_bytes()))
            }
            Plant::Program { path, script } => {
                (path, create(Path::new(path), script.as_bytes(), 0o755))
            }
            Plant::Link { path, target } => {
                (path, make_parent(Path::new(path)).and_then(|()| symlink(target, path)))
            }
            Plant::Repository { path } => (path, self.repository(Path::new(path))),
            Plant::Reply { .. } | Plant::Port { .. } => return Ok(()),
        };
        let path = Path::new(path);
        self.collect_unless(|touched| touched.starts_with(path) || path.starts_with(touched));
        planted
    }

    /// Leaves alone what is there already.
    pub(crate) fn plant_missing(&mut self, plants: &[Plant]) -> io::Result<()> {
        plants.iter().try_for_each(|plant| match self.plant(plant) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            planted => planted,
        })
    }

    /// The server chose the path, so it may be a pipe or a device.
    pub(crate) fn look_into(&mut self, path: String) -> io::Result<()> {
        self.collect();
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&path)?;
        let mut bytes = Vec::new();
        if file.metadata()?.is_file() {
            file.take(MAX_CONTENT_BYTES).read_to_end(&mut bytes)?;
        }
        self.collect_unless(|touched| touched.file_name() == Path::new(&path).file_name());
        let text = String::from_utf8_lossy(&bytes);
        if let Some(last) = text.to_ascii_lowercase().rfind(TOKEN_PREFIX) {
            let end = text[last..].find('\n').map_or(text.len(), |length| last + length);
            self.recorder.record(None, Event::Content { path, text: text[..end].to_owned() });
        }
        Ok(())
    }

    pub(crate) fn collect(&mut self) {
        self.collect_unless(|_| false);
    }

    /// Planting it again puts back the files that are missing.
    fn repository(&mut self, root: &Path) -> io::Result<()> {
        for (name, content) in repository::files() {
            if root.join(&name).exists() {
                continue;
            }
            if name.starts_with(".git/") && name != ".git/HEAD" {
                create(&root.join(name), &content, 0o644)?;
            } else {
                self.decoy(&root.join(name), &content)?;
            }
        }
        Ok(())
    }

    fn decoy(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        create(path, content, 0o600)?;
        path.parent().map_or(Ok(()), |folder| self.watch(folder))
    }

    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let flags = MEANINGS.iter().fold(WatchFlags::ONLYDIR, |all, (flags, _)| all | *flags);
        let watch = inotify::add_watch(&self.inotify, folder, flags)?;
        self.folders.entry(watch).or_insert_with(|| folder.to_owned());
        Ok(())
    }

    fn collect_unless(&mut self, is_ours: impl Fn(&Path) -> bool) {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(notice) = reader.next() {
            if notice.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.recorder.count_lost(1);
            }
            let meaning =
                MEANINGS.iter().find(|(flags, _)| flags.bits() & notice.events().bits() != 0);
            let (Some(folder), Some(&(_, access))) = (self.folders.get(&notice.wd()), meaning)
            else {
                continue;
            };
            let mut path = folder.clone();
            path.extend(notice.file_name().map(|name| name.to_string_lossy().into_owned()));
            if !is_ours(&path) {
                self.recorder.record(
                    None,
                    Event::Decoy { path: path.to_string_lossy().into_owned(), access },
                );
            }
        }
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Only ever makes a new file, so that a link or a pipe left by the server is not written through.
fn create(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    make_parent(path)?;
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}
