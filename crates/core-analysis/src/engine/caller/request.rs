//! The ways from a request to its credential.

use super::call::Invocation;
use super::credential::{Carried, Credential, Form, Source, is_empty};
use crate::engine::entry::REQUEST;
use crate::engine::machine::Machine;
use crate::engine::value::Value;
use crate::ir::{Name, Parameter, Unit, name};
use crate::rules::authorization::{Term, Terms};
use crate::walk::{given, spells, word};

pub(crate) fn is_request(terms: &Terms, unit: &Unit, parameter: &Parameter) -> bool {
    let kind = parameter.annotation.as_ref().map(|kind| word(unit, kind));
    kind.into_iter().chain([parameter.name]).any(|name| terms.is(Term::Requests, name))
        || terms.is(Term::RawRequests, parameter.name)
}

pub(crate) fn is_header_parameter(terms: &Terms, unit: &Unit, parameter: &Parameter) -> bool {
    let is_marker = |word: &Name| terms.is(Term::HeaderParameters, *word);
    (parameter.name == "authorization" || parameter.name.starts_with("x_"))
        && terms.is_credential(&parameter.name)
        && unit.functions.iter().any(|function| function.mentions.iter().any(is_marker))
}

pub(super) fn is_vague(value: &Value) -> bool {
    let mut present = value.possibilities().filter(|it| !it.is_absent()).peekable();
    present.peek().is_some() && present.all(|it| matches!(it, Value::Unknown | Value::External(_)))
}

impl<'a> Machine<'a> {
    pub(super) fn read_credential(&mut self, form: Form, source: Source) -> Value {
        if self.watched().is_some() {
            return Value::Null;
        }
        let (credential, read) =
            (Credential::new(self.visit.at, form, source), &mut self.visit.outcome.read);
        *read = read.filter(|first| first.source != Source::Url).or(Some(credential));
        credential.into()
    }

    /// What an SDK, a framework or earlier middleware says about the caller.
    pub(super) fn identity(&mut self, form: Form) -> Value {
        self.visit.outcome.reads_carrier = true;
        self.read_credential(form, Source::Request)
    }

    fn carried(&mut self, carrier: Name) -> Option<Value> {
        let form = *self.visit.question?.carriers.get(&carrier)?;
        Some(self.identity(form))
    }

    pub(super) fn carry(&mut self, carrier: Name, value: &Value) {
        if let Some(own) = self.credential_in(value).filter(|it| it.source == Source::Request) {
            self.visit.outcome.carriers.insert(carrier, own.form);
        }
    }

    /// What a framework or an SDK passes for a parameter whose value is not known.
    pub(in crate::engine) fn supplied(&mut self, parameter: &Parameter, value: Value) -> Value {
        let (unit, terms) = (self.unit(), &self.rules.authorization);
        let is_identity = |text: &str| terms.is(Term::Identities, name(text));
        if !is_vague(&value) {
            return value;
        }
        self.pass(self.stack.last().map(|it| self.function(it.function).span).unwrap_or_default());
        if parameter.annotation.as_ref().is_some_and(|kind| spells(unit, kind, is_identity))
            || self.is_answering() && is_header_parameter(terms, unit, parameter)
        {
            return self.read_credential(Form::Secret, Source::Request);
        }
        // Minified, destructured, or short by custom, as Hono's `c` is.
        let is_short = parameter.name.len() <= 1 && self.is_answering();
        if is_short || is_request(terms, unit, parameter) {
            Value::Caller(Carried::Request)
        } else {
            value
        }
    }

    /// None for a member that has nothing to do with the request.
    pub(in crate::engine) fn member_for_caller(
        &mut self,
        object: &Value,
        key: Name,
    ) -> Option<Value> {
        let is_credential = || self.rules.authorization.is_credential(&key);
        let carried = match object {
            Value::Caller(carried) => *carried,
            Value::External(own) if own.name == REQUEST => Carried::Request,
            Value::External(own) if own.call.is_none() && !own.is_rootless() => return None,
            Value::Unknown | Value::External(_) if self.is(Term::Identities, key) => {
                Carried::Request
            }
            Value::Unknown | Value::External(_) if self.is(Term::Requests, key) => {
                return Some(Value::Caller(Carried::Request));
            }
            _ => return None,
        };
        Some(match carried {
            Carried::Credential(own) if own.form == Form::Secret => own.into(),
            Carried::Credential(own) if is_credential() => own.part(Form::Holder).into(),
            Carried::Credential(own) => own.part(Form::Derived).into(),
            Carried::Store(own) => self.carried(own).unwrap_or_else(|| object.clone()),
            Carried::Headers if is_credential() => {
                self.read_credential(Form::Secret, Source::Request)
            }
            Carried::Query if is_credential() => self.read_credential(Form::Secret, Source::Url),
            Carried::Arguments if self.visit.trusts_arguments && is_credential() => {
                self.read_credential(Form::Secret, Source::Argument)
            }
            Carried::Request => self.of_request(key),
            _ => Value::Unknown,
        })
    }

