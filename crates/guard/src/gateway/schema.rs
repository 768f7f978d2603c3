//! Holds arguments to the tool's own schema.

use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, Validator};
use regex::Regex;
use serde_json::{Map, Value};

use crate::refusal::{Reason, Refusal};
use crate::wire::{dereferenced, field, is_alike};

/// A pattern is the server's, and the text that it runs on is the client's.
const MAX_BACKTRACKS: usize = 100_000;

pub(super) struct Schema(Validator);

impl Schema {
    /// No reference is ever fetched. Formats are left to the server, which knows what it means by them.
    pub(super) fn new(schema: &Value) -> Result<Self, String> {
        let options = || {
            jsonschema::options()
                .offline()
                .should_validate_formats(false)
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
                .with_keyword("pattern", |_, text, _| Ok(Box::new(Pattern::new(text))))
        };
        let mut schema = schema.clone();
        tidy(&mut schema);
        // Many schemas are of draft 7 without saying so.
        let as_older =
            |error| options().with_draft(Draft::Draft7).build(&schema).map_err(|_| error);
        options().build(&schema).or_else(as_older).map(Self).map_err(|error| error.to_string())
    }

    pub(super) fn check(&self, schema: &Value, arguments: &Value) -> Result<(), Refusal> {
        let none = Value::Object(Map::new());
        let arguments = if arguments.is_null() { &none } else { arguments };
        if let Some((sent, declared)) = respelled(schema, schema, arguments) {
            return Err(Reason::Schema.because(format!("`{sent}` has to be spelled `{declared}`")));
        }
        self.0.validate(arguments).map_err(|error| {
            let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            let place = if place.is_empty() { place } else { format!("`{place}`: ") };
            Reason::Schema.because(format!("{place}{}", error.masked()))
        })
    }
}

/// Takes out what servers often get wrong, and what decides nothing.
fn tidy(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(tidy),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "const" => true,
        "description" | "title" | "examples" | "default" | "deprecated" | "format" => false,
        "required" => value.is_array(),
        _ => !value.is_null(),
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "dependentRequired", _) => {}
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas"
                | "dependencies",
                Value::Object(named),
            ) => named.values_mut().for_each(tidy),
            (_, value) => tidy(value),
        }
    }
}

/// `\w` takes in Unicode, as in Python. What the linear-time engine lacks is left to the server.
struct Pattern(Option<Regex>);

impl Pattern {
    fn new(text: &Value) -> Self {
        Self(text.as_str().and_then(|text| Regex::new(text).ok()))
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        match self.0.as_ref().filter(|_| !self.is_valid(value)) {
            Some(pattern) => {
                Err(ValidationError::custom(format!("value does not match {pattern}")))
            }
            None => Ok(()),
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.0.as_ref().zip(value.as_str()).is_none_or(|(pattern, text)| pattern.is_match(text))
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

    #[test]
    fn no_reference_is_fetched() {
        assert!(Schema::new(&json!({ "$ref": "file:///nonexistent/schema.json" })).is_err());
    }
}
