//! Runs one handler on the caller's input.

use std::collections::BTreeMap;

use mcpgate_model::{Declaration, EntryKind, GapCode, Step};
use serde_json::Value as Json;

use super::heap::Kind;
use super::machine::{Frame, Machine};
use super::plan::{Plan, SELECTOR};
use super::register::Registered;
use super::schema::Reader;
use super::sink::Hit;
use super::text::Taint;
use super::value::{Arguments, Value};
use crate::ir::{Name, name};
use crate::rules::library::last_word;
use crate::rules::model::{Input, Meaning, Role};
use crate::source::Site;
use crate::{Entry, Flow, Guard, Unread, Weakness};

pub(super) const STEPS_PER_ENTRY: u64 = 1_500_000;
const UNHURRIED_STEPS: u64 = 12_000;
const MAX_CONSTANTS: usize = 64;
const MAX_CONSTANT_BYTES: usize = 128;
/// The name under which models describe the methods of a request.
const REQUEST: &str = "mcp.request";

impl<'a> Machine<'a> {
    pub(super) fn analyse(&mut self, plan: &Plan<'a>) -> Entry {
        let Registered { row, handler, site, .. } = &plan.registered;
        self.heap.forget_input(self.settled_at);
        self.summaries.forget_input();
        self.thrown.clear();
        self.hurry_at = self.steps + UNHURRIED_STEPS;
        self.settled_at = self.heap.clock;
        self.heap.branch_start = self.heap.tick();
        self.frame = Frame { file: site.file, ..Frame::default() };
        let full_name = if plan.name.is_empty() {
            String::new()
        } else {
            format!("{}{}", plan.prefix, plan.name)
        };
        let is_dispatched = row.role == Role::Dispatch;
        let (declaration, lacks_text) = self.budgeted(STEPS_PER_ENTRY, |this| {
            let (details, mut reader) = (this.details(&plan.registered.details), Reader::default());
            let documented = if is_dispatched { &Value::Unknown } else { handler };
            let mut declaration = this.describe(
                Declaration::new(row.kind, full_name),
                &details,
                documented,
                &mut reader,
            );
            let (arguments, schema) = this.handler_arguments(plan, &mut reader);
            if schema.is_object() && declaration.input_schema["properties"].is_null() {
                declaration.input_schema = schema;
            }
            this.found.capabilities.clear();
            let lacks_text = reader.lacks_text;
            this.enforce(&declaration.input_schema, reader, &Value::input(""), row.unchecked);
            this.unread_name = (is_dispatched && !plan.name.is_empty()).then(|| name(&plan.name));
            this.call(handler, arguments, *site);
            (declaration, lacks_text)
        });
        // The dispatcher alone knows of it, so its text is in a list that was not understood.
        let is_undescribed = is_dispatched
            && row.kind != EntryKind::Resource
            && !plan.is_unlisted
            && plan.registered.details.positional.is_empty();
        Entry { is_text_read: !lacks_text && !is_undescribed, ..self.entry(declaration, plan) }
    }

    fn handler_arguments(&mut self, plan: &Plan<'a>, reader: &mut Reader) -> (Arguments, Json) {
        let Registered { row, handler, .. } = &plan.registered;
        if row.inputs.contains(&Input::Signature) {
            return self.by_signature(handler, reader);
        }
        let own_name = if plan.name.is_empty() { Value::Unknown } else { Value::text(&plan.name) };
        let mut arguments = self.inputs(&plan.registered, &own_name, &Value::input(""));
        let mut schema = Json::Null;
        let signature =
            self.signed(handler).map(|function| self.signature(&function)).unwrap_or_default();
        let is_typed = !matches!(
            self.language(),
            crate::language::Language::JavaScript | crate::language::Language::Python
        );
        for (at, (_, kind, _)) in signature.iter().enumerate().filter(|_| is_typed) {
            let is_extractor =
                kind.external().is_some_and(|kind| self.meaning(kind) == Some(Meaning::Arguments));
            let is_wanted = match row.inputs[..] {
                [Input::Extractor] => is_extractor,
                _ => row.inputs.get(at) == Some(&Input::Arguments),
            };
            arguments.positional.resize(arguments.positional.len().max(at + 1), Value::Unknown);
            if is_wanted {
                schema = self.schema(kind, reader);
                arguments.positional[at] = self.typed_input(kind, &Value::input(""), 0);
            }
        }
        (arguments, schema)
    }

    /// What the SDK passes to a handler, by the row's `inputs`.
    pub(super) fn inputs(
        &mut self,
        registered: &Registered,
        own_name: &Value,
        arguments: &Value,
    ) -> Arguments {
        let is_resource = registered.row.kind == EntryKind::Resource;
        let uri = if is_resource {
            Value::input("uri").map_taints(Taint::changed)
        } else {
            Value::Unknown
        };
        let input = |input: &Input| match input {
            Input::Name => own_name.clone(),
            Input::Uri => uri.clone(),
            Input::Arguments => arguments.clone(),
            Input::Request => self.request([own_name, arguments, &uri]),
            Input::Context | Input::Signature | Input::Extractor => Value::Unknown,
        };
        Arguments::open(registered.row.inputs.iter().map(input).collect::<Vec<_>>())
    }

