//! Keeps untrusted text from being anything but text in GitHub's and GitLab's Markdown.
//!
//! Backslashes would not do. Mentions, references, emoji and math are found after parsing, in any
//! text that is not code. So whatever is more than a plain word becomes code.

use crate::inert::{one_line, plain};

/// Parsers stop counting backticks at some point, and a longer delimiter would not be matched.
const MAX_BACKTICKS: usize = 16;
/// A longer number may be taken for a commit.
const MAX_DIGITS: usize = 6;

/// A code span.
pub(crate) fn code(text: &str) -> String {
    let (text, ticks) = delimited(one_line(text), 1);
    let is_padded = text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']);
    let pad = if is_padded { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A code span for a table, where parsers disagree on how a bar is escaped.
pub(super) fn cell(text: &str) -> String {
    code(&text.replace('|', "\\u{7c}"))
}

/// A code block, which must stand at the start of a line and outside any list.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let (text, ticks) = delimited(plain(text), 3);
    format!("{ticks}{language}\n{}\n{ticks}", text.trim_end())
}

fn delimited(text: String, shortest: usize) -> (String, String) {
    match text.split(|it| it != '`').map(str::len).max().unwrap_or(0) {
        longest if longest < MAX_BACKTICKS => (text, "`".repeat(shortest.max(longest + 1))),
        _ => (text.replace('`', "\\u{60}"), "`".repeat(shortest)),
    }
}

/// Sentences, on one line. What they have between backticks stays code.
pub(crate) fn prose(text: &str) -> String {
    let mut shown = Vec::new();
    for word in words(text) {
        let (opening, rest) = word.split_at(word.len() - word.trim_start_matches(['(', '"']).len());
        let (core, closing) = rest.split_at(rest.trim_end_matches(is_closing).len());
        let opens_list = shown.is_empty() && !closing.is_empty() && is_number(core);
        shown.push(match core.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
            _ if is_plain(core) && !opens_list => word.to_owned(),
            _ if core.is_empty() => code(word),
            Some(quoted) if !quoted.contains('`') => format!("{opening}{}{closing}", code(quoted)),
            _ => format!("{opening}{}{closing}", code(core)),
        });
    }
    shown.join(" ")
}

/// Splits at white space, except between a pair of backticks.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut paired = text.matches('`').count() / 2 * 2;
    let is_break = move |next: char| {
        paired -= usize::from(next == '`' && paired > 0);
        next.is_ascii_whitespace() && paired.is_multiple_of(2)
    };
    text.split(is_break).filter(|word| !word.is_empty())
}

fn is_closing(character: char) -> bool {
    matches!(character, '.' | ',' | ';' | ':' | '!' | '?' | ')' | '"')
}

/// Letters and digits are not mixed, as they are in `GH-1` and in a commit's id.
fn is_plain(word: &str) -> bool {
    let is_letters = |part: &str| !part.is_empty() && part.chars().all(char::is_alphabetic);
    let parts = || word.split(['-', '\'', '/']);
    parts().all(is_number) || parts().all(is_letters) && one_line(word) == word
}

fn is_number(word: &str) -> bool {
    (1..=MAX_DIGITS).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_digit())
}
