//! Asks what a function does about its caller's credential.
//!
//! One run answers for three callers: one without a credential, one with a wrong one, and one with
//! the right one. Each test of the credential tells which of them can take each branch.

mod call;
mod cell;
mod credential;
mod eval;
mod handler;
mod outcome;
mod path;
mod request;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use cell::Cell;
pub(super) use credential::Carried;
pub(crate) use credential::{Credential, Form, RIGHT, Source, WITHOUT, WRONG};
pub(super) use handler::GUARDED;
pub(crate) use handler::Handler;
pub(crate) use outcome::{Outcome, Write};
pub(super) use path::{ANY_CLASS, Sign, reach};
pub(crate) use request::{is_header_parameter, is_request};

use super::heap::ObjectId;
use super::machine::{Follow, Machine, World};
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::Rules;
use crate::ir::{Name, Role};
use crate::rules::authorization::Term;
use crate::source::{Project, Site};

const MAX_STEPS: u64 = 20_000;

/// A server that has started.
pub(crate) struct Server<'a> {
    pub(crate) project: &'a Project,
    pub(crate) rules: &'a Rules,
    pub(crate) in_server: &'a [bool],
    pub(crate) handlers: &'a [Handler<'a>],
    pub(super) world: &'a World,
}

/// What earlier runs have learned, and what this one is to look for.
#[derive(Clone, Default)]
pub(crate) struct Question {
    /// The fields of a request, and the request-scoped stores, that are given the credential.
    pub(crate) carriers: BTreeMap<Name, Form>,
    /// The functions worth following.
    pub(crate) readers: FxHashSet<FunctionKey>,
    /// A cell that takes the credential's part, for a caller who has none of their own.
    pub(crate) watched: Option<Cell>,
}

#[derive(Default)]
pub(super) struct Visit<'a> {
    question: Option<&'a Question>,
    /// The functions whose return answers the caller.
    outermost: &'a [FunctionKey],
    /// Whether a tool's argument can be the caller's credential.
    trusts_arguments: bool,
    /// The last place that the run has passed.
    at: Site,
    /// What the last expression was read from.
    cell: Option<Cell>,
    /// Where each object was found.
    homes: FxHashMap<ObjectId, Cell>,
    cells_read: FxHashSet<Cell>,
    outcome: Outcome,
}

impl Server<'_> {
    /// Runs a function as a framework would call it.
    pub(crate) fn visit(&self, key: FunctionKey, question: &Question) -> Outcome {
        let (own, none) = ([key], FxHashSet::default());
        let mut machine = Machine::new(self.project, self.rules, self.world);
        machine.follow = Follow::Only(&none);
        let function = machine.budgeted(MAX_STEPS, |this| this.with_receiver(key));
        let (site, function) = (machine.start_of(key), Value::Closure(function.into()));
        machine.visit.outermost = &own;
        machine.answer(question, site, |this| this.call(&function, Arguments::open([]), site))
    }

    pub(crate) fn call(&self, tool: &Handler, trusts: bool, question: &Question) -> Outcome {
        let mut machine = Machine::new(self.project, self.rules, self.world);
        (machine.visit.outermost, machine.visit.trusts_arguments) = (&tool.functions, trusts);
        machine.answer(question, tool.site(), |this| this.call_tool(tool))
    }

    /// What the function is called, or was first assigned to.
    pub(crate) fn name(&self, key @ (file, id): FunctionKey) -> Name {
        let own = self.project.file(file).unit.functions[id as usize].name;
        self.world.index.closures.get(&key).map_or(own, |(_, name)| *name)
    }
}

impl<'a> Machine<'a> {
    pub(super) fn is_visiting(&self) -> bool {
        self.visit.question.is_some()
    }

    fn is(&self, term: Term, word: Name) -> bool {
        self.rules.authorization.is(term, word)
    }

    fn answer(
        &mut self,
        question: &'a Question,
        site: Site,
        run: impl FnOnce(&mut Self) -> Value,
    ) -> Outcome {
        self.begin_handler(site.file, None);
        (self.visit.question, self.visit.at) = (Some(question), site);
        let start = self.steps;
        self.budgeted(MAX_STEPS, run);
        self.note_uncaught();
        Outcome {
            is_cut_short: self.steps - start > MAX_STEPS,
            ..std::mem::take(&mut self.visit.outcome)
        }
    }

    fn start_of(&self, key: FunctionKey) -> Site {
        Site { file: key.0, span: self.function(key).span }
    }

    /// A method is called on some instance of its class. A framework builds its middleware once.
    fn with_receiver(&mut self, key: FunctionKey) -> Closure {
        self.frame.file = key.0;
        let (closure, function) = (self.instantiated(key), self.function(key));
        let defines = |class: &ObjectId| matches!(self.heap.field(*class, function.name), Some(Value::Closure(it)) if it.key == key);
        let classes = self.world.index.methods.get(&function.name).into_iter().flatten();
        let Some(class) = closure.owner.or(classes.copied().find(defines)) else { return closure };
        let receiver = match function.role {
            Role::ClassMethod => Some(Value::Object(class)),
            Role::Plain if function.this.is_none() => None,
            _ => self.instance(&Value::Object(class)),
        };
        let mut names = function.parameters.iter().map(|parameter| parameter.name);
        if self.is(Term::NextMethods, function.name)
            || names.any(|own| self.is(Term::Nexts, own) || self.is(Term::RawRequests, own))
        {
            let home = receiver.as_ref().and_then(Value::object).zip(self.class_cell(class));
            self.visit.homes.extend(home);
        }
        Closure { receiver, ..closure }
    }

    /// The function with the variables that it captures. Start-up may not have got as far as to
    /// define it, and then the function around it is run.
    fn instantiated(&mut self, key @ (file, id): FunctionKey) -> Closure {
        let known = |this: &Self| {
            let found = this.world.index.closures.get(&key).or(this.index.closures.get(&key));
            found.map(|(closure, _)| closure.clone())
        };
        let own = self.function(key).span;
        let holds_it = |outer: &u32| {
            let span = self.function((file, *outer)).span;
            span.start <= own.start && own.end <= span.end && span != own
        };
        if let Some(outer) = known(self).is_none().then(|| (0..id).rfind(holds_it)).flatten() {
            let outer = self.with_receiver((file, outer));
            self.run(&outer, Arguments::open([]), self.start_of(key));
        }
        match known(self) {
            Some(Value::Closure(closure)) => Closure::clone(&closure),
            _ => self.new_closure(id, [].into()),
        }
    }
}
