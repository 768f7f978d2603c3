//! What an entry point says about itself, gathered from wherever the SDK lets it be said.

use mcpgate_model::{Declaration, EntryKind};
use serde_json::{Map, Value as Json, json};

use super::heap::Kind;
use super::machine::Machine;
use super::schema::{Reader, overlay, schema_in_text};
use super::text::HOLE;
use super::value::{Arguments, Closure, External, Value};
use crate::ir::{Name, ParameterKind, name};
use crate::rules::model::Meaning;

pub(super) const SCHEMA_KEYS: &[&str] = &[
    "inputSchema",
    "input_schema",
    "InputSchema",
    "parameters",
    "schema",
    "argsSchema",
    "paramsSchema",
];
const DESCRIPTION_KEYS: &[&str] = &["description", "Description"];
const URI_KEYS: &[&str] =
    &["uri", "URI", "uriTemplate", "uri_template", "URITemplate", "UriTemplate"];

/// The arguments of a registration, with those of a constructor such as `Tool(...)` laid open.
pub(super) struct Details {
    values: Vec<Value>,
    named: Vec<(Name, Value)>,
    /// The argument after the name, as it was given.
    second: Option<Value>,
}

impl<'a> Machine<'a> {
    pub(super) fn details(&mut self, arguments: &Arguments) -> Details {
        let second = match &arguments.positional[..] {
            [first, second, ..] if first.constant().is_some() => Some(second.clone()),
            _ => None,
        };
        let mut details = Details { values: Vec::new(), named: arguments.named.clone(), second };
        let is_server =
            |value: &&Value| value.external().is_some_and(|made| made.word.ends_with("Server()"));
        for value in arguments.positional.iter().filter(|value| !is_server(value)) {
            let nested = value.object().and_then(|id| {
                ["Tool", "tool", "definition"].iter().find_map(|key| self.lookup(id, name(key)))
            });
            for value in std::iter::once(value.clone()).chain(nested) {
                let Some(built) = value.external().filter(|built| self.meaning(built).is_none())
                else {
                    details.values.push(value);
                    continue;
                };
                let calls: Vec<_> =
                    built.chain().filter_map(|link| Some((link, link.call.as_ref()?))).collect();
                for (link, (call, _)) in calls.into_iter().rev() {
                    // A builder's method says what its argument is.
                    let last = call.positional.last().filter(|_| self.semantics().resolves_by_type);
                    details.named.extend(
                        last.map(|it| (name(link.word.trim_end_matches("()")), it.clone())),
                    );
                    details.values.extend(call.positional.iter().cloned());
                    details.named.extend(call.named.iter().cloned());
                }
                details.values.push(value);
            }
        }
        details
    }

    fn detail(&mut self, details: &Details, keys: &[&str]) -> Option<Value> {
        let named = details
            .named
            .iter()
            .find(|(key, value)| keys.contains(&key.as_str()) && !value.is_absent());
        named.map(|(_, value)| value.clone()).or_else(|| {
            let holders = details.values.iter().filter_map(Value::object).collect::<Vec<_>>();
            let is_shape_field = |value: &Value| {
                value.external().is_some()
                    && !SCHEMA_KEYS.contains(&keys[0])
                    && keys[0] != "annotations"
            };
            let mut pairs =
                holders.into_iter().flat_map(|id| keys.iter().map(move |key| (id, name(key))));
            pairs.find_map(|(id, key)| {
                self.lookup(id, key).filter(|value| !value.is_absent() && !is_shape_field(value))
            })
        })
    }

    /// The first argument of an option such as `WithDescription("...")`.
    fn option(&self, details: &Details, meaning: Meaning) -> Option<Value> {
        let mut options = details.values.iter().filter_map(Value::external);
        options
            .find(|option| {
                self.meaning(option) == Some(meaning) && option.word.starts_with("With")
            })?
            .call
            .as_ref()?
            .0
            .positional
            .first()
            .cloned()
    }

    /// Every name that the entry point may have. None is known when the list is empty.
    pub(super) fn names(
        &mut self,
        details: &Details,
        kind: EntryKind,
        handler: &Value,
    ) -> Vec<String> {
        let is_text = |value: &&Value| {
            value.possibilities().any(|v| matches!(v, Value::Str(_) | Value::Text(_)))
        };
        let mut texts = details.values.iter().filter(is_text);
        let is_uri =
            |value: &&Value| kind == EntryKind::Resource && self.prose(value).contains([':', '{']);
        let positional = texts.find(|value| !is_uri(value)).cloned();
        let given = match details.values.first().filter(|first| is_text(first) && !is_uri(first)) {
            Some(first) if details.named.iter().all(|(key, _)| *key != "name") => {
                Some(first.clone())
            }
            _ => self.detail(details, &["name", "Name", "toolName", "api_name"]).or(positional),
        };
        let is_named_after_function = self.semantics().has_decorators;
        let given = match given {
            Some(given) => given,
            None if let Some(code) = handler.external().filter(|code| code.hidden.is_some()) => {
                if is_named_after_function {
                    Value::Str(code.word)
                } else {
                    Value::Unknown
                }
            }
            None if is_named_after_function => self.member(handler, name("__name__")),
            None => Value::Unknown,
        };
        let mut names: Vec<_> = given
            .possibilities()
            .filter_map(Value::constant)
            .map(|name| name.to_string())
            .collect();
        if names.is_empty() {
            // A prefix from the settings is empty unless the operator sets it.
            let shapes = given.possibilities().map(|value| self.text_of(value).shape);
            let bare = shapes.filter_map(|shape| {
                shape
                    .strip_prefix(HOLE)
                    .filter(|rest| rest.starts_with(char::is_alphabetic))
                    .map(str::to_owned)
            });
            names.extend(bare.filter(|name| !name.contains(HOLE)).take(1));
        }
        names.retain(|name| !name.is_empty());
        names
    }

