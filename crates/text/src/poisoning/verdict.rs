//! Turns what was seen in one definition or reply into findings.

use std::cmp::Reverse;

use mcpgate_model::{Evidence, Finding, Location, Severity};
use mcpgate_secrets::mask_secrets;
use rustc_hash::FxHashSet;

use super::reveal::is_invisible;
use mcpgate_core_analysis::Rules;

pub(super) const QUOTED_CHARACTERS: usize = 200;
/// More than this would tell a reader nothing new, and would let one text flood a report.
const MOST_FINDINGS: usize = 20;

pub(super) struct Hit {
    pub(super) rule: String,
    pub(super) severity: Severity,
    /// It is high when a second rule fires on another span.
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
    let is_backed = |hit: &Hit| {
        let mut serious = hits.iter().filter(|other| other.severity >= Severity::Medium);
        serious.any(|other| other.rule != hit.rule && other.span != hit.span)
    };
    let rising: Vec<_> =
        hits.iter().take(MOST_FINDINGS).map(|hit| hit.rises && is_backed(hit)).collect();
    for (hit, _) in hits.iter_mut().zip(rising).filter(|(_, rises)| *rises) {
        hit.severity = Severity::High;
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
    // Masked before it is cut, because half a secret would not be recognised later.
    let (span, mut excerpt) = (mask_secrets(span), String::new());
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
