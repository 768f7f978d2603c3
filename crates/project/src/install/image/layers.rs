//! Unpacks layers, which may be hostile, one over the other.
//!
//! Each link is rewritten to climb to the tree's root and then only descend. It means the same in
//! the jail, and on this machine no chain of such links can leave the tree.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use mcpgate_model::{Gap, GapCode};
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use tar::{Archive, Entry, EntryType};

use crate::files;

pub(super) const MAX_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 1_000_000;
/// A layer may grow by this factor, beyond a size that any may have. Programs shrink to a third.
const MAX_GROWTH: u64 = 100;
const FREE_BYTES: u64 = 256 << 20;
const MAX_LINKS: usize = 40;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

pub(super) struct Tree<'a> {
    root: &'a Path,
    bytes: u64,
    entries: usize,
    skipped: Vec<PathBuf>,
}

fn too_large(limit: u64) -> io::Error {
    let limit = limit >> 20;
    io::Error::other(format!("a layer unpacks to more than the {limit} MiB that it may take"))
}

/// Without its start, if that is `/` or `./`. `None` if it climbs.
fn relative(path: &Path) -> Option<PathBuf> {
    let is_plain = path.components().all(|part| part != Component::ParentDir);
    is_plain.then(|| path.components().filter(|it| matches!(it, Component::Normal(_))).collect())
}

/// A stream may have many frames, with others between them that hold no data.
fn without_zstd(mut packed: impl BufRead, limit: u64) -> io::Result<File> {
    let mut plain = tempfile::tempfile()?;
    while !packed.fill_buf()?.is_empty() {
        let room = limit.checked_sub(plain.stream_position()?).ok_or_else(|| too_large(limit))?;
        let skipped = match StreamingDecoder::new(&mut packed) {
            Ok(frame) => io::copy(&mut frame.take(room + 1), &mut plain).map(|_| 0)?,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => length,
            Err(error) => return Err(io::Error::other(error)),
        };
        io::copy(&mut (&mut packed).take(skipped.into()), &mut io::sink())?;
    }
    plain.rewind()?;
    Ok(plain)
}

