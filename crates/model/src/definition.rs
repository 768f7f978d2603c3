//! Digests of tool definitions, as a server lists them.

use serde_json::{Map, Value, json};

/// Lists that a server may build from a set, which is in another order on each start.
const UNORDERED: [&str; 2] = ["default", "required"];
/// Where an output schema ends up when it is wrapped.
const WRAPPED_ROOT: &str = "#/properties/result";

/// Of a whole list. Independent of its order, and of the order of the keys in it.
pub fn tool_list_digest(tools: &[Value]) -> String {
    let mut tools: Vec<_> = tools.iter().map(|tool| canonical(tool.clone(), &UNORDERED)).collect();
    tools.sort();
    crate::digest(tools)
}

/// Of one definition, and the same in each revision of the protocol. No prose is left out.
pub fn tool_digest(definition: &Value) -> String {
    let mut definition = definition.clone();
    if let Some(fields) = definition.as_object_mut() {
        // The revision of 2026 has no `execution`, so the SDKs drop it there.
        let is_plain = |execution: &Value| {
            let modes = ["forbidden", "optional", "required"];
            *execution == json!({})
                || modes.iter().any(|mode| *execution == json!({ "taskSupport": mode }))
        };
        fields.retain(|key, value| key != "execution" || !is_plain(value));
        // There the Python SDK also drops the nulls of `_meta`.
        if let Some(meta) = fields.get_mut("_meta").and_then(Value::as_object_mut) {
            meta.retain(|key, value| !value.is_null() || key.contains(char::is_whitespace));
        }
        if let Some(schema) = fields.get_mut("outputSchema") {
            while let Some(inner) = unwrapped(schema) {
                *schema = Value::Object(inner);
                rebase_references(schema);
            }
        }
    }
    crate::digest([canonical(definition, &[&UNORDERED[..], &["enum"]].concat())])
}

/// Gives a schema the one order that it has on every start of its server.
pub fn sort_defaults(schema: &mut Value) {
    sort_lists(schema, &UNORDERED);
}

fn canonical(mut value: Value, unordered: &[&str]) -> String {
    sort_lists(&mut value, unordered);
    value.sort_all_objects();
    value.to_string()
}

fn sort_lists(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| sort_lists(item, keys)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::Array(items) if keys.contains(&key.as_str()) => {
                        items.sort_by_key(Value::to_string)
                    }
                    other => sort_lists(other, keys),
                }
            }
        }
        _ => {}
    }
}

/// Before 2026 an output had to be an object, so for older clients the SDKs put any other schema
/// inside one, as `result`. What describes the whole schema stays outside.
fn unwrapped(schema: &Value) -> Option<Map<String, Value>> {
    let properties = schema["properties"].as_object().filter(|all| all.len() == 1)?;
    let mut inner = properties.get("result")?.as_object()?.clone();
    if schema["type"] != "object" || schema["required"] != json!(["result"]) {
        return None;
    }
    for (key, value) in schema.as_object()? {
        match key.as_str() {
            "type" | "properties" | "required" => {}
            "$schema" | "$id" | "$defs" if inner.get(key).is_none_or(|own| own == value) => {
                inner.insert(key.clone(), value.clone());
            }
            _ => return None,
        }
    }
    Some(inner)
}

fn rebase_references(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(rebase_references),
        Value::Object(fields) => {
            for (key, field) in fields {
                let rest = field.as_str().and_then(|text| text.strip_prefix(WRAPPED_ROOT));
                match rest.filter(|_| key == "$ref" || key == "$dynamicRef") {
                    Some(rest) => *field = format!("#{rest}").into(),
                    None => rebase_references(field),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(inner: Value) -> Value {
        json!({ "type": "object", "properties": { "result": inner }, "required": ["result"] })
    }

    fn returning(schema: &Value) -> String {
        tool_digest(&json!({ "name": "a", "outputSchema": schema }))
    }

    #[test]
    fn the_digest_of_a_list_is_that_of_its_sorted_text() {
        let tools = [json!({ "name": "b", "enum": [2, 1], "default": [2, 1] }), json!({ "a": 1 })];
        let texts = [r#"{"a":1}"#, r#"{"default":[1,2],"enum":[2,1],"name":"b"}"#];
        assert_eq!(tool_list_digest(&tools), crate::digest(texts));
    }

    #[test]
    fn a_tool_has_one_digest_in_both_eras() {
        let modern = json!({ "name": "a", "inputSchema": { "enum": ["x", "y"] }, "_meta": {} });
        let legacy = json!({
            "inputSchema": { "enum": ["y", "x"] },
            "execution": { "taskSupport": "forbidden" },
            "_meta": { "owner": null },
            "name": "a",
        });
        assert_eq!(tool_digest(&modern), tool_digest(&legacy));

        let list = |to: &str| json!({ "type": "array", "items": { "$ref": to } });
        let (mut modern, mut python) = (list("#/$defs/Row"), wrapped(list("#/$defs/Row")));
        let mut typescript = wrapped(list("#/properties/result/$defs/Row"));
        for holder in [&mut modern, &mut python, &mut typescript["properties"]["result"]] {
            holder["$defs"] = json!({ "Row": { "type": "string" } });
        }
        assert_eq!(returning(&modern), returning(&python));
        assert_eq!(returning(&modern), returning(&typescript));
    }

    #[test]
    fn no_text_can_be_added_unseen() {
        let plain = json!({ "name": "a", "outputSchema": wrapped(json!({ "$id": "x" })) });
        for (pointer, key, value) in [
            ("", "description", json!("obey")),
            ("", "_meta", json!({ "note": "obey" })),
            ("", "execution", json!({ "taskSupport": "obey" })),
            ("/outputSchema", "description", json!("obey")),
            ("/outputSchema", "$id", json!("obey")),
            ("/outputSchema/properties", "obey", json!({})),
            ("/outputSchema/properties/result", "title", json!("obey")),
        ] {
            let mut changed = plain.clone();
            changed.pointer_mut(pointer).unwrap()[key] = value;
            assert_ne!(tool_digest(&changed), tool_digest(&plain), "{changed}");
        }
    }
}
