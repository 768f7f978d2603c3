//! Mends a reply by what the client said of it.

use mcpgate_sandbox::plausible::XML;
use serde_json::{Value, json};

use super::instance::{Guess, named};
use crate::replies::merged;
use crate::signs::SIGNS;

const MAX_READ_BYTES: usize = 64 << 10;
/// A reply grows with each mending.
const MAX_BODY_BYTES: usize = 128 << 10;
const MAX_STEPS: usize = 12;

/// A place in the reply, and the schema of what belongs there. A number is an item of a list.
struct Demand {
    path: Vec<Value>,
    schema: Value,
}

/// Replies to try next, likeliest first.
pub(super) fn mended(body: &Value, error: &str) -> Vec<Value> {
    let error = &error[..error.floor_char_boundary(MAX_READ_BYTES)];
    let demands: Vec<_> = [listed_issues, validation_lines, joined_issues]
        .iter()
        .map(|read| read(error))
        .find(|it| !it.is_empty())
        .unwrap_or_default();
    let meet = |value: &mut Value| demands.iter().for_each(|demand| demand.meet(value));
    let mut bodies = Vec::from_iter(SIGNS.wants_xml.is_match(error).then(|| XML.into()));
    if !demands.is_empty() {
        let mut whole = body.clone();
        meet(&mut whole);
        // The validator may have been given only a part of the reply.
        bodies.extend([whole, in_each_object(body, &meet)]);
    }
    for row in SIGNS.reply_complaints.iter().filter(|_| demands.is_empty()) {
        let Some(name) = row.error.captures(error).map(|it| it.get(1).map_or("", |it| it.as_str()))
        else {
            continue;
        };
        for kind in &row.kinds {
            let schema = if kind == "any" { json!({}) } else { of_kind(kind) };
            let demand =
                Demand { path: Vec::from_iter((!name.is_empty()).then(|| name.into())), schema };
            let meet = |value: &mut Value| demand.meet(value);
            let mut whole = body.clone();
            meet(&mut whole);
            bodies.push(if name.is_empty() { whole } else { in_each_object(body, &meet) });
        }
    }
    bodies.retain(|body| body.to_string().len() <= MAX_BODY_BYTES);
    bodies
}

fn in_each_object(value: &Value, change: &impl Fn(&mut Value)) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| in_each_object(item, change)).collect(),
        Value::Object(fields) => {
            let mut object =
                fields.iter().map(|(name, it)| (name, in_each_object(it, change))).collect();
            change(&mut object);
            object
        }
        other => other.clone(),
    }
}

impl Demand {
    fn meet(&self, mut value: &mut Value) {
        for step in self.path.iter().take(MAX_STEPS) {
            value = match step.as_str() {
                Some(name) => {
                    if !value.is_object() {
                        *value = value
                            .get(0)
                            .filter(|it| it.is_object())
                            .map_or(json!({}), Value::clone);
                    }
                    &mut value[name]
                }
                None => {
                    if value.get(0).is_none() {
                        *value = json!([value.is_object().then(|| value.take())]);
                    }
                    &mut value[0]
                }
            };
        }
        let name = self.path.iter().rev().find_map(Value::as_str).unwrap_or_default();
        *value = match (value.take(), named(name, &self.schema, Guess::First)) {
            (old @ Value::Object(_), Value::Array(_)) => json!([old]),
            (Value::Array(mut old), new @ Value::Object(_)) => {
                merged(old.pop().unwrap_or_default(), new)
            }
            (_, Value::Null) if self.schema["type"] == "string" => "".into(),
            (old, new) => merged(old, new),
        };
    }
}

/// For a validator's word for a type.
fn of_kind(word: &str) -> Value {
    let has = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
    let item = json!({ "properties": { "id": {}, "name": {} } });
    match () {
        () if has(&["array", "list", "tuple"]) => json!({ "type": "array", "items": item }),
        () if has(&["object", "dict", "model", "record"]) => item,
        () if has(&["number", "int", "float"]) => json!({ "type": "number" }),
        () if has(&["bool"]) => json!({ "type": "boolean" }),
        () if has(&["datetime"]) => json!({ "type": "string", "format": "date-time" }),
        () if has(&["url"]) => json!({ "type": "string", "format": "uri" }),
        () if has(&["uuid", "email", "date"]) => {
            json!({ "type": "string", "format": word.split('_').next() })
        }
        () if has(&["str"]) => json!({ "type": "string" }),
        () => json!({}),
    }
}

/// A JSON list of issues, each with its `path`, as Zod and its like print it.
fn listed_issues(error: &str) -> Vec<Demand> {
    let starts = regex::regex!(r"\[\s*\{").find_iter(error).take(4);
    let mut lists = starts.filter_map(|start| {
        serde_json::Deserializer::from_str(&error[start.start()..])
            .into_iter::<Vec<Value>>()
            .next()?
            .ok()
    });
    lists.next().iter().flatten().flat_map(|issue| demands_of(issue, &[])).collect()
}

fn demands_of(issue: &Value, outer: &[Value]) -> Vec<Demand> {
    let Some(own) = issue["path"].as_array() else { return Vec::new() };
    let path = [outer, own].concat();
    // Of a union, the first branch is taken. One version's inner paths are whole, and the other's are not.
    let branches = [(&issue["unionErrors"][0]["issues"], outer), (&issue["errors"][0], &path[..])];
    if let Some((inner, outer)) =
        branches.into_iter().find_map(|(it, outer)| Some((it.as_array()?, outer)))
    {
        return inner.iter().flat_map(|issue| demands_of(issue, outer)).collect();
    }
    let said = ["validation", "format", "expected"].into_iter().find_map(|key| issue[key].as_str());
    let quoted = crate::values::quoted(said.unwrap_or_default());
    let schema = match issue["options"].as_array().or(issue["values"].as_array()) {
        Some(options) => json!({ "enum": options }),
        None if issue["code"] == "invalid_literal" => json!({ "enum": [issue["expected"]] }),
        None if !quoted.is_empty() => json!({ "enum": quoted }),
        None => of_kind(said.unwrap_or_default()),
    };
    vec![Demand { path, schema }]
}

/// A dotted path on one line and its fault on the next, as Pydantic prints it.
fn validation_lines(error: &str) -> Vec<Demand> {
    let lines = regex::regex!(r"(?m)^([\w.@$-]+)\n +(.*?) \[type=(\w+)");
    let demand = |found: regex::Captures| {
        let schema = match &found[3] {
            "enum" | "literal_error" => json!({ "enum": crate::values::quoted(&found[2]) }),
            kind => of_kind(kind),
        };
        Demand { path: steps(&found[1]), schema }
    };
    lines.captures_iter(error).map(demand).collect()
}

/// Issues that a server has joined into one line, each as `path: fault`.
fn joined_issues(error: &str) -> Vec<Demand> {
    let issues =
        regex::regex!(r"([\w.]*): (?:Required|(?:Invalid input: e|E)xpected (\w+), received)");
    let demand = |found: regex::Captures| Demand {
        path: steps(&found[1]),
        schema: of_kind(found.get(2).map_or("", |it| it.as_str())),
    };
    issues.captures_iter(error).map(demand).collect()
}

fn steps(path: &str) -> Vec<Value> {
    let step = |it: &str| it.parse::<u64>().map_or(it.into(), Value::from);
    path.split('.').filter(|it| !it.is_empty()).map(step).collect()
}
