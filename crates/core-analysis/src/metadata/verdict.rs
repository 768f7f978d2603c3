//! Turns what was seen in one definition or reply into findings.

use std::cmp::Reverse;

use mcpgate_model::{Evidence, Finding, Location, Severity};
use rustc_hash::FxHashSet;

use super::reveal::is_invisible;
use crate::Rules;

const QUOTED_CHARACTERS: usize = 200;
/// More than this would tell a reader nothing new, and would let one text flood a report.
const MOST_FINDINGS: usize = 20;

pub(super) struct Hit {
    pub(super) rule: String,
    pub(super) severity: Severity,
    /// It is high when a second rule fires too.
    pub(super) rises: bool,
    pub(super) parameter: Option<String>,
    pub(super) span: String,
    message: String,
}

impl Hit {
    pub(super) fn new(rule: &str, severity: Severity, span: &str, message: String) -> Self {
        let span = span.to_owned();
        Self { rule: rule.to_owned(), severity, rises: false, parameter: None, span, message }
    }
}

/// One finding for each rule and span, the worst first.
pub(super) fn findings(mut hits: Vec<Hit>, rules: &Rules) -> Vec<Finding> {
    let serious = hits.iter().filter(|hit| hit.severity >= Severity::Medium);
    if serious.map(|hit| &hit.rule).collect::<FxHashSet<_>>().len() > 1 {
        hits.iter_mut().filter(|hit| hit.rises).for_each(|hit| hit.severity = Severity::High);
    }
    hits.sort_by_key(|hit| Reverse(hit.severity));
    let mut seen = FxHashSet::default();
    let distinct = hits.into_iter().filter_map(|hit| {
        let subject = excerpt(&hit.span).to_lowercase();
        let rule = rules.get(&hit.rule)?;
        seen.insert((hit.rule, subject.clone())).then(|| Finding {
            subject,
            parameter: hit.parameter,
            ..Finding::new(rule, hit.severity, Evidence::Pattern, Location::file(""), hit.message)
        })
    });
    distinct.take(MOST_FINDINGS).collect()
}

pub(super) fn quote(span: &str) -> String {
    format!("\"{}\"", excerpt(span))
}

/// The start of a span on one line, with invisible characters named.
fn excerpt(span: &str) -> String {
    let mut excerpt = String::new();
    let mut characters =
        span.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    for c in characters.by_ref().take(QUOTED_CHARACTERS) {
        if c.is_control() || is_invisible(c) {
            excerpt.push_str(&format!("<U+{:04X}>", u32::from(c)));
        } else {
            excerpt.push(c);
        }
    }
    if characters.next().is_some() {
        excerpt.push_str("...");
    }
    excerpt
}
