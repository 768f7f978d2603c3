//! Reading and copying a target's files, which may be links, pipes or huge.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use mcpgate_model::decoded;
use walkdir::{DirEntry, WalkDir};

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;

pub const CONFIG_FILE: &str = "mcpgate.toml";
pub const SEQUENCES_FILE: &str = "mcpgate-sequences.json";
pub const MAX_TEXT_BYTES: u64 = 32 << 20;

/// Where installed dependencies and build products live. They hold no secret of the project's.
const BULKY: &[&str] = &["node_modules", "site-packages", "__pycache__"];
const PRIVATE: &[&str] = &[
    ".git",
    ".hg",
    ".envrc",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pypirc",
    ".netrc",
    ".git-credentials",
    ".ssh",
    ".aws",
    ".dev.vars",
];
const ENV_TEMPLATES: &[&str] = &[".example", ".sample", ".template", ".dist"];

/// Where `root/name` really is, if that is beneath `root`.
pub(crate) fn beneath(root: &Path, name: impl AsRef<Path>) -> io::Result<PathBuf> {
    let path = root.join(name).canonicalize()?;
    if !path.starts_with(root) {
        return Err(io::Error::other("it is a link that leaves the target"));
    }
    Ok(path)
}

/// The text of `root/name`, if that is a regular file which really lies beneath `root`.
pub fn read_beneath(root: &Path, name: impl AsRef<Path>) -> io::Result<String> {
    read_text(&beneath(root, name)?)
}

/// The exact text of one of a project's own files, if it is UTF-8 and reached through no link.
pub fn editable_text(root: &Path, name: &str) -> Option<String> {
    let path = lexical(&root.join(name));
    let is_installed =
        path.strip_prefix(root).ok()?.iter().any(|part| BULKY.iter().any(|it| part == *it));
    let is_own = !is_installed && path.is_file() && beneath(root, &path).ok()? == path;
    is_own.then(|| fs::read_to_string(path).ok())?
}

/// Reads UTF-8, or the UTF-16 that Windows tools write, with or without a byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    text_of(File::open(path)?)
}

/// As [`read_text`], from anywhere.
pub(crate) fn text_of(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
    Ok(decoded(&bytes))
}

/// A relative path as reports write it on every system: with forward slashes.
pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// As `join`, but without a closing separator when `relative` is empty.
pub fn joined(folder: &Path, relative: &Path) -> PathBuf {
    folder.components().chain(relative.components()).collect()
}

/// Removes `.` and `..` without following links.
pub fn lexical(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = clean.pop(),
            Component::CurDir => {}
            other => clean.push(other),
        }
    }
    clean
}

pub fn link(target: impl AsRef<Path>, path: &Path) -> io::Result<()> {
    symlink(target, path)
}

#[cfg(unix)]
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

#[cfg(windows)]
pub(crate) fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Whether anyone can put files in it, as in /tmp.
#[cfg(unix)]
pub(crate) fn is_shared(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o1002 == 0o1002)
}

#[cfg(windows)]
pub(crate) fn is_shared(_: &Path) -> bool {
    false
}

pub fn holds_home(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

pub(crate) fn is_private(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    is_private_name(&name, name.ends_with(".env") && entry.path().is_dir())
}

pub(crate) fn is_private_name(name: &str, is_folder: bool) -> bool {
    // A folder called `.env` is a virtual environment.
    let is_env = name.starts_with(".env.") || name.ends_with(".env") && !is_folder;
    PRIVATE.contains(&name) || is_env && !ENV_TEMPLATES.iter().any(|ending| name.ends_with(ending))
}

pub(crate) fn is_bulky(entry: &DirEntry) -> bool {
    let is_marked = |marker| entry.file_type().is_dir() && entry.path().join(marker).exists();
    BULKY.iter().any(|name| entry.file_name() == *name)
        || is_marked("pyvenv.cfg")
        || is_marked("CACHEDIR.TAG")
}

/// What a server must not see of its own project: git's files, and those that hold credentials.
pub fn private_paths(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let is_hidden = is_private(&entry);
        if entry.file_type().is_dir() && (is_hidden || is_bulky(&entry)) {
            walk.skip_current_dir();
        }
        if is_hidden {
            found.push(entry.into_path());
        }
    }
    found
}

/// A project's own files, less what is private or can be installed again.
pub(crate) fn own_files(root: &Path) -> impl Iterator<Item = DirEntry> {
    let walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    walk.filter_entry(|entry| !is_private(entry) && !is_bulky(entry)).flatten()
}

/// What is directly inside a folder. Nothing, if it cannot be listed.
pub(crate) fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn all_files(root: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(root).min_depth(1).into_iter().flatten()
}

/// Copies files, folders and links, and never writes through a link that is already there.
pub(crate) fn copy(
    from: &Path,
    entries: impl Iterator<Item = DirEntry>,
    to: &Path,
) -> io::Result<()> {
    for entry in entries {
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        let parent = copy.parent().unwrap_or(to);
        let mut above = parent.ancestors().take_while(|folder| *folder != to);
        if above.any(Path::is_symlink) || copy.symlink_metadata().is_ok() {
            continue;
        }
        fs::create_dir_all(parent)?;
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir(&copy)?,
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, &copy)?,
            kind if kind.is_file() => _ = fs::copy(entry.path(), &copy)?,
            _ => {}
        }
    }
    Ok(())
}

/// Copies all of a folder into an empty one. It may have 100,000 files, so each processor takes a share.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir(&copy)?,
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, &copy)?,
            kind if kind.is_file() => files.push((entry.into_path(), copy)),
            _ => {}
        }
    }
    let shares = files.chunks(files.len() / std::thread::available_parallelism()? + 1);
    std::thread::scope(|scope| {
        let copy = |share: &[(PathBuf, PathBuf)]| {
            share.iter().try_for_each(|(from, to)| fs::copy(from, to).map(drop))
        };
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || copy(share))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("copying does not panic"))
    })
}

/// The signing key. It is outside every project, so that it is neither committed nor shown to an audited server.
pub fn usual_key() -> Option<PathBuf> {
    let named =
        std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(folder.join("mcpgate").join("signing.key"))
}
