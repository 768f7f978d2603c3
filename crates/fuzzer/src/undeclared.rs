//! Some servers publish an empty schema and still insist on parameters, often because a schema
//! library changed under them. Their errors, and their source, say what those parameters are.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

/// Errors that name one missing parameter in prose. The first group that matches is its path.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"received undefined\s+(?:→ )?at ([\w.]+)",
        r"(?m)^([\w.]+)\n\s+Field required",
        r"'(\w+)' is a required property",
        r#"(?i)missing (?:required )?(?:parameter|argument|field|property):? ['"`]?(\w+)"#,
        r#"(?i)\b['"`]?(\w+)['"`]? (?:parameter |argument )?is required"#,
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

pub(crate) fn is_blank(schema: &Value) -> bool {
    schema["properties"].as_object().is_none_or(|properties| properties.is_empty())
        && ["$ref", "anyOf", "oneOf", "allOf"].iter().all(|key| schema[key].is_null())
}

/// Adds an optional string at a path such as `target.name` or `files[]`.
pub(crate) fn add_parameter(schema: &mut Value, parameter: &str) {
    let parameter = parameter.replace("[]", ".0");
    let steps =
        parameter.split('.').map(|step| step.parse::<u64>().map_or(step.into(), Value::from));
    describe(schema, &steps.collect::<Vec<_>>(), json!({ "type": "string" }), false);
}

/// Adds what the error says about the parameters, and tells whether that was anything new.
pub(crate) fn learn(schema: &mut Value, error: &str) -> bool {
    let before = schema.clone();
    let json = error.find('[').map(|start| serde_json::Deserializer::from_str(&error[start..]));
    let issues =
        json.and_then(|json| json.into_iter::<Vec<Value>>().next()?.ok()).unwrap_or_default();
    // zod's issues also give the type.
    for issue in &issues {
        let choices =
            [&issue["values"], &issue["options"]].into_iter().find(|list| list.is_array());
        let leaf = match (choices, issue["expected"].as_str()) {
            (Some(choices), _) => json!({ "enum": choices }),
            (None, Some("array")) => json!({ "type": "array", "items": { "type": "string" } }),
            (None, Some(kind @ ("object" | "number" | "boolean" | "string"))) => {
                json!({ "type": kind })
            }
            _ => continue,
        };
        describe(schema, issue["path"].as_array().map_or(&[], Vec::as_slice), leaf, true);
    }
    for found in MISSING.captures_iter(error).filter(|_| issues.is_empty()) {
        let path = found.iter().skip(1).flatten().next().map_or("", |path| path.as_str());
        let steps: Vec<_> = path.split('.').map(Value::from).collect();
        describe(schema, &steps, json!({ "type": "string" }), true);
    }
    *schema != before
}

fn describe(schema: &mut Value, path: &[Value], leaf: Value, is_required: bool) {
    const MAX_DEPTH: usize = 8;
    if path.is_empty() || path.len() > MAX_DEPTH {
        return;
    }
    let mut node = schema;
    for step in path {
        let kind = if step.is_string() { "object" } else { "array" };
        if node["type"] != kind {
            *node = json!({ "type": kind });
        }
        let Some(name) = step.as_str() else {
            node = &mut node["items"];
            continue;
        };
        let mut required = node["required"].as_array().cloned().unwrap_or_default();
        if is_required && !required.contains(step) {
            required.push(step.clone());
            node["required"] = required.into();
        }
        if !node["properties"].is_object() {
            node["properties"] = json!({});
        }
        node = &mut node["properties"][name];
    }
    if node.is_null() || is_required && node["type"] != leaf["type"] {
        *node = leaf;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_parameters_are_learned_one_error_at_a_time() {
        let mut schema = json!({ "$schema": "draft-07" });
        assert!(is_blank(&schema));
        for issue in [
            json!({ "expected": "array", "path": ["edits"] }),
            json!({ "expected": "object", "path": ["edits", 0] }),
            json!({ "expected": "number", "path": ["edits", 0, "line"] }),
        ] {
            assert!(learn(&mut schema, &format!("Invalid arguments: [{issue:#}]")));
        }
        assert_eq!(
            schema["properties"]["edits"]["items"]["properties"]["line"],
            json!({ "type": "number" })
        );
        assert!(learn(&mut schema, "Error: Missing required parameter: path"));
        assert!(!learn(&mut schema, "Error: Missing required parameter: path"));
        assert_eq!(schema["required"], json!(["edits", "path"]));
    }
}
