//! The parts of a reply that have been read so far, as a tree.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{WORDS, is_in};
use crate::ir::Name;

const MAX_PARTS: usize = 600;
const MAX_DEPTH: usize = 9;

/// An index into [`Shapes`].
pub(super) type Part = usize;
pub(super) const REPLY: Part = 0;

#[derive(Default)]
struct Shape {
    depth: usize,
    fields: BTreeMap<Name, Part>,
    item: Option<Part>,
    kind: Option<&'static str>,
    /// Whether a schema or an annotation gave the kind, so that no use overrules it.
    is_declared: bool,
    /// What it is compared with.
    choices: Vec<Value>,
}

pub(super) struct Shapes(Vec<Shape>);

impl Shapes {
    pub(super) fn new() -> Self {
        Self(vec![Shape::default()])
    }

    fn add(&mut self, parent: Part) -> Option<Part> {
        let depth = self.0[parent].depth + 1;
        (depth <= MAX_DEPTH && self.0.len() < MAX_PARTS).then(|| {
            self.0.push(Shape { depth, ..Shape::default() });
            self.0.len() - 1
        })
    }

    pub(super) fn field(&mut self, part: Part, name: Name) -> Option<Part> {
        let field = self.0[part].fields.get(&name).copied().or_else(|| self.add(part))?;
        self.0[part].fields.insert(name, field);
        Some(field)
    }

    pub(super) fn item(&mut self, part: Part) -> Option<Part> {
        self.0[part].item = self.0[part].item.or_else(|| self.add(part));
        self.0[part].item
    }

    pub(super) fn use_as(&mut self, part: Part, kind: &'static str) {
        let shape = &mut self.0[part];
        // A text has a length too.
        if !shape.is_declared && (kind != "array" || shape.kind.is_none()) {
            shape.kind = Some(kind);
        }
    }

    pub(super) fn declare(&mut self, part: Part, kind: &'static str) {
        (self.0[part].kind, self.0[part].is_declared) = (Some(kind), true);
    }

    pub(super) fn compare(&mut self, part: Part, value: Value) {
        if !self.0[part].choices.contains(&value) {
            self.0[part].choices.push(value);
        }
    }

    /// Replies that the code reads in several ways are one part here, so it has a branch for each.
    pub(super) fn schema(&self) -> Value {
        let fields = self.0[REPLY].fields.iter();
        let wrapped = fields.filter(|(name, _)| is_in(&WORDS.wrappers, **name)).map(|(_, it)| *it);
        let bodies: Vec<_> = wrapped.chain([REPLY]).collect();
        let objects: Vec<_> = bodies.iter().map(|part| self.object(*part)).collect();
        let items = bodies.iter().filter_map(|part| self.0[*part].item);
        let items: Vec<_> = items.map(|item| self.of(item)).collect();
        let list =
            (!items.is_empty()).then(|| json!({ "type": "array", "items": { "allOf": items } }));
        json!({ "anyOf": Vec::from_iter([json!({ "allOf": objects })].into_iter().chain(list)) })
    }

    fn object(&self, part: Part) -> Value {
        let fields = self.0[part].fields.iter().map(|(name, it)| (name.as_str(), self.of(*it)));
        json!({ "type": "object", "properties": fields.collect::<Value>() })
    }

    fn of(&self, part: Part) -> Value {
        let Shape { fields, item, kind, choices, is_declared, .. } = &self.0[part];
        match (kind, item) {
            _ if !(fields.is_empty() || *is_declared && *kind == Some("array")) => {
                self.object(part)
            }
            (Some("array") | None, Some(item)) => {
                json!({ "type": "array", "items": self.of(*item) })
            }
            _ if !choices.is_empty() => json!({ "examples": choices }),
            (Some(kind @ ("array" | "object" | "string" | "number" | "boolean")), _) => {
                json!({ "type": kind })
            }
            (Some(format), _) => json!({ "type": "string", "format": format }),
            (None, None) => json!({}),
        }
    }
}
