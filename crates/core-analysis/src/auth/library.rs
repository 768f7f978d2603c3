//! What a library's functions do with a request and its credential.

use super::call::{Invocation, MAX_CALL_DEPTH};
use super::eval::holder;
use super::outcome::Refusal;
use super::run::{Caller, Run, Thrown};
use super::value::{Form, Source, Taint, Thing, Value};
use crate::ir::Name;
use crate::language::Language;
use crate::rules::authorization::Term;
use crate::walk::{given, word};

impl<'a> Run<'_, 'a> {
    pub(super) fn library_call(&mut self, invocation: &Invocation<'a>) -> Value {
        let Invocation { word, receiver, arguments, .. } = invocation;
        let first = arguments.first().copied().unwrap_or_default();
        if self.is(Term::Identities, *word) {
            self.outcome.reads_carrier = true;
            return self.credential(Form::Derived, Source::Request);
        }
        if let Some(value) = self.access(invocation) {
            return value;
        }
        if self.is(Term::Comparers, *word) {
            let mut sides = [*receiver].into_iter().chain(arguments.iter().copied());
            let own = sides.find(|side| side.taint.is_some());
            self.outcome.cells_compared.extend(arguments.iter().filter_map(|side| side.cell));
            return own.map_or(Value::default(), |own| self.matched(own));
        }
        if receiver.taint.is_some() {
            return self.method_of_credential(invocation);
        }
        if first.taint.is_some()
            && self.is(Term::Lookups, *word)
            && arguments.len() == 1
            && receiver.thing != Thing::Foreign
        {
            return self.matched(first);
        }
        if self.is(Term::Keeps, *word) || self.is(Term::Headers, *word) {
            let kept = arguments
                .iter()
                .find(|value| value.taint.is_some() || value.thing == Thing::Headers);
            return kept.map_or(Value::default(), |kept| Value { cell: None, ..*kept });
        }
        self.spend(arguments);
        self.foreign_result(invocation)
    }

    /// Reads from, and writes to, the request, its headers and stores.
    fn access(&mut self, invocation: &Invocation<'a>) -> Option<Value> {
        let Invocation { call, word: method, receiver, arguments, target } = invocation;
        let (method, first) = (*method, arguments.first().copied().unwrap_or_default());
        // `getattr(request, key)` and `context.WithValue(ctx, key, value)` take their object first.
        let skipped = usize::from(
            matches!(receiver.thing, Thing::Unknown | Thing::Foreign)
                && first.thing == Thing::Request
                && receiver.taint.is_none(),
        );
        let object = if skipped == 1 { first } else { *receiver };
        let key = arguments.get(skipped).and_then(|key| key.text());
        let label = key.or(call.arguments.get(skipped).map(|key| word(self.unit(), given(key))));
        let (is_get, is_set) = (self.is(Term::Getters, method), self.is(Term::Setters, method));
        let last = arguments.last().copied().unwrap_or_default();
        // Express reads a header with `req.get`, and other frameworks their own state.
        let is_header = |label: Name| {
            (label.contains('-') || label.eq_ignore_ascii_case("authorization"))
                && self.code.terms.is_credential(&label)
        };
        Some(match object.thing {
            Thing::Store => {
                let carrier = object.cell?.path;
                if is_set {
                    self.carry(carrier, first);
                    return Some(Value::default());
                }
                self.carried(carrier).unwrap_or(object)
            }
            Thing::Request if is_set => {
                self.carry(label?, last);
                object
            }
            Thing::Request if skipped == 1 && !is_get => return None,
            Thing::Request if self.is(Term::Headers, method) && label.is_some() => {
                self.member(Value::of(Thing::Headers), label?)
            }
            Thing::Request if is_get && label.is_some_and(is_header) => {
                self.credential(Form::Secret, Source::Request)
            }
            Thing::Request | Thing::Headers | Thing::Query | Thing::Arguments if is_get => {
                let found = self.member(object, label?);
                let has_fallback = arguments.len() > skipped + 1 && last.truth.is_none();
                if has_fallback && found.is_absent() { last } else { found }
            }
            Thing::Request if arguments.is_empty() => self.member(object, method),
            Thing::Headers if self.is(Term::Lookups, method) => self.contains(object, first),
            Thing::Headers => object,
            _ if arguments.is_empty() && self.is(Term::Headers, method) && target.is_none() => {
                Value::of(Thing::Headers)
            }
            _ if arguments.is_empty() && self.is(Term::Requests, method) => {
                Value::of(Thing::Request)
            }
            _ if is_get
                && key.is_some()
                && object.thing != Thing::Foreign
                && (object.cell.is_some() || object.taint.is_some()) =>
            {
                self.member(object, key?)
            }
            Thing::Unknown if is_set && arguments.len() == 2 && first.taint.is_none() => {
                self.write(object.cell?.member(key?), last, false);
                Value::default()
            }
            _ => return None,
        })
    }

    fn method_of_credential(&mut self, invocation: &Invocation<'a>) -> Value {
        let Invocation { word, receiver, arguments, .. } = invocation;
        let receiver = match receiver.thing {
            Thing::Failure => Value::verdict(Some(false), receiver.taint),
            _ => *receiver,
        };
        if self.is(Term::Negations, *word) {
            receiver.negated()
        } else if receiver.is_secret() || receiver.is_absent() {
            // A closure or a default can turn an absent value into anything.
            let is_open = self.language() == Language::Rust
                && word.contains("_or")
                && !arguments.iter().any(|value| value.is_absent());
            Value { truth: receiver.truth.filter(|_| !is_open), ..receiver.part() }
        } else {
            self.spend(&[receiver]);
            Value::verdict(None, receiver.taint.map(|taint| taint.failed(false)))
        }
    }

    fn foreign_result(&mut self, invocation: &Invocation<'a>) -> Value {
        let Invocation { call, word: method, target, arguments, .. } = invocation;
        if *method == "Err" {
            return Value::new(Some(false), None);
        }
        let Some(taint) = Taint::among(arguments) else {
            let is_error =
                self.language() == Language::Go && self.code.terms.says(Term::Makers, method);
            return Value { truth: is_error.then_some(true), ..holder(arguments) };
        };
        let terms = self.code.terms;
        let owner = target.map(|target| word(self.unit(), target)).unwrap_or_default();
        if taint.form == Form::Secret && terms.says(Term::Verifiers, &format!("{owner} {method}")) {
            return self.verified(taint);
        }
        let is_class = self.language() != Language::Go && method.starts_with(char::is_uppercase);
        let form = if call.is_new || is_class || terms.says(Term::Makers, method) {
            Form::Holder
        } else {
            Form::Derived
        };
        Value::new(None, Some(Taint { form: form.min(taint.form), ..taint.failed(false) }))
    }

    /// What a library makes of the credential.
    fn verified(&mut self, taint: Taint) -> Value {
        let is_bad = self.setting.caller != Caller::Anyone;
        let test = Some(taint.derived().failed(is_bad));
        (self.outcome.verifies, self.last_test) = (true, test);
        if !is_bad {
            return Value::new(None, test);
        }
        if matches!(self.language(), Language::Python | Language::JavaScript) {
            let refusal = Refusal { test, is_explicit: false };
            self.thrown.push(Thrown {
                refusal,
                class: Name::default(),
                complaint: self.path.complaint,
            });
        }
        Value { thing: Thing::Failure, ..Value::new(None, test) }
    }

    pub(super) fn spend(&mut self, values: &[Value]) {
        if Taint::among(values).is_some_and(|taint| taint.source == Source::Kept) {
            self.outcome.spent.get_or_insert(self.at);
        }
    }

    /// A library may run the functions that it is given, with what it has made of the credential.
    pub(super) fn run_callbacks(&mut self, invocation: &Invocation<'a>, result: Value) {
        for argument in &invocation.arguments {
            let Thing::Function(key) = argument.thing else { continue };
            let parameters = &self.code.function(key).parameters;
            let is_handler =
                parameters.iter().any(|parameter| self.code.is_request(key.0, parameter));
            if self.outcome.read.is_none()
                || is_handler
                || self.stack.len() >= MAX_CALL_DEPTH
                || self.stack.contains(&key)
            {
                continue;
            }
            let skipped = self.path.clone();
            let passed =
                (None, Value::verdict(None, result.taint.map(|taint| taint.failed(false))));
            self.enter(key, Some(Value::default()), &[passed, passed]);
            self.meet(vec![(self.path.clone(), Value::default()), (skipped, Value::default())]);
        }
    }
}
