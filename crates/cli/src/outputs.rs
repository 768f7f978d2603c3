//! Report files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpgate_model::Report;
use mcpgate_reporter::{Format, Style, render};
use tempfile::NamedTempFile;

use crate::{Status, console};

/// Writes the files and standard output, and gives the exit code. One that cannot be written stops
/// no other, and turns a pass into "incomplete".
pub(crate) fn deliver(
    report: &Report,
    format: Format,
    files: &[(Format, PathBuf)],
    lists_all: bool,
) -> Status {
    let mut failures = write_files(report, files, lists_all);
    let style = Style { lists_all, ..console::style() };
    failures.extend(console::print(&render(report, format, &style)).err());
    after_failures(report.verdict.into(), failures)
}

/// Gives what went wrong.
pub(crate) fn write_files(
    report: &Report,
    files: &[(Format, PathBuf)],
    lists_all: bool,
) -> Vec<String> {
    let style = Style { lists_all, ..Style::default() };
    let file = |(format, path): &(Format, PathBuf)| write(path, &render(report, *format, &style));
    files.iter().map(file).filter_map(Result::err).collect()
}

/// Says what could not be written.
pub(crate) fn after_failures(
    mut status: Status,
    failures: impl IntoIterator<Item = String>,
) -> Status {
    for failure in failures {
        console::complain(&failure);
        if !matches!(status, Status::Fail) {
            status = Status::Incomplete;
        }
    }
    status
}

/// Fails before the audit, not after it, when the report could not be saved.
pub(crate) fn check(path: &Path) -> Result<(), String> {
    let checked = match path.file_name() {
        _ if is_stream(path) => Ok(()),
        Some(_) if !path.is_dir() || path.is_symlink() => beside(path).map(drop),
        _ => Err(io::Error::other("it is not a file name")),
    };
    checked.map_err(|error| described(path, &error))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<(), String> {
    save(path, text).map_err(|error| described(path, &error))
}

/// Changes one of the user's own files, which keeps its permissions.
pub(crate) fn replace(path: &Path, text: &str) -> Result<(), String> {
    let permissions = fs::metadata(path).ok().map(|file| file.permissions());
    save(path, text)
        .and_then(|()| permissions.map_or(Ok(()), |kept| fs::set_permissions(path, kept)))
        .map_err(|error| format!("cannot write `{}`: {error}", path.display()))
}

/// Writes by rename, so that a link which the target has left at `path` is replaced, not followed.
pub(crate) fn save(path: &Path, text: &str) -> io::Result<()> {
    let by_rename = || {
        let mut file = beside(path)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    if is_stream(path) { fs::write(path, text) } else { by_rename() }
}

/// Such as `/dev/stdout`, which a rename would destroy.
fn is_stream(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder == Path::new("/dev") || folder == Path::new("/dev/fd"))
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new();
    #[cfg(unix)]
    file.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    file.prefix(".mcpgate-").tempfile_in(folder)
}

fn described(path: &Path, error: &io::Error) -> String {
    format!("cannot write the report `{}`: {error}", path.display())
}
