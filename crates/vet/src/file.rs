//! A file as the target, and where it lies.

use std::path::{Path, PathBuf};

use mcpgate_model::{UsageError, with_line_feeds};
use mcpgate_project::files::{self, MAX_TEXT_BYTES};
use mcpgate_project::manifest::repository_root;

use crate::config;

pub(crate) struct File {
    pub(crate) as_given: String,
    /// With symbolic links resolved.
    pub(crate) real: PathBuf,
    /// The folder in which a report's paths start.
    pub(crate) root: PathBuf,
}

impl File {
    pub(crate) fn open(as_given: &str) -> Result<(Self, String), UsageError> {
        let unreadable = |error| UsageError(format!("cannot read `{as_given}`: {error}"));
        let real = Path::new(as_given).canonicalize().map_err(unreadable)?;
        if real.metadata().map_err(unreadable)?.len() > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(UsageError(format!("`{as_given}` is larger than {limit} MiB")));
        }
        let text = files::read_text(&real).map_err(unreadable)?;
        let folder = real.parent().unwrap_or(&real);
        let here = std::env::current_dir().ok().filter(|here| folder.starts_with(here));
        let root = repository_root(folder).or(here.as_deref()).unwrap_or(folder).to_owned();
        let text = without_fence(with_line_feeds(&text));
        Ok((Self { as_given: as_given.to_owned(), real, root }, text))
    }

    /// The folder that a config is for: its own, or the one that holds its `.vscode` or the like.
    pub(crate) fn project(&self) -> PathBuf {
        let folder = self.real.parent().unwrap_or(&self.real);
        folder.parent().filter(|_| config::is_settings_folder(folder)).unwrap_or(folder).to_owned()
    }

    /// As a report's locations name it. `None` for a path elsewhere.
    pub(crate) fn inside(&self, path: &Path) -> Option<String> {
        path.strip_prefix(&self.root).ok().map(files::slashed)
    }
}

/// Configs get copied from a README with their code fence. Each line keeps its number.
fn without_fence(text: String) -> String {
    if !text.trim_start().starts_with("```") {
        return text;
    }
    let lines = text.lines().map(|line| if line.starts_with("```") { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}
