//! Input schemas, read from literals, builders and types, and what they guarantee.

use std::collections::BTreeMap;

use mcpgate_model::Flaw;
use serde_json::{Map, Value as Json, json};

use super::assurance::{Assurance, STRUCTURE};
use super::fact::{self, Fact};
use super::heap::{Kind, ObjectId};
use super::machine::Machine;
use super::pattern::Anchor;
use super::text::{HOLE, Taint};
use super::value::{Arguments, Closure, External, Value};
use crate::ir::{GLOBAL_REGEX, Name, Over, name};
use crate::rules::model::Meaning;

const MAX_SCHEMA_DEPTH: usize = 8;
const MAX_SCHEMA_NODES: usize = 1500;
/// What a format such as a UUID or a date amounts to.
const TOKEN_PATTERN: &str = "^[0-9A-Za-z][0-9A-Za-z:+_-]*$";

/// One reading of a schema.
#[derive(Default)]
pub(super) struct Reader {
    /// The fields from the root to the node being read.
    path: Vec<String>,
    nodes: usize,
    /// Functions that must accept a field: by their result if flagged, else by returning at all.
    checks: Vec<(Vec<String>, Value, bool)>,
    /// A description is given, and its text is not known.
    pub(super) lacks_text: bool,
}

impl<'a> Machine<'a> {
    /// The input after a schema has accepted it.
    pub(super) fn parsed(&mut self, schema: &Value, input: &Value) -> Value {
        let is_environment =
            |value: &Value| value.external().is_some_and(|e| self.is_environment(e));
        let spreads_environment =
            input.object().is_some_and(|id| self.heap.get(id).parents.iter().any(is_environment));
        if is_environment(input) || spreads_environment {
            let json = self.schema(schema, &mut Reader::default());
            for (variable, field) in json["properties"].as_object().into_iter().flatten() {
                self.note_setting(
                    variable,
                    field
                        .get("default")
                        .map(|default| default.as_str().map_or(Value::Null, Value::text)),
                );
            }
        } else if input.is_tainted() {
            let mut reader = Reader::default();
            let json = self.schema(schema, &mut reader);
            self.enforce(&json, reader, input, false);
            return self.typed_input(&schema.filter(|schema| schema.object().is_some()), input, 0);
        } else if let Some(record) = input.object().filter(|_| !self.is_starting()) {
            for spread in self.heap.get(record).parents.clone().iter().filter(|it| it.is_tainted())
            {
                self.parsed(schema, spread);
            }
        }
        input.clone()
    }

    /// Assumes what the schema says of the input. One that nothing checks only casts doubt.
    pub(super) fn enforce(
        &mut self,
        schema: &Json,
        reader: Reader,
        input: &Value,
        is_unchecked: bool,
    ) {
        let mut facts = Vec::new();
        for taint in input.taints() {
            self.guarantees(schema, *taint, &mut facts);
        }
        for fact in &mut facts {
            if let (Fact::Checked(_, assurance), true) = (fact, is_unchecked)
                && *assurance != Assurance::excluding(STRUCTURE)
            {
                *assurance = Assurance::doubting(Flaw::ALL);
            }
        }
        self.assume(&facts);
        for (path, check, by_result) in reader.checks {
            let field = input
                .map_taints(|taint| path.iter().fold(taint, |taint, field| taint.field(field)));
            let site = self.site(Default::default());
            let result = self.perhaps(|this| this.call(&check, Arguments::open([field]), site));
            if by_result {
                self.assume(&self.truth(&result).yes.unwrap_or_default());
            }
        }
    }

