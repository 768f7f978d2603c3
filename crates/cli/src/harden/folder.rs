//! Writes a set of files, or none of them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) text: String,
}

/// Each of `files` is below `out`.
pub(super) fn write_all(out: &Path, files: &[File], replaces: bool) -> Result<(), String> {
    for file in files {
        check(out, &file.path, replaces)
            .map_err(|problem| format!("{problem}; nothing was written"))?;
    }
    files.iter().try_for_each(|file| {
        write(file, replaces)
            .map_err(|error| format!("cannot write `{}`: {error}", file.path.display()))
    })
}

/// The audited project may have left links about: in `out`, as `out`, or between here and there.
fn check(out: &Path, path: &Path, replaces: bool) -> Result<(), String> {
    let here = std::env::current_dir().unwrap_or_default();
    let is_suspect =
        |part: &Path| part.is_relative() || part.starts_with(out) || part.starts_with(&here);
    for (depth, part) in path.ancestors().enumerate().filter(|(_, part)| is_suspect(part)) {
        let problem = match part.symlink_metadata() {
            Ok(found) if found.is_symlink() => "is a symbolic link, which is never followed",
            Ok(found) if depth > 0 && !found.is_dir() => "is not a folder",
            Ok(found) if depth == 0 && !found.is_file() => "is not a regular file",
            Ok(_) if depth == 0 && !replaces => "is there already, and only `--force` replaces it",
            _ => continue,
        };
        return Err(format!("`{}` {problem}", part.display()));
    }
    Ok(())
}

/// Always makes a new file, so that nothing is written through a hard link either.
fn write(File { path, text }: &File, replaces: bool) -> io::Result<()> {
    if replaces && path.exists() {
        fs::remove_file(path)?;
    }
    fs::create_dir_all(path.with_file_name(""))?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    if text.starts_with("#!") {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o777);
    }
    options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}