    pub(super) fn describe(
        &mut self,
        mut declaration: Declaration,
        details: &Details,
        handler: &Value,
        reader: &mut Reader,
    ) -> Declaration {
        let second_text =
            details.values.iter().skip(1).find(|value| self.prose(value).contains(' ')).cloned();
        let described =
            self.detail(details, DESCRIPTION_KEYS).or(self.option(details, Meaning::Description));
        let described = described.or(second_text);
        let doc = self.member(handler, name("__doc__"));
        reader.lacks_text |= match &described {
            Some(text) => self.is_unknown_text(text),
            None => {
                let has_doc = self.semantics().has_docstrings && !matches!(handler, Value::Unknown);
                has_doc && self.is_unknown_text(&doc) || self.hides_text(details, declaration.kind)
            }
        };
        let described = described.unwrap_or(doc);
        declaration.description = self.prose(&described);
        declaration.read_only = self.hint(
            details,
            &["readOnlyHint", "read_only_hint", "ReadOnlyHint", "ReadOnly"],
            Meaning::ReadOnly,
        );
        declaration.open_world = self.hint(
            details,
            &["openWorldHint", "open_world_hint", "OpenWorldHint", "OpenWorld"],
            Meaning::OpenWorld,
        );
        if declaration.kind == EntryKind::Resource {
            let uris =
                self.detail(details, URI_KEYS).into_iter().chain(details.values.iter().cloned());
            declaration.uri = uris.map(|uri| self.prose(&uri)).find(|uri| uri.contains(":/"));
        }
        declaration.input_schema = self.stated_schema(details, handler, reader);
        declaration
    }

    /// Whether a value is given as text, and all or much of that text is not known. A name or a
    /// number inside a sentence is no such loss, and neither is a setting that has a default.
    pub(super) fn is_unknown_text(&self, value: &Value) -> bool {
        let value = match value.object().map(|id| &self.heap.get(id).items[..]) {
            Some([text]) => text,
            Some(_) => return false,
            None => value,
        };
        let is_text = |value: &&Value| match value {
            Value::External(built) => !self.is_schema(built),
            other => matches!(other, Value::Str(_) | Value::Text(_) | Value::Unknown),
        };
        let shapes = value.possibilities().filter(is_text).map(|value| self.text_of(value).shape);
        shapes.max_by_key(|shape| shape.len()).is_some_and(|shape| lacks_sentences(&shape))
    }

    /// A parameter, too, may be called `description`.
    fn is_schema(&self, built: &External) -> bool {
        built.chain().any(|link| self.meaning(link).is_some())
    }

    /// Whether something unknown stands where a description would: in its field, or after the name.
    fn hides_text(&self, details: &Details, kind: EntryKind) -> bool {
        let holders = details.values.iter().filter_map(Value::object);
        let fields = holders.flat_map(|id| {
            DESCRIPTION_KEYS.iter().filter_map(move |key| self.heap.field(id, name(key)))
        });
        let second = details.second.iter().filter(|_| kind != EntryKind::Resource);
        fields.chain(second).any(|value| self.is_unknown_text(value))
    }

    fn hint(&mut self, details: &Details, keys: &[&str], meaning: Meaning) -> Option<bool> {
        let annotations = self.detail(details, &["annotations", "Annotations", "toolAnnotations"]);
        let annotations =
            annotations.map(|annotations| self.details(&Arguments::of([annotations])));
        let hint = annotations.and_then(|annotations| self.detail(&annotations, keys));
        let hint = hint.or_else(|| self.detail(details, keys)).or(self.option(details, meaning))?;
        let mut flags = hint
            .possibilities()
            .filter_map(|flag| if let Value::Bool(flag) = flag { Some(*flag) } else { None });
        flags.next().filter(|first| flags.all(|flag| flag == *first))
    }