    /// One object serves as the request and as its `params`, in each SDK's spelling.
    fn request(&mut self, [own_name, arguments, uri]: [&Value; 3]) -> Value {
        let id = self.heap.create_with(Kind::Instance, self.external(name(REQUEST)));
        let this = Value::Object(id);
        let fields = [
            (["name", "Name"], own_name),
            (["arguments", "Arguments"], arguments),
            (["uri", "URI"], uri),
            (["params", "Params"], &this),
        ];
        for (keys, value) in fields {
            keys.iter().for_each(|key| self.heap.replace(id, name(key), value.clone()));
        }
        this
    }

    fn entry(&mut self, declaration: Declaration, plan: &Plan<'a>) -> Entry {
        let mut hits = std::mem::take(&mut self.found.hits);
        // A dispatcher that never looked at the name ran every tool's code.
        if let Some(own) = declaration.input_schema["properties"]
            .as_object()
            .filter(|_| self.unread_name.is_some())
        {
            hits.retain(|hit| {
                own.contains_key(hit.parameter.split(['.', '[']).next().unwrap_or_default())
            });
        }
        hits.retain(|hit| hit.parameter != SELECTOR);
        demote_routing_checks(&mut hits);
        hits.sort_by_key(|hit| (hit.site, hit.flaw, hit.parameter));
        let handler = self.signed(&plan.registered.handler);
        let start = handler.map_or(plan.registered.site, |f| Site {
            file: f.key.0,
            span: self.function(f.key).span,
        });
        let (guarded, flows) = hits
            .iter()
            .map(|hit| self.flow(hit, start))
            .partition(|flow| flow.guard == Guard::Sound);
        let mut reachable = BTreeMap::new();
        for ((capability, _), site) in &self.found.capabilities {
            reachable.entry(*capability).or_insert_with(|| self.project.location(*site));
        }
        let constants = self.found.constants.iter().map(|(_, constant)| constant.to_string());
        let constants: std::collections::BTreeSet<_> =
            constants.filter(|c| c.len() <= MAX_CONSTANT_BYTES).collect();
        let constants = constants.into_iter().take(MAX_CONSTANTS).collect();
        Entry {
            declaration,
            location: self.project.location(plan.registered.site),
            reachable,
            flows,
            guarded,
            constants,
            unread: self.unread(plan),
            is_text_read: true,
        }
    }

    fn unread(&self, plan: &Plan<'a>) -> Vec<Unread> {
        let Registered { row, handler, site, .. } = &plan.registered;
        let hidden = self.found.hidden.iter().filter_map(|why| why.explained(self.project));
        let mut unread: Vec<_> = hidden.collect();
        if let Some(site) = self.found.cut_short {
            let message = format!(
                "The handler spent its step or depth budget at {}, so the rest of it was not analysed. Split it up.",
                self.project.place(site)
            );
            unread.push(Unread { code: GapCode::BudgetSpent, message });
        }
        // A listed resource has no handler of its own.
        let has_handler = row.role != Role::List || row.kind != EntryKind::Resource;
        if has_handler && unread.is_empty() && !self.is_callable(handler) {
            let message = format!(
                "The handler of what is registered at {} is not in the analysed source. Scan a folder that holds it.",
                self.project.place(*site)
            );
            unread.push(Unread { code: GapCode::HandlerNotFound, message });
        }
        unread
    }

    fn flow(&self, hit: &Hit, start: Site) -> Flow {
        let parameter = if hit.parameter == "*" { "" } else { hit.parameter.as_str() };
        let callee = readable(&hit.callee);
        let step = |site, message: String| Step { location: self.project.location(site), message };
        let source = if parameter.is_empty() {
            "The arguments enter".to_owned()
        } else {
            format!("`{parameter}` enters")
        };
        let mut steps = vec![step(start, format!("{source} the handler"))];
        let is_shown = |(site, function): &&(Site, Name)| {
            site.span != Default::default() && !function.is_empty()
        };
        for (site, function) in hit.calls.iter().filter(is_shown) {
            steps.push(step(*site, format!("passes through `{function}`")));
        }
        if let (Some(check), Guard::Broken(weakness) | Guard::Partial(weakness)) =
            (hit.check, hit.guard)
        {
            steps.push(step(check, format!("is checked here, but {}", weakness.describe())));
        }
        steps.push(step(hit.site, format!("reaches `{callee}`")));
        Flow {
            flaw: hit.flaw,
            parameter: parameter.to_owned(),
            sink: self.project.location(hit.site),
            subject: self.project.normalised(hit.site),
            guard: hit.guard,
            spliced: hit.spliced,
            position: hit.position,
            callee,
            steps,
        }
    }
}

/// A test that only picks a route, with the input going unchecked down another, states no confinement.
fn demote_routing_checks(hits: &mut [Hit]) {
    let open: Vec<_> = hits
        .iter()
        .filter(|hit| hit.guard == Guard::None)
        .map(|hit| (hit.flaw, hit.parameter))
        .collect();
    for hit in hits {
        let is_routing =
            matches!(hit.guard, Guard::Broken(weakness) if weakness != Weakness::SwallowedRefusal);
        if is_routing && open.contains(&(hit.flaw, hit.parameter)) {
            (hit.guard, hit.check) = (Guard::None, None);
        }
    }
}

/// `child_process.exec` as it is, and only the method of a longer chain.
fn readable(callee: &str) -> String {
    let name = if callee.contains(['(', '?', '~']) {
        last_word(callee)
    } else {
        callee.rsplit('/').next().unwrap_or(callee)
    };
    name.trim_end_matches("()").to_owned()
}
