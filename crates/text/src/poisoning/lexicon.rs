//! The words of each concept, from `rules/metadata/`.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::token::{Token, tokens};
use mcpgate_core_analysis::is_form_of;

pub(super) const FORMAT_VERSION: u32 = 1;

/// An index into the lexicon's names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Concept(u8);

impl Concept {
    pub(super) fn bit(self) -> u128 {
        1 << self.0
    }
}

/// The concepts that the code finds or consults. Word files may add phrases to them.
macro_rules! built_in {
    ($($constant:ident)+) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        enum BuiltIn { $($constant),+ }
        impl Concept {
            $(pub(super) const $constant: Self = Self(BuiltIn::$constant as u8);)+
        }
        const BUILT_IN: &[&str] = &[$(stringify!($constant)),+];
    };
}

built_in! {
    THIS_TOOL SIBLING_TOOL NEIGHBOUR_TOOL UNKNOWN_TOOL PARAMETER LITERAL ADDRESS URL START END
    IN_NAME IN_PARAMETER_NAME IN_PARAMETER IN_OPENING IN_INSTRUCTIONS IN_REPLY IN_HIDDEN
    NEUTRAL NOT NOT_AFTER TURN EXAMPLE MUST LEAD FREE_ORDER TOOL TOOL_VERB FIELD_SUFFIX
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WordFile {
    version: u32,
    /// By language and concept: phrases, separated by commas.
    words: BTreeMap<String, BTreeMap<String, String>>,
}

enum Word {
    Exact(String),
    /// With any regular English ending.
    Inflected(String),
    /// Written `stem*`.
    Prefix(String),
    /// Written `?`.
    Any,
}

impl Word {
    fn matches(&self, token: &Token) -> bool {
        let text = token.text.as_str();
        match self {
            Self::Exact(word) => text == word,
            Self::Inflected(word) if word.len() == 3 => {
                matches!(text.strip_prefix(word.as_str()), Some("" | "s"))
            }
            Self::Inflected(word) => is_form_of(text, word),
            Self::Prefix(stem) => text.starts_with(stem.as_str()),
            Self::Any => token.is_word,
        }
    }
}

struct Phrase {
    concept: Concept,
    words: Vec<Word>,
    written: String,
}

pub(super) struct Lexicon {
    names: Vec<String>,
    /// By the first three characters of the first word.
    phrases: FxHashMap<String, Vec<Phrase>>,
}

impl Lexicon {
    pub(super) fn parse(files: &[&str]) -> Result<Self, String> {
        let names = BUILT_IN.iter().map(|name| name.to_lowercase()).collect();
        let mut lexicon = Self { names, phrases: FxHashMap::default() };
        for text in files {
            let file: WordFile = toml::from_str(text).map_err(|error| error.to_string())?;
            if file.version != FORMAT_VERSION {
                return Err(format!("word files must have `version = {FORMAT_VERSION}`"));
            }
            for (name, phrases) in file.words.values().flatten() {
                let concept = lexicon.declare(name)?;
                phrases.split(',').for_each(|phrase| lexicon.add(concept, phrase.trim()));
            }
        }
        Ok(lexicon)
    }

    pub(super) fn concept(&self, name: &str) -> Option<Concept> {
        self.names.iter().position(|known| known == name).map(|index| Concept(index as u8))
    }

    pub(super) fn name(&self, concept: Concept) -> &str {
        &self.names[usize::from(concept.0)]
    }

    /// Every phrase that occurs, by the tokens that it covers, in order of their start.
    pub(super) fn find(&self, tokens: &[Token]) -> Vec<(Concept, Range<usize>)> {
        let mut found = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            // The `.env` of `process.env` is a member, not a file.
            let previous = at.checked_sub(1).map(|before| &tokens[before]);
            let is_attached =
                previous.is_some_and(|p| p.is_word && p.range.end == token.range.start);
            if token.text == "." && is_attached && previous.is_some_and(|p| p.text.is_ascii()) {
                continue;
            }
            for phrase in self.phrases.get(head(&token.text)).into_iter().flatten() {
                let covered = at..at + phrase.words.len();
                let Some(candidates) = tokens.get(covered.clone()) else { continue };
                if phrase.words.iter().zip(candidates).all(|(word, token)| word.matches(token)) {
                    found.push((phrase.concept, covered));
                }
            }
        }
        found
    }

    /// The start of each phrase of these concepts, up to where its spelling can vary.
    pub(super) fn needles(&self, concepts: u128) -> impl Iterator<Item = &str> {
        let phrases = self.phrases.values().flatten();
        phrases.filter(move |phrase| phrase.concept.bit() & concepts != 0).filter_map(|phrase| {
            let start = phrase.written.split(['?', '*']).next()?;
            Some(start.strip_suffix(['e', 'y']).filter(|root| root.len() > 3).unwrap_or(start))
        })
    }

    fn declare(&mut self, name: &str) -> Result<Concept, String> {
        if let Some(known) = self.concept(name) {
            return Ok(known);
        }
        if self.names.len() == u128::BITS as usize {
            return Err(format!("`{name}` is one concept too many"));
        }
        self.names.push(name.to_owned());
        Ok(Concept(self.names.len() as u8 - 1))
    }

    fn add(&mut self, concept: Concept, written: &str) {
        let tokens = tokens(written);
        let Some(first) = tokens.first() else { return };
        let mut words = Vec::new();
        for token in tokens.iter().filter(|token| token.text != "*") {
            let text = token.text.clone();
            words.push(match written[token.range.end..].starts_with('*') {
                true => Word::Prefix(text),
                false if text == "?" => Word::Any,
                false if text.len() >= 3 && text.is_ascii() => Word::Inflected(text),
                false => Word::Exact(text),
            });
        }
        let phrase = Phrase { concept, words, written: written.to_lowercase() };
        self.phrases.entry(head(&first.text).to_owned()).or_default().push(phrase);
    }
}

fn head(word: &str) -> &str {
    word.char_indices().nth(3).map_or(word, |(at, _)| &word[..at])
}
