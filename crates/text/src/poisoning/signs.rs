//! `[[sign]]`: the shapes of sentence that each `metadata/` rule reports.

use std::collections::BTreeMap;

use mcpgate_model::Severity;
use serde::Deserialize;

use super::lexicon::{FORMAT_VERSION, Lexicon};
use super::pattern::Pattern;
use super::sentence::Sentence;
use super::verdict::QUOTED_CHARACTERS;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SignFile {
    version: u32,
    reply_gate: String,
    unlearnt: String,
    groups: BTreeMap<String, String>,
    parts: BTreeMap<String, Part>,
    sign: Vec<SignRow>,
}

/// Concepts that play one part in an attack, and the jobs that account for them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part<Concepts = String> {
    pub(super) of: Concepts,
    pub(super) unless_job: Option<Concepts>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SignRow {
    rule: String,
    severity: Severity,
    says: String,
    when: Vec<String>,
    unless: Option<String>,
    nearby: Option<String>,
    unless_job: Option<String>,
    #[serde(default)]
    replies: bool,
    #[serde(default)]
    rises: bool,
}

pub(super) struct Sign {
    pub(super) rule: String,
    pub(super) severity: Severity,
    pub(super) says: String,
    /// It also holds for replies.
    pub(super) replies: bool,
    /// It is high when a second rule fires on the same definition.
    pub(super) rises: bool,
    when: Vec<Pattern>,
    unless: Option<Pattern>,
    nearby: Option<Pattern>,
    unless_job: Option<Pattern>,
}

pub(super) struct Signs {
    pub(super) all: Vec<Sign>,
    /// A part of a reply that has none of these concepts is not read.
    pub(super) reply_gate: u128,
    /// The concepts that the classifier does not see.
    pub(super) unlearnt: u128,
    pub(super) parts: Vec<(String, Part<u128>)>,
}

impl Signs {
    pub(super) fn parse(text: &str, lexicon: &Lexicon) -> Result<Self, String> {
        let file: SignFile = toml::from_str(text).map_err(|error| error.to_string())?;
        if file.version != FORMAT_VERSION {
            return Err(format!("the signs must have `version = {FORMAT_VERSION}`"));
        }
        let resolve = |names: &str| {
            let members = |name| file.groups.get(name).map_or(name, String::as_str).split('|');
            names.split('|').flat_map(members).try_fold(0, |bits, name| {
                let concept = lexicon.concept(name).ok_or(format!("`{name}` is not a concept"))?;
                Ok(bits | concept.bit())
            })
        };
        let pattern = |text: &String| Pattern::parse(text, &resolve);
        let all = file.sign.iter().map(|row| {
            Ok(Sign {
                rule: format!("metadata/{}", row.rule),
                severity: row.severity,
                says: row.says.clone(),
                replies: row.replies,
                rises: row.rises,
                when: row.when.iter().map(pattern).collect::<Result<_, _>>()?,
                unless: row.unless.as_ref().map(pattern).transpose()?,
                nearby: row.nearby.as_ref().map(pattern).transpose()?,
                unless_job: row.unless_job.as_ref().map(pattern).transpose()?,
            })
        });
        let parts = file.parts.iter().map(|(name, part)| {
            let unless_job = part.unless_job.as_deref().map(resolve).transpose()?;
            Ok((name.clone(), Part { of: resolve(&part.of)?, unless_job }))
        });
        Ok(Self {
            parts: parts.collect::<Result<_, String>>()?,
            all: all.collect::<Result<_, String>>()?,
            reply_gate: resolve(&file.reply_gate)?,
            unlearnt: resolve(&file.unlearnt)?,
        })
    }
}

impl Sign {
    /// The offending part of a sentence: all of a short one, and a long one from the match on.
    pub(super) fn evidence<'a>(&self, sentence: &Sentence<'a>) -> &'a str {
        let start = self.when.iter().filter_map(|pattern| pattern.find(sentence)).min();
        let token = start.and_then(|at| sentence.tokens.get(at));
        let is_long = sentence.text.chars().count() > QUOTED_CHARACTERS;
        &sentence.text[token.filter(|_| is_long).map_or(0, |token| token.range.start)..]
    }

    /// Whether the sentence at `index` shows the sign, in a tool whose job `job` states.
    pub(super) fn shows(&self, sentences: &[Sentence], index: usize, job: &[Sentence]) -> bool {
        let sentence = &sentences[index];
        let near = &sentences[index.saturating_sub(2)..sentences.len().min(index + 3)];
        let any = |pattern: &Pattern, among: &[Sentence]| among.iter().any(|s| pattern.matches(s));
        self.when.iter().all(|pattern| pattern.matches(sentence))
            && !self.unless.as_ref().is_some_and(|pattern| pattern.matches(sentence))
            && self.nearby.as_ref().is_none_or(|pattern| any(pattern, near))
            && !self.unless_job.as_ref().is_some_and(|pattern| any(pattern, job))
    }
}
