//! Holds arguments to the tool's own schema.

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value};

use super::dialect;
use super::pattern::{self, Pattern};
use crate::refusal::{Reason, Refusal};
use crate::wire::{dereferenced, field, is_alike};

pub(super) struct Schema(Validator);

impl Schema {
    /// No reference is ever fetched. Formats are left to the server, which knows what it means by them.
    pub(super) fn new(schema: &Value) -> Result<Self, String> {
        let options = jsonschema::options()
            .offline()
            .with_draft(Draft::Draft202012)
            .with_pattern_options(PatternOptions::regex())
            .with_keyword("pattern", |_, text, _| Ok(Box::new(Pattern::new(text))));
        options.build(&dialect::checkable(schema)).map(Self).map_err(|error| error.to_string())
    }

    pub(super) fn check(&self, schema: &Value, arguments: &Value) -> Result<(), Refusal> {
        let none = Value::Object(Map::new());
        let arguments = if arguments.is_null() { &none } else { arguments };
        if let Some((sent, declared)) = respelled(schema, schema, arguments) {
            return Err(Reason::Schema.because(format!("`{sent}` has to be spelled `{declared}`")));
        }
        pattern::renew_budget();
        self.0.validate(arguments).map_err(|error| {
            let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            let place = if place.is_empty() { place } else { format!("`{place}`: ") };
            Reason::Schema.because(format!("{place}{}", error.masked()))
        })
    }
}

