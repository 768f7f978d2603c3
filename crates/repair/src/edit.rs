//! A change to a file's text.

use std::collections::BTreeSet;

use mcpgate_model::Location;

/// Puts `text` in place of the bytes from `start` to `end`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub path: String,
    pub start: usize,
    pub end: usize,
    pub text: String,
}

impl Edit {
    /// What it replaces in `original`, by line and column.
    pub fn location(&self, original: &str) -> Location {
        let [(line, column), (end_line, end_column)] =
            [self.start, self.end].map(|offset| position(original, offset));
        Location { line, column, end_line, end_column, ..Location::file(&self.path) }
    }
}

pub(crate) fn position(text: &str, offset: usize) -> (u32, u32) {
    let before = text[..offset].trim_start_matches('\u{feff}');
    let last = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() as u32 + 1, last.chars().count() as u32 + 1)
}

/// Whether none touches what another replaces.
pub fn are_compatible(edits: &BTreeSet<Edit>) -> bool {
    let mut pairs = edits.iter().zip(edits.iter().skip(1));
    pairs.all(|(first, next)| first.path != next.path || first.end <= next.start)
}

/// The file at `path` after those of the edits that are its own. They must be compatible.
pub fn applied(path: &str, original: &str, edits: &BTreeSet<Edit>) -> String {
    let mut text = original.to_owned();
    for edit in edits.iter().rev().filter(|edit| edit.path == path) {
        text.replace_range(edit.start..edit.end, &edit.text);
    }
    text
}
