use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use crate::session::Response;

/// The answer to a tool call, a prompt or a resource read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// Either `isError` or a JSON-RPC error.
    pub is_error: bool,
    /// The code of a JSON-RPC error.
    pub code: Option<i64>,
    /// Everything readable, a part to a line: text, resources, decoded blobs and structured
    /// content, or the error's message and data.
    pub text: String,
    /// The `result` or the `error`, as sent.
    pub raw: Value,
}

impl Reply {
    pub(crate) fn new(response: Response) -> Self {
        match response {
            Ok(raw) => {
                let is_error = raw["isError"] == true;
                Self { is_error, code: None, text: result_text(&raw), raw }
            }
            Err(refusal) => {
                let mut parts = vec![refusal.message()];
                push_value(&refusal.0["data"], &mut parts);
                let code = Some(refusal.code());
                Self { is_error: true, code, text: parts.join("\n"), raw: refusal.0 }
            }
        }
    }
}

fn result_text(result: &Value) -> String {
    let mut parts = Vec::new();
    let keys = ["content", "contents", "messages", "structuredContent"];
    if keys.iter().all(|key| result.get(key).is_none()) {
        // Not the shape that the protocol asks for, but whatever it holds did reach the client.
        push_value(result, &mut parts);
    }
    for key in &keys[..3] {
        push_content(&result[key], &mut parts);
    }
    let structured = &result["structuredContent"];
    if !repeats(structured, &parts) {
        push_value(structured, &mut parts);
    }
    parts.join("\n")
}

/// SDKs send a tool's value twice: as text, and as structured content, wrapped if it is no object.
fn repeats(structured: &Value, parts: &[String]) -> bool {
    let only_field = structured.as_object().filter(|fields| fields.len() == 1);
    let wrapped = only_field.and_then(|fields| fields.values().next()?.as_str());
    parts.iter().any(|part| {
        wrapped == Some(part)
            || (structured.is_object()
                && serde_json::from_str::<Value>(part).is_ok_and(|value| value == *structured))
    })
}

fn push_value(value: &Value, parts: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::String(text) if text.is_empty() => {}
        Value::String(text) => parts.push(text.clone()),
        value => parts.push(value.to_string()),
    }
}

fn push_content(content: &Value, parts: &mut Vec<String>) {
    match content {
        Value::Array(blocks) => blocks.iter().for_each(|block| push_content(block, parts)),
        Value::Object(_) => {
            push_value(&content["text"], parts);
            if let Some(encoded) = content["blob"].as_str().or(content["data"].as_str()) {
                parts.push(decode_blob(encoded));
            }
            if content["type"] == "resource_link" {
                push_value(&content["uri"], parts);
            }
            push_content(&content["resource"], parts);
            push_content(&content["content"], parts);
        }
        text => push_value(text, parts),
    }
}

fn decode_blob(encoded: &str) -> String {
    let standard = encoded.bytes().filter_map(|byte| match byte {
        b'=' | b'\r' | b'\n' => None,
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        byte => Some(byte),
    });
    match STANDARD_NO_PAD.decode(standard.collect::<Vec<_>>()) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => encoded.to_owned(),
    }
}
