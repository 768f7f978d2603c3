//! A manager's own list of what a project needs, in pip's format. That is then fetched from the
//! user's index, and the hashes are checked.

use std::fs;

use mcpgate_model::Gap;
use mcpgate_sandbox::MountMode;

use super::pip::PLAIN_GIT;
use crate::cache;
use crate::files;
use crate::install::job::Job;
use crate::install::staged::{STAGED_FOLDER, Staged, copy_failed, staged_path};
use crate::install::step::{Failed, Step};
use crate::install::user::{PIP, UserSettings};

/// A line in a list that lacks what its source packages need. The driver knows it too.
pub(super) const UNBUILT: &str = "# mcpgate-unbuilt";

pub(super) struct Export {
    /// The manager's name and release.
    pub(super) manager: String,
    pub(super) list: String,
    pub(super) gaps: Vec<Gap>,
}

/// `terms` is all that the list depends on, beside the files.
pub(super) async fn cached(
    job: &Job<'_>,
    files: &Staged,
    terms: String,
    export: impl AsyncFnOnce() -> Result<Export, Failed>,
) -> Result<Export, Gap> {
    let folder = files::slashed(&job.inner(job.folder));
    let day = cache::day_unless(super::LOCKS.iter().any(|lock| job.root.join(lock).exists()));
    let key = vec![terms, day, folder, files.digest(), UserSettings::key(PIP)];
    let entry = cache::noted_entry(Some(key), async |folder| {
        let Export { manager, list, gaps } = export().await.map_err(|failed| failed.gap)?;
        fs::write(folder.join("list"), format!("{manager}\n{list}")).map_err(copy_failed)?;
        Ok::<_, Gap>(gaps)
    })
    .await?;
    let text = files::read_text(&entry.path().join("list")).map_err(copy_failed)?;
    let (manager, list) = text.split_once('\n').unwrap_or_default();
    Ok(Export { manager: manager.to_owned(), list: list.to_owned(), gaps: entry.gaps.clone() })
}

/// Runs the steps in turn among the staged files, and gives the output of the last.
pub(super) async fn output(
    job: &Job<'_>,
    files: &Staged,
    steps: impl IntoIterator<Item = Step>,
    doing: &str,
) -> Result<String, Failed> {
    (job.progress)(doing);
    let (folder, mut output) = (cache::scratch()?, String::new());
    files.write(folder.path())?;
    for step in steps {
        let step = step.showing(folder.path(), STAGED_FOLDER, MountMode::Writable).with(PLAIN_GIT);
        output = step.at(staged_path(&job.inner(job.folder))).output(doing).await?;
    }
    Ok(output)
}
