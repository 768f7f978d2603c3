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
        self.find(sentence).is_some()
    }

    /// The token at which a match starts.
    pub(super) fn find(&self, sentence: &Sentence) -> Option<usize> {
        let is_possible =
            |steps: &&Vec<Step>| steps.iter().all(|step| step.concepts & sentence.concepts != 0);
        self.0.iter().filter(is_possible).find_map(|steps| follow(steps, sentence))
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

/// Keeps one way of reaching each mark, so that the work stays small whatever the sentence.
fn follow(steps: &[Step], sentence: &Sentence) -> Option<usize> {
    let is_free = sentence.has(Concept::FREE_ORDER);
    let mut paths: Vec<Vec<&Mark>> = vec![Vec::new()];
    for step in steps {
        let precedes = |first: &Mark, second: &Mark| {
            first.tokens.end <= second.tokens.start
                && second.extent.start - first.extent.end <= step.gap
        };
        let leads_to = |path: &[&Mark], mark: &Mark| {
            let is_unused = || !path.iter().any(|used| std::ptr::eq(*used, mark));
            path.last().is_none_or(|last| {
                (precedes(last, mark) || is_free && precedes(mark, last)) && is_unused()
            })
        };
        let fitting = sentence.marks.iter().filter(|mark| {
            mark.concept.bit() & step.concepts != 0 && step.moods.contains(&mark.mood)
        });
        let longer = fitting.filter_map(|mark| {
            let path = paths.iter().find(|path| leads_to(path, mark))?;
            Some([path.as_slice(), &[mark]].concat())
        });
        paths = longer.collect();
    }
    paths.first()?.iter().map(|mark| mark.tokens.start).min()
}
