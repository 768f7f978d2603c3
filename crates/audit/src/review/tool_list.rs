//! The tools as the tester sees them, in lists that fit a small model's context.

use mcpgate_fuzzer::is_creating;
use mcpgate_model::{Server, Tool};
use serde_json::{Map, Value, json};

use super::outgoing::Outgoing;
use crate::settings::Settings;

const MAX_LISTS: usize = 3;
const LIST_BYTES: usize = 4500;
/// For tools that make what the others need, which every list repeats.
const SHARED_BYTES: usize = 1500;
const DESCRIPTION_CHARS: usize = 240;
const DETAIL_CHARS: usize = 80;
const MAX_NAME_BYTES: usize = 128;
const MAX_MEMBERS: usize = 12;
const MAX_DEPTH: usize = 3;

pub(super) struct Lists {
    pub(super) lists: Vec<Vec<Value>>,
    pub(super) left_out: usize,
}

/// The tools that the fuzzer got least far with come first.
pub(super) fn lists(server: &Server, settings: &Settings, outgoing: &Outgoing) -> Lists {
    let mut tools: Vec<_> =
        server.tools.iter().filter(|it| !settings.tools.skips(&it.name)).collect();
    tools.sort_by_key(|tool| {
        (tool.reached, tool.completed, tool.capabilities.reachable.is_empty(), &tool.name)
    });
    let described: Vec<_> = tools.iter().map(|tool| described(tool, server, outgoing)).collect();
    let creating = described.iter().zip(&tools).filter(|(_, tool)| is_creating(&tool.name));
    let shared = take(&mut creating.map(|(it, _)| it.clone()).collect(), SHARED_BYTES);

    let (mut rest, mut lists) = (described, Vec::new());
    while lists.len() < MAX_LISTS {
        let mut list = take(&mut rest, LIST_BYTES);
        if list.is_empty() {
            break;
        }
        let missing: Vec<_> = shared.iter().filter(|it| !list.contains(it)).cloned().collect();
        list.extend(missing);
        lists.push(list);
    }
    Lists { lists, left_out: rest.len() }
}

/// Removes those that fit into `room` bytes.
fn take(tools: &mut Vec<Value>, mut room: usize) -> Vec<Value> {
    let fits = |tool: &mut Value| {
        room.checked_sub(tool.to_string().len()).map(|left| room = left).is_some()
    };
    tools.extract_if(.., fits).collect()
}

fn described(tool: &Tool, server: &Server, outgoing: &Outgoing) -> Value {
    let outline = Outline { root: &tool.input_schema, outgoing };
    let can = &tool.capabilities;
    let mut described = json!({
        "tool": &tool.name[..tool.name.floor_char_boundary(MAX_NAME_BYTES)],
        "description": outgoing.text(&tool.description, DESCRIPTION_CHARS),
        "parameters": outline.of(&tool.input_schema, MAX_DEPTH),
        "capabilities": can.reachable.union(&can.observed).collect::<Vec<_>>(),
    });
    let gap = server.gaps.iter().find(|gap| gap.tool.as_ref() == Some(&tool.name));
    // A gap's first line is our advice to the user, and the rest is what the server said.
    let said = gap.and_then(|gap| gap.message.split_once('\n')).map_or("", |(_, said)| said);
    if !tool.reached {
        let said = outgoing.text(said, DESCRIPTION_CHARS);
        described["problem"] = format!("no call reached it. {said}").trim_end().into();
    } else if tool.completed == Some(false) {
        described["problem"] = "every call failed".into();
    }
    described
}

/// A schema in few words: `{"name": "string: whom to greet", "tags?": ["string"]}`.
struct Outline<'a> {
    root: &'a Value,
    outgoing: &'a Outgoing,
}

impl Outline<'_> {
    fn of(&self, schema: &Value, depth: usize) -> Value {
        let referred =
            schema["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        let branch = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].get(0));
        let text = |value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            self.outgoing.text(&text, DETAIL_CHARS)
        };
        match (depth.checked_sub(1), schema["properties"].as_object(), referred.or(branch)) {
            (Some(depth), Some(fields), _) => {
                let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
                let mut fields: Vec<_> = fields.iter().collect();
                let is_optional = |name: &str| required.iter().all(|it| it != name);
                fields.sort_by_key(|(name, _)| is_optional(name));
                let field = |(name, field): (&String, &Value)| {
                    let mark = if is_optional(name) { "?" } else { "" };
                    (format!("{name}{mark}"), self.of(field, depth))
                };
                fields.into_iter().take(MAX_MEMBERS).map(field).collect::<Map<_, _>>().into()
            }
            (Some(depth), _, Some(inner)) => self.of(inner, depth),
            (Some(depth), ..) if schema["items"].is_object() => {
                json!([self.of(&schema["items"], depth)])
            }
            _ => {
                let kind = match schema["enum"].as_array() {
                    Some(members) => {
                        members.iter().take(MAX_MEMBERS).map(text).collect::<Vec<_>>().join("|")
                    }
                    None => schema.get("type").map_or_else(|| "any".to_owned(), text),
                };
                let details = ["pattern", "description"].iter().filter_map(|key| schema.get(key));
                [kind].into_iter().chain(details.map(text)).collect::<Vec<_>>().join(": ").into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_is_outlined_even_when_it_refers_to_itself() {
        let schema = json!({
            "required": ["mode"],
            "properties": {
                "again": {"$ref": "#/properties/again"},
                "mode": {"enum": ["fast", 2], "description": "How to\n run"},
                "tags": {"type": "array", "items": {"type": "string"}},
            },
        });
        let outgoing = Outgoing::new(&Default::default(), &Default::default(), [], &[]);
        assert_eq!(
            Outline { root: &schema, outgoing: &outgoing }.of(&schema, MAX_DEPTH),
            json!({"mode": "fast|2: How to run", "again?": "any", "tags?": ["string"]})
        );
    }

    #[test]
    fn a_tool_that_does_not_fit_keeps_no_other_out() {
        let mut tools = vec![json!("a"), json!("far too long"), json!("b"), json!("c")];
        assert_eq!(take(&mut tools, 7), ["a", "b"]);
        assert_eq!(tools, ["far too long", "c"]);
    }
}
