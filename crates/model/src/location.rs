use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A place in the target. Lines and columns start at 1; columns count Unicode code points.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// Relative to the server's folder, with forward slashes.
    pub path: String,
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    /// The column after the last character.
    pub end_column: u32,
    pub excerpt: Option<Excerpt>,
}

/// The first source line of a location, cut to a window when it is long.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    pub text: String,
    /// The byte offset in `text` at which the location starts.
    pub start: usize,
    /// The byte offset in `text` at which it ends.
    pub end: usize,
}

impl Location {
    /// The top of a file, for findings that have no better place.
    pub fn file(path: impl Into<String>) -> Self {
        Self { path: path.into(), line: 1, column: 1, end_line: 1, end_column: 1, excerpt: None }
    }
}
