//! The headers in which a modern request repeats parts of its body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::refusal::MODERN_VERSION;

/// `tool` is the definition of the tool that is called, or null.
pub fn mirror(method: &str, params: &Value, tool: &Value) -> Vec<(String, String)> {
    let mut headers = vec![
        ("mcp-protocol-version".to_owned(), MODERN_VERSION.to_owned()),
        ("mcp-method".to_owned(), method.to_owned()),
    ];
    if let Some(name) = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
        headers.push(("mcp-name".to_owned(), encode(name)));
    }
    mirror_arguments(&tool["inputSchema"], &params["arguments"], &mut headers);
    headers
}

fn mirror_arguments(schema: &Value, arguments: &Value, headers: &mut Vec<(String, String)>) {
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let property = &schema["properties"][name];
        match (property["x-mcp-header"].as_str(), value) {
            (_, Value::Object(_)) => mirror_arguments(property, value, headers),
            (None, _) | (_, Value::Null | Value::Array(_)) => {}
            (Some(header), value) => {
                let text = value.as_str().map_or_else(|| value.to_string(), encode);
                headers.push((format!("mcp-param-{header}"), text));
            }
        }
    }
}

fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && value.trim() == value;
    let looks_encoded = value.starts_with("=?base64?") && value.ends_with("?=");
    if is_plain && !looks_encoded {
        value.to_owned()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(value))
    }
}
