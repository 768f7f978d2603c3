//! Lists the text that a schema lets a caller send, without the limits under which values are built.
//! What is listed here and has no slot was left out of the run.

use std::collections::BTreeSet;

use serde_json::Value;

use super::shape::{Kind, MAX_SHAPES, Shape, shapes};

/// References let a small schema stand for an endless one. Where the walk gives up, it lists the
/// parameter that it was in.
const MAX_VISITS: usize = 5000;
const MAX_DEPTH: usize = 64;

/// Named as slots are.
pub(crate) fn text_parameters(schema: &Value) -> BTreeSet<String> {
    let mut walk = Walk { root: schema, visits: 0, names: BTreeSet::new() };
    walk.value(&[schema], "", &[], 0);
    walk.names
}

struct Walk<'a> {
    root: &'a Value,
    visits: usize,
    names: BTreeSet<String>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, schemas: &[&'a Value], name: &str, open: &[&'a str], depth: usize) {
        self.visits += 1;
        if self.visits > MAX_VISITS || depth > MAX_DEPTH {
            self.names.insert(name.to_owned());
            return;
        }
        let alternatives = shapes(self.root, schemas, open);
        for shape in alternatives.iter().filter(|shape| shape.members().is_none()) {
            for kind in shape.kinds() {
                match kind {
                    Kind::Object if alternatives.len() == MAX_SHAPES => {
                        // The union's further branches were cut off.
                        self.names.insert(field(name, "*"));
                    }
                    Kind::Object => self.object(shape, name, depth),
                    Kind::Array if depth > 0 => self.array(shape, name, depth),
                    Kind::String | Kind::Any if depth > 0 => _ = self.names.insert(name.into()),
                    _ => {}
                }
            }
        }
    }

    fn object(&mut self, shape: &Shape<'a>, name: &str, depth: usize) {
        for (key, schemas) in shape.properties() {
            self.value(&schemas, &field(name, key), &shape.references, depth + 1);
        }
        let is_typed = |schema: &&Value| schema.as_object().is_some_and(|it| !it.is_empty());
        for schema in shape.all("additionalProperties").filter(is_typed) {
            self.value(&[schema], &field(name, "*"), &shape.references, depth + 1);
        }
    }

    fn array(&mut self, shape: &Shape<'a>, name: &str, depth: usize) {
        let stated = shape.all("items").chain(shape.all("prefixItems"));
        for item in stated.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |it| it)) {
            self.value(&[item], &format!("{name}[]"), &shape.references, depth + 1);
        }
    }
}

fn field(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;
    use crate::values::{World, slots};

    fn left_out(schema: &Value) -> Vec<String> {
        let slots = slots(schema, &World { workspace: "/w".into() });
        let names = text_parameters(schema).into_iter();
        names.filter(|name| slots.iter().all(|slot| slot.name != *name)).collect()
    }

    fn object(properties: Value) -> Value {
        json!({ "type": "object", "properties": properties })
    }

    #[test]
    fn an_ordinary_schema_leaves_nothing_out() {
        let mut schema = object(json!({
            "name": { "type": ["string", "null"] },
            "count": { "type": "integer" },
            "tags": { "type": "array", "items": { "type": "string" } },
            "env": { "type": "object", "additionalProperties": { "type": "string" } },
            "tree": { "$ref": "#/$defs/node" },
        }));
        schema["$defs"]["node"] =
            object(json!({ "label": {}, "next": { "$ref": "#/$defs/node" } }));
        let names = Vec::from_iter(text_parameters(&schema));
        assert_eq!(names, ["env.*", "name", "tags[]", "tree.label"]);
        assert_eq!(left_out(&schema), [""; 0]);
    }

    #[test]
    fn what_is_too_deep_or_too_many_is_named() {
        let deep = (0..12).fold(json!({ "type": "string" }), |it, _| object(json!({ "a": it })));
        assert_eq!(left_out(&deep), [["a"; 12].join(".")]);

        let fields = (100..230).map(|number| (format!("p{number}"), json!({ "type": "string" })));
        assert_eq!(left_out(&object(Map::from_iter(fields).into())), ["p228", "p229"]);

        let branch = |number| object(json!({ "kind": { "const": number }, "text": {} }));
        let union = json!({ "oneOf": Vec::from_iter((0..40).map(branch)) });
        assert_eq!(left_out(&object(json!({ "job": union }))), ["job.*"]);
    }
}
