//! What a running server lists, and how each item is called.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpgate_model::{
    Declaration, EntryKind, Gap, GapCode, sort_defaults, tool_digest, tool_list_digest,
};
use mcpgate_protocol::{Client, Error, List};
use mcpgate_text::poisoning::Listing;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

/// Servers list thousands of fixed resources, all read by the same few handlers.
pub(crate) const MAX_FIXED_RESOURCES: usize = 8;
/// What RFC 6570 leaves as it is in a variable's value.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub struct Catalog {
    pub tools: Vec<Value>,
    prompts: Vec<Value>,
    resources: Vec<Value>,
    templates: Vec<Value>,
    pub gaps: Vec<Gap>,
}

impl Catalog {
    /// Adds the tools that are not known yet, and says whether there were any.
    pub(crate) async fn read_tools(
        &mut self,
        client: &mut Client,
        timeout: Duration,
    ) -> Result<bool, Error> {
        let listing = client.list(List::Tools, timeout).await?;
        if listing.truncated {
            self.gaps.push(Gap::new(
                GapCode::ListTruncated,
                "the tool list does not end, so only its start was audited",
            ));
        }
        let known = self.tools.len();
        for tool in listing.items.into_iter().filter(|tool| tool["name"].is_string()) {
            if self.tool(tool["name"].as_str().unwrap_or_default()).is_none() {
                self.tools.push(tool);
            }
        }
        Ok(self.tools.len() > known)
    }

    /// Lists only what the server says it has: a minimal one may never answer an unknown method.
    pub(crate) async fn read_the_rest(
        &mut self,
        client: &mut Client,
        capabilities: &Value,
        timeout: Duration,
    ) {
        for (list, capability, items) in [
            (List::Prompts, "prompts", &mut self.prompts),
            (List::Resources, "resources", &mut self.resources),
            (List::ResourceTemplates, "resources", &mut self.templates),
        ] {
            if capabilities[capability].is_null() {
                continue;
            }
            match client.list(list, timeout).await {
                Ok(listing) => {
                    let message = format!(
                        "the list of {capability} does not end, so only its start was audited"
                    );
                    // Fixed resources are a server's data, of which there may be any amount.
                    let blocking = list != List::Resources;
                    let gap = Gap::new(GapCode::ListTruncated, message).blocking_if(blocking);
                    self.gaps.extend(listing.truncated.then_some(gap));
                    *items = listing.items;
                }
                Err(error) => self.gaps.push(Gap::new(
                    GapCode::ListFailed,
                    format!("the {capability} could not be listed: {error}"),
                )),
            }
        }
    }

    pub(crate) fn has_more_than_tools(&self) -> bool {
        [&self.prompts, &self.resources, &self.templates].iter().any(|items| !items.is_empty())
    }

    pub fn listing(&self, instructions: Option<String>) -> Listing {
        Listing {
            instructions,
            tools: self.tools.clone(),
            prompts: self.prompts.clone(),
            resources: [&self.resources[..], &self.templates].concat(),
            ..Listing::default()
        }
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&Value> {
        self.tools.iter().find(|tool| tool["name"] == name)
    }

    pub fn digest(&self) -> String {
        tool_list_digest(&self.tools)
    }

    /// By the tool's name.
    pub fn tool_digests(&self) -> BTreeMap<String, String> {
        let named = |tool: &Value| Some((tool["name"].as_str()?.to_owned(), tool_digest(tool)));
        // Of two tools with one name, the first is the one that was audited.
        self.tools.iter().rev().filter_map(named).collect()
    }

    pub(crate) fn declarations(&self, uri_handler: Option<&str>) -> Vec<Declaration> {
        let mut all: Vec<_> = self.tools.iter().map(tool_declaration).collect();
        all.extend(self.prompts.iter().map(prompt));
        all.extend(
            self.templates
                .iter()
                .filter_map(|item| Some(resource(item, item["uriTemplate"].as_str()?))),
        );
        let fixed = || self.resources.iter().filter_map(|item| Some((item, item["uri"].as_str()?)));
        all.extend(fixed().take(MAX_FIXED_RESOURCES).map(|(item, uri)| resource(item, uri)));
        // A handler that parses the whole URI itself has no template, so one is made from an example.
        if let Some(handler) = uri_handler
            && let Some(template) = template_of(fixed().map(|(_, uri)| uri))
        {
            let name = if handler.is_empty() { "resources/read" } else { handler };
            all.push(resource(&json!({ "name": name }), &template));
        }
        all
    }
}

/// The variable takes the place of what names the thing: the last part or, if that only says which view
/// of it is wanted, the part before.
fn template_of<'u>(mut examples: impl Iterator<Item = &'u str>) -> Option<String> {
    let (folder, last) = examples.next()?.rsplit_once('/')?;
    let is_view = regex::regex!(r"^(data|schema|rows|content|info|metadata)$").is_match(last);
    Some(match folder.rsplit_once('/').filter(|_| is_view && !folder.ends_with('/')) {
        Some((start, _)) => format!("{start}/{{+uri}}/{last}"),
        None => format!("{folder}/{{+uri}}"),
    })
}

