//! Holds arguments to the tool's own schema.

use jsonschema::{PatternOptions, Validator};
use serde_json::{Map, Value};

use crate::refusal::{Reason, Refusal};
use crate::wire::is_alike;

/// A pattern is the server's, and the text that it runs on is the client's.
const MAX_BACKTRACKS: usize = 100_000;

pub(super) struct Schema(Validator);

impl Schema {
    /// No reference is ever fetched. Formats are left to the server, which knows what it means by them.
    pub(super) fn new(schema: &Value) -> Result<Self, String> {
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS));
        options.build(schema).map(Self).map_err(|error| error.to_string())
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

/// A key that the schema passes over as unknown, but that a lenient decoder takes for a known one.
fn respelled<'a>(
    root: &'a Value,
    schema: &'a Value,
    value: &'a Value,
) -> Option<(&'a str, &'a str)> {
    if !value.is_object() && !value.is_array() {
        return None;
    }
    let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    let schema = pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema);
    if let Value::Array(items) = value {
        return items.iter().find_map(|item| respelled(root, schema.get("items")?, item));
    }
    let properties = schema["properties"].as_object()?;
    value.as_object()?.iter().find_map(|(key, field)| match properties.get(key) {
        Some(property) => respelled(root, property, field),
        None => Some((key.as_str(), properties.keys().find(|it| is_alike(it, key))?.as_str())),
    })
}
