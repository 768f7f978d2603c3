//! Flattens references and combinators, so that the rest sees only plain alternatives.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

/// Unions multiply inside `allOf`, so their product is capped.
pub(super) const MAX_SHAPES: usize = 32;
const MAX_LAYERS: usize = 32;
/// Schemas that one value may be flattened from.
const MAX_VISITS: usize = 512;

/// One alternative: the schemas that all apply to a value, outermost first.
#[derive(Clone, Default)]
pub(super) struct Shape<'a> {
    pub(super) layers: Vec<&'a Map<String, Value>>,
    /// The references that were followed to get here.
    pub(super) references: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    String,
    Object,
    Array,
    Integer,
    Number,
    Boolean,
    Null,
    Any,
}

/// The alternatives for a value that must satisfy all of `schemas`. One that leads back into a
/// reference in `open` is left out, which is what ends a cycle.
pub(super) fn shapes<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
    open: &[&'a str],
) -> Vec<Shape<'a>> {
    let mut flattener = Flattener { root, visits: 0 };
    let start = Shape { layers: Vec::new(), references: open.to_vec() };
    schemas.iter().fold(vec![start], |shapes, schema| flattener.apply_to_all(shapes, schema))
}

struct Flattener<'a> {
    root: &'a Value,
    visits: usize,
}

impl<'a> Flattener<'a> {
    fn apply_to_all(&mut self, shapes: Vec<Shape<'a>>, schema: &'a Value) -> Vec<Shape<'a>> {
        shapes.into_iter().flat_map(|shape| self.apply(shape, schema)).take(MAX_SHAPES).collect()
    }

    fn apply(&mut self, mut shape: Shape<'a>, schema: &'a Value) -> Vec<Shape<'a>> {
        self.visits += 1;
        let layer = match schema {
            Value::Bool(false) => return Vec::new(),
            Value::Object(layer) if self.visits < MAX_VISITS && shape.layers.len() < MAX_LAYERS => {
                layer
            }
            _ => return vec![shape],
        };
        // This is how zod writes "undefined".
        if schema["not"].as_object().is_some_and(Map::is_empty) {
            return Vec::new();
        }
        shape.layers.push(layer);
        let mut shapes = match schema["$ref"].as_str() {
            Some(reference) => self.follow(shape, reference),
            None => vec![shape],
        };
        for part in schema["allOf"].as_array().into_iter().flatten().take(MAX_LAYERS) {
            shapes = self.apply_to_all(shapes, part);
        }
        for union in ["anyOf", "oneOf"] {
            let Some(branches) = schema[union].as_array().filter(|it| !it.is_empty()) else {
                continue;
            };
            let pairs = shapes.iter().flat_map(|shape| branches.iter().map(move |it| (shape, it)));
            let applied = pairs.flat_map(|(shape, branch)| self.apply(shape.clone(), branch));
            shapes = applied.take(MAX_SHAPES).collect();
        }
        shapes
    }

    /// A reference that is remote or broken constrains nothing.
    fn follow(&mut self, mut shape: Shape<'a>, reference: &'a str) -> Vec<Shape<'a>> {
        if shape.references.contains(&reference) {
            return Vec::new();
        }
        shape.references.push(reference);
        let pointer = reference.strip_prefix('#').map(unescape);
        match pointer.and_then(|pointer| self.root.pointer(&pointer)) {
            Some(target) => self.apply(shape, target),
            None => vec![shape],
        }
    }
}

/// A reference is a URI fragment, in which generic type names arrive percent-encoded.
fn unescape(fragment: &str) -> String {
    percent_encoding::percent_decode_str(fragment).decode_utf8_lossy().into_owned()
}

impl<'a> Shape<'a> {
    /// Every layer's value for a keyword.
    pub(super) fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.layers.iter().filter_map(move |layer| layer.get(keyword))
    }

    pub(super) fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    pub(super) fn text(&self, keyword: &str) -> Option<&'a str> {
        self.all(keyword).find_map(Value::as_str)
    }

    /// The tightest lower bound.
    pub(super) fn at_least(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::max)
    }

    pub(super) fn at_most(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::min)
    }

    pub(super) fn required(&self) -> BTreeSet<&'a str> {
        let lists = self.all("required").filter_map(Value::as_array);
        lists.flatten().filter_map(Value::as_str).collect()
    }

    /// Each property's schemas, by name. A required name that is not described has none.
    pub(super) fn properties(&self) -> BTreeMap<&'a str, Vec<&'a Value>> {
        let mut properties: BTreeMap<_, _> =
            self.required().into_iter().map(|name| (name, Vec::new())).collect();
        for (name, schema) in self.all("properties").filter_map(Value::as_object).flatten() {
            properties.entry(name).or_default().push(schema);
        }
        properties
    }

    /// The allowed values, if the schema lists them.
    pub(super) fn members(&self) -> Option<Vec<&'a Value>> {
        let constants = self.all("const").map(std::slice::from_ref);
        let mut lists =
            constants.chain(self.all("enum").filter_map(|it| Some(&it.as_array()?[..])));
        let (first, others) = (lists.next()?, lists.collect::<Vec<_>>());
        let is_shared = |member: &&Value| others.iter().all(|list| list.contains(member));
        Some(first.iter().take(1024).filter(is_shared).collect())
    }

    /// The types that every layer allows. Without any `type`, the keywords give it away.
    pub(super) fn kinds(&self) -> Vec<Kind> {
        let stated = self.all("type").map(named_kinds).filter(|kinds| !kinds.is_empty());
        stated.reduce(|left, right| intersect(&left, &right)).unwrap_or_else(|| {
            let clues: [(&[&str], _); 4] = [
                (&["properties", "required", "additionalProperties"], Kind::Object),
                (&["items", "prefixItems"], Kind::Array),
                (&["minimum", "maximum", "exclusiveMinimum"], Kind::Number),
                (&["pattern", "format", "minLength", "maxLength"], Kind::String),
            ];
            let found =
                clues.iter().find(|(keys, _)| keys.iter().any(|key| self.get(key).is_some()));
            vec![found.map_or(Kind::Any, |&(_, kind)| kind)]
        })
    }
}

fn named_kinds(names: &Value) -> Vec<Kind> {
    let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
    let kind = |name: &Value| {
        Some(match name.as_str()? {
            "string" | "str" => Kind::String,
            "object" | "dict" => Kind::Object,
            "array" | "list" => Kind::Array,
            "integer" | "int" => Kind::Integer,
            "number" | "float" => Kind::Number,
            "boolean" | "bool" => Kind::Boolean,
            "null" => Kind::Null,
            _ => return None,
        })
    };
    names.iter().take(8).filter_map(kind).collect()
}

fn intersect(left: &[Kind], right: &[Kind]) -> Vec<Kind> {
    let common = |&kind: &Kind| match kind {
        _ if right.contains(&kind) => Some(kind),
        Kind::Number if right.contains(&Kind::Integer) => Some(Kind::Integer),
        Kind::Integer if right.contains(&Kind::Number) => Some(Kind::Integer),
        _ => None,
    };
    left.iter().filter_map(common).collect()
}
