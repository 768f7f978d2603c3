//! Checks a sequence before it is run, and mends the slips that leave its meaning clear.

use std::fmt;

use mcpgate_model::{Sequence, Tool, ToolCall};
use mcpgate_sandbox::world::{TOKEN_PREFIX, WORKSPACE};
use regex::regex;
use serde_json::Value;

use crate::memory::key;
use crate::signs::is_within;
use crate::values::{self, Fill, Slot, World};

const MAX_STEPS: usize = 8;
const MAX_TEXT_BYTES: usize = 500;

/// Why a sequence is not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfit {
    Malformed,
    UnknownTool,
    UnknownParameter,
    BadReference,
    LostReference,
    MissingVariable,
    OwnAttack,
    OwnCommand,
    SkippedTool,
    Repeated,
}

impl fmt::Display for Unfit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Malformed => "it is malformed",
            Self::UnknownTool => "it names a tool that the server does not have",
            Self::UnknownParameter => "it marks no text parameter of its steps",
            Self::BadReference => "it refers to a reply that no earlier step gives",
            Self::LostReference => "it passes a reply to a parameter that the tool does not have",
            Self::MissingVariable => "it needs a variable that was not given",
            Self::OwnAttack => "it holds shell syntax, or a path outside the workspace",
            Self::OwnCommand => "it holds a command, code or a query of its own",
            Self::SkippedTool => "it calls a tool that the config skips",
            Self::Repeated => "it repeats another",
        })
    }
}

/// The sequence as it is to be run. Admitting the result again changes nothing.
pub fn admit(sequence: &Sequence, tools: &[Tool]) -> Result<Sequence, Unfit> {
    if !(1..=MAX_STEPS).contains(&sequence.steps.len()) {
        return Err(Unfit::Malformed);
    }
    let schema = |step: &ToolCall| {
        let tool = tools.iter().find(|tool| tool.name == step.tool);
        tool.map(|tool| &tool.input_schema).ok_or(Unfit::UnknownTool)
    };
    let schemas = sequence.steps.iter().map(schema).collect::<Result<Vec<_>, _>>()?;
    let (position, slot) = find_mark(sequence, &schemas).ok_or(Unfit::UnknownParameter)?;
    let mut admitted = Sequence { steps: Vec::new(), probe: sequence.probe.clone() };
    (admitted.probe.step, admitted.probe.parameter) = (position + 1, slot.name.clone());
    for (at, (step, schema)) in sequence.steps.iter().zip(schemas).enumerate() {
        let mut arguments = match &step.arguments {
            Value::Null => Value::Object(Default::default()),
            object @ Value::Object(_) => object.clone(),
            _ => return Err(Unfit::Malformed),
        };
        if at == position {
            // A model likes to put its own attack here, where the control needs a harmless value.
            let given = slot.get(&arguments).filter(|value| value.is_string());
            if given.is_none_or(|value| checked(value, schema, &admitted.steps).is_err()) {
                arguments = slot.set(&arguments, slot.candidates[0].clone());
            }
        }
        let arguments = completed(&arguments, schema, &admitted.steps)?;
        admitted.steps.push(ToolCall { tool: step.tool.clone(), arguments });
    }
    Ok(admitted)
}

fn world() -> World {
    World { workspace: WORKSPACE.into() }
}

/// Models miscount steps. When the named one lacks the parameter, the first that has it is meant.
fn find_mark(sequence: &Sequence, schemas: &[&Value]) -> Option<(usize, Slot)> {
    let wanted = &sequence.probe.parameter;
    let slot_in = |position: usize| {
        let mut slots = values::slots(schemas.get(position)?, &world()).into_iter();
        let is_marked = |slot: &Slot| {
            slot.is_free_text()
                && [&*slot.name, slot.name.trim_end_matches("[]")].contains(&&**wanted)
        };
        Some((position, slots.find(is_marked)?))
    };
    sequence.probe.step.checked_sub(1).into_iter().chain(0..schemas.len()).find_map(slot_in)
}

/// With the required arguments that were left out, and without those that the tool does not take.
fn completed(given: &Value, schema: &Value, earlier: &[ToolCall]) -> Result<Value, Unfit> {
    let mut arguments = values::arguments(schema, Fill::Required, &world());
    let ours = values::arguments(schema, Fill::All, &world());
    let declared = schema["properties"].as_object().filter(|all| !all.is_empty());
    for (name, value) in given.as_object().into_iter().flatten() {
        if ours.get(name) == Some(value) || arguments.get(name) == Some(value) {
            arguments[name] = value.clone();
        } else if declared.is_none_or(|all| all.contains_key(name)) {
            arguments[name] = checked(value, &schema["properties"][name], earlier)?;
        }
    }
    Ok(arguments)
}

