//! Runs one handler on the caller's input.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Declaration, EntryKind, GapCode};
use rustc_hash::FxHashSet;
use serde_json::Value as Json;

use super::context::root;
use super::effect::{Effect, Hit};
use super::heap::Kind;
use super::machine::{Frame, Machine};
use super::plan::Plan;
use super::register::Registered;
use super::schema::Reader;
use super::stored::is_stored;
use super::text::Taint;
use super::value::{Arguments, Value};
use crate::front::CALL_METHOD;
use crate::ir::{Name, name};
use crate::rules::model::{Input, Meaning, Role};
use crate::rules::vocabulary::Words;
use crate::source::{FileId, Project, Site};
use crate::{Entry, Flow, Guard, Unread, Variable, Weakness};

/// A handler gets this much, and this much more for each kilobyte of source.
const BASE_STEPS: u64 = 2_000_000;
const STEPS_PER_KILOBYTE: u64 = 400;
/// Once a batch has spent as much as this many handlers may, its others get a tenth.
const LONG_BATCH: u64 = 2;
const MAX_CONSTANTS: usize = 64;
const MAX_CONSTANT_BYTES: usize = 128;
/// The name under which models describe the methods of a request.
pub(super) const REQUEST: &str = "mcp.request";

/// What one handler was found to do.
pub(super) struct Run {
    pub(super) entry: Entry,
    pub(super) is_resolved: bool,
    pub(super) steps: u64,
    pub(super) variables: BTreeMap<Name, (Variable, FileId)>,
    /// The imports with no model that its input enters.
    pub(super) libraries: BTreeSet<(FileId, Name)>,
    /// The traits of the input in the lasting places that it wrote to.
    pub(super) stored: FxHashSet<u64>,
    /// The flows of input that was stored, each with the number of the entry point that stored it.
    pub(super) stored_flows: Vec<(usize, Flow)>,
}

/// What one handler may spend.
pub(super) fn usual_steps(project: &Project) -> u64 {
    BASE_STEPS + STEPS_PER_KILOBYTE * (project.bytes as u64 / 1024)
}

impl<'a> Machine<'a> {
    pub(super) fn analyse(&mut self, number: usize, plan: &Plan<'a>) -> Run {
        let earlier_steps = self.steps;
        let (declaration, lacks_text) = self.call_handler(plan);
        let stored = self.leave_behind(number);
        let mut hits = self.settled_hits();
        // A dispatcher that never looked at the name ran every tool's code.
        if let Some(own) = declaration.input_schema["properties"].as_object()
            && self.dispatched.is_some()
            && !self.found.has(Effect::ReadsName)
        {
            hits.retain(|hit| own.contains_key(root(hit.parameter)) || is_stored(&hit.parameter));
        }
        self.note_switches(number, plan, &declaration, &mut hits);
        let Registered { row, handler, site, details, .. } = &plan.registered;
        let start = self
            .signed(handler)
            .map(|it| Site { file: it.key.0, span: self.function(it.key).span });
        let (mut stored_flows, mut own) = (Vec::new(), Vec::new());
        for (entry, flow) in self.flows(&hits, start.unwrap_or(*site)) {
            match entry {
                Some(entry) => stored_flows.push((entry, flow)),
                None => own.push(flow),
            }
        }
        // The dispatcher alone knows of it, so its text is in a list that was not understood.
        let is_undescribed = row.role == Role::Dispatch
            && row.kind != EntryKind::Resource
            && !plan.is_unlisted
            && details.positional.is_empty();
        let entry = Entry {
            is_text_read: !lacks_text && !is_undescribed,
            ..self.entry(declaration, own, plan)
        };
        let (libraries, is_resolved) = (self.found.libraries(), self.is_callable(handler));
        let variables = std::mem::take(&mut self.found).variables;
        let steps = self.steps - earlier_steps;
        Run { entry, is_resolved, steps, variables, libraries, stored, stored_flows }
    }

