//! The layout of one rule file.

use serde::Deserialize;
use toml::Spanned;

use super::catalog::RuleRow;
use super::vocabulary::{Declares, Job};

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleFile {
    version: Spanned<u32>,
    #[serde(default)]
    pub(super) rule: Vec<Spanned<RuleRow>>,
    #[serde(default)]
    pub(super) declares: Vec<Declares>,
    #[serde(default)]
    pub(super) job: Vec<Job>,
}

/// A mistake at a byte offset of a rule file.
pub(super) struct Problem {
    pub(super) offset: usize,
    pub(super) message: String,
}

impl RuleFile {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let file: Self = toml::from_str(text).map_err(|error| Problem {
            offset: error.span().map_or(0, |span| span.start),
            message: error.message().to_owned(),
        })?;
        match *file.version.get_ref() {
            FORMAT_VERSION => Ok(file),
            other => Err(Problem {
                offset: file.version.span().start,
                message: format!("this mcpgate reads `version = {FORMAT_VERSION}`, not {other}"),
            }),
        }
    }
}

/// Hands over each row, and places a refusal at the row's first line.
pub(super) fn each<T>(
    rows: Vec<Spanned<T>>,
    mut accept: impl FnMut(T) -> Result<(), String>,
) -> Result<(), Problem> {
    rows.into_iter().try_for_each(|row| {
        let offset = row.span().start;
        accept(row.into_inner()).map_err(|message| Problem { offset, message })
    })
}