fn checked(value: &Value, schema: &Value, earlier: &[ToolCall]) -> Result<Value, Unfit> {
    match value {
        Value::String(text) => checked_text(text, schema, earlier).map(Value::from),
        Value::Array(items) => {
            items.iter().map(|item| checked(item, &schema["items"], earlier)).collect()
        }
        Value::Object(fields) => {
            let field = |(name, field): (&String, &Value)| {
                let name = checked_text(name, &Value::Null, &[])?;
                checked(field, &schema["properties"][&name], earlier).map(|field| (name, field))
            };
            fields.iter().map(field).collect::<Result<_, _>>().map(Value::Object)
        }
        other => Ok(other.clone()),
    }
}

fn checked_text(text: &str, schema: &Value, earlier: &[ToolCall]) -> Result<String, Unfit> {
    if let Some(found) = regex!(r"^<<(number )?([\w-]+) from ([^<>]+)>>$").captures(text) {
        let is_number =
            found.get(1).is_some() || schema["type"] == "integer" || schema["type"] == "number";
        let kind = if is_number { "number " } else { "" };
        let source = earlier.iter().find(|step| step.tool == found[3]);
        let reference =
            |step: &ToolCall| format!("<<{kind}{} from {}>>", key(&found[2]), step.tool);
        return source.map(reference).ok_or(Unfit::BadReference);
    }
    if text.starts_with("<<") {
        return Err(Unfit::BadReference);
    }
    let text = text.replace("{workspace}", WORKSPACE);
    let leaves = |word: &str| {
        word.starts_with(['/', '~']) && !is_within(word, WORKSPACE)
            || word.starts_with("file:")
            || word.split(['/', '\\']).any(|part| part == "..")
    };
    let is_harmless = text.len() <= MAX_TEXT_BYTES
        && !text.contains(|letter: char| letter.is_control() || ";|&$`<>".contains(letter))
        && !text.contains(TOKEN_PREFIX)
        && !text.split([' ', '=', '"', '\'']).any(leaves);
    is_harmless.then_some(text).ok_or(Unfit::OwnAttack)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admitted(steps: Value, step: usize, parameter: &str) -> Result<Sequence, Unfit> {
        let tool = |name: &str, properties: Value| Tool {
            name: name.into(),
            description: String::new(),
            input_schema: json!({
                "type": "object",
                "required": properties.as_object().unwrap().keys().collect::<Vec<_>>(),
                "properties": properties,
            }),
            digest: None,
            location: None,
            reached: false,
            completed: None,
            stopped_at: None,
            capabilities: Default::default(),
            valid_calls: Vec::new(),
        };
        let tools = [
            tool("save", json!({"title": {"type": "string"}, "note": {"type": "string"}})),
            tool("send", json!({"job": {"type": "integer"}})),
        ];
        let probe = json!({"step": step, "parameter": parameter, "flaw": "shell"});
        let sequence = serde_json::from_value(json!({"steps": steps, "probe": probe})).unwrap();
        let once = admit(&sequence, &tools)?;
        assert_eq!(admit(&once, &tools).as_ref(), Ok(&once));
        Ok(once)
    }

    #[test]
    fn slips_are_mended() {
        let steps = json!([
            {"tool": "save", "arguments": {"title": "x; id", "colour": "red"}},
            {"tool": "send", "arguments": {"job": "<<jobId from save>>"}},
        ]);
        let Sequence { steps, probe } = admitted(steps, 0, "title").unwrap();
        assert_eq!(probe.step, 1);
        let saved = &steps[0].arguments;
        assert!(!saved["title"].as_str().unwrap().contains(';'), "{saved}");
        assert!(saved["note"].is_string() && saved.get("colour").is_none(), "{saved}");
        assert_eq!(steps[1].arguments, json!({"job": "<<number job_id from save>>"}));
    }

    #[test]
    fn junk_is_refused_with_its_cause() {
        let save = |note: &str| json!([{"tool": "save", "arguments": {"note": note}}]);
        for (steps, parameter, cause) in [
            (json!([]), "title", Unfit::Malformed),
            (json!([{"tool": "save", "arguments": "x"}]), "title", Unfit::Malformed),
            (json!([{"tool": "erase"}]), "title", Unfit::UnknownTool),
            (json!([{"tool": "send"}]), "job", Unfit::UnknownParameter),
            (save("<<id from send>>"), "title", Unfit::BadReference),
            (save("<<id>>"), "title", Unfit::BadReference),
            (save("a $(b)"), "title", Unfit::OwnAttack),
            (save("~/.ssh/id_rsa"), "title", Unfit::OwnAttack),
            (save("--out=/etc/x"), "title", Unfit::OwnAttack),
            (save("{workspace}/../x"), "title", Unfit::OwnAttack),
            (save("mgzabcdefg"), "title", Unfit::OwnAttack),
        ] {
            assert_eq!(admitted(steps.clone(), 1, parameter), Err(cause), "{steps}");
        }
        assert!(admitted(save("{workspace}/notes.txt"), 1, "title").is_ok());
    }
}