    fn guarantees(&mut self, schema: &Json, taint: Taint, facts: &mut Vec<Fact>) {
        let mut own = self.guarantee(schema);
        // What is said of a list's items is said of the list too.
        if schema["type"] == "string" && !taint.is_item() {
            own = own.and(Assurance::excluding(STRUCTURE));
        }
        if !own.is_empty() && !taint.subject.parameter.is_empty() {
            facts.push(fact::about(&taint, own));
        }
        for (key, field) in schema["properties"].as_object().into_iter().flatten() {
            self.guarantees(field, taint.field(key), facts);
        }
        // A member is as each of the choices that have it allows.
        let mut members: BTreeMap<&str, Vec<Json>> = BTreeMap::new();
        for choice in schema["anyOf"].as_array().into_iter().flatten() {
            let fields = choice["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, it)| (key.as_str(), it));
            for (key, field) in fields.chain(choice.get("items").map(|items| ("[]", items))) {
                members.entry(key).or_default().push(field.clone());
            }
        }
        for (key, choices) in members {
            self.guarantees(&any_of(choices), taint.field(key), facts);
        }
        if let Some(items) = schema.get("items") {
            self.guarantees(items, taint.field("[]"), facts);
        }
        if let Some(values) = schema.get("additionalProperties").filter(|it| it.is_object()) {
            self.guarantees(values, taint.entry(), facts);
        }
    }

    fn guarantee(&mut self, schema: &Json) -> Assurance {
        // A type beside the choices is what a later step has made of them.
        let choices = schema.get("anyOf").or(schema.get("oneOf")).and_then(Json::as_array);
        if let Some(choices) =
            choices.filter(|_| schema["type"] != "number" && schema["type"] != "boolean")
        {
            let of = |choice: &Json| match choice["type"] == "string" {
                true => self.guarantee(choice).and(Assurance::excluding(STRUCTURE)),
                false => self.guarantee(choice),
            };
            return choices.iter().map(of).reduce(Assurance::or).unwrap_or_default();
        }
        let is_scalar =
            matches!(schema["type"].as_str(), Some("number" | "integer" | "boolean" | "null"));
        if is_scalar || schema.get("enum").is_some() || schema.get("const").is_some() {
            return Assurance::TOTAL;
        }
        let Some(pattern) = schema["pattern"].as_str() else { return Assurance::NONE };
        self.reading(name(pattern), Anchor::Nowhere)
            .map_or(Assurance::unread(true), |reading| reading.matched)
    }

    /// As much of a JSON Schema as the value tells. Null when it tells nothing.
    pub(super) fn schema(&mut self, value: &Value, reader: &mut Reader) -> Json {
        reader.nodes += 1;
        if reader.path.len() > MAX_SCHEMA_DEPTH || reader.nodes > MAX_SCHEMA_NODES {
            return Json::Null;
        }
        match value {
            Value::Union(_) => {
                let present = value.possibilities().filter(|value| !value.is_absent());
                any_of(present.map(|choice| self.schema(choice, reader)).collect())
            }
            Value::External(external) => self.built_schema(external, reader),
            Value::Object(id) => match self.heap.get(*id).kind {
                Kind::Class if self.is_enum(*id) => json!({ "enum": self.strings(value) }),
                Kind::Class => self.class_schema(*id, reader),
                Kind::Record | Kind::Instance | Kind::Map if self.is_json_schema(*id) => {
                    self.json(value, reader)
                }
                // `{ type: z.string(), description: "A word" }` is one field, and not two.
                Kind::Record
                    if let Some(kind @ Value::External(_)) =
                        self.heap.field(*id, name("type")).cloned()
                        && let Some(Value::Str(text)) =
                            self.heap.field(*id, name("description")).cloned() =>
                {
                    let mut schema = json!({ "description": text.as_str() });
                    overlay(&mut schema, self.schema(&kind, reader));
                    schema
                }
                Kind::Record => self.shape_schema(*id, reader),
                _ => Json::Null,
            },
            text => schema_in_text(text).unwrap_or_default(),
        }
    }

    fn is_json_schema(&self, id: ObjectId) -> bool {
        let field = |key| self.heap.field(id, name(key));
        ["type", "Type"].into_iter().filter_map(field).any(|kind| kind.constant().is_some())
            || field("properties").is_some_and(|properties| properties.object().is_some())
    }

    /// The literal as JSON. Go spells the same keys with a capital.
    fn json(&mut self, value: &Value, reader: &mut Reader) -> Json {
        reader.nodes += 1;
        match value.possibilities().next().filter(|_| reader.nodes <= MAX_SCHEMA_NODES) {
            Some(Value::Bool(flag)) => json!(flag),
            Some(Value::Number(number)) => json!(number),
            Some(Value::Str(_) | Value::Text(_)) => json!(self.prose(value)),
            Some(Value::Object(id)) if self.heap.get(*id).kind == Kind::List => {
                self.items(value).0.iter().map(|item| self.json(item, reader)).collect()
            }
            Some(Value::Object(id)) => {
                let is_struct = self.heap.get(*id).kind == Kind::Instance;
                let keys = self.keys(*id);
                let entry = |key: Name| {
                    let field = self.own_field(*id, key, false).unwrap_or_default();
                    reader.lacks_text |=
                        key.eq_ignore_ascii_case("description") && self.is_unknown_text(&field);
                    (
                        if is_struct { key.to_lowercase() } else { key.to_string() },
                        self.json(&field, reader),
                    )
                };
                Json::Object(keys.into_iter().map(entry).collect())
            }
            _ => Json::Null,
        }
    }

    /// The known text of a description.
    pub(super) fn prose(&self, value: &Value) -> String {
        // The tag of a template is given its text in a list.
        let value = match value.object().map(|id| &self.heap.get(id).items[..]) {
            Some([text]) => text,
            _ => value,
        };
        let texts = value.possibilities().map(|value| self.text_of(value).shape);
        texts.max_by_key(|text| text.len()).unwrap_or_default().replace(HOLE, "")
    }

    fn strings(&mut self, list: &Value) -> Vec<String> {
        let items = if list.object().is_some() {
            self.iterate(list, Over::Values).0
        } else {
            vec![list.clone()]
        };
        items.iter().filter_map(Value::constant).map(|text| text.to_string()).collect()
    }

    pub(super) fn field_schema(&mut self, key: &str, kinds: &[Value], reader: &mut Reader) -> Json {
        reader.path.push(key.to_owned());
        let mut schema = json!({});
        for kind in kinds {
            overlay(&mut schema, self.schema(kind, reader));
        }
        reader.path.pop();
        schema
    }

    /// `{ name: z.string() }`.
    fn shape_schema(&mut self, id: ObjectId, reader: &mut Reader) -> Json {
        let mut properties = Map::new();
        for key in self.keys(id) {
            let field = self.own_field(id, key, false).unwrap_or_default();
            properties.insert(key.to_string(), self.field_schema(&key, &[field], reader));
        }
        json!({ "type": "object", "properties": properties })
    }

    fn class_schema(&mut self, id: ObjectId, reader: &mut Reader) -> Json {
        let mut properties = Map::new();
        for (class, field) in self.fields(id) {
            let (wire, kind) = (self.wire_name(class, field), self.field_type(class, field));
            let options =
                self.heap.field(class, field.name).filter(|options| options.external().is_some());
            let kinds: Vec<_> = std::iter::once(kind).chain(options.cloned()).collect();
            let mut schema = self.field_schema(&wire, &kinds, reader);
            overlay(
                &mut schema,
                field.doc.map_or(Json::Null, |doc| json!({ "description": doc.as_str() })),
            );
            match schema["properties"].as_object() {
                Some(flattened) if wire.is_empty() => properties.extend(flattened.clone()),
                _ => drop(properties.insert(wire.to_string(), schema)),
            }
        }
        self.note_validators(id, reader);
        json!({ "type": "object", "properties": properties })
    }

    fn note_validators(&mut self, class: ObjectId, reader: &mut Reader) {
        for key in self.keys(class) {
            let Some(Value::Closure(method)) = self.heap.field(class, key).cloned() else {
                continue;
            };
            let Some(Value::External(decorator)) =
                self.heap.field(method.object, name("<validates>"))
            else {
                continue;
            };
            let bound = Closure { receiver: Some(Value::Object(class)), ..Closure::clone(&method) };
            for field in decorator
                .call
                .iter()
                .flat_map(|(call, _)| &call.positional)
                .filter_map(Value::constant)
            {
                let path = reader.path.iter().cloned().chain([field.to_string()]).collect();
                reader.checks.push((path, Value::Closure(bound.clone().into()), false));
            }
        }
    }

    /// A chain such as `z.string().regex(r).describe(d)`, or a type such as `list[str]`.
    pub(super) fn built_schema(&mut self, last: &External, reader: &mut Reader) -> Json {
        let links: Vec<_> =
            last.chain().filter(|link| link.call.is_some() || std::ptr::eq(*link, last)).collect();
        let (mut schema, none) = (json!({}), Arguments::default());
        for link in links.into_iter().rev() {
            let arguments = link.call.as_ref().map_or(&none, |(arguments, _)| arguments);
            if let Some(meaning) = self.meaning(link) {
                let mut step = self.schema_step(meaning, arguments, &mut schema, reader);
                for (key, value) in &arguments.named {
                    if let ("pattern" | "regex", Some(text)) = (key.as_str(), value.constant()) {
                        overlay(&mut step, json!({ "pattern": text.as_str() }));
                    }
                }
                if let Some(description) = self.description_among(arguments, reader) {
                    overlay(&mut step, json!({ "description": description }));
                }
                overlay(&mut schema, step);
            }
        }
        schema
    }

    /// `Field(description=text)` or `z.string({ description: text })`.
    fn description_among(&self, arguments: &Arguments, reader: &mut Reader) -> Option<String> {
        let mut options = arguments.positional.iter().filter_map(Value::object);
        let option = options.find_map(|id| self.heap.field(id, name("description")));
        let given = arguments.named("description").or(option)?;
        reader.lacks_text |= self.is_unknown_text(given);
        let text = self.prose(given);
        (!text.is_empty()).then_some(text)
    }

    fn schema_step(
        &mut self,
        meaning: Meaning,
        arguments: &Arguments,
        so_far: &mut Json,
        reader: &mut Reader,
    ) -> Json {
        let first = arguments.positional.first().cloned().unwrap_or_default();
        match meaning {
            Meaning::String => json!({ "type": "string" }),
            Meaning::Number => json!({ "type": "number" }),
            Meaning::Boolean => json!({ "type": "boolean" }),
            Meaning::Choice => {
                json!({ "enum": arguments.positional.iter().flat_map(|a| self.strings(a)).collect::<Vec<_>>() })
            }
            Meaning::Token => json!({ "type": "string", "pattern": TOKEN_PATTERN }),
            Meaning::Pattern => match first {
                Value::Regex(pattern) | Value::Str(pattern) => {
                    json!({ "pattern": pattern.trim_start_matches(GLOBAL_REGEX) })
                }
                _ => json!({ "pattern": "(" }),
            },
            Meaning::Description => {
                reader.lacks_text |= self.is_unknown_text(&first);
                json!({ "description": self.prose(&first) })
            }
            Meaning::Array if arguments.positional.is_empty() => {
                json!({ "type": "array", "items": so_far.take() })
            }
            Meaning::Array => {
                json!({ "type": "array", "items": self.field_schema("[]", &[first], reader) })
            }
            Meaning::Table => match arguments.positional.last() {
                Some(value) => {
                    json!({ "type": "object", "additionalProperties": self.schema(value, reader) })
                }
                None => Json::Null,
            },
            Meaning::Union => {
                let mut choices = if first.object().is_some() && arguments.positional.len() == 1 {
                    self.items(&first).0
                } else {
                    arguments.positional.clone()
                };
                choices.retain(|choice| !choice.is_absent());
                let earlier = Some(so_far.take()).filter(|earlier| *earlier != json!({}));
                any_of(
                    earlier
                        .into_iter()
                        .chain(choices.iter().map(|choice| self.schema(choice, reader)))
                        .collect(),
                )
            }
            Meaning::Refinement | Meaning::Validator => {
                reader.checks.push((reader.path.clone(), first, meaning == Meaning::Refinement));
                Json::Null
            }
            Meaning::Optional if first.external().is_none() && first.object().is_none() => {
                json!({ "default": first.constant().map(|text| text.as_str()) })
            }
            Meaning::Property | Meaning::NumberProperty => {
                let key = first.constant().unwrap_or_default();
                let mut field = self.field_schema(
                    &key,
                    arguments.positional.get(1..).unwrap_or_default(),
                    reader,
                );
                if meaning == Meaning::NumberProperty {
                    field["type"] = json!("number");
                }
                json!({ "type": "object", "properties": { key.as_str(): field } })
            }
            Meaning::Properties => {
                let is_table = |it: &&Value| it.object().is_some() && !self.is_list(it);
                let table = arguments.values().find(is_table).cloned().unwrap_or_default();
                json!({ "type": "object", "properties": self.json(&table, reader) })
            }
            Meaning::Options | Meaning::Context | Meaning::ReadOnly | Meaning::OpenWorld => {
                Json::Null
            }
            Meaning::Object
            | Meaning::Wrapper
            | Meaning::Optional
            | Meaning::Arguments
            | Meaning::Schema => {
                let mut schema = json!({});
                for part in &arguments.positional {
                    let described = part
                        .constant()
                        .filter(|text| text.contains(' '))
                        .map(|text| json!({ "description": text.as_str() }));
                    overlay(&mut schema, described.unwrap_or_else(|| self.schema(part, reader)));
                }
                schema
            }
        }
    }
}

/// A JSON Schema that the source holds as a string.
pub(super) fn schema_in_text(value: &Value) -> Option<Json> {
    serde_json::from_str(&value.constant()?).ok().filter(Json::is_object)
}

fn any_of(mut choices: Vec<Json>) -> Json {
    if choices.len() > 1 { json!({ "anyOf": choices }) } else { choices.pop().unwrap_or_default() }
}

/// Adds the keys of `more`. Properties add up.
pub(super) fn overlay(schema: &mut Json, more: Json) {
    let Json::Object(more) = more else { return };
    if !schema.is_object() {
        *schema = json!({});
    }
    for (key, value) in more {
        match (schema.get_mut(&key), value) {
            (Some(Json::Object(own)), Json::Object(added)) if key == "properties" => {
                own.extend(added)
            }
            (_, value) => schema[key] = value,
        }
    }
}
