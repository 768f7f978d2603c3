//! How a step talks to GitHub's runner: variables, the log, and files that the runner names.

use std::fs::OpenOptions;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpgate_reporter::workflow_command;
use tempfile::TempDir;

use crate::{console, outputs};

/// `None` when it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// A log that cannot be written leaves nowhere to say so, and the exit code still holds.
pub(super) fn log(text: &str) {
    let _ = console::write_out(text);
}

pub(super) fn error(message: &str) {
    log(&workflow_command("error", "mcpgate", message));
}

pub(super) fn warn(message: &str) {
    log(&workflow_command("warning", "mcpgate", message));
}

/// In a folded group, within which the runner obeys no command.
pub(super) fn log_untrusted(title: &str, text: &str) {
    // These hashers have keys from the system's random source.
    let random = || RandomState::new().hash_one(title);
    let word = format!("{:016x}{:016x}", random(), random());
    log(&format!("::group::{title}\n::stop-commands::{word}\n{text}::{word}::\n::endgroup::\n"));
}

pub(super) fn add_to_summary(markdown: &str) {
    append("GITHUB_STEP_SUMMARY", markdown);
}

/// `value` is one line.
pub(super) fn set_output(name: &str, value: &str) {
    append("GITHUB_OUTPUT", &format!("{name}={value}\n"));
}

fn append(file_variable: &str, text: &str) {
    let Some(path) = variable(file_variable) else { return };
    let file = OpenOptions::new().append(true).create(true).open(&path);
    if let Err(cause) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        warn(&format!("cannot write to {file_variable}, which is {path}: {cause}"));
    }
}

/// A fresh folder in the runner's temporary one: outside the checkout, so no change can have put a
/// link there. It stays once something is saved in it.
pub(super) struct ReportFolder {
    folder: TempDir,
    runner_temp: PathBuf,
    on_runner: PathBuf,
}

impl ReportFolder {
    /// `temp_on_runner` is where the runner has the folder that is mounted here as `RUNNER_TEMP`.
    pub(super) fn new(temp_on_runner: Option<&str>) -> Result<Self, String> {
        let runner_temp = variable("RUNNER_TEMP")
            .ok_or("RUNNER_TEMP is not set; outside GitHub Actions, use `mcpgate scan`")?;
        let folder = tempfile::Builder::new().prefix("mcpgate-").tempdir_in(&runner_temp);
        let folder =
            folder.map_err(|error| format!("cannot write to the runner's RUNNER_TEMP: {error}"))?;
        let name = folder.path().file_name().unwrap_or_default();
        let on_runner = Path::new(temp_on_runner.unwrap_or(&runner_temp)).join(name);
        Ok(Self { folder, runner_temp: runner_temp.into(), on_runner })
    }

    /// Returns the file's path as later steps see it.
    pub(super) fn save(&mut self, name: &str, text: &str) -> Result<String, String> {
        let file = self.folder.path().join(name);
        outputs::write(&file, text)?;
        self.folder.disable_cleanup(true);
        for path in [&file, self.folder.path()] {
            give_to_owner(path, &self.runner_temp).map_err(|error| {
                format!("cannot give {} to the runner's user: {error}", path.display())
            })?;
        }
        Ok(self.on_runner.join(name).to_string_lossy().into_owned())
    }
}

/// The container runs as root, and the runner could not remove what root leaves.
#[cfg(unix)]
fn give_to_owner(path: &Path, of: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};

    let (own, wanted) = (path.metadata()?, of.metadata()?);
    if own.uid() == 0 { chown(path, Some(wanted.uid()), Some(wanted.gid())) } else { Ok(()) }
}

#[cfg(not(unix))]
fn give_to_owner(_: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}