    /// Also says whether some of the declaration's text is not known.
    fn call_handler(&mut self, plan: &Plan<'a>) -> (Declaration, bool) {
        let Registered { row, handler, site, details, .. } = &plan.registered;
        let is_dispatched = row.role == Role::Dispatch;
        self.begin_handler(
            site.file,
            (is_dispatched && !plan.name.is_empty()).then(|| name(&plan.name)),
        );
        let prefix = if plan.name.is_empty() { "" } else { &plan.prefix };
        let declaration = Declaration::new(row.kind, format!("{prefix}{}", plan.name));
        self.budgeted(self.handler_steps(), |this| {
            let (details, mut reader) = (this.details(details), Reader::default());
            let documented = if is_dispatched { &Value::Unknown } else { handler };
            let mut declaration = this.describe(declaration, &details, documented, &mut reader);
            let (arguments, schema) = this.handler_arguments(plan, &mut reader);
            if schema.is_object() && declaration.input_schema["properties"].is_null() {
                declaration.input_schema = schema;
            }
            this.found.forget_uses(Default::default());
            let lacks_text = reader.lacks_text;
            this.enforce(&declaration.input_schema, reader, &Value::input(""), row.unchecked);
            this.call(handler, arguments, *site);
            (declaration, lacks_text)
        })
    }

    pub(super) fn handler_steps(&self) -> u64 {
        let usual = usual_steps(self.project);
        if self.steps < LONG_BATCH * usual { usual } else { usual / 10 }
    }

    pub(super) fn begin_handler(&mut self, file: FileId, dispatched: Option<Name>) {
        self.thrown.clear();
        super::work::take_steps();
        self.summaries.handler += 1;
        self.summaries.cycles.kept = Vec::from_iter(dispatched);
        (self.settled_at, self.dispatched, self.message) = (self.heap.clock, dispatched, None);
        self.frame = Frame { file, ..Frame::default() };
    }

    /// Marks the flows that would be better guarded if a safety flag were not the caller's to set.
    fn note_switches(
        &mut self,
        number: usize,
        plan: &Plan<'a>,
        declaration: &Declaration,
        hits: &mut [Hit],
    ) {
        let parameters = declaration.input_schema["properties"].as_object().into_iter().flatten();
        let words = &self.rules.vocabulary.promises.switches;
        let switches = parameters
            .filter(|(key, schema)| schema["type"] == "boolean" && Words::of(key).has_any(words));
        let switches: Vec<_> = switches.map(|(key, _)| name(key)).collect();
        if switches.is_empty() || hits.iter().all(|hit| hit.guard != Guard::None) {
            return;
        }
        let found = std::mem::take(&mut self.found);
        self.trusted = switches;
        self.lasting.epoch.of_input += 1;
        self.call_handler(plan);
        self.leave_behind(number);
        let guarded = self.settled_hits();
        (self.found, self.trusted) = (found, Vec::new());
        self.lasting.epoch.of_input += 1;
        for hit in hits.iter_mut().filter(|hit| hit.guard == Guard::None) {
            let twin =
                guarded.iter().find(|it| (it.site, it.subject()) == (hit.site, hit.subject()));
            if twin.is_some_and(|twin| !matches!(twin.guard, Guard::None | Guard::Unjudged)) {
                hit.guard = Guard::Broken(Weakness::CallerSwitches);
            }
        }
    }

