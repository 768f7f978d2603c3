//! A regular expression in a rule file.

use std::ops::Deref;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

/// Checked when its file is read, and compiled on first use: a run needs few of a file's patterns.
/// Only for embedded files, since its size has no limit.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    compiled: OnceLock<Regex>,
}

impl TryFrom<String> for Pattern {
    type Error = Box<regex_syntax::Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        regex_syntax::parse(&text)?;
        Ok(Self { text, compiled: OnceLock::new() })
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            let regex = RegexBuilder::new(&self.text).size_limit(usize::MAX).build();
            regex.expect("a pattern that parses can only fail by its size")
        })
    }
}