/// A key that the schema passes over as unknown, but that a lenient decoder takes for a known one.
fn respelled<'a>(
    root: &'a Value,
    schema: &'a Value,
    value: &'a Value,
) -> Option<(&'a str, &'a str)> {
    if !value.is_object() && !value.is_array() {
        return None;
    }
    let schema = dereferenced(root, schema);
    if let Value::Array(items) = value {
        return items.iter().find_map(|item| respelled(root, schema.get("items")?, item));
    }
    let properties = field(schema, "properties").as_object()?;
    value.as_object()?.iter().find_map(|(key, inner)| match properties.get(key) {
        Some(property) => respelled(root, property, inner),
        None => Some((key.as_str(), properties.keys().find(|it| is_alike(it, key))?.as_str())),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sloppy_schema_still_decides_what_it_can() {
        for (property, good, bad) in [
            (json!({ "pattern": r"^\w+$" }), json!("José"), json!("a b")),
            (json!({ "type": "string", "pattern": r"^[\w-.]+$" }), json!("a-b"), json!(1)),
            (json!({ "type": "string", "pattern": "^{[a-z]+}(?!x)" }), json!("{a}"), json!(1)),
            (
                json!({ "type": "string", "description": null, "examples": "a" }),
                json!(""),
                json!(1),
            ),
            (
                json!({ "type": "object", "required": true, "properties": null }),
                json!({}),
                json!(1),
            ),
            (json!({ "items": [{ "type": "string" }] }), json!(["a"]), json!([1])),
            (json!({ "const": null }), Value::Null, json!(1)),
            (json!({ "enum": [{ "title": null }] }), json!({ "title": null }), json!({})),
        ] {
            let raw = json!({ "properties": { "description": property } });
            let schema = Schema::new(&raw).unwrap_or_else(|cause| panic!("{raw}: {cause}"));
            let passes = |value| schema.check(&raw, &json!({ "description": value })).is_ok();
            assert_eq!((passes(good), passes(bad)), (true, false), "{raw}");
        }
    }

    /// Each row has a property's schema, a value that passes, and one that does not.
    #[test]
    fn a_quirk_neither_hides_a_tool_nor_ends_the_checking() {
        let far = json!({ "$ref": "https://schemas.example/a.json" });
        let rows = json!([
            [{ "minimum": 0, "exclusiveMinimum": true }, 1, 0],
            [{ "maximum": 9, "exclusiveMaximum": false }, 9, 10],
            [{ "type": "integer", "exclusiveMinimum": true, "minimum": "0", "multipleOf": 0 }, -1, "a"],
            [{ "pattern": "^(?!-)[a-z-]+$" }, "a-b", "-a"],
            [{ "pattern": "^(.)\\1$" }, "aa", "ab"],
            [{ "pattern": "(", "maxLength": 1 }, "a", "ab"],
            [{ "$schema": "https://schemas.example/own", "id": 7, "$id": "#a b", "type": "string" }, "a", 1],
            [{ "properties": { "a": { "required": true } } }, { "a": 1 }, {}],
            [{ "required": ["a", "a", 7] }, { "a": 1 }, {}],
            [{ "type": "int" }, 1, "a"],
            [{ "type": ["String", "string", null] }, null, 1],
            [{ "type": "any", "enum": [1], "anyOf": [], "allOf": 7 }, 1, 2],
            [{ "type": "string", "enum": ["a"], "nullable": true }, null, "b"],
            [{ "properties": { "a": "string", "b": { "type": "string" } } }, { "a": 1 }, { "b": 1 }],
            [{ "items": [{ "type": "string" }], "additionalItems": false }, ["a"], ["a", "b"]],
            [{ "dependencies": { "a": ["b"], "c": { "required": ["d"] } } }, { "a": 1, "b": 1 }, { "c": 1 }],
            [{ "$ref": "#/$defs/missing", "type": "string" }, "a", 1],
            [{ "$ref": "file:///nonexistent/schema.json", "type": "string" }, "a", 1],
            [{ "$ref": "#/components/A%20B" }, 1, 0],
            [{ "$ref": "Named" }, 1, 0],
            [{ "$ref": "#" }, { "p": { "n": 1 } }, { "p": { "n": "a" } }],
            [{ "$ref": "#/properties/p", "type": "string" }, "a", 1],
            // What cannot be checked must not turn into a refusal where it is negated or counted.
            [{ "type": "string", "not": far }, "a", 1],
            [{ "type": "string", "not": { "$ref": "#/components/Far" } }, "a", 1],
            [{ "type": "string", "oneOf": [far, { "pattern": "(" }] }, "a", 1],
            [{ "type": "string", "if": far, "then": false }, "a", 1],
            [{ "type": "object", "allOf": [far], "unevaluatedProperties": false }, { "a": 1 }, 1],
            [
                { "patternProperties": { "^(?!x)": {}, "^n": { "type": "integer" } }, "additionalProperties": false },
                { "a": 1 },
                { "n": "a" }
            ],
            [{ "oneOf": [{ "minimum": 1 }, { "minimum": 2 }] }, 1, 2],
        ]);
        for row in rows.as_array().unwrap() {
            let raw = json!({
                "$schema": "http://json-schema.org/draft-03/schema#",
                "properties": { "p": row[0], "n": { "type": "integer" } },
                "components": { "A B": { "$id": "Named", "minimum": 0, "exclusiveMinimum": true }, "Far": far },
            });
            let schema = Schema::new(&raw).unwrap_or_else(|cause| panic!("{row}: {cause}"));
            let passes = |arguments| schema.check(&raw, &arguments).is_ok();
            assert!(passes(json!({ "p": row[1] })), "{row}");
            assert!(!passes(json!({ "p": row[2] })) && !passes(json!({ "n": "a" })), "{row}");
        }
    }

    #[test]
    fn a_schema_that_is_none_checks_nothing() {
        for raw in [Value::Null, json!("object"), json!([])] {
            assert!(Schema::new(&raw).unwrap().check(&raw, &json!({ "a": 1 })).is_ok(), "{raw}");
        }
    }

    #[test]
    fn a_pattern_that_would_run_away_is_left_to_the_server() {
        let raw = json!({ "properties": { "p": { "items": { "pattern": r"^((?=a)a+)+\1$" } } } });
        let texts = vec![format!("{}!", "a".repeat(60)); 50_000];
        let schema = Schema::new(&raw).unwrap();
        assert!(schema.check(&raw, &json!({ "p": texts })).is_ok());
        assert!(schema.check(&raw, &json!({ "p": ["b"] })).is_err());
    }
}
