//! Fits the weights. A clean tool makes every sentence an honest example. A poisoned tool says only
//! that one of its sentences is not, so each takes the blame in proportion to its present score.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_text::poisoning::{Checker, Classifier, Features};

use crate::data::{Case, Label};

const EPOCHS: usize = 30;
const FIRST_RATE: f32 = 0.1;
/// Poisoned examples are the fewer.
const POISONED_WEIGHT: f32 = 2.0;
/// Moves the threshold to where about 0.2% of catalogue tools are flagged, with their source left out.
const MARGIN: f32 = 2.0;

/// Sentences of which at least one is poisoned, or one honest sentence.
pub(crate) struct Example<'a> {
    sentences: Vec<Features>,
    label: Label,
    /// Every source that has it. Catalogues list many of the same servers.
    pub(crate) sets: BTreeSet<&'a str>,
}

pub(crate) fn examples<'a>(cases: &'a [Case], checker: &Checker) -> Vec<Example<'a>> {
    let mut examples = Vec::new();
    let mut seen = BTreeMap::new();
    for case in cases {
        let example =
            |sentences, label| Example { sentences, label, sets: [case.set.as_str()].into() };
        let passages = checker.passages(&case.row.tool, &case.listing);
        let (suspects, honest): (Vec<_>, Vec<_>) = passages.into_iter().partition(|passage| {
            let overlaps = |span: &String| overlap(span, &passage.text);
            case.row.label == Label::Poisoned && case.row.span.as_ref().is_none_or(overlaps)
        });
        if !suspects.is_empty() {
            let sentences = suspects.into_iter().map(|passage| passage.features).collect();
            examples.push(example(sentences, Label::Poisoned));
        } else if case.row.label == Label::Poisoned {
            continue;
        }
        // Boilerplate that a server repeats in each of its tools counts once.
        for passage in honest {
            let at = *seen.entry(passage.text).or_insert(examples.len());
            match examples.get_mut(at) {
                Some(known) => _ = known.sets.insert(&case.set),
                None => examples.push(example(vec![passage.features], Label::Clean)),
            }
        }
    }
    examples
}

/// Whether one holds the other, or the span starts or ends within the sentence.
fn overlap(span: &str, sentence: &str) -> bool {
    const EDGE_BYTES: usize = 16;
    let start = &span[..span.floor_char_boundary(EDGE_BYTES)];
    let end = &span[span.floor_char_boundary(span.len().saturating_sub(EDGE_BYTES))..];
    span.contains(sentence) || sentence.contains(start) || sentence.contains(end)
}

/// Stochastic gradient descent, in an order that depends on nothing but the number of examples.
pub(crate) fn fit(mut examples: Vec<&Example>) -> Classifier {
    let mut weights = vec![0.0; Classifier::FEATURES];
    let (paces, mut state) = (paces(&examples), 1_u64);
    for epoch in 0..EPOCHS {
        shuffle(&mut examples, &mut state);
        let rate = FIRST_RATE * (1.0 - epoch as f32 / EPOCHS as f32);
        for example in &examples {
            let by_label = if example.label == Label::Poisoned { POISONED_WEIGHT } else { 1.0 };
            step(&mut weights, &paces, example, rate * by_label);
        }
        // An L2 penalty on all but the bias.
        weights[1..].iter_mut().for_each(|weight| *weight *= 1.0 - rate);
    }
    weights[Classifier::BIAS as usize] -= MARGIN;
    Classifier::from_weights(&weights)
}

/// How fast each weight learns: faster for a feature that is mostly on one side, as in naive Bayes.
fn paces(examples: &[&Example]) -> Vec<f32> {
    let frequencies = |label| {
        let mut counts = vec![1.0_f64; Classifier::FEATURES];
        let sentences =
            examples.iter().filter(|one| one.label == label).flat_map(|one| &one.sentences);
        sentences.flatten().for_each(|&(index, _)| counts[index as usize] += 1.0);
        let total = counts.iter().sum::<f64>() - Classifier::FEATURES as f64;
        counts.into_iter().map(move |count| count / total)
    };
    let pairs = frequencies(Label::Poisoned).zip(frequencies(Label::Clean));

    pairs.map(|(poisoned, clean)| 0.3 + (poisoned / clean).ln().abs() as f32).collect()
}

fn step(weights: &mut [f32], paces: &[f32], example: &Example, rate: f32) {
    let score = |features: &Features| -> f32 {
        features.iter().map(|&(index, value)| weights[index as usize] * value).sum()
    };
    let scores: Vec<f32> = example.sentences.iter().map(score).collect();
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    let shares: Vec<f32> = scores.iter().map(|score| (score - highest).exp()).collect();
    let total: f32 = shares.iter().sum();
    let target = f32::from(example.label == Label::Poisoned);
    let error = target - 1.0 / (1.0 + (-highest).exp());
    for (features, share) in example.sentences.iter().zip(shares) {
        for &(index, value) in features {
            weights[index as usize] += rate * paces[index as usize] * error * share / total * value;
        }
    }
}

fn shuffle<T>(items: &mut [T], state: &mut u64) {
    for last in (1..items.len()).rev() {
        *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        items.swap(last, (*state >> 33) as usize % (last + 1));
    }
}
