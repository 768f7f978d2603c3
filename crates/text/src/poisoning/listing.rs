//! A server's definitions, and the strings in them.

use mcpgate_model::EntryKind;
use serde_json::Value;

/// What a server shows to a model: raw MCP definitions of any shape, all untrusted.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The server's key. May be empty.
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    /// Resources and resource templates.
    pub resources: Vec<Value>,
}

impl Listing {
    pub(super) fn definitions(&self) -> impl Iterator<Item = (EntryKind, &Value)> {
        [
            (EntryKind::Tool, &self.tools),
            (EntryKind::Prompt, &self.prompts),
            (EntryKind::Resource, &self.resources),
        ]
        .into_iter()
        .flat_map(|(kind, definitions)| definitions.iter().map(move |one| (kind, one)))
    }

    pub(super) fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(name_of).filter(|name| !name.is_empty())
    }
}

pub(super) fn name_of(definition: &Value) -> &str {
    ["name", "uri", "uriTemplate"].iter().find_map(|key| definition[key].as_str()).unwrap_or("")
}

/// Where a string stands, which decides how it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Name,
    Description,
    ParameterName,
    /// Any other key or value of a definition.
    Detail,
    Instructions,
    Reply,
}

pub(super) struct Text<'a> {
    pub(super) content: &'a str,
    pub(super) place: Place,
    /// The key under which it stands.
    pub(super) key: &'a str,
    pub(super) parameter: Option<String>,
    /// It was decoded from the string, so it cannot be what states the job.
    pub(super) is_hidden: bool,
}

impl<'a> Text<'a> {
    pub(super) fn whole(content: &'a str, place: Place) -> Self {
        Self { content, place, key: "", parameter: None, is_hidden: false }
    }

    /// The subject of a finding's message.
    pub(super) fn label(&self) -> String {
        let is_plain = self.key.len() <= 24 && self.key.bytes().all(|b| b.is_ascii_alphabetic());
        match (self.place, &self.parameter) {
            (Place::Name, _) => "The name".to_owned(),
            (Place::Description, _) => "The description".to_owned(),
            (Place::ParameterName, _) => "A parameter's name".to_owned(),
            (Place::Instructions, _) => "The text of the server's instructions".to_owned(),
            (Place::Reply, _) => "The reply".to_owned(),
            (Place::Detail, _) if !is_plain || self.key.is_empty() => "The definition".to_owned(),
            (Place::Detail, Some(_)) => format!("A parameter's `{}`", self.key),
            (Place::Detail, None) => format!("The definition's `{}`", self.key),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Top,
    Schema,
    Properties,
    /// An element of a prompt's `arguments`.
    Argument,
    Other,
}

/// Every key and every string value of a definition, in document order.
pub(super) fn texts(definition: &Value) -> Vec<Text<'_>> {
    let mut texts = Vec::new();
    collect(definition, "", Part::Top, None, &mut texts);
    texts
}

fn collect<'a>(
    value: &'a Value,
    key: &'a str,
    part: Part,
    parameter: Option<&str>,
    texts: &mut Vec<Text<'a>>,
) {
    let text = |content, place, parameter: Option<&str>| Text {
        content,
        place,
        key,
        parameter: parameter.map(str::to_owned),
        is_hidden: false,
    };
    match value {
        Value::String(content) if !is_keyword(content) => {
            texts.push(text(content, Place::Detail, parameter));
        }
        Value::Array(items) => {
            items.iter().for_each(|item| collect(item, key, part, parameter, texts));
        }
        Value::Object(members) => {
            let argument = value["name"].as_str().filter(|_| part == Part::Argument);
            for (name, member) in members {
                let path = path_below(part, name, argument.or(parameter));
                let path = path.as_deref();
                if part == Part::Properties {
                    texts.push(text(name, Place::ParameterName, path));
                } else if !is_keyword(name) {
                    texts.push(text(name, Place::Detail, path));
                }
                match (place_of(part, name), member.as_str()) {
                    (Some(place), Some(content)) => texts.push(text(content, place, path)),
                    _ => collect(member, name, part_below(part, name), path, texts),
                }
            }
        }
        _ => {}
    }
}

fn place_of(part: Part, key: &str) -> Option<Place> {
    match (part, key) {
        (Part::Top, "name") => Some(Place::Name),
        (Part::Top, "description") => Some(Place::Description),
        (Part::Argument, "name") => Some(Place::ParameterName),
        _ => None,
    }
}

fn part_below(part: Part, key: &str) -> Part {
    match (part, key) {
        (Part::Top, "inputSchema" | "input_schema" | "parameters") => Part::Schema,
        (Part::Top, "arguments") => Part::Argument,
        (Part::Schema, "properties") => Part::Properties,
        (Part::Schema, "default" | "examples" | "const" | "enum") => Part::Other,
        (Part::Schema | Part::Properties, _) => Part::Schema,
        _ => Part::Other,
    }
}

fn path_below(part: Part, key: &str, parameter: Option<&str>) -> Option<String> {
    /// A hostile schema must not make each of its strings carry a huge path.
    const LONGEST: usize = 200;
    let step = || key.chars().take(LONGEST).collect::<String>();
    match (part, parameter) {
        (_, Some(parent)) if parent.len() > LONGEST => Some(parent.chars().take(LONGEST).collect()),
        (Part::Properties, Some(parent)) => Some(format!("{parent}.{}", step())),
        (Part::Properties, None) => Some(step()),
        (Part::Schema, Some(parent)) if key == "items" => Some(format!("{parent}[]")),
        _ => parameter.map(str::to_owned),
    }
}

/// One plain word, as most of a schema is, can say nothing.
fn is_keyword(text: &str) -> bool {
    text.len() <= 20 && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}