    fn handler_arguments(&mut self, plan: &Plan<'a>, reader: &mut Reader) -> (Arguments, Json) {
        let Registered { row, handler, .. } = &plan.registered;
        if row.inputs.contains(&Input::Signature) {
            return self.by_signature(handler, row.injects, reader);
        }
        let own_name = if plan.name.is_empty() { Value::Unknown } else { Value::text(&plan.name) };
        let mut arguments = self.inputs(&plan.registered, &own_name, &Value::input(""));
        let mut schema = Json::Null;
        let signature =
            self.signed(handler).map(|function| self.signature(&function)).unwrap_or_default();
        let is_typed = self.semantics().types_are_enforced;
        for (at, (_, kind, _)) in signature.iter().enumerate().filter(|_| is_typed) {
            let is_extractor =
                kind.external().is_some_and(|kind| self.meaning(kind) == Some(Meaning::Arguments));
            let is_wanted = match row.inputs[..] {
                [Input::Extractor] => is_extractor,
                [Input::Receiver] => {
                    kind.object().is_some()
                        && kind.object()
                            == plan.registered.details.positional.last().and_then(Value::object)
                }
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
        // With no variables in its address, what follows is the request's context.
        let mut addresses = registered.details.positional.iter().filter_map(Value::constant);
        let is_fixed =
            is_resource && addresses.any(|it| it.contains("://") && !it.contains(['{', ' ']));
        let arguments = if is_fixed { &Value::Unknown } else { arguments };
        let uri = match is_resource && !is_fixed {
            true => Value::input("uri").map_taints(Taint::changed),
            false => Value::Unknown,
        };
        if registered.row.inputs == [Input::Message] {
            return self.messages(&registered.handler, CALL_METHOD, [own_name, arguments, &uri]);
        }
        let input = |input: &Input| match input {
            Input::Name => own_name.clone(),
            Input::Uri => uri.clone(),
            Input::Arguments => arguments.clone(),
            Input::Request => self.request([own_name, arguments, &uri]),
            Input::Context
            | Input::Signature
            | Input::Extractor
            | Input::Message
            | Input::Receiver => Value::Unknown,
        };
        Arguments::open(registered.row.inputs.iter().map(input).collect::<Vec<_>>())
    }

    /// One object serves as the request and as its `params`, in each SDK's spelling.
    pub(super) fn request(&mut self, [own_name, arguments, uri]: [&Value; 3]) -> Value {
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

    fn entry(&self, declaration: Declaration, flows: Vec<Flow>, plan: &Plan<'a>) -> Entry {
        let (guarded, flows) = flows.into_iter().partition(|flow| flow.guard == Guard::Sound);
        let mut reachable = BTreeMap::new();
        for (capability, site) in self.found.uses() {
            reachable.entry(capability).or_insert_with(|| self.project.location(site));
        }
        let constants = self.found.comparisons().map(|(_, constant)| constant.to_string());
        let constants: BTreeSet<_> =
            constants.filter(|it| it.len() <= MAX_CONSTANT_BYTES).collect();
        Entry {
            declaration,
            location: self.project.location(plan.registered.site),
            reachable,
            flows,
            guarded,
            constants: constants.into_iter().take(MAX_CONSTANTS).collect(),
            unknown_libraries: BTreeSet::new(),
            unread: self.unread(plan),
            is_text_read: true,
        }
    }

    fn unread(&self, plan: &Plan<'a>) -> Vec<Unread> {
        let Registered { row, handler, site, .. } = &plan.registered;
        let mut unread: Vec<_> =
            self.found.hidden().filter_map(|why| why.explained(self.project)).collect();
        // Once the steps are spent, each call that is still running says so.
        unread.dedup_by(|a, b| a.code == GapCode::BudgetSpent && a.code == b.code);
        // A listed resource has no handler of its own.
        let has_handler = row.role != Role::List || row.kind != EntryKind::Resource;
        // A package's dispatcher that never met the name has lost the way to the tool's own code.
        let is_lost = self.project.file(site.file).is_dependency && self.is_seeking();
        if has_handler && unread.is_empty() && (is_lost || !self.is_callable(handler)) {
            let message = format!(
                "The handler of what is registered at {} is not in the analysed source. Scan a folder that holds it.",
                self.project.place(*site)
            );
            unread.push(Unread { code: GapCode::HandlerNotFound, message });
        }
        unread
    }
}
