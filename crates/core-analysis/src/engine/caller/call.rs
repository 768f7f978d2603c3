//! Calls: into the server's own code, to the next handler, to a log and to libraries.

use super::cell::Cell;
use super::credential::{Carried, Credential, Form, Source, strongest};
use super::path::ANY_CLASS;
use super::request::{is_request, is_vague};
use crate::engine::heap::Kind;
use crate::engine::machine::Machine;
use crate::engine::summary::{Returned, unknown};
use crate::engine::value::{Arguments, Closure, Value};
use crate::ir::{Call, Expr, Name, Place, name};
use crate::rules::authorization::Term;
use crate::source::Site;
use crate::walk::{given, spells, word};

const MAX_CALL_DEPTH: usize = 10;

/// A call whose parts have been evaluated.
pub(super) struct Invocation<'a> {
    pub(super) call: &'a Call,
    pub(super) word: Name,
    /// What a method is called on: in the source, as a value, and where that was read from.
    pub(super) target: Option<&'a Expr>,
    pub(super) receiver: Value,
    pub(super) cell: Option<Cell>,
    pub(super) arguments: Arguments,
}

impl<'a> Machine<'a> {
    pub(super) fn call_for_caller(&mut self, call: &'a Call) -> Value {
        let target = match &call.callee {
            Expr::Member(object, ..) if !call.is_new => Some(&**object),
            _ => None,
        };
        let word = word(self.unit(), &call.callee);
        if self.is_log(word, target) {
            self.log(call, word);
            return Value::Unknown;
        }
        let (start, cell) = self.eval_with_cell(target.unwrap_or(&call.callee));
        let arguments = self.arguments(&call.arguments);
        let (receiver, callee) = match target {
            Some(_) => (start.clone(), start.object().and_then(|id| self.lookup(id, word))),
            None => (Value::Unknown, Some(start.clone())),
        };
        self.pass(call.span);
        let (site, callee) = (self.site(call.span), callee.unwrap_or_default());
        let invocation = Invocation { call, word, target, receiver, cell, arguments };
        if !self.is_running() || self.calls_next(&invocation) {
            return Value::Unknown;
        }
        if !callee.possibilities().any(|it| matches!(it, Value::Closure(_))) {
            self.hear(word);
            let is_class = callee.object().is_some_and(|id| self.heap.get(id).kind == Kind::Class);
            if !is_class && let Some(result) = self.library_call(&invocation) {
                return result;
            }
        }
        let result = match target {
            Some(_) => self.call_method(&start, word, invocation.arguments, site),
            None => self.call(&start, invocation.arguments, site),
        };
        self.pass(call.span);
        result
    }

    fn is_log(&self, level: Name, target: Option<&Expr>) -> bool {
        let is_warning = self.is(Term::Warnings, level);
        let is_logger = |target| match word(self.unit(), target) {
            // `fmt.Errorf` makes an error.
            own if own == "fmt" => !is_warning,
            own => self.rules.authorization.ends(Term::Loggers, &own),
        };
        (is_warning || self.is(Term::Logs, level))
            && target.map_or(!level.starts_with(char::is_uppercase), is_logger)
    }

    fn log(&mut self, call: &'a Call, level: Name) {
        let complains = |text: &str| self.rules.authorization.says(Term::Complaints, text);
        let is_about_fault = |part| spells(self.unit(), given(part), complains);
        let is_warning = self.is(Term::Warnings, level);
        if self.cause().is_some() && (is_warning || call.arguments.iter().any(is_about_fault)) {
            self.pass(call.span);
            self.complain(is_warning);
        }
    }

    fn calls_next(&mut self, invocation: &Invocation) -> bool {
        let is_handed_in = match invocation.target.unwrap_or(&invocation.call.callee) {
            Expr::Variable(id) => {
                let variable = self.unit().variables[*id as usize];
                self.is(Term::Nexts, variable.name) && !matches!(variable.place, Place::Global)
            }
            _ => false,
        };
        match &invocation.arguments.positional[..] {
            _ if !is_handed_in && !self.is(Term::NextMethods, invocation.word) => return false,
            [error]
                if self.semantics().hands_errors_to_callbacks
                    && error.carried() != Some(Carried::Request) =>
            {
                self.refuse(false)
            }
            _ => self.pass_on(),
        }
        true
    }

    /// Only code that may read the credential, or that is run because of it, is followed.
    pub(in crate::engine) fn follow_for_caller(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let (key, has_read) = (closure.key, self.visit.outcome.read.is_some());
        let unit = &self.project.file(key.0).unit;
        let takes_request = |it| is_request(&self.rules.authorization, unit, it);
        let is_relevant = |value: &Value| match value.carried() {
            Some(Carried::Request) => has_read,
            Some(Carried::Arguments) => self.visit.trusts_arguments,
            Some(_) => true,
            None => {
                self.credential_in(value).is_some()
                    || self.dispatched.is_some() && value.constant() == self.dispatched
            }
        };
        // A library that is handed a handler does not call it for this request.
        let is_handler = self.callbacks > 0
            && self.function(key).parameters.iter().any(takes_request)
            && arguments.values().all(|it| it.carried() != Some(Carried::Request));
        let is_near = !self.heap.is_shared(closure.object)
            || arguments.positional.is_empty() && self.is_answering();
        let is_worthwhile = self.visit.question.is_some_and(|it| it.readers.contains(&key))
            || has_read && (is_near || self.cause().is_some())
            || arguments.values().chain(&closure.receiver).any(is_relevant);
        let is_open = self.stack.len() < MAX_CALL_DEPTH && !self.recurses(closure, site);
        let is_wanted = self.stack.is_empty()
            || self.visit.outermost.contains(&key)
            || is_worthwhile && !is_handler;
        if is_open && is_wanted { self.run(closure, arguments, site) } else { unknown() }
    }

