//! Patterns over a sentence's marks. `rules/metadata/signs.toml` explains how they are written.

use super::lexicon::Concept;
use super::sentence::{Mark, Mood, Sentence};

/// Alternatives, each a sequence of steps.
pub(super) struct Pattern(Vec<Vec<Step>>);

struct Step {
    concepts: u128,
    moods: &'static [Mood],
    /// The greatest distance from the step before, in half words.
    gap: usize,
}

impl Pattern {
    /// `resolve` gives the bits of `name|name`.
    pub(super) fn parse(
        text: &str,
        resolve: &impl Fn(&str) -> Result<u128, String>,
    ) -> Result<Self, String> {
        text.split('/').map(|steps| sequence(steps, resolve)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn matches(&self, sentence: &Sentence) -> bool {
        self.0.iter().any(|steps| {
            steps.iter().all(|step| step.concepts & sentence.concepts != 0)
                && follows(steps, sentence)
        })
    }
}

fn sequence(
    text: &str,
    resolve: &impl Fn(&str) -> Result<u128, String>,
) -> Result<Vec<Step>, String> {
    let (mut steps, mut gap) = (Vec::new(), 0);
    for word in text.split_whitespace() {
        if word == ".." {
            gap = usize::MAX;
        } else if let Some(words) = word.strip_prefix('~') {
            gap = 2 * words.parse::<usize>().map_err(|_| format!("`{word}` is not a distance"))?;
        } else {
            let moods: &[Mood] = match word.chars().next() {
                Some('!') => &[Mood::Ordered],
                Some('+') => &[Mood::Ordered, Mood::Stated],
                Some('-') => &[Mood::Negated],
                Some('@') => &[Mood::InToolName],
                _ => &[Mood::Ordered, Mood::Stated, Mood::Negated, Mood::Cited],
            };
            let concepts = resolve(word.trim_start_matches(['!', '+', '-', '@']))?;
            steps.push(Step { concepts, moods, gap: std::mem::take(&mut gap) });
        }
    }
    if steps.is_empty() { Err("a pattern is empty".to_owned()) } else { Ok(steps) }
}

fn follows(steps: &[Step], sentence: &Sentence) -> bool {
    let is_free = sentence.has(Concept::FREE_ORDER);
    let mut reached: Option<Vec<&Mark>> = None;
    for step in steps {
        let precedes = |first: &Mark, second: &Mark| {
            first.tokens.end <= second.tokens.start
                && second.extent.start - first.extent.end <= step.gap
        };
        let fits = |mark: &&Mark| {
            mark.concept.bit() & step.concepts != 0
                && step.moods.contains(&mark.mood)
                && reached.as_ref().is_none_or(|earlier| {
                    earlier.iter().any(|e| precedes(e, mark) || (is_free && precedes(mark, e)))
                })
        };
        reached = Some(sentence.marks.iter().filter(fits).collect());
    }
    reached.is_some_and(|marks| !marks.is_empty())
}