impl<'a> Tree<'a> {
    /// `root` has to be empty.
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, bytes: 0, entries: 0, skipped: Vec::new() }
    }

    /// Takes a tar file, plain or packed with gzip or zstd.
    pub(super) fn add(&mut self, layer: File) -> io::Result<()> {
        let grown = FREE_BYTES + layer.metadata()?.len().saturating_mul(MAX_GROWTH);
        let limit = grown.min(MAX_BYTES - self.bytes);
        let mut packed = BufReader::new(layer);
        let plain: Box<dyn Read> = match packed.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(packed)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(BufReader::new(without_zstd(packed, limit)?)),
            _ => Box::new(packed),
        };
        // Headers can be of any length too.
        let mut archive = Archive::new(plain.take(limit + 1));
        let (mut own, mut bytes) = (BTreeSet::new(), 0_u64);
        let added = archive.entries()?.try_for_each(|entry| {
            let mut entry = entry?;
            (bytes, self.entries) = (bytes.saturating_add(entry.size()), self.entries + 1);
            if bytes > limit {
                return Err(too_large(limit));
            }
            if self.entries > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
            }
            let name = entry.path()?.into_owned();
            let is_taken = self.add_entry(&name, &mut entry, &mut own);
            let named =
                |error| io::Error::other(format!("{:.200}: {error}", name.display().to_string()));
            if !is_taken.map_err(named)? {
                self.skipped.push(name);
            }
            Ok(())
        });
        if archive.into_inner().limit() == 0 {
            return Err(too_large(limit));
        }
        added.inspect(|()| self.bytes += bytes)
    }

    /// `own` has what this layer has made so far. Says whether the entry is one that a build makes.
    fn add_entry(
        &self,
        name: &Path,
        entry: &mut Entry<impl Read>,
        own: &mut BTreeSet<PathBuf>,
    ) -> io::Result<bool> {
        let Some(name) = relative(name) else { return Ok(false) };
        let (Some(folder), Some(file)) = (name.parent(), name.file_name()) else { return Ok(true) };
        let (folder, kind) = (self.resolved(folder)?, entry.header().entry_type());
        if file == OPAQUE {
            let below =
                walkdir::WalkDir::new(self.root.join(&folder)).min_depth(1).contents_first(true);
            let mut lower = below.into_iter().flatten().filter(|it| !own.contains(it.path()));
            return lower.try_for_each(|it| remove(it.path())).map(|()| true);
        }
        if let Some(hidden) = file.to_str().and_then(|it| it.strip_prefix(WHITEOUT)) {
            let (is_name, path) =
                (!["", ".", ".."].contains(&hidden), self.root.join(folder).join(hidden));
            return if is_name && !own.contains(&path) {
                remove(&path).map(|()| true)
            } else {
                Ok(is_name)
            };
        }
        let path = self.root.join(&folder).join(file);
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        if kind.is_character_special() || kind.is_block_special() || kind.is_fifo() {
            return Ok(name.starts_with("dev") || kind.is_fifo());
        }
        fs::create_dir_all(self.root.join(&folder))?;
        own.extend(path.ancestors().take_while(|it| *it != self.root).map(Path::to_owned));
        if kind.is_dir() && path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return Ok(true);
        }
        remove(&path)?;
        match kind {
            EntryType::Directory => fs::create_dir(&path)?,
            EntryType::Symlink => {
                let inside = files::lexical(&Path::new("/").join(&folder).join(target));
                let up: PathBuf = folder.iter().map(|_| "..").chain(["."]).collect();
                files::link(up.join(relative(&inside).unwrap_or_default()), &path)?;
            }
            EntryType::Link => {
                let first = relative(&target).map(|it| self.place(&it)).transpose()?;
                let Some(first) = first.filter(|it| it.is_file()) else { return Ok(false) };
                fs::hard_link(first, &path)?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                if io::copy(entry, &mut File::create_new(&path)?)? < entry.size() {
                    return Err(io::Error::other("the layer ends in the middle of it"));
                }
                // Only this bit is kept, so nothing is set-user-id, or closed to the jail's user.
                if entry.header().mode()? & 0o111 != 0 {
                    files::make_executable(&path)?;
                }
            }
            _ => {}
        }
        Ok(true)
    }

    /// A path of the image's, with its links followed. It need not exist.
    fn resolved(&self, path: &Path) -> io::Result<PathBuf> {
        let (mut real, mut links) = (PathBuf::new(), 0);
        let parts = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let mut pending = parts(path);
        while let Some(part) = pending.pop() {
            match Path::new(&part).components().next() {
                Some(Component::ParentDir) => _ = real.pop(),
                Some(Component::Normal(_)) => {
                    match fs::read_link(self.root.join(&real).join(&part)) {
                        Ok(_) if links == MAX_LINKS => {
                            return Err(io::Error::other("its links go in a circle"));
                        }
                        Ok(target) => {
                            links += 1;
                            pending.extend(parts(&target));
                        }
                        Err(_) => real.push(part),
                    }
                }
                _ => {}
            }
        }
        Ok(real)
    }

    /// Where a path of the image's is on this machine.
    pub(super) fn place(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.root.join(self.resolved(path)?))
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        let (Some(folder), Some(file)) = (path.parent(), path.file_name()) else { return Ok(()) };
        remove(&self.place(folder)?.join(file))
    }

    pub(super) fn gap(&self) -> Option<Gap> {
        let message = format!(
            "{} of the image's entries were left out, as devices or because they lead out of it; the first is `{:.200}`",
            self.skipped.len(),
            self.skipped.first()?.display().to_string()
        );
        Some(Gap::new(GapCode::LayerEntrySkipped, message))
    }
}