    /// None for a call that has nothing to do with the request.
    fn library_call(&mut self, invocation: &Invocation<'a>) -> Option<Value> {
        let Invocation { word, receiver, arguments, .. } = invocation;
        let (word, site, compared) = (*word, self.visit.at, self.visit.cell);
        if self.is(Term::Identities, word) {
            return Some(self.identity(Form::Derived));
        }
        if let Some(value) = self.access(invocation) {
            self.run_callbacks(arguments, Value::Unknown);
            return Some(value);
        }
        let own = [receiver]
            .into_iter()
            .chain(arguments.values())
            .find(|it| matches!(it.carried(), Some(Carried::Credential(_) | Carried::Headers)));
        match (own, &arguments.positional[..]) {
            (Some(own), _) if self.is(Term::Comparers, word) => {
                self.visit.outcome.cells_compared.extend(compared);
                return Some(self.looked_up(own));
            }
            (Some(_), [part])
                if self.is(Term::Lookups, word)
                    && receiver.external().is_none_or(|it| it.name.contains(['(', '?'])) =>
            {
                return Some(match receiver.carried() {
                    Some(_) => self.holds(receiver, part).into(),
                    None => self.looked_up(part),
                });
            }
            (Some(own), _) if self.is(Term::Keeps, word) || self.is(Term::Headers, word) => {
                return Some(own.clone());
            }
            _ if let Some(credential) = receiver.credential() => {
                return Some(self.method_of_credential(invocation, credential));
            }
            _ => {}
        }
        let credential = strongest(arguments.values().filter_map(|it| self.credential_in(it)))?;
        let is_unknown = receiver.external().is_none_or(|it| it.is_rootless());
        if invocation.target.is_some()
            && is_vague(receiver)
            && is_unknown
            && let Some(result) = self.call_by_name(word, arguments, site)
        {
            return Some(result);
        }
        Some(self.foreign_result(invocation, credential))
    }

    fn method_of_credential(&mut self, invocation: &Invocation<'a>, own: Credential) -> Value {
        let Invocation { word, receiver, arguments, .. } = invocation;
        if self.is(Term::Negations, *word) {
            return self.truth(receiver).negated().into();
        }
        if let Some(result) = self.call_on_whole(receiver, *word, arguments, self.visit.at) {
            return result;
        }
        self.spend(own);
        let result = receiver.map_credential(|own| match own.form {
            Form::Secret => own.into(),
            _ => own.part(Form::Derived).into(),
        });
        self.run_callbacks(arguments, result.clone());
        result
    }

    fn foreign_result(&mut self, invocation: &Invocation<'a>, credential: Credential) -> Value {
        let Invocation { call, word: method, target, arguments, .. } = invocation;
        let terms = &self.rules.authorization;
        let owner = target.map(|target| word(self.unit(), target)).unwrap_or_default();
        let is_maker = call.is_new
            || self.semantics().is_constructor(method)
            || terms.says(Term::Makers, method);
        let result =
            Value::from(credential.made_into(if is_maker { Form::Holder } else { Form::Derived }));
        self.spend(credential);
        self.run_callbacks(arguments, result.clone());
        if self
            .library()
            .calls
            .named(*method)
            .any(|row| row.does == crate::rules::model::Does::Failure)
        {
            return Value::Failure;
        }
        if credential.form != Form::Secret
            || !terms.says(Term::Verifiers, &format!("{owner} {method}"))
        {
            return result;
        }
        self.visit.outcome.verifies = true;
        let class = self.semantics().has_exceptions.then(|| name(ANY_CLASS));
        self.refusing(
            credential.matched().test(),
            credential.matched().into(),
            Value::Failure,
            class,
        )
    }

    fn spend(&mut self, credential: Credential) {
        if credential.source == Source::Kept {
            self.visit.outcome.spent.get_or_insert(self.visit.at);
        }
    }

    /// A library may run the functions that it is given, with what it has made of the credential.
    fn run_callbacks(&mut self, arguments: &Arguments, result: Value) {
        let site = self.visit.at;
        for callback in arguments.values().filter(|it| matches!(it, Value::Closure(_))) {
            let given = Arguments::open([result.clone(), result.clone()]);
            self.as_callback(|this| this.perhaps(|this| this.call(callback, given, site)));
        }
        self.visit.at = site;
    }
}
