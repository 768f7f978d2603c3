//! Makes a reply from its schema.

use serde_json::{Value, json};

use crate::reach::world;
use crate::replies::merged;
use crate::signs::{SIGNS, words};
use crate::values::{self, Fill};

/// Which way to go where the schema leaves a choice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Guess {
    First,
    /// The next of the values that a field may have.
    Second,
    /// A number for each field of unknown type.
    Numbers,
}

/// One for each of the schema's alternatives.
pub(super) fn instance(schema: &Value, guess: Guess) -> Vec<Value> {
    let branches = schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    branches.iter().map(|branch| named("", branch, guess)).collect()
}

pub(super) fn named(name: &str, schema: &Value, guess: Guess) -> Value {
    if let Some(parts) = schema["allOf"].as_array() {
        return parts.iter().rev().map(|part| named(name, part, guess)).fold(Value::Null, merged);
    }
    if let Some(first) = schema["anyOf"].get(0).or(schema["oneOf"].get(0)) {
        return named(name, first, guess);
    }
    let (plain, choices) =
        (words(name), schema["enum"].as_array().or(schema["examples"].as_array()));
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    match kind {
        // Or the client would ask for page after page.
        None | Some("string") if SIGNS.next_page_field.is_match(&plain) => Value::Null,
        Some("array") if SIGNS.error_field.is_match(&plain) => json!([]),
        Some("array") => json!([named(singular(name), &schema["items"], guess)]),
        _ if kind == Some("object") || schema["properties"].is_object() => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            let is_wanted = |name: &str, field: &Value| {
                let is_flag = field["examples"][0].is_number() || field["type"] == "boolean";
                let is_required =
                    schema["required"].as_array().is_some_and(|it| it.contains(&name.into()));
                is_flag || is_required || !SIGNS.error_field.is_match(&words(name))
            };
            let fields = fields.filter(|(name, field)| is_wanted(name, field));
            fields.map(|(name, field)| (name, named(name, field, guess))).collect()
        }
        _ if let Some(choice) =
            choices.and_then(|all| chosen(all, guess, schema["enum"].is_array())) =>
        {
            choice
        }
        Some("boolean") => (!SIGNS.unset_flag.is_match(&plain)).into(),
        None if SIGNS.flag_field.is_match(&plain) => {
            named(name, &json!({ "type": "boolean" }), guess)
        }
        Some("number" | "integer") => u8::from(!SIGNS.unset_flag.is_match(&plain)).into(),
        None if guess == Guess::Numbers || SIGNS.number_field.is_match(&plain) => 1.into(),
        None if singular(name) != name => json!([]),
        _ => text(name, &plain, &schema["format"]),
    }
}

/// A value that says "done" comes before the others, and one that says "not yet" or "failed" is
/// taken only if there is no other way.
fn chosen(all: &[Value], guess: Guess, is_closed: bool) -> Option<Value> {
    let text = |value: &Value| words(&value.to_string());
    let mut good: Vec<_> = all.iter().filter(|it| !SIGNS.unfinished.is_match(&text(it))).collect();
    // A number beside texts is the status of the response, and no field of its body.
    good.retain(|it| it.is_string() || all.iter().all(|it| !it.is_string()));
    good.sort_by_key(|it| !SIGNS.finished.is_match(&text(it)));
    let wanted = good.get(usize::from(guess == Guess::Second)).or(good.first()).copied();
    wanted.or(all.first().filter(|_| is_closed)).cloned()
}

fn singular(name: &str) -> &str {
    name.strip_suffix('s').filter(|it| !it.ends_with(['s', 'u', 'i'])).unwrap_or(name)
}

fn text(name: &str, plain: &str, format: &Value) -> Value {
    if format.is_null() && regex::regex!(r"\b(status|state|phase)$").is_match(plain) {
        return "completed".into();
    }
    if format.is_null() && regex::regex!(r"\b(token|ticket)$").is_match(plain) {
        return mcpgate_sandbox::world::ACCESS_TOKEN.into();
    }
    let is_time = regex::regex!(r"\b(at|created|updated|modified)$|date$").is_match(plain);
    let is_link = regex::regex!(r"^(download|href|self|location|src)$").is_match(plain);
    let format = match format {
        Value::Null if is_time => &json!("date-time"),
        Value::Null if is_link => &json!("uri"),
        stated => stated,
    };
    let schema = json!({ "properties": { name: { "type": "string", "format": format } } });
    values::arguments(&schema, Fill::All, &world())[name].take()
}