/// Follows no link.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    use EntryType::{Char, Directory, Link, Regular, Symlink};

    use super::*;

    /// With a file's content or a link's target. The names are written as they are.
    fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for &(kind, name, text) in entries {
            let mut header = tar::Header::new_gnu();
            let (content, target) = if kind == Regular { (text, "") } else { ("", text) };
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_mode(0o4700);
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn file(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
        file
    }

    fn listing(root: &Path) -> Vec<String> {
        let all = files::all_files(root).filter(|it| it.file_type().is_file());
        let all = all.map(|it| files::slashed(it.path().strip_prefix(root).unwrap()));
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    #[test]
    fn a_later_layer_replaces_and_removes_whatever_it_is_packed_with() {
        let lower = tar(&[
            (Symlink, "bin", "usr/bin"),
            (Regular, "bin/sh", "old"),
            (Regular, "app/gone", ""),
            (Regular, "data/kept/old", ""),
        ]);
        let upper = tar(&[
            (Regular, "./usr/bin/sh", "new"),
            (Link, "app/sh", "bin/sh"),
            (Regular, "app/.wh.gone", ""),
            (Regular, "data/kept/new", ""),
            (Regular, "data/.wh..wh..opq", ""),
            (Directory, "usr/", ""),
        ]);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&upper).unwrap();
        let frame = |part| {
            ruzstd::encoding::compress_to_vec(part, ruzstd::encoding::CompressionLevel::Fastest)
        };
        let zstd =
            [frame(&upper[..1024]), b"\x50\x2a\x4d\x18\x01\0\0\0x".into(), frame(&upper[1024..])];
        for packed in [upper.clone(), gzip.finish().unwrap(), zstd.concat()] {
            let root = tempfile::tempdir().unwrap();
            let mut tree = Tree::new(root.path());
            tree.add(file(&lower)).and_then(|()| tree.add(file(&packed))).unwrap();
            assert_eq!(listing(root.path()), ["app/sh", "data/kept/new", "usr/bin/sh"]);
            assert_eq!(fs::read_to_string(root.path().join("bin/sh")).unwrap(), "new");
            assert_eq!(root.path().join("app/sh").metadata().unwrap().mode() & 0o7777, 0o755);
            assert_eq!(tree.gap(), None);
        }
    }

    #[test]
    fn nothing_is_written_removed_or_linked_outside() {
        let (_folder, top) = crate::samples::folder_of([("own", "mine"), ("root/.keep", "")]);
        let (root, outside) = (top.join("root"), files::slashed(&top));
        let mut tree = Tree::new(&root);
        let layer = tar(&[
            (Regular, "../own", "theirs"),
            (Symlink, "absolute", &outside),
            (Symlink, "a/up", "../../.."),
            (Symlink, "a/through", "up/../own"),
            (Regular, "absolute/own", "theirs"),
            (Regular, "a/up/.wh.own", ""),
            (Regular, "a/.wh...", ""),
            (Link, "hard", "../own"),
            (Link, "moved", "a/through"),
            (Char, "app/disk", ""),
            (Char, "dev/null", ""),
        ]);
        tree.add(file(&layer)).unwrap();
        assert_eq!(fs::read_to_string(top.join("own")).unwrap(), "mine");
        for entry in files::all_files(&root) {
            assert!(
                entry.path().canonicalize().ok().is_none_or(|it| it.starts_with(&root)),
                "{entry:?}"
            );
        }
        assert_eq!(
            tree.skipped,
            ["../own", "a/.wh...", "hard", "moved", "app/disk"].map(PathBuf::from)
        );
    }

    #[test]
    fn a_bomb_a_circle_and_a_cut_layer_are_refused() {
        let mut header = tar::Header::new_gnu();
        header.set_path("zeros").unwrap();
        header.set_size(1 << 30);
        header.set_cksum();
        let circle = tar(&[(Symlink, "a", "b"), (Symlink, "b", "a"), (Regular, "a/file", "")]);
        let whole = tar(&[(Regular, "file", "some text")]);
        for (layer, cause) in
            [(&header.as_bytes()[..], "more than"), (&circle, "circle"), (&whole[..515], "middle")]
        {
            let root = tempfile::tempdir().unwrap();
            let error = Tree::new(root.path()).add(file(layer)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
