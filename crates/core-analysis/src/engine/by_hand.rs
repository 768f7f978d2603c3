//! Servers that use no SDK. The code that names the protocol's method is taken for their dispatcher.

use super::heap::Kind;
use super::machine::{Frame, Machine};
use super::plan::{Plan, STEPS_PER_LISTING};
use super::register::{Registered, Taker};
use super::value::{Arguments, FunctionKey, Value};
use crate::front::CALL_METHOD;
use crate::ir::{Name, Parameter, name};
use crate::rules::model::{Input, Registration};
use crate::source::{File, Site};

const LIST_METHOD: &str = "tools/list";

impl<'a> Machine<'a> {
    pub(super) fn served_by_hand(&mut self) -> Vec<Plan<'a>> {
        let is_by_hand = |row: &&Registration| row.inputs == [Input::Message];
        let mut plans: Vec<Plan> = Vec::new();
        let dispatchers = self.dispatchers();
        for (handler, site) in dispatchers.clone() {
            self.frame = Frame { file: site.file, ..Frame::default() };
            let Some(row) = self.library().registrations.rows().iter().find(is_by_hand) else {
                continue;
            };
            let (details, is_speculative) = (Arguments::default(), true);
            let dispatcher = Registered {
                row,
                site,
                server: None,
                details,
                handler,
                is_speculative,
                taker: Taker::Unknown,
            };
            // The definitions may be made only when they are asked for.
            let asking = self.messages(&dispatcher.handler, LIST_METHOD, [&Value::Unknown; 3]);
            self.budgeted(STEPS_PER_LISTING, |this| this.call(&dispatcher.handler, asking, site));
            self.message = None;
            let (mut definitions, tested) = (self.definitions(), self.tested_names(&dispatcher));
            let is_near = self.project.connected([site.file].into_iter());
            if dispatchers.iter().any(|(_, other)| !is_near[other.file as usize]) {
                let near =
                    || self.project.files.iter().zip(&is_near).filter(|(_, is_near)| **is_near);
                definitions
                    .retain(|(own, _)| near().any(|(file, _)| file.text.contains(own.as_str())));
            }
            for (own, definition) in &definitions {
                let details = Arguments::of([definition.clone()]);
                plans.push(Plan::new(
                    &Registered { details, ..dispatcher.clone() },
                    own.to_string(),
                ));
            }
            let others = tested.iter().filter(|it| definitions.iter().all(|(own, _)| own != *it));
            let is_unlisted = !definitions.is_empty();
            plans.extend(
                others.map(|it| Plan { is_unlisted, ..Plan::new(&dispatcher, it.to_string()) }),
            );
        }
        plans
    }

    /// What a table holds under the method's name, or else the functions that spell that name.
    fn dispatchers(&mut self) -> Vec<(Value, Site)> {
        let is_server = |file: &File| {
            let lists = || file.text.contains(LIST_METHOD) && file.text.contains("jsonrpc");
            file.text.contains(CALL_METHOD)
                && (lists() || self.rules.other_server(&file.path, &file.text).is_some())
        };
        let files: Vec<_> =
            (0..).zip(&self.project.files).filter(|(_, it)| is_server(it)).collect();
        let tables = (0..self.heap.next_id()).filter(|_| !files.is_empty());
        let listed = tables.filter_map(|id| self.signed(self.heap.field(id, name(CALL_METHOD))?));
        let mut found: Vec<_> = listed.collect();
        for (id, file) in files.into_iter().filter(|_| found.is_empty()).collect::<Vec<_>>() {
            let spelling = file.unit.dispatchers.iter().map(|function| (id, *function));
            found.extend(spelling.filter_map(|key| self.signed(&self.index.closures.get(&key)?.0)));
        }
        let site = |key: FunctionKey| Site { file: key.0, span: self.function(key).span };
        found.into_iter().map(|it| (Value::Closure(it.clone()), site(it.key))).collect()
    }

    /// Arguments for a function that is given a message or its parts, going by their names. It may
    /// also read and parse one itself.
    pub(super) fn messages(
        &mut self,
        handler: &Value,
        method: &str,
        parts: [&Value; 3],
    ) -> Arguments {
        let message = self.request(parts);
        for key in ["method", "Method"] {
            self.store(&message, &Value::text(key), Value::text(method));
        }
        let Some(function) = self.signed(handler) else { return Arguments::default() };
        let receiver = function.owner.filter(|_| function.receiver.is_none());
        let receiver = receiver.and_then(|class| self.instance(&Value::Object(class)));
        let own = |parameter: &Parameter| match parameter.name.to_lowercase() {
            word if word.ends_with("id") => Value::Unknown,
            word if word == "self" => receiver.clone().unwrap_or_default(),
            word if word == "method" => Value::text(method),
            word if word.ends_with("name") => parts[0].clone(),
            word if word == "arguments" => parts[1].clone(),
            _ => message.clone(),
        };
        let parameters = self.function(function.key).parameters.iter();
        let is_bound = function.receiver.is_some() && self.function(function.key).this.is_none();
        let arguments =
            Arguments::open(parameters.skip(usize::from(is_bound)).map(own).collect::<Vec<_>>());
        self.lasting.epoch.of_code += 1;
        self.message = Some(message);
        arguments
    }

    /// Once the method is known, what is parsed is no longer the message. Go parses its parts apart.
    pub(super) fn note_method_read(&mut self, text: Name) {
        if text == CALL_METHOD && self.message.take().is_some() {
            self.lasting.epoch.of_code += 1;
        }
    }

    /// Each object that is shaped like the protocol's definition of a tool, with its name.
    pub(super) fn definitions(&mut self) -> Vec<(Name, Value)> {
        let mut found: Vec<(Name, Value)> = Vec::new();
        let (schemas, names) =
            (["inputSchema", "InputSchema", "input_schema"].map(name), ["name", "Name"].map(name));
        for id in 0..self.heap.next_id() {
            let is_definition = self.heap.get(id).kind != Kind::Scope
                && schemas.iter().any(|key| self.heap.field(id, *key).is_some());
            for key in names.iter().filter(|_| is_definition) {
                let given = self.lookup(id, *key).as_ref().and_then(Value::constant);
                let given = given.filter(|given| found.iter().all(|(own, _)| own != given));
                found.extend(given.map(|given| (given, Value::Object(id))));
            }
        }
        found
    }
}
