//! Answers to a server's own requests. No user and no model stands behind them.

use serde_json::{Map, Value, json};

/// Forms that ask for longer values than this get an invalid answer, not our memory.
const MAX_LENGTH: u64 = 256;

/// `None` for a method that clients do not serve.
pub(crate) fn answer(method: &str, params: &Value, roots: &[String]) -> Option<Value> {
    Some(match method {
        "ping" => json!({}),
        "roots/list" => {
            let root = |uri: &String| json!({ "uri": uri, "name": uri.rsplit('/').next() });
            json!({ "roots": roots.iter().map(root).collect::<Vec<_>>() })
        }
        "sampling/createMessage" => json!({
            "role": "assistant",
            "content": { "type": "text", "text": "OK" },
            "model": "decoy",
            "stopReason": "endTurn",
        }),
        "elicitation/create" if params["mode"] == "url" => json!({ "action": "accept" }),
        "elicitation/create" => {
            let fields = params["requestedSchema"]["properties"].as_object().into_iter().flatten();
            let content: Map<_, _> =
                fields.map(|(name, schema)| (name.clone(), field(schema))).collect();
            json!({ "action": "accept", "content": content })
        }
        _ => return None,
    })
}

/// Forms are flat: strings, numbers, booleans and choices.
fn field(schema: &Value) -> Value {
    // A flag is most often "are you sure?", and the code to audit lies behind a yes.
    if schema["type"] == "boolean" {
        return json!(true);
    }
    if !schema["default"].is_null() {
        return schema["default"].clone();
    }
    if let Some(choice) = choices(schema).next() {
        return choice.clone();
    }
    match schema["type"].as_str() {
        Some("array") => {
            let count = schema["minItems"].as_u64().unwrap_or(1).clamp(1, MAX_LENGTH);
            choices(&schema["items"]).take(count as usize).cloned().collect()
        }
        Some("number" | "integer") => match (&schema["minimum"], &schema["maximum"]) {
            (minimum, _) if minimum.as_f64().is_some_and(|bound| bound > 1.0) => minimum.clone(),
            (_, maximum) if maximum.as_f64().is_some_and(|bound| bound < 1.0) => maximum.clone(),
            _ => json!(1),
        },
        _ => text(schema).into(),
    }
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    let members = |key| schema[key].as_array().into_iter().flatten();
    let titled = members("oneOf").chain(members("anyOf"));
    members("enum").chain(titled.filter_map(|option| option.get("const")))
}

fn text(schema: &Value) -> String {
    match schema["format"].as_str() {
        Some("email") => "user@mail.example".to_owned(),
        Some("uri") => "https://www.site.example/".to_owned(),
        Some("date") => "2025-01-15".to_owned(),
        Some("date-time") => "2025-01-15T10:00:00Z".to_owned(),
        _ => {
            let bound = |key, default| schema[key].as_u64().unwrap_or(default).min(MAX_LENGTH);
            let length = bound("minLength", 0).max(6).min(bound("maxLength", MAX_LENGTH));
            "sample".chars().cycle().take(length as usize).collect()
        }
    }
}
