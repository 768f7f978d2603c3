//! A schema's `pattern`. It is the server's, and the text that it runs on is the client's.

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError};
use regex::Regex;
use serde_json::Value;

/// With the longest text, this bounds the work of one match that has to backtrack.
const MAX_BACKTRACKS: usize = 20_000;
const MAX_BACKTRACKED_BYTES: usize = 4096;
/// For one call. A match that is given up spends all that are left.
const MAX_BACKTRACKING_MATCHES: u32 = 100;

thread_local! {
    /// The validator hands a keyword nothing but the value.
    static MATCHES_LEFT: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn renew_budget() {
    MATCHES_LEFT.set(MAX_BACKTRACKING_MATCHES);
}

/// `\w` takes in Unicode, as in Python. What cannot be decided is left to the server.
pub(super) enum Pattern {
    Linear(Regex),
    /// It has a look-around or a back-reference.
    Backtracking(Box<fancy_regex::Regex>),
    Unreadable,
}

impl Pattern {
    pub(super) fn new(text: &Value) -> Self {
        let Some(text) = text.as_str() else { return Self::Unreadable };
        Regex::new(text).map(Self::Linear).unwrap_or_else(|_| {
            let built =
                fancy_regex::RegexBuilder::new(text).backtrack_limit(MAX_BACKTRACKS).build();
            built.map_or(Self::Unreadable, |pattern| Self::Backtracking(pattern.into()))
        })
    }

    /// The pattern, if the text surely does not match it.
    fn missed_by(&self, text: &str) -> Option<&str> {
        match self {
            Self::Linear(pattern) => (!pattern.is_match(text)).then(|| pattern.as_str()),
            Self::Backtracking(pattern) if text.len() <= MAX_BACKTRACKED_BYTES => {
                MATCHES_LEFT.set(MATCHES_LEFT.get().checked_sub(1)?);
                let is_match = pattern.is_match(text).inspect_err(|_| MATCHES_LEFT.set(0)).ok()?;
                (!is_match).then(|| pattern.as_str())
            }
            Self::Backtracking(_) | Self::Unreadable => None,
        }
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        match value.as_str().and_then(|text| self.missed_by(text)) {
            Some(pattern) => {
                Err(ValidationError::custom(format!("value does not match {pattern}")))
            }
            None => Ok(()),
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        value.as_str().and_then(|text| self.missed_by(text)).is_none()
    }
}
