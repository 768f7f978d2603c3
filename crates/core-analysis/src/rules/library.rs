//! One language's library models, indexed by name.

use std::sync::OnceLock;

use regex::RegexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{Bundled, Call, Meaning, Registration, Sink};
use crate::ir::{Name, name};

#[derive(Debug, Default)]
pub(crate) struct Library {
    pub(crate) sinks: Index<Sink>,
    pub(crate) calls: Index<Call>,
    pub(crate) attributes: Index<Call>,
    pub(crate) registrations: Index<Registration>,
    pub(crate) bundled: Vec<Bundled>,
    pub(crate) aliases: FxHashMap<Name, Name>,
    pub(crate) meanings: FxHashMap<Name, Meaning>,
    pub(crate) sdks: Vec<String>,
    /// Patterns for the text of a file that creates a server.
    pub(crate) servers: Vec<String>,
    /// The classes and options that take the server's instructions, by last word.
    pub(crate) instructed: Vec<String>,
    /// Patterns for the imports that come with the language, or that only compute.
    pub(crate) plain: Vec<String>,
    /// How the names in the rows start.
    modelled: OnceLock<FxHashSet<String>>,
    compiled_servers: OnceLock<RegexSet>,
}

impl Library {
    pub(crate) fn creates_server(&self, text: &str) -> bool {
        let compile = || RegexSet::new(&self.servers).unwrap_or_default();
        self.compiled_servers.get_or_init(compile).is_match(text)
    }

    /// Whether anything is known of what this import names.
    pub(crate) fn knows(&self, specifier: &str) -> bool {
        let first = specifier.split(['.', '/']).next().unwrap_or_default();
        let starts = || self.sinks.starts().chain(self.calls.starts()).map(str::to_owned).collect();
        let is_start = |pattern: &String| match pattern.split_once('*') {
            Some(("", rest)) => specifier.contains(rest.trim_end_matches('*')),
            Some((start, _)) => specifier.starts_with(start),
            None => specifier
                .strip_prefix(pattern.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/'])),
        };
        self.is_sdk(specifier)
            || self.modelled.get_or_init(starts).contains(first)
            || self.plain.iter().any(is_start)
    }

    pub(crate) fn is_sdk(&self, specifier: &str) -> bool {
        let mut rests = self.sdks.iter().filter_map(|sdk| specifier.strip_prefix(sdk.as_str()));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '/']))
    }
}

/// Rows by name pattern. `{a,b}` lists choices, and `*` stands for any text.
#[derive(Debug)]
pub(crate) struct Index<T> {
    rows: Vec<T>,
    /// By the pattern's last word.
    by_word: FxHashMap<Name, Vec<(String, usize)>>,
    /// The patterns that end in a wildcard.
    open: Vec<(String, usize)>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), by_word: FxHashMap::default(), open: Vec::new() }
    }
}

impl<T> Index<T> {
    pub(super) fn add(&mut self, patterns: &[String], row: T) -> Result<(), String> {
        if patterns.is_empty() {
            return Err("`names` is empty".to_owned());
        }
        for pattern in patterns {
            for pattern in expand(pattern)? {
                let list = match pattern.rsplit(['.', '*']).next().unwrap_or_default() {
                    "" => &mut self.open,
                    word => self.by_word.entry(name(word)).or_default(),
                };
                list.push((pattern, self.rows.len()));
            }
        }
        self.rows.push(row);
        Ok(())
    }

    /// The first word of each name that has one.
    pub(super) fn starts(&self) -> impl Iterator<Item = &str> {
        let patterns = self.by_word.values().flatten().chain(&self.open);
        patterns.filter_map(|(pattern, _)| pattern.split(['.', '*', '(']).next())
    }

    pub(crate) fn rows(&self) -> &[T] {
        &self.rows
    }

    pub(crate) fn has_word(&self, word: Name) -> bool {
        self.by_word.contains_key(&word)
    }

    pub(crate) fn named(&self, word: Name) -> impl Iterator<Item = &T> {
        self.by_word.get(&word).into_iter().flatten().map(|&(_, row)| &self.rows[row])
    }

    /// The rows for a name whose last word is `word`: those that spell that word out or, failing
    /// that, those that end in a wildcard. A later row comes first, so that a user's rows win.
    pub(crate) fn all<'a>(&'a self, full: &str, word: Name) -> Vec<&'a T> {
        let matching = |patterns: &[(String, usize)]| {
            let mut rows: Vec<_> =
                patterns.iter().rev().filter(|(p, _)| matches(p, full)).map(|p| p.1).collect();
            rows.dedup();
            rows.into_iter().map(|row| &self.rows[row]).collect::<Vec<_>>()
        };
        let exact = self.by_word.get(&word).map(|patterns| matching(patterns)).unwrap_or_default();
        if exact.is_empty() { matching(&self.open) } else { exact }
    }

    pub(crate) fn find(&self, full: &str, word: Name) -> Option<&T> {
        self.all(full, word).first().copied()
    }

    /// The row, written `.word`, for a method of a string, a collection or another plain value.
    pub(crate) fn of_value(&self, word: Name) -> Option<&T> {
        let mut patterns = self.by_word.get(&word)?.iter().rev();
        let is_for_values =
            |pattern: &str| matches!(&pattern[..pattern.len() - word.len()], "." | "*.");
        patterns.find(|(pattern, _)| is_for_values(pattern)).map(|&(_, row)| &self.rows[row])
    }
}

pub(crate) fn last_word(full: &str) -> &str {
    full.rsplit('.').next().unwrap_or(full)
}

fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let Some((head, rest)) = pattern.split_once('{') else { return Ok(vec![pattern.to_owned()]) };
    let (choices, tail) = (rest.split_once('}').filter(|(choices, _)| !choices.contains('{')))
        .ok_or_else(|| format!("the braces in `{pattern}` are unclosed or nested"))?;
    let tails = expand(tail)?;
    let joined =
        |choice: &str| tails.iter().map(|tail| format!("{head}{choice}{tail}")).collect::<Vec<_>>();
    Ok(choices.split(',').map(str::trim).flat_map(joined).collect())
}

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    // Nearly all of the millions of tries fail within a few bytes.
    if pattern
        .bytes()
        .take_while(|&byte| byte != b'*')
        .zip(text.bytes())
        .any(|(own, other)| own != other)
    {
        return false;
    }
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let Some(mut rest) = text.strip_prefix(head) else { return false };
    let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
    for piece in middle.split('*').filter(|piece| !piece.is_empty()) {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(end)
}
