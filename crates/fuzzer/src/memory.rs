//! Ids from earlier replies. A call holds a reference such as `<<id from create_note>>`, not the id
//! itself, so that it means the same in a fresh jail and reads the same in every report.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_model::Call;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::signs::words;
use crate::values::{Role, Slot};

const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_KEYS_PER_REPLY: usize = 64;
const MAX_SUGGESTIONS: usize = 3;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"<<(number )?([a-z0-9_]+) from ([^<>]+)>>"));
/// `"key": "value"` in JSON, `key: value` and `key=value` in prose.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)([A-Za-z][\w-]{0,40})["'*]{0,2}\s*[:=]\s*\[?\s*["'`*]{0,2}([\w/][\w./@:-]{0,200})"#,
    )
});
/// "with id 7", "PID 42", "session ab12cd34", or a UUID on its own.
static MENTIONED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)\bp?id\s+[#"'`]?([\w-]*\d[\w-]*)|#(\d+)\b|\b([a-z]*[_-]?[0-9a-f]{6,}(?:-[0-9a-f]{4,})*)\b"#,
    )
});

#[derive(Clone, Default)]
pub struct Memory {
    /// By the name of the tool that replied.
    sources: BTreeMap<String, Source>,
    /// By a parameter's name, the value that a tool took after it had refused our first choice.
    accepted: BTreeMap<String, Value>,
}

#[derive(Clone)]
struct Source {
    call: Call,
    values: BTreeMap<String, String>,
}

impl Source {
    /// The author of a sequence has seen no reply, and can only guess what an id is called.
    fn guessed(&self, key: &str) -> Option<&String> {
        let is_id = |key: &str| key == "id" || key.ends_with("_id");
        let other_id = || self.values.iter().find(|(known, _)| is_id(key) && is_id(known));
        self.values.get(key).or_else(|| other_id().map(|(_, value)| value))
    }
}

impl Memory {
    pub fn learn(&mut self, call: &Call, reply: &str) {
        let reply = &reply[..reply.floor_char_boundary(MAX_REPLY_BYTES)];
        let mut values = BTreeMap::new();
        for found in LABELLED.captures_iter(reply).take(MAX_KEYS_PER_REPLY) {
            let value = found[2].trim_end_matches(['.', ':']);
            if !["null", "None", "true", "false"].contains(&value) {
                values.entry(key(&found[1])).or_insert_with(|| value.to_owned());
            }
        }
        let mentioned = MENTIONED
            .captures_iter(reply)
            .filter_map(|found| found.iter().skip(1).flatten().next());
        if let Some(id) =
            mentioned.map(|found| found.as_str()).find(|id| id.contains(char::is_numeric))
        {
            values.entry("id".into()).or_insert_with(|| id.to_owned());
        }
        if !values.is_empty() {
            self.sources.insert(call.name.clone(), Source { call: call.clone(), values });
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other
            .sources
            .into_iter()
            .for_each(|(name, source)| _ = self.sources.entry(name).or_insert(source));
    }

    /// As [`Self::learn`], but the call that proofs repeat stays the same. Nothing refers to a tool that
    /// has none.
    pub(crate) fn update(&mut self, call: &Call, reply: &str) {
        if let Some(valid) = self.sources.get(&call.name).map(|source| source.call.clone()) {
            self.learn(&valid, reply);
        }
    }

    pub(crate) fn note_accepted(&mut self, slots: &[Slot], first: &Value, accepted: &Value) {
        for slot in slots.iter().filter(|slot| slot.is_free_text()) {
            if let Some(value) = slot.get(accepted).filter(|it| slot.get(first) != Some(it)) {
                self.accepted.entry(slot.name.clone()).or_insert_with(|| value.clone());
            }
        }
    }

    /// The arguments with what other tools took for parameters of the same names.
    pub(crate) fn with_accepted(&self, slots: &[Slot], arguments: &Value) -> Value {
        let in_use = slots.iter().filter(|it| it.is_free_text() && it.get(arguments).is_some());
        in_use.fold(arguments.clone(), |all, slot| match self.accepted.get(&slot.name) {
            Some(value) => slot.set(&all, value.clone()),
            None => all,
        })
    }

    /// References that might suit a parameter of `tool`, best first.
    pub(crate) fn suggest(&self, tool: &str, slot: &Slot) -> Vec<Value> {
        let wanted = key(slot.name.trim_end_matches("[]").rsplit('.').next().unwrap_or_default());
        let context = words(&format!("{tool} {wanted}"));
        let is_number = !slot.is_free_text();
        let is_id = slot.role == Role::Id || wanted.ends_with("id");
        let mut found = Vec::new();
        for (name, source) in self.sources.iter().filter(|(name, _)| *name != tool) {
            let shared = words(name)
                .split(' ')
                .filter(|word| context.contains(word.trim_end_matches('s')))
                .count();
            for (key, value) in &source.values {
                let closeness = match key.as_str() {
                    _ if slot.role == Role::Choice
                        || is_number && value.parse::<i64>().is_err() =>
                    {
                        continue;
                    }
                    key if key == wanted || Some(key) == wanted.strip_suffix('s') => 2,
                    key if wanted.ends_with(&format!("_{key}")) => 1,
                    key if wanted.strip_suffix("_id") == Some(key) => 1,
                    "id" | "uuid" if is_id || shared > 0 && slot.required => 0,
                    _ => continue,
                };
                let kind = if is_number { "number " } else { "" };
                found.push((
                    std::cmp::Reverse((closeness, shared)),
                    format!("<<{kind}{key} from {name}>>"),
                ));
            }
        }
        found.sort();
        found.into_iter().take(MAX_SUGGESTIONS).map(|(_, reference)| reference.into()).collect()
    }

    /// The calls, in order, whose replies these arguments refer to.
    pub fn prerequisites(&self, arguments: &Value) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        let mut unread = vec![arguments.to_string()];
        while let Some(text) = unread.pop() {
            for source in
                REFERENCE.captures_iter(&text).filter_map(|found| self.sources.get(&found[3]))
            {
                if !calls.contains(&source.call) {
                    calls.insert(0, source.call.clone());
                    unread.push(source.call.arguments.to_string());
                }
            }
        }
        calls
    }

