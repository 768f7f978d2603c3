//! A change that rewrites a tool's description must not talk its findings down.

use mcpgate_model::{Declaration, EntryKind, Finding, Tool};
use serde_json::Value;

/// The declaration in the base's words, if those differ.
pub(crate) fn as_before(declaration: &Declaration, earlier: &[Tool]) -> Option<Declaration> {
    let tool = earlier.iter().find(|tool| tool.name == declaration.name)?;
    let mut before = Declaration { description: tool.description.clone(), ..declaration.clone() };
    restore_descriptions(&mut before.input_schema, &tool.input_schema);
    (declaration.kind == EntryKind::Tool && before != *declaration).then_some(before)
}

fn restore_descriptions(schema: &mut Value, earlier: &Value) {
    let (Some(fields), Some(earlier)) = (schema.as_object_mut(), earlier.as_object()) else {
        return;
    };
    for (key, field) in fields {
        let before = earlier.get(key).unwrap_or(&Value::Null);
        if key == "description" && field.is_string() {
            field.clone_from(before);
        } else {
            restore_descriptions(field, before);
        }
    }
}

/// Keeps, of each finding, the more severe of its two ratings.
pub(super) fn keep_stricter(findings: &mut Vec<Finding>, as_before: Vec<Finding>) {
    for mut before in as_before {
        let is_same = |now: &Finding| {
            (&now.parameter, &now.subject, &now.location)
                == (&before.parameter, &before.subject, &before.location)
        };
        if findings.iter().any(|now| is_same(now) && now.severity >= before.severity) {
            continue;
        }
        findings.retain(|now| !is_same(now));
        before.message += " It is judged by the base's description, which this change rewrites.";
        findings.push(before);
    }
}
