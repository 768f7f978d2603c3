//! `[[shape]]`: what a built text reads as.

use std::ops::Deref;
use std::sync::OnceLock;

use mcpgate_model::Flaw;
use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;

/// Its patterns know ASCII alone, and `\x01` stands for unknown text.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shape {
    flaw: Flaw,
    text: String,
    /// Has to match the callee's name, or a text that the call or one before it in its chain is given.
    #[serde(default)]
    near: String,
}

#[derive(Debug, Default)]
pub(crate) struct Shapes {
    pub(super) rows: Vec<Shape>,
    /// Patterns for the callees that only show a text to someone.
    pub(super) reporters: Vec<String>,
    compiled: OnceLock<Option<[RegexSet; 3]>>,
}

impl Shapes {
    pub(super) fn compile(&self) -> Result<[RegexSet; 3], regex::Error> {
        let set = |patterns: Vec<&String>| RegexSetBuilder::new(patterns).unicode(false).build();
        Ok([
            set(self.rows.iter().map(|row| &row.text).collect())?,
            set(self.rows.iter().map(|row| &row.near).collect())?,
            set(self.reporters.iter().collect())?,
        ])
    }

    fn sets(&self) -> Option<&[RegexSet; 3]> {
        self.compiled.get_or_init(|| self.compile().ok()).as_ref()
    }

    pub(crate) fn is_reporter(&self, callee: &str) -> bool {
        self.sets().is_some_and(|[.., reporters]| reporters.is_match(callee.as_bytes()))
    }

    pub(crate) fn flaw_of(&self, text: &str, near: &impl Deref<Target = String>) -> Option<Flaw> {
        let [texts, nears, _] = self.sets()?;
        // A text is no sign of what it is itself: `/db/{name}/config` is not written to `config`.
        let is_near = |at: &usize| {
            self.rows[*at].near.is_empty()
                || nears.matches(near.replace(text, "").as_bytes()).matched(*at)
        };
        texts.matches(text.as_bytes()).into_iter().find(is_near).map(|at| self.rows[at].flaw)
    }
}
