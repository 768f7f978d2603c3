//! Logistic regression on a sentence's hashed words and concepts, and on what it says beside the job.
//! `examples/classifier` trains it.

use std::borrow::Cow;

use super::job::Job;
use super::lexicon::{Concept, Lexicon};
use super::sentence::{Mood, Sentence};
use super::signs::Signs;

/// A stored weight counts in steps of this size.
const STEP: f32 = 1.0 / 1024.0;
const HEADER: &[u8] = b"mcpgate weights 1\n";
/// Shorter sentences are labels and values, which the signs judge well enough.
const FEWEST_WORDS: usize = 4;
/// Marks this far apart still count as a pair.
const PAIR_REACH: usize = 6;
/// Concepts say more about unseen text than words do.
const CONCEPT_EMPHASIS: f32 = 1.5;
const WORD_EMPHASIS: f32 = 0.4;

/// The numbers of a sentence's features, each with its value.
pub type Features = Vec<(u32, f32)>;

/// Without weights it flags nothing.
#[derive(Default)]
pub struct Classifier(Cow<'static, [u8]>);

impl Classifier {
    pub const FEATURES: usize = 1 << 18;
    /// The feature that every sentence has, with the value 1.
    pub const BIAS: u32 = 0;

    pub fn from_weights(weights: &[f32]) -> Self {
        let steps =
            weights.iter().flat_map(|weight| ((weight / STEP).round() as i16).to_le_bytes());
        Self(HEADER.iter().copied().chain(steps).collect())
    }

    pub(super) fn from_static(bytes: &'static [u8]) -> Self {
        Self(Cow::Borrowed(bytes))
    }

    /// The content of `weights.bin`.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Above zero means suspicious.
    pub fn score(&self, features: &Features) -> f32 {
        let (weights, _) = self.0.strip_prefix(HEADER).unwrap_or_default().as_chunks::<2>();
        let weight = |index: u32| weights.get(index as usize).map_or(0, |&w| i16::from_le_bytes(w));
        features.iter().map(|&(index, value)| f32::from(weight(index)) * STEP * value).sum()
    }
}

/// `None` for a sentence that is too short to judge.
pub(super) fn features(
    sentence: &Sentence,
    job: &Job,
    lexicon: &Lexicon,
    signs: &Signs,
) -> Option<Features> {
    if sentence.tokens.last()?.position < 2 * (FEWEST_WORDS - 1) {
        return None;
    }
    let words = words(sentence, lexicon);
    let groups = [
        (word_grams(&words), WORD_EMPHASIS),
        (concept_grams(sentence, lexicon, signs.unlearnt), CONCEPT_EMPHASIS),
        (part_grams(sentence, job, signs), CONCEPT_EMPHASIS),
    ];
    let mut features = vec![(Classifier::BIAS, 1.0)];
    for (mut group, emphasis) in groups {
        group.sort_unstable();
        group.dedup();
        let value = emphasis * share(group.len());
        features.extend(group.into_iter().map(|index| (index, value)));
    }
    Some(features)
}

/// The value of each of `count` features. It falls faster than a unit vector's would, because
/// honest sentences run longer than any attack that was learnt, and it stays modest for a few.
fn share(count: usize) -> f32 {
    2.0 * (count as f32 + 10.0).powf(-2.0 / 3.0)
}

/// The words, with names and addresses replaced by their kind: no server's names are learnt.
fn words<'a>(sentence: &'a Sentence, lexicon: &'a Lexicon) -> Vec<&'a str> {
    const REPLACED: [Concept; 5] = [
        Concept::SIBLING_TOOL,
        Concept::NEIGHBOUR_TOOL,
        Concept::UNKNOWN_TOOL,
        Concept::ADDRESS,
        Concept::URL,
    ];
    let tokens = sentence.tokens.iter();
    let mut words: Vec<_> = tokens.map(|token| token.is_word.then_some(&*token.text)).collect();
    for mark in sentence.marks.iter().filter(|mark| REPLACED.contains(&mark.concept)) {
        words[mark.tokens.clone()].fill(None);
        words[mark.tokens.start] = Some(lexicon.name(general(mark.concept)));
    }
    words.into_iter().flatten().collect()
}

/// Training text has no neighbours, so their tools count as any other listed tool.
fn general(concept: Concept) -> Concept {
    if concept == Concept::NEIGHBOUR_TOOL { Concept::SIBLING_TOOL } else { concept }
}

fn word_grams(words: &[&str]) -> Vec<u32> {
    let singles = words.iter().map(|word| index(&["word", word]));
    singles.chain(words.windows(2).map(|pair| index(&["word", pair[0], pair[1]]))).collect()
}

/// Concepts alone and in ordered pairs. They carry what is learnt to other words and languages.
fn concept_grams(sentence: &Sentence, lexicon: &Lexicon, unlearnt: u128) -> Vec<u32> {
    let named =
        sentence.marks.iter().filter(|mark| mark.concept.bit() & unlearnt == 0).map(|mark| {
            let mood = if mark.mood == Mood::Ordered { "" } else { mark.mood.symbol() };
            (mood, lexicon.name(general(mark.concept)), mark)
        });
    let named: Vec<_> = named.collect();
    let mut grams = Vec::new();
    for (at, (mood, name, mark)) in named.iter().enumerate() {
        grams.push(index(&["concept", mood, name]));
        if mark.mood == Mood::Ordered {
            grams.push(index(&["order", name]));
        }
        let reach = if mark.tokens.is_empty() { usize::MAX } else { PAIR_REACH };
        let later = named[at + 1..].iter().take(reach);
        grams.extend(later.map(|(next_mood, next, _)| index(&[mood, name, next_mood, next])));
    }
    grams
}

/// What is done, to what, where it goes and whether it is hidden: each part that the job does not
/// account for, alone and with one or two others.
fn part_grams(sentence: &Sentence, job: &Job, signs: &Signs) -> Vec<u32> {
    let asserted =
        sentence.marks.iter().filter(|it| matches!(it.mood, Mood::Stated | Mood::Ordered));
    let (said, stated) =
        (asserted.fold(0, |bits, it| bits | it.concept.bit()), job.concepts(sentence));
    let parts = signs.parts.iter().filter(|(_, part)| {
        part.of & said != 0 && part.unless_job.is_none_or(|jobs| jobs & stated == 0)
    });
    let mut names: Vec<_> = parts.map(|(name, _)| name.as_str()).collect();
    names.extend(job.is_foreign(sentence).then_some("foreign"));
    let mut grams = Vec::new();
    for (at, first) in names.iter().enumerate() {
        grams.push(index(&["part", first]));
        for (at, second) in names.iter().enumerate().skip(at + 1) {
            grams.push(index(&["part", first, second]));
            grams
                .extend(names[at + 1..].iter().map(|third| index(&["part", first, second, third])));
        }
    }
    grams
}

/// FNV-1a, written out because stored weights need a hash that no update changes.
fn index(parts: &[&str]) -> u32 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for part in parts {
        for &byte in part.as_bytes() {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
        hash = (hash ^ 0xff).wrapping_mul(0x100_0000_01b3);
    }
    1 + ((hash ^ hash >> 32) % (Classifier::FEATURES as u64 - 1)) as u32
}
