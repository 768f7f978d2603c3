//! The texts in the calls of a sequence, in which a name may stand for a value.

use serde_json::Value;

use crate::{Proof, Sequence};

/// The texts that a proof sends, if it is a sequence's.
pub fn texts_of(proof: &mut Proof) -> Vec<&mut String> {
    let Some(sequence) = &mut proof.sequence else { return Vec::new() };
    let calls = proof.setup.iter_mut().chain(&mut proof.control).chain(&mut proof.calls);
    calls.flat_map(|call| texts(&mut call.arguments)).chain(step_texts(sequence)).collect()
}

pub fn step_texts(sequence: &mut Sequence) -> impl Iterator<Item = &mut String> {
    sequence.steps.iter_mut().flat_map(|step| texts(&mut step.arguments))
}

/// Without the references to replies, which hold only names.
fn texts(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => {
            let name = text.strip_prefix("<<").and_then(|it| it.strip_suffix(">>"));
            let is_reference = name.is_some_and(|it| !it.is_empty() && !it.contains(['<', '>']));
            Vec::from_iter((!is_reference).then_some(text))
        }
        Value::Array(items) => items.iter_mut().flat_map(texts).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
