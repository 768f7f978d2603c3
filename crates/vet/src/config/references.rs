//! `${NAME}` and its kin, which a client fills in from the user's machine. Here nothing is looked up.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::rules::RULES;

/// Stands for the folder in which the client would start the server.
pub(super) const PROJECT: &str = "{project}";

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let braced = r"\$\{\{? ?(?:(?:env|input|config|secrets?|user_config)[:.])?(?<braced>[^{}:\s]+)(?::?-(?<default>[^{}]*)|:[^{}]*)? ?\}\}?";
    let bare = r"\B\$(?:env:)?(?<bare>[A-Z_][A-Z0-9_]+)\b|%(?<windows>[A-Z_]{3}[A-Z0-9_]*)%";
    Regex::new(&format!("{braced}|{bare}")).expect("the pattern is valid")
});

fn name<'a>(reference: &Captures<'a>) -> &'a str {
    let name = ["braced", "bare", "windows"].iter().find_map(|group| reference.name(group));
    name.map_or("", |name| name.as_str())
}

/// Fills in the defaults and the places, and leaves the other references as they are.
pub(super) fn with_defaults(text: &str) -> Cow<'_, str> {
    REFERENCE.replace_all(text, |reference: &Captures| {
        let is_in = |names: &[String]| names.iter().any(|known| known == name(reference));
        let text = match reference.name("default") {
            _ if is_in(&RULES.names.project) => PROJECT,
            _ if is_in(&RULES.names.home) => "~",
            _ if ["/", "pathSeparator"].contains(&name(reference)) => "/",
            Some(default) if !default.is_empty() => default.as_str(),
            _ => &reference[0],
        };
        text.to_owned()
    })
}

/// `value` is given each reference's name.
pub(super) fn replaced(text: &str, value: impl Fn(&str) -> String) -> Cow<'_, str> {
    REFERENCE.replace_all(text, |reference: &Captures| value(name(reference)))
}

pub(crate) fn has_references(text: &str) -> bool {
    REFERENCE.is_match(text)
}

pub(super) fn is_one(text: &str) -> bool {
    REFERENCE.find(text).is_some_and(|found| found.len() == text.len())
}
