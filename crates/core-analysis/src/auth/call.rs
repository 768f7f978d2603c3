//! Calls: into the server's own code, to the next handler, to a log and to libraries.

use super::eval::holder;
use super::run::{Path, Run, Slot};
use super::value::{Cell, Form, Home, Key, Source, Taint, Thing, Value};
use crate::ir::{Argument, CONSTRUCTOR, Call, Expr, Name, Parameter, Pattern, Place, Role, name};
use crate::language::Language;
use crate::rules::authorization::Term;
use crate::walk::{given, spells, word};

pub(super) const MAX_CALL_DEPTH: usize = 8;

/// A call whose parts have been evaluated.
pub(super) struct Invocation<'a> {
    pub(super) call: &'a Call,
    pub(super) word: Name,
    /// What a method is called on, in the source and as a value.
    pub(super) target: Option<&'a Expr>,
    pub(super) receiver: Value,
    pub(super) arguments: Vec<Value>,
}

impl<'a> Run<'_, 'a> {
    pub(super) fn call(&mut self, call: &'a Call) -> Value {
        let target = match &call.callee {
            Expr::Member(object, ..) => Some(&**object),
            _ => None,
        };
        let word = word(self.unit(), &call.callee);
        if self.is_log(word, target) {
            self.log(call, word);
            return Value::default();
        }
        let receiver = target.map_or(Value::default(), |target| self.eval(target));
        let callee = match target {
            Some(_) => self.code.member(receiver, word),
            None => self.eval(&call.callee),
        };
        let arguments = self.all(call.arguments.iter().map(given));
        if self.path.has_ended {
            return Value::default();
        }
        self.move_to(call.span);
        let invocation = Invocation { call, word, target, receiver, arguments };
        if self.is_next(&invocation) {
            self.pass_on(&invocation.arguments);
            return Value::default();
        }
        let at = self.at;
        let result = self.own_call(callee, &invocation).unwrap_or_else(|| {
            self.hear(word);
            let result = self.library_call(&invocation);
            self.run_callbacks(&invocation, result);
            result
        });
        self.at = at;
        result
    }

    fn is_log(&self, level: Name, target: Option<&Expr>) -> bool {
        let is_logger = |target| self.code.terms.ends(Term::Loggers, &word(self.unit(), target));
        let is_error_value = self.language() == Language::Go
            && target.is_some_and(|target| word(self.unit(), target) == "fmt")
            && self.is(Term::Warnings, level);
        (self.is(Term::Logs, level) || self.is(Term::Warnings, level))
            && !is_error_value
            && target.map_or(!level.starts_with(char::is_uppercase), is_logger)
    }

    fn log(&mut self, call: &'a Call, level: Name) {
        if self.path.test.is_none() {
            return;
        }
        let complains = |text: &str| self.code.terms.says(Term::Complaints, text);
        let is_warning = self.is(Term::Warnings, level);
        let is_about_fault =
            call.arguments.iter().any(|part| spells(self.unit(), given(part), complains));
        if is_about_fault || (is_warning && self.path.is_in_arm) {
            self.move_to(call.span);
            self.complain(is_warning);
        }
    }

    fn is_next(&self, invocation: &Invocation) -> bool {
        let is_handed_in = |expr: &Expr| {
            let Expr::Variable(id) = expr else { return false };
            let variable = self.unit().variables[*id as usize];
            self.is(Term::Nexts, variable.name) && !matches!(variable.place, Place::Global)
        };
        is_handed_in(invocation.target.unwrap_or(&invocation.call.callee))
            || self.is(Term::NextMethods, invocation.word)
    }

    fn pass_on(&mut self, arguments: &[Value]) {
        // Express takes `next(error)` for a refusal.
        if let ([only], Language::JavaScript) = (arguments, self.language())
            && only.thing != Thing::Request
        {
            if self.path.test.is_some() {
                self.refuse(false);
            }
            return;
        }
        (self.outcome.calls_next, self.path.has_passed_on) = (true, true);
        let lapse = self.path.complaint.map(|complaint| (complaint, self.at));
        self.outcome.lapse = self.outcome.lapse.or(lapse);
    }

    /// None when the callee is not the server's own.
    fn own_call(&mut self, callee: Value, invocation: &Invocation<'a>) -> Option<Value> {
        let Invocation { word, receiver, arguments, .. } = invocation;
        let is_plain = [Term::Getters, Term::Setters, Term::Keeps, Term::Lookups];
        let key = match (callee.thing, receiver.thing) {
            (Thing::Function(key), _) => key,
            (Thing::Class(class), _) => {
                self.hear(*word);
                let instance =
                    Value { thing: Thing::Instance(class), truth: Some(true), ..holder(arguments) };
                if let Thing::Function(key) = self.code.member(callee, name(CONSTRUCTOR)).thing {
                    self.follow(key, Value::of(instance.thing), invocation);
                }
                return Some(instance);
            }
            (_, Thing::Unknown | Thing::Instance(_) | Thing::Request)
                if invocation.target.is_some()
                    && !receiver.is_secret()
                    && !self.is(Term::Headers, *word)
                    && !is_plain.iter().any(|term| self.is(*term, *word)) =>
            {
                self.code.only_function(*word)?
            }
            _ => return None,
        };
        Some(self.follow(key, *receiver, invocation))
    }

    fn follow(&mut self, key: Key, receiver: Value, invocation: &Invocation<'a>) -> Value {
        let arguments = &invocation.arguments;
        let has_read = self.outcome.read.is_some();
        let is_relevant = |value: &Value| {
            value.taint.is_some()
                || matches!(value.thing, Thing::Headers | Thing::Arguments)
                || (has_read && value.thing == Thing::Request)
        };
        let is_worthwhile = self.known.readers.contains(&key)
            || self.path.is_in_arm
            || (has_read && arguments.is_empty() && self.stack.len() == 1)
            || arguments.iter().chain([&receiver]).any(is_relevant);
        if !is_worthwhile || self.stack.len() >= MAX_CALL_DEPTH || self.stack.contains(&key) {
            return Value::verdict(None, Taint::among(arguments).map(|taint| taint.failed(false)));
        }
        self.spend(&[receiver]);
        let labels = invocation.call.arguments.iter().map(|argument| match argument {
            Argument::Named(label, _) => Some(*label),
            _ => None,
        });
        let labelled: Vec<_> = labels.zip(arguments.iter().copied()).collect();
        self.enter(key, Some(receiver), &labelled)
    }

    /// Runs a function. Without a receiver, its caller is the framework.
    pub(super) fn enter(
        &mut self,
        key: Key,
        receiver: Option<Value>,
        arguments: &[(Option<Name>, Value)],
    ) -> Value {
        let (outer, returns) = (self.path.clone(), std::mem::take(&mut self.returns));
        self.path.slots.retain(|slot, _| !matches!(slot, Slot::Local(_)));
        self.stack.push(key);
        self.at = self.code.site(key);
        self.bind_parameters(key, receiver, arguments);
        self.eval(&self.code.function(key).body);
        self.stack.pop();
        let mut ends = std::mem::replace(&mut self.returns, returns);
        let test = self.path.test.filter(|test| Some(*test) != outer.test);
        ends.push((self.path.clone(), Value::verdict(Some(false), test)));
        let value = self.meet(ends);
        let Path { has_ended, complaint, has_passed_on, slots, .. } =
            std::mem::replace(&mut self.path, outer);
        if !has_ended {
            self.path
                .slots
                .extend(slots.into_iter().filter(|(slot, _)| !matches!(slot, Slot::Local(_))));
            (self.path.complaint, self.path.has_passed_on) = (complaint, has_passed_on);
        }
        self.path.has_ended = has_ended;
        value
    }

    fn bind_parameters(
        &mut self,
        key: Key,
        receiver: Option<Value>,
        arguments: &[(Option<Name>, Value)],
    ) {
        let function = self.code.function(key);
        let mut parameters = function.parameters.iter();
        let takes_receiver = self.code.outline(key.0).takes_receiver(self.unit(), key.1);
        if takes_receiver || function.this.is_some() {
            let own = self.as_receiver(key, receiver);
            let first = parameters.by_ref().take(usize::from(takes_receiver)).next();
            let id = function.this.or(first.and_then(|first| match first.pattern {
                Pattern::Variable(id) => Some(id),
                _ => None,
            }));
            self.path.slots.extend(id.and_then(|id| self.slot(id)).map(|slot| (slot, own)));
        }
        let mut positional = arguments.iter().filter(|(label, _)| label.is_none());
        for (at, parameter) in parameters.enumerate() {
            let named = arguments.iter().find(|(label, _)| *label == Some(parameter.name));
            let value = match named.or_else(|| positional.next()) {
                Some((_, value)) if *value != Value::default() => *value,
                _ if self.code.is_request(key.0, parameter) => Value::of(Thing::Request),
                _ if receiver.is_none() => self.supplied(parameter, at),
                _ => Value::default(),
            };
            self.bind(&parameter.pattern, value);
        }
    }

    /// What a framework or an SDK passes for a parameter.
    fn supplied(&mut self, parameter: &Parameter, at: usize) -> Value {
        let (unit, terms) = (self.unit(), self.code.terms);
        let is_identity = |text: &str| terms.is(Term::Identities, name(text));
        let is_credential = terms.is_credential(&parameter.name);
        if parameter.annotation.as_ref().is_some_and(|kind| spells(unit, kind, is_identity)) {
            self.credential(Form::Secret, Source::Request)
        } else if is_credential && self.setting.trusts_arguments {
            self.credential(Form::Secret, Source::Argument)
        } else if super::survey::is_header_parameter(terms, unit, parameter) {
            self.credential(Form::Secret, Source::Request)
        } else if self.setting.trusts_arguments && (at == 0 || parameter.name == "arguments") {
            Value::of(Thing::Arguments)
        } else if parameter.name.len() <= 1 {
            // Minified, destructured, or short by custom, as Hono's `c` is.
            Value::of(Thing::Request)
        } else {
            Value::default()
        }
    }

    fn as_receiver(&self, key: Key, given: Option<Value>) -> Value {
        let Some(class) = self.code.class_around(key) else { return given.unwrap_or_default() };
        let shared = Cell::global(class.0, class.1);
        match given {
            Some(given) if given.cell.is_some_and(|cell| cell.path == class.1) => {
                Value { thing: Thing::Instance(class), ..given }
            }
            Some(given) if given.cell.is_some_and(|cell| self.code.is_process_wide(cell)) => {
                Value { thing: Thing::Instance(class), cell: Some(shared), ..given }
            }
            Some(given)
                if given.taint.is_some()
                    || (given.thing == Thing::Instance(class) && self.setting.kept.is_none()) =>
            {
                Value { thing: Thing::Instance(class), cell: None, ..given }
            }
            _ => self.own_instance(key),
        }
    }

    /// The receiver of a method whose caller is out of sight.
    pub(super) fn own_instance(&self, key: Key) -> Value {
        let Some(class) = self.code.class_around(key) else { return Value::default() };
        let function = self.code.function(key);
        let is_middleware = (function.parameters.iter())
            .any(|own| self.is(Term::Nexts, own.name) || self.is(Term::RawRequests, own.name));
        let home = if self.setting.kept.is_some() || function.role == Role::ClassMethod {
            Home::Module(class.0)
        } else {
            Home::Instance { class, is_middleware }
        };
        Value { cell: Some(Cell { home, path: class.1 }), ..Value::of(Thing::Instance(class)) }
    }
}