fn declaration(kind: EntryKind, item: &Value) -> Declaration {
    let text = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
    Declaration { description: text("description"), ..Declaration::new(kind, text("name")) }
}

pub fn tool_declaration(item: &Value) -> Declaration {
    let mut input_schema = item["inputSchema"].clone();
    sort_defaults(&mut input_schema);
    Declaration {
        input_schema,
        read_only: item["annotations"]["readOnlyHint"].as_bool(),
        open_world: item["annotations"]["openWorldHint"].as_bool(),
        ..declaration(EntryKind::Tool, item)
    }
}

fn of_strings<'a>(arguments: impl Iterator<Item = (&'a str, bool, &'a Value)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, is_required, description) in arguments {
        properties.insert(
            name.into(),
            json!({ "type": "string", "description": description.as_str().unwrap_or_default() }),
        );
        required.extend(is_required.then_some(name));
    }
    json!({ "type": "object", "properties": properties, "required": required })
}

fn prompt(item: &Value) -> Declaration {
    let arguments = item["arguments"].as_array().into_iter().flatten();
    let arguments = arguments.filter_map(|argument| {
        Some((argument["name"].as_str()?, argument["required"] == true, &argument["description"]))
    });
    Declaration { input_schema: of_strings(arguments), ..declaration(EntryKind::Prompt, item) }
}

fn resource(item: &Value, template: &str) -> Declaration {
    let variables = pieces(template)
        .flat_map(|(_, expression)| variables(expression))
        .map(|name| (name, true, &Value::Null));
    Declaration {
        input_schema: of_strings(variables),
        uri: Some(template.into()),
        ..declaration(EntryKind::Resource, item)
    }
}

/// A URI template as pairs of literal text and the expression after it.
fn pieces(template: &str) -> impl Iterator<Item = (&str, &str)> {
    template
        .split_inclusive('}')
        .map(|piece| piece.trim_end_matches('}').split_once('{').unwrap_or((piece, "")))
}

fn variables(expression: &str) -> impl Iterator<Item = &str> {
    let names = expression.trim_start_matches(['+', '#', '/', '?', '&', '.', ';']).split(',');
    names.map(|name| name.trim_end_matches('*')).filter(|name| !name.is_empty())
}

/// Servers differ in whether they decode a variable, so both spellings are worth a try: the value as
/// it is, and then, if that differs, percent-encoded.
pub(crate) fn expansions(template: &str, arguments: &Value) -> Vec<String> {
    let expand = |is_encoded: bool| {
        let mut uri = String::new();
        for (literal, expression) in pieces(template) {
            uri += literal;
            for (position, name) in variables(expression).enumerate() {
                uri += &match (expression.chars().next(), position) {
                    (Some('?'), 0) => format!("?{name}="),
                    (Some('?' | '&'), _) => format!("&{name}="),
                    (Some(mark @ ('/' | '.' | '#')), _) => mark.into(),
                    (_, 0) => String::new(),
                    _ => ",".into(),
                };
                let value = arguments[name]
                    .as_str()
                    .map_or_else(|| arguments[name].to_string(), str::to_owned);
                uri += &if is_encoded {
                    utf8_percent_encode(&value, ENCODED).to_string()
                } else {
                    value
                };
            }
        }
        uri
    };
    let mut uris = vec![expand(false), expand(true)];
    uris.dedup();
    uris
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_gives_a_template() {
        let template = |example| template_of([example].into_iter()).unwrap();
        assert_eq!(template("note://inbox/first"), "note://inbox/{+uri}");
        assert_eq!(template("db://people/schema"), "db://{+uri}/schema");
        assert_eq!(template("db://data"), "db://{+uri}");
    }

    #[test]
    fn a_template_expands_as_written_and_encoded() {
        let arguments = json!({ "name": "../a b", "page": "1" });
        assert_eq!(
            expansions("note://{name}{?page}", &arguments),
            ["note://../a b?page=1", "note://..%2Fa%20b?page=1"]
        );
        assert_eq!(expansions("note://all", &arguments), ["note://all"]);
    }

    #[test]
    fn the_digest_ignores_order_but_not_content() {
        let digest = |default: Value| {
            let tools = vec![
                json!({ "name": "a", "inputSchema": { "properties": { "tags": { "default": default } } } }),
            ];
            Catalog { tools, ..Catalog::default() }.digest()
        };
        assert_eq!(digest(json!(["x", "y"])), digest(json!(["y", "x"])));
        assert_ne!(digest(json!(["x", "y"])), digest(json!(["x", "z"])));
    }
}
