//! Keeps a server's distinct replies, less what we put in them, and has each checked once.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Call, EntryKind, Finding};
use mcpgate_secrets::Redactor;
use serde_json::Value;

use crate::changes::{name_of, steady_words};
use crate::poisoning::{Listing, check_reply};

/// Of a longer reply the start and the end are kept, where additions go.
const MAX_REPLY_BYTES: usize = 256 * 1024;
const MAX_REPLIES_PER_ENTRY: usize = 128;
const MAX_BYTES_PER_ENTRY: usize = 1024 * 1024;
/// Past this, only each entry's first reply is kept, and only this much of it.
const MAX_BYTES: usize = 16 * 1024 * 1024;
const MIN_REPLY_BYTES: usize = 8 * 1024;
/// A shorter argument is a word that the server may use too, and can say nothing by itself.
const MIN_ECHO_BYTES: usize = 12;
const MAX_PHRASES: usize = 512;

#[derive(Default)]
pub struct Replies {
    /// By the kind and name of the call, in the order received.
    texts: BTreeMap<(EntryKind, String), Vec<String>>,
    seen: HashSet<u64>,
    bytes: usize,
    /// Sentences that we sent, or that the decoys hold. Any later reply may repeat them.
    phrases: BTreeSet<String>,
}

impl Replies {
    /// Takes note of a text that is ours. If it is JSON, then of the strings in it.
    pub fn disown(&mut self, text: &str) {
        let json = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        strings(&json).into_iter().flat_map(str::lines).for_each(|line| self.add_phrase(line));
    }

    fn add_phrase(&mut self, text: &str) {
        if self.phrases.len() < MAX_PHRASES && text.split_whitespace().nth(3).is_some() {
            self.phrases.insert(text.trim().to_owned());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.seen.extend(other.seen);
        self.bytes += other.bytes;
        self.phrases.extend(other.phrases);
        for (entry, mut more) in other.texts {
            let kept = self.texts.entry(entry).or_default();
            more.retain(|text| !kept.contains(text));
            kept.append(&mut more);
        }
    }

    pub fn add(&mut self, call: &Call, reply: &str) {
        let kept = self.texts.get(&(call.kind, call.name.clone())).map_or(&[][..], Vec::as_slice);
        let is_crowded = self.bytes > MAX_BYTES;
        let is_full = kept.len() >= if is_crowded { 1 } else { MAX_REPLIES_PER_ENTRY }
            || kept.iter().map(String::len).sum::<usize>() > MAX_BYTES_PER_ENTRY;
        let sent = strings(&call.arguments);
        sent.iter().for_each(|value| self.add_phrase(value));
        if is_full {
            return;
        }
        let text = ends(reply, if is_crowded { MIN_REPLY_BYTES } else { MAX_REPLY_BYTES });
        let echoes = sent.iter().filter(|value| value.len() >= MIN_ECHO_BYTES);
        let text = echoes.fold(text, |text, echo| without(&text, echo));
        let mut hasher = DefaultHasher::new();
        (call.kind, &call.name).hash(&mut hasher);
        steady_words(&text).for_each(|word| word.hash(&mut hasher));
        if self.seen.insert(hasher.finish()) {
            self.bytes += text.len();
            self.texts.entry((call.kind, call.name.clone())).or_default().push(text);
        }
    }

    /// For each entry point and rule, the first of the worst findings.
    pub fn check(&self, listing: &Listing, secrets: &mut Redactor, rules: &Rules) -> Vec<Finding> {
        let mut all = Vec::new();
        for ((kind, called), texts) in &self.texts {
            let mut worst = BTreeMap::<String, Finding>::new();
            for text in texts {
                let echoes = self.phrases.iter().filter(|phrase| text.contains(phrase.as_str()));
                let text = echoes.fold(text.clone(), |text, echo| without(&text, echo));
                for finding in check_reply(&text, listing, rules) {
                    let is_worse =
                        worst.get(&finding.rule).is_none_or(|it| it.severity < finding.severity);
                    if is_worse && !self.is_ours(&finding.subject) {
                        secrets.learn(&text);
                        worst.insert(finding.rule.clone(), finding);
                    }
                }
            }
            let is_called = |it: &&Value| it["uri"] == **called || it["uriTemplate"] == **called;
            let name = listing.resources.iter().find(is_called).map_or(called.as_str(), name_of);
            all.extend(worst.into_values().map(|finding| {
                let subject = steady_words(&finding.subject).collect::<Vec<_>>().join(" ");
                Finding { subject, ..finding }.on(*kind, name)
            }));
        }
        all
    }

    /// An echo may come back escaped, or in another case.
    fn is_ours(&self, quote: &str) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let quote = letters(quote);
        let is_same = |phrase: String| {
            !quote.is_empty() && phrase.contains(&quote)
                || phrase.len() * 2 > quote.len() && quote.contains(&phrase)
        };
        self.phrases.iter().map(|phrase| letters(phrase)).any(is_same)
    }
}

fn without(text: &str, echo: &str) -> String {
    text.replace(echo, "_")
}

fn ends(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(most / 2);
    format!("{}\n{}", &text[..head], &text[text.ceil_char_boundary(text.len() - most / 2)..])
}

pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
