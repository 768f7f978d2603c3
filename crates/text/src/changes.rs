//! How two lists of a server's definitions differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mcpgate_model::{Call, EntryKind, TOKEN_PREFIX};
use serde_json::{Value, json};

use crate::poisoning::Listing;

/// A server is started once more for a client of this name, to see if it lists the same.
pub const OTHER_CLIENT: &str = "claude-ai";
/// A longer word with digits in it is no time, count or id.
const MAX_PASSING_BYTES: usize = 80;
const MAX_PATH_BYTES: usize = 200;

/// An entry point's kind and name. The server's instructions have neither.
pub type Key = (Option<EntryKind>, String);

/// One field of a definition, before and after. `None` where it is missing.
pub(crate) struct Edit {
    pub(crate) field: String,
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

/// Each definition, with its keys and lists sorted.
pub fn definitions(listing: &Listing) -> Vec<(Key, Value)> {
    let mut all = vec![((None, String::new()), json!({ "instructions": listing.instructions }))];
    for (kind, items) in [
        (EntryKind::Tool, &listing.tools),
        (EntryKind::Prompt, &listing.prompts),
        (EntryKind::Resource, &listing.resources),
    ] {
        all.extend(items.iter().map(|item| ((Some(kind), name_of(item).into()), sorted(item))));
    }
    all
}

pub(crate) fn name_of(definition: &Value) -> &str {
    ["name", "uri", "uriTemplate"].iter().find_map(|key| definition[key].as_str()).unwrap_or("")
}

/// Puts `definition` in the place of the one with its key.
pub(crate) fn replace(listing: &mut Listing, (kind, name): &Key, definition: &Value) {
    let items = match kind {
        Some(EntryKind::Tool) => &mut listing.tools,
        Some(EntryKind::Prompt) => &mut listing.prompts,
        Some(EntryKind::Resource) => &mut listing.resources,
        None => return listing.instructions = definition["instructions"].as_str().map(Into::into),
    };
    items.retain(|item| name_of(item) != name);
    items.push(definition.clone());
}

fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(sorted).collect();
            items.sort_by_cached_key(Value::to_string);
            Value::Array(items)
        }
        Value::Object(fields) => {
            let fields: BTreeMap<_, _> = fields.iter().collect();
            Value::Object(fields.into_iter().map(|(key, it)| (key.clone(), sorted(it))).collect())
        }
        other => other.clone(),
    }
}

/// The words of a text, less those that differ from one start to the next anyway: times, counts,
/// ids, temporary paths, and what we ourselves put in.
pub(crate) fn steady_words(text: &str) -> impl Iterator<Item = &str> {
    let is_passing = |word: &str| {
        let marks = ["/tmp/", TOKEN_PREFIX, "mcpgate", OTHER_CLIENT];
        let is_marked = marks.iter().any(|mark| word.contains(mark));
        word.is_ascii()
            && word.len() <= MAX_PASSING_BYTES
            && (is_marked || word.bytes().any(|byte| byte.is_ascii_digit()))
    };
    let words = text.split([' ', '\n', '\r', '\t', ',', '"']).filter(move |word| !is_passing(word));
    words.map(|it| it.trim_matches(|c: char| c.is_ascii_punctuation())).filter(|it| !it.is_empty())
}

/// A set that is printed comes in another order on each start.
fn steady(text: &str) -> BTreeSet<&str> {
    steady_words(text).collect()
}

fn fields(definition: &Value) -> BTreeMap<String, String> {
    fn collect(value: &Value, path: &str, all: &mut BTreeMap<String, String>) {
        let below = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
        match value {
            Value::Null => {}
            Value::String(text) => drop(all.insert(path.into(), text.clone())),
            Value::Object(members) if !members.is_empty() && path.len() < MAX_PATH_BYTES => {
                members.iter().for_each(|(key, member)| collect(member, &below(key), all));
            }
            Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => {
                items.iter().for_each(|item| collect(item, &below(name_of(item)), all));
            }
            other => drop(all.insert(path.into(), other.to_string())),
        }
    }
    let mut all = BTreeMap::new();
    collect(definition, "", &mut all);
    all
}

/// The fields whose steady words differ.
pub(crate) fn edits(before: &Value, after: &Value) -> Vec<Edit> {
    let (before, after) = (fields(before), fields(after));
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let edit = |field: &String| {
        let (before, after) = (before.get(field), after.get(field));
        (before.map(|it| steady(it)) != after.map(|it| steady(it))).then(|| Edit {
            field: field.clone(),
            before: before.cloned(),
            after: after.cloned(),
        })
    };
    names.into_iter().filter_map(edit).collect()
}

/// Two definitions have the same one when there are no [`edits`] between them.
pub fn digest(definition: &Value) -> String {
    let line = |(field, text): (String, String)| format!("{field} {:?}", steady(&text));
    mcpgate_model::digest(fields(definition).into_iter().map(line))
}

#[derive(Clone)]
pub enum Cause {
    /// What one process had been sent, and whether it was the one that gave the first list.
    Calls {
        calls: Arc<[Call]>,
        is_first_process: bool,
    },
    Client,
}

/// A definition that the first list did not have in this form.
#[derive(Clone)]
pub struct Change {
    pub key: Key,
    pub before: Option<Value>,
    pub after: Value,
    pub cause: Cause,
}