    fn stated_schema(&mut self, details: &Details, handler: &Value, reader: &mut Reader) -> Json {
        let is_handler = |value: &Value| matches!((value, handler), (Value::Closure(a), Value::Closure(b)) if a.key == b.key);
        let is_config = |this: &Self, id| {
            ["title", "description", "inputSchema"]
                .iter()
                .any(|key| this.heap.field(id, name(key)).is_some_and(|v| v.constant().is_some()))
        };
        let is_shape = |this: &Self, id| {
            let object = this.heap.get(id);
            object.kind == Kind::Record
                && !is_config(this, id)
                && !object.fields.values().any(|cell| is_handler(&cell.value))
                && object.fields.keys().all(|key| !key.ends_with("Hint") && *key != "inputSchema")
        };
        let shape = details
            .values
            .iter()
            .find(|value| value.object().is_some_and(|id| is_shape(self, id)))
            .cloned();
        let in_text = details.values.iter().find(|it| schema_in_text(it).is_some()).cloned();
        if let Some(schema) = shape.or_else(|| self.detail(details, SCHEMA_KEYS)).or(in_text) {
            return self.schema(&schema, reader);
        }
        let mut schema = Json::Null;
        for option in details.values.iter().filter_map(Value::external) {
            if matches!(
                self.meaning(option),
                Some(
                    Meaning::Property
                        | Meaning::Properties
                        | Meaning::NumberProperty
                        | Meaning::Schema
                        | Meaning::Object
                        | Meaning::Table
                )
            ) {
                overlay(&mut schema, self.built_schema(option, reader));
            }
        }
        schema
    }

    /// The function whose signature the SDK sees, through any `functools.wraps`.
    pub(super) fn signed(&self, handler: &Value) -> Option<std::sync::Arc<Closure>> {
        let closure = |value: &Value| {
            value.possibilities().find_map(|value| match value {
                Value::Closure(closure) => Some(closure.clone()),
                _ => None,
            })
        };
        let outer =
            closure(handler).or_else(|| closure(&self.wrapped_function(handler.external()?)?));
        let inner = |outer: &std::sync::Arc<Closure>| {
            closure(self.heap.field(outer.object, name("__wrapped__"))?)
        };
        std::iter::successors(outer, inner).take(16).last()
    }

    /// Each parameter that the caller fills, with its type and its default.
    pub(super) fn signature(&mut self, function: &Closure) -> Vec<(Name, Value, Option<Value>)> {
        self.inside(function, |this, definition| {
            let parameters = definition.parameters.iter().enumerate();
            let is_bound = function.receiver.is_some() && definition.this.is_none();
            let preset = function.preset.as_ref().map_or(0, |preset| preset.positional.len());
            let filled = parameters
                .skip(usize::from(is_bound) + preset)
                .filter(|(_, p)| p.kind == ParameterKind::Single);
            let describe = |(index, parameter): (usize, &'a crate::ir::Parameter)| {
                let kind = parameter.annotation.as_ref().map(|annotation| this.eval(annotation));
                let default = function.defaults.iter().find(|(at, _)| *at == index);
                (parameter.name, kind.unwrap_or_default(), default.map(|(_, value)| value.clone()))
            };
            filled.map(describe).collect()
        })
    }

    /// Arguments named after the handler's parameters, and their schema.
    pub(super) fn by_signature(
        &mut self,
        handler: &Value,
        has_services: bool,
        reader: &mut Reader,
    ) -> (Arguments, Json) {
        let (mut arguments, mut properties) = (Arguments::default(), Map::new());
        for (key, kind, default) in
            self.signed(handler).map(|f| self.signature(&f)).unwrap_or_default()
        {
            let is_context = |value: &Value| {
                value.external().is_some_and(|e| self.meaning(e) == Some(Meaning::Context))
            };
            let is_unannotated_context =
                matches!(kind, Value::Unknown) && matches!(key.as_str(), "ctx" | "context");
            if is_context(&self.unwrapped(&kind))
                || default.as_ref().is_some_and(is_context)
                || is_unannotated_context
                || key == "self"
                || has_services && self.is_service(&kind)
            {
                arguments.named.push((key, Value::Unknown));
                continue;
            }
            let options = default.filter(|default| default.external().is_some());
            let kinds: Vec<_> = std::iter::once(kind.clone()).chain(options).collect();
            properties.insert(key.to_string(), self.field_schema(&key, &kinds, reader));
            let input = self.unless_trusted(Value::input(&key));
            arguments.named.push((key, self.typed_input(&kind, &input, 0)));
        }
        if arguments.named.is_empty() {
            arguments.keywords = Some(Value::input(""));
        }
        (arguments, json!({ "type": "object", "properties": properties }))
    }
}

/// Whether the unknown stretches of a text are most of it, or stand where whole sentences would.
fn lacks_sentences(shape: &str) -> bool {
    let is_sentence = |(at, _): (usize, &str)| {
        let (before, after) =
            (shape[..at].trim_end_matches(' '), shape[at + 1..].trim_start_matches(' '));
        (before.is_empty() || before.ends_with(['.', '!', '?', '\n']))
            && (after.is_empty() || after.starts_with(|c: char| c == '\n' || c.is_uppercase()))
    };
    let words = shape.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    shape.contains(HOLE) && (words.count() < 2 || shape.match_indices(HOLE).any(is_sentence))
}
