//! Edits `mcpgate.toml`, and keeps its comments, layout and line endings.

use std::io;
use std::path::{Path, PathBuf};

use mcpgate_project::files;
use toml_edit::{DocumentMut, Table};

use crate::outputs;

pub(crate) struct ConfigFile {
    pub(crate) path: PathBuf,
    pub(crate) document: DocumentMut,
    line_ending: &'static str,
}

impl ConfigFile {
    /// A missing file is an empty one.
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        let name = path.display();
        if path.is_symlink() {
            return Err(format!("`{name}` is a symbolic link; name the file that it leads to"));
        }
        match files::read_text(path) {
            Ok(text) => Self::of(path, &text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::of(path, "version = 1\n")
            }
            Err(error) => Err(format!("cannot read `{name}`: {error}")),
        }
    }

    pub(crate) fn of(path: &Path, text: &str) -> Result<Self, String> {
        let document = mcpgate_model::with_line_feeds(text).parse();
        Ok(Self {
            path: path.into(),
            document: document
                .map_err(|error| format!("bad config `{}`: {error}", path.display()))?,
            line_ending: if text.contains("\r\n") { "\r\n" } else { "\n" },
        })
    }

    /// A table for the file's end. The comments that close the file stay above it, so that a key
    /// which is commented out there still belongs where it did.
    pub(crate) fn new_table(&mut self) -> Table {
        let closing = self.document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
        self.document.set_trailing("");
        let mut table = Table::new();
        table.decor_mut().set_prefix(if closing.is_empty() {
            "\n".into()
        } else {
            closing + "\n\n"
        });
        table.set_position(Some(isize::MAX));
        table
    }

    pub(crate) fn text(&self) -> String {
        self.document.to_string().replace('\n', self.line_ending)
    }

    pub(crate) fn save(&self) -> Result<(), String> {
        outputs::replace(&self.path, &self.text())
    }
}