    fn of_request(&mut self, key: Name) -> Value {
        match () {
            () if self.is(Term::Identities, key) => self.identity(Form::Derived),
            () if self.is(Term::Headers, key) => Value::Caller(Carried::Headers),
            () if self.is(Term::Queries, key) => Value::Caller(Carried::Query),
            () if self.is(Term::Applications, key) => Value::Unknown,
            () => self.carried(key).unwrap_or(Value::Caller(Carried::Request)),
        }
    }

    /// A library's call that reads from, or writes to, the request, its headers or a store.
    pub(super) fn access(&mut self, invocation: &Invocation<'a>) -> Option<Value> {
        let Invocation { call, word: method, receiver, cell, .. } = invocation;
        let (method, given_values) = (*method, &invocation.arguments.positional[..]);
        let (is_get, is_set) = (self.is(Term::Getters, method), self.is(Term::Setters, method));
        // `getattr(request, key)` and `context.WithValue(ctx, key, value)` take their object first.
        let (object, rest) = match given_values {
            [first, rest @ ..]
                if is_vague(receiver)
                    && (is_get || is_set)
                    && first.carried() == Some(Carried::Request) =>
            {
                (first, rest)
            }
            all => (receiver, all),
        };
        let spelled = call.arguments.get(given_values.len() - rest.len());
        let label = rest
            .first()
            .and_then(Value::constant)
            .or(spelled.map(|it| word(self.unit(), given(it))));
        // Express reads a header with `req.get`, and other frameworks their own state.
        let is_header =
            label.is_some_and(|it| it.contains('-') || it.eq_ignore_ascii_case("authorization"));
        let headers = Value::Caller(Carried::Headers);
        let found = match (object.carried(), label, rest) {
            (Some(Carried::Store(own)), _, [value, ..]) if is_set => {
                self.carry(own, value);
                return Some(Value::Unknown);
            }
            (Some(Carried::Store(_)), ..) => self.member(object, method),
            (Some(Carried::Request), Some(label), [.., value]) if is_set => {
                self.carry(label, value);
                return Some(object.clone());
            }
            (Some(Carried::Request), Some(label), _)
                if self.is(Term::Headers, method) || is_get && is_header =>
            {
                self.member(&headers, label)
            }
            (Some(Carried::Credential(_)), Some(_), [Value::Str(key), ..]) if is_get => {
                return Some(self.member(object, *key));
            }
            (Some(Carried::Credential(_)), ..) => return None,
            (Some(_), Some(label), _) if is_get => self.member(object, label),
            (Some(Carried::Request), _, []) => self.member(object, method),
            (Some(Carried::Headers), _, [key]) if self.is(Term::Lookups, method) => {
                self.item(object, key)
            }
            (Some(Carried::Headers), ..) => return Some(headers),
            (None, _, []) if self.is(Term::Headers, method) && invocation.target.is_none() => {
                headers
            }
            (None, _, []) if self.is(Term::Requests, method) => Value::Caller(Carried::Request),
            (None, _, [Value::Str(key), ..]) if is_get => {
                let (found, _) = self.field_for_caller(object, *cell, *key);
                found.carried().is_some().then_some(found)?
            }
            (None, _, [key @ Value::Str(_), value]) if is_set => {
                self.store_for_caller((object, *cell), key, value.clone(), false);
                return Some(Value::Unknown);
            }
            _ => return None,
        };
        Some(match rest {
            [_, default] if is_get && found.credential().is_some() && !is_empty(default) => {
                self.fork(self.truth(&found), |_| found, |_| default.clone())
            }
            _ => found,
        })
    }
}
