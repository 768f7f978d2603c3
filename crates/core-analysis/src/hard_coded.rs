//! `leak/hard-coded-secret`.

use mcpgate_model::{Evidence, Finding, Shift};
use mcpgate_secrets::{Redactor, Secret};
use rayon::prelude::*;
use regex::regex;

use crate::Rules;
use crate::ir::Span;
use crate::source::{File, FileId, Project, Site, is_test};

const DOC_MARKS: [&str; 4] = ["/**", "* ", "///", "//!"];
const LONG_QUOTE: &str = "\"\"\"";
const MAX_FINDINGS_PER_FILE: usize = 20;
/// Enough to tell that a change swaps one secret for another, and too little to test guesses with.
const FINGERPRINT_CHARS: usize = 3;

/// The findings, and what masks their values in the rest of the report.
pub(crate) fn findings(project: &Project, rules: &Rules) -> (Vec<Finding>, Redactor) {
    let found: Vec<_> = project.files.par_iter().map(File::secrets).collect();
    let (mut findings, mut redactor) = (Vec::new(), Redactor::default());
    for ((id, file), secrets) in (0..).zip(&project.files).zip(found) {
        if secrets.is_empty() {
            continue;
        }
        secrets.iter().for_each(|secret| redactor.add(&file.text[secret.range.clone()]));
        let tests = start_of_tests(file);
        let own = secrets.iter().take_while(|secret| secret.range.start < tests);
        let own = own.filter(|secret| secret.is_certain || !is_name_or_example(&file.text, secret));
        let own = own.take(MAX_FINDINGS_PER_FILE);
        findings.extend(own.filter_map(|secret| finding(project, id, secret, rules)));
    }
    (findings, redactor)
}

/// Whether what stands where a secret would is a dictionary's key, a name in the code, or in the docs.
fn is_name_or_example(text: &str, secret: &Secret) -> bool {
    let (before, after) = (&text[..secret.range.start], &text[secret.range.end..]);
    let value = &text[secret.range.clone()];
    let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
    let is_key = after.starts_with("\":") || after.starts_with("':");
    let is_word = |word: &str| {
        word.trim_end_matches(|it: char| it.is_ascii_digit())
            .bytes()
            .all(|it| it.is_ascii_uppercase())
    };
    let is_constant = value.contains('_') && value.split('_').all(is_word);
    let is_member =
        before.ends_with(' ') && regex!(r"(?-u)^[A-Za-z_]\w*(\.[A-Za-z_]\w*)+$").is_match(value);
    is_key
        || is_constant
        || is_member
        || DOC_MARKS.iter().any(|mark| line.starts_with(mark))
        || is_in_docstring(before)
}

/// A long string that is a statement of its own.
fn is_in_docstring(before: &str) -> bool {
    let is_open = before.matches(LONG_QUOTE).count() % 2 == 1;
    let lead = before.rsplit_once(LONG_QUOTE).map_or("", |(lead, _)| lead).trim_end_matches('r');
    is_open && (lead.trim().is_empty() || lead.trim_end().ends_with(':'))
}

/// Rust keeps a file's tests at its end.
fn start_of_tests(file: &File) -> usize {
    if is_test(&file.path) {
        return 0;
    }
    let mut marks = file.text.match_indices("#[cfg(test)]").filter(|_| file.path.ends_with(".rs"));
    let opens_module = |(at, mark): &(usize, &str)| {
        let line = file.text[at + mark.len()..].trim_start().lines().next().unwrap_or_default();
        line.starts_with("mod ") && line.ends_with('{')
    };
    marks.find(opens_module).map_or(usize::MAX, |(at, _)| at)
}

fn finding(project: &Project, file: FileId, secret: &Secret, rules: &Rules) -> Option<Finding> {
    let Secret { range, kind, is_certain } = secret;
    let span = Span { start: range.start as u32, end: range.end as u32 };
    let message = match is_certain {
        true => format!("The source holds a secret: {kind}."),
        false => format!("The source holds what looks like a secret: {kind}."),
    };
    let (rule, location) =
        (rules.get("leak/hard-coded-secret")?, project.location(Site { file, span }));
    let severity = rule.severity.shifted(Shift::down_if(!is_certain));
    let digest = mcpgate_model::digest([&project.file(file).text[range.clone()]]);
    let subject = format!("{kind} {}", &digest[..FINGERPRINT_CHARS]);
    Some(Finding { subject, ..Finding::new(rule, severity, Evidence::Pattern, location, message) })
}