    pub fn resolve(&self, arguments: &Value) -> Value {
        resolved(arguments, &|found| self.sources.get(&found[3])?.values.get(&found[2]))
    }

    /// For a step of a sequence.
    pub(crate) fn resolve_guesses(&self, arguments: &Value) -> Value {
        resolved(arguments, &|found| self.guessed(found))
    }

    /// The first reference of a sequence's step that no reply has a value for.
    pub(crate) fn unresolved(&self, arguments: &Value) -> Option<String> {
        let text = arguments.to_string();
        let mut references = REFERENCE.captures_iter(&text);
        references.find(|found| self.guessed(found).is_none()).map(|found| found[0].to_owned())
    }

    fn guessed(&self, reference: &Captures) -> Option<&String> {
        self.sources.get(&reference[3])?.guessed(&reference[2])
    }
}

fn resolved<'a>(arguments: &Value, look_up: &impl Fn(&Captures) -> Option<&'a String>) -> Value {
    match arguments {
        Value::String(text) => {
            let value = |found: &Captures| look_up(found).map_or("1", String::as_str);
            let resolved = REFERENCE.replace_all(text, value);
            let number = resolved.parse::<i64>().ok().filter(|_| text.starts_with("<<number "));
            number.map_or_else(|| resolved.into(), Value::from)
        }
        Value::Array(items) => items.iter().map(|item| resolved(item, look_up)).collect(),
        Value::Object(fields) => Value::Object(
            fields.iter().map(|(name, field)| (name.clone(), resolved(field, look_up))).collect(),
        ),
        other => other.clone(),
    }
}

pub(crate) fn key(name: &str) -> String {
    words(name).replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use mcpgate_model::EntryKind;
    use serde_json::json;

    use super::*;
    use crate::values::{World, slots};

    #[test]
    fn only_in_a_sequence_does_a_guessed_name_find_the_id_of_a_reply() {
        let mut memory = Memory::default();
        let save = Call { kind: EntryKind::Tool, name: "save".into(), arguments: json!({}) };
        memory.learn(&save, r#"{"draftId": "blue", "owner": "ann"}"#);
        let arguments = json!(["<<job_id from save>>", "<<owner from save>>"]);
        assert_eq!(memory.resolve_guesses(&arguments), json!(["blue", "ann"]));
        assert_eq!(memory.resolve(&arguments), json!(["1", "ann"]));
        assert_eq!(memory.unresolved(&arguments), None);
        let lost = "<<ticket from save>>";
        assert_eq!(memory.unresolved(&json!({ "job": lost })).as_deref(), Some(lost));
    }

    #[test]
    fn a_value_that_one_tool_took_is_offered_for_the_same_parameter_of_another() {
        let text = json!({ "type": "string" });
        let schema = json!({ "properties": { "book": text, "sheet": text, "title": text } });
        let (slots, mut memory) =
            (slots(&schema, &World { workspace: "/w".into() }), Memory::default());
        let first = json!({ "book": "a.txt", "sheet": "sample", "title": "sample" });
        memory.note_accepted(
            &slots,
            &first,
            &json!({ "book": "a.xlsx", "sheet": "One", "title": "sample" }),
        );
        let offered = memory.with_accepted(&slots, &json!({ "book": "b.txt", "title": "own" }));
        assert_eq!(offered, json!({ "book": "a.xlsx", "title": "own" }));
    }

    #[test]
    fn an_id_is_found_in_json_and_in_prose() {
        let create =
            Call { kind: EntryKind::Tool, name: "createNote".into(), arguments: json!({}) };
        for (reply, kind, id) in [
            (r#"{"noteId": "n-7f", "title": "x"}"#, "string", json!("n-7f")),
            (r#"{"id": 12}"#, "integer", json!(12)),
            ("Opened note: n_x", "string", json!("n_x")),
            ("Created a note with id 12.", "string", json!("12")),
            (
                "Saved as 3f2b8c1e-9a4d-4c3b-8f1a-0b9c8d7e6f5a",
                "string",
                json!("3f2b8c1e-9a4d-4c3b-8f1a-0b9c8d7e6f5a"),
            ),
        ] {
            let mut memory = Memory::default();
            memory.learn(&create, reply);
            let schema = json!({"type": "object", "properties": {"note_id": {"type": kind}}});
            let slot = slots(&schema, &World { workspace: "/w".into() }).remove(0);
            let arguments = slot.set(&json!({}), memory.suggest("export_note", &slot).remove(0));
            assert_eq!(memory.resolve(&arguments), json!({"note_id": id}), "{reply}");
            assert_eq!(memory.prerequisites(&arguments), std::slice::from_ref(&create));
        }
    }
}
