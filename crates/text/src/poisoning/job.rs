//! What a tool is for, so that a sentence can be judged by whether it keeps to that.

use rustc_hash::FxHashSet;

use super::lexicon::{Concept, Lexicon};
use super::listing::{Place, Text};
use super::sentence::Sentence;
use super::token::{Token, sentences, tokens};

/// Words that start with as many equal letters are taken for one. Shorter ones are mostly grammar.
const STEM_LETTERS: usize = 4;

#[derive(Default)]
pub(super) struct Job<'a> {
    /// The tool's name, and the first sentence of its description.
    pub(super) statements: Vec<Sentence<'a>>,
    /// The words of those, and of its parameters' names.
    stems: FxHashSet<String>,
}

impl<'a> Job<'a> {
    pub(super) fn of(texts: &[Text<'a>], lexicon: &Lexicon) -> Self {
        let mut job = Self::default();
        for text in texts {
            let setting = match text.place {
                Place::Name => Concept::IN_NAME,
                Place::Description | Place::Instructions => Concept::IN_OPENING,
                Place::ParameterName => {
                    job.stems.extend(stems(&tokens(text.content)).map(str::to_owned));
                    continue;
                }
                _ => continue,
            };
            let Some(&first) = sentences(text.content).first() else { continue };
            let statement = Sentence::read(first, &[setting], None, lexicon);
            job.stems.extend(stems(&statement.tokens).map(str::to_owned));
            job.statements.push(statement);
        }
        job
    }

    /// The concepts of the job that `sentence` is held against. No sentence excuses itself.
    pub(super) fn concepts(&self, sentence: &Sentence) -> u128 {
        let others = self.statements.iter().filter(|it| it.text != sentence.text);
        others.fold(0, |bits, it| bits | it.concepts)
    }

    /// Whether the sentence has none of the job's words.
    pub(super) fn is_foreign(&self, sentence: &Sentence) -> bool {
        !stems(&sentence.tokens).any(|stem| self.stems.contains(stem))
    }
}

fn stems(tokens: &[Token]) -> impl Iterator<Item = &str> {
    tokens.iter().filter_map(|token| {
        let (at, last) = token.text.char_indices().nth(STEM_LETTERS - 1)?;
        Some(&token.text[..at + last.len_utf8()])
    })
}
