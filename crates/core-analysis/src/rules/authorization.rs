//! `[authorization]`: the names by which code reads, checks and refuses a caller's credential.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::vocabulary::Words;
use crate::ir::{Name, name};

/// One list of the table. `rules/libraries/authorization.toml` says what each holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Term {
    Requests,
    RawRequests,
    Headers,
    HeaderParameters,
    Queries,
    Identities,
    Stores,
    Applications,
    Environments,
    Getters,
    CarrierGetters,
    Setters,
    Keeps,
    Negations,
    Comparers,
    Lookups,
    Nexts,
    NextMethods,
    Logs,
    Warnings,
    Guards,
    GuardOptions,
    ToolSelectors,
    Credentials,
    NotCredentials,
    Grants,
    Loggers,
    Makers,
    Verifiers,
    Refusals,
    Errors,
    Complaints,
    Checks,
    Logins,
    Public,
    Destructive,
    Reading,
    Http,
    Listeners,
    Stdio,
}

#[derive(Debug, Default)]
pub(crate) struct Terms {
    lists: BTreeMap<Term, Vec<String>>,
    exact: FxHashSet<(Term, Name)>,
}

impl Terms {
    pub(super) fn extend(&mut self, more: BTreeMap<Term, Vec<String>>) {
        for (term, words) in more {
            self.exact.extend(words.iter().map(|word| (term, name(word))));
            self.lists.entry(term).or_default().extend(words);
        }
    }

    pub(crate) fn list(&self, term: Term) -> &[String] {
        self.lists.get(&term).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is(&self, term: Term, word: Name) -> bool {
        self.exact.contains(&(term, word))
    }

    /// Whether the name ends in one of the list's, whatever its case and punctuation.
    pub(crate) fn ends(&self, term: Term, text: &str) -> bool {
        let letters = text.chars().filter(char::is_ascii_alphanumeric);
        let letters: String = letters.map(|letter| letter.to_ascii_lowercase()).collect();
        self.list(term).iter().any(|ending| letters.ends_with(ending))
    }

    /// Whether a name or a sentence holds one of the list's phrases.
    pub(crate) fn says(&self, term: Term, text: &str) -> bool {
        Words::of(text).has_any(self.list(term))
    }

    pub(crate) fn is_credential(&self, text: &str) -> bool {
        self.ends(Term::Credentials, text) && !self.ends(Term::NotCredentials, text)
    }
}
