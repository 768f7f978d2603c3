//! Values and calls from outside the project.

use std::sync::Arc;

use mcpgate_model::{Capability, Flaw};

use super::assurance::Assurance;
use super::caller::GUARDED;
use super::effect::{Basis, Effect};
use super::fact::{self, Fact, Test};
use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::text::{Taint, Text};
use super::value::{Arguments, Closure, External, Value};
use crate::ir::{Name, name};
use crate::rules::authorization::Term;
use crate::rules::library::last_word;
use crate::rules::model::{Call, Does, Mark, Meaning, Sink};
use crate::source::Site;

/// A longer name keeps its start, which says whose it is, and its last word.
const MAX_NAME_BYTES: usize = 160;
const KEPT_NAME_BYTES: usize = 80;
const MAX_CHAIN_LINKS: u16 = 96;

impl<'a> Machine<'a> {
    pub(super) fn external(&self, full: Name) -> Value {
        Value::External(Arc::new(self.named(full)))
    }

    pub(super) fn named(&self, full: Name) -> External {
        let full = self.library().aliases.get(&full).copied().unwrap_or(full);
        let (word, depth) = (name(last_word(&full)), full.matches('.').count() as u16);
        External { name: full, word, depth, ..External::default() }
    }

    /// A member of a value of which nothing is known.
    pub(super) fn rootless(&self, word: Name) -> Arc<External> {
        Arc::new(External {
            name: name(&["?.", &word].concat()),
            word,
            depth: 1,
            ..External::default()
        })
    }

    fn link(&self, parent: &Arc<External>, full: &str, word: Name) -> External {
        let full = match full.len() {
            ..MAX_NAME_BYTES => name(full),
            _ => name(&format!("{}~.{word}", &full[..full.floor_char_boundary(KEPT_NAME_BYTES)])),
        };
        let (full, word) = match self.library().aliases.get(&full) {
            Some(alias) => (*alias, name(last_word(alias))),
            None => (full, word),
        };
        let depth = parent.depth.saturating_add(1);
        let link = (depth < MAX_CHAIN_LINKS).then(|| parent.clone());
        let (input, is_lasting) = (parent.input.clone(), self.is_starting());
        External {
            name: full,
            word,
            parent: link,
            call: None,
            depth,
            input,
            is_lasting,
            ..**parent
        }
    }

    fn method_of(&self, parent: &Arc<External>, word: Name) -> Arc<External> {
        let separator = if parent.name.is_empty() { "" } else { "." };
        Arc::new(self.link(parent, &[&parent.name, separator, &word].concat(), word))
    }

    pub(super) fn result_of(
        &self,
        callee: &Arc<External>,
        arguments: Arguments,
        site: Site,
    ) -> Arc<External> {
        let word = &callee.word[..callee.word.floor_char_boundary(KEPT_NAME_BYTES / 2)];
        let link = self.link(callee, &[&callee.name, "()"].concat(), name(&[word, "()"].concat()));
        Arc::new(External { call: Some((arguments, site)), ..link })
    }

    pub(super) fn instance_of_external(&self, class: &Arc<External>) -> Value {
        match class.call {
            Some(_) => Value::External(class.clone()),
            None => Value::External(self.result_of(class, Arguments::default(), Site::default())),
        }
    }

    /// What the name, called or not, means in a schema or a type.
    pub(super) fn meaning(&self, external: &External) -> Option<Meaning> {
        let named = external.chain().find(|link| link.call.is_none())?;
        self.library().meanings.get(&named.word).copied()
    }

    pub(super) fn external_member(
        &mut self,
        object: &Arc<External>,
        key: Name,
        site: Site,
    ) -> Value {
        if self.is_environment(object) {
            return self.variable(&Value::Str(key), false, site);
        }
        if key == "default" && object.call.is_none() {
            return Value::External(object.clone());
        }
        if let Some(value) = self.constructor_argument(object, key) {
            return value;
        }
        if is_inside_reply(object) {
            return Value::Unknown;
        }
        let member = self.method_of(object, key);
        match self.library().attributes.find(&member.name, member.word) {
            Some(row) if row.does == Does::Environment => {
                self.found.note(Effect::Uses(Capability::EnvAccess, site));
                Value::External(member)
            }
            Some(row) => {
                let (receiver, arguments) = (Value::External(object.clone()), Arguments::default());
                self.perform(
                    row,
                    &Invocation {
                        callee: &member,
                        receiver: Some(&receiver),
                        arguments: &arguments,
                        site,
                    },
                    false,
                )
            }
            None => Value::External(member),
        }
    }

    /// `Tool(name="x").name` is `"x"`.
    fn constructor_argument(&mut self, object: &External, key: Name) -> Option<Value> {
        let (arguments, _) =
            object.call.as_ref().filter(|_| object.word.starts_with(char::is_uppercase))?;
        if key == "Name"
            && let Some(first @ Value::Str(_)) = arguments.positional.first()
        {
            return Some(first.clone());
        }
        arguments.named(&key).cloned()
    }

    /// A modelled attribute of a plain value.
    pub(super) fn attribute(&mut self, object: &Value, key: Name, site: Site) -> Option<Value> {
        let fits = |row: &&Call| row.of.is_none_or(|mark| object.taints().all(|it| it.has(mark)));
        let row = self.library().attributes.of_value(key).filter(fits)?;
        let (callee, arguments) = (self.rootless(key), Arguments::default());
        Some(self.perform(
            row,
            &Invocation { callee: &callee, receiver: Some(object), arguments: &arguments, site },
            true,
        ))
    }

    /// To put input into a field of a library's object is a call of `field=`, where a row has that. Gives
    /// the new value of an object that is known by its text, such as a URL.
    pub(super) fn set_foreign(
        &mut self,
        object: &Value,
        key: Name,
        value: &Value,
    ) -> Option<Value> {
        if !value.is_tainted() || object.object().is_some() {
            return None;
        }
        let (word, library) = (name(&[&key, "="].concat()), self.library());
        let made_at = object.external().and_then(|it| it.call.as_ref()).map(|(_, site)| *site);
        let is_text = object.possibilities().any(|it| matches!(it, Value::Str(_) | Value::Text(_)))
            && !object.taints().any(|it| it.is_raw);
        let is_modelled = match is_text {
            true => library.calls.has_word(word),
            false => made_at.is_some() && library.sinks.has_word(word),
        };
        let (arguments, site) = (Arguments::of([value.clone()]), made_at.unwrap_or_default());
        is_modelled
            .then(|| self.call_foreign_method(object, word, arguments, site))
            .filter(|_| is_text)
    }

    /// What a library made of some input depends on that input.
    pub(super) fn external_truth(&self, external: &External) -> Test {
        let facts = Vec::from_iter(external.input.first().map(|_| Fact::OnInput));
        Test::new(facts.clone(), facts)
    }

    /// Methods such as Rust's `unwrap_or` are about which possibility is the real one.
    pub(super) fn call_on_whole(
        &mut self,
        receiver: &Value,
        method: Name,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        let row = self.library().calls.of_value(method)?;
        let is_own = receiver.object().is_some_and(|id| self.holder(id, method).is_some());
        let is_whole = matches!(
            row.does,
            Does::Unwrap
                | Does::UnwrapOr
                | Does::Present
                | Does::Transform
                | Does::Recover
                | Does::Same
                | Does::Some
        );
        let callee = (is_whole && !is_own).then(|| self.rootless(method))?;
        Some(self.perform(
            row,
            &Invocation { callee: &callee, receiver: Some(receiver), arguments, site },
            true,
        ))
    }

    /// A method that the project does not define for this receiver.
    pub(super) fn call_foreign_method(
        &mut self,
        receiver: &Value,
        method: Name,
        arguments: Arguments,
        site: Site,
    ) -> Value {
        let base = match receiver {
            Value::External(external) => Some(external.clone()),
            Value::Object(id) => {
                self.foreign_parents(*id).iter().find_map(Value::external).cloned()
            }
            _ => None,
        };
        if let Some(callee) = base.as_ref().and_then(|base| self.constructor_argument(base, method))
        {
            return self.step(|this| this.call(&callee, arguments, site));
        }
        let callee =
            base.map_or_else(|| self.rootless(method), |base| self.method_of(&base, method));
        let view =
            receiver.object().map(|id| self.heap.get(id)).filter(|view| view.kind == Kind::Super);
        let receiver = view.and_then(|view| view.rest.clone()).unwrap_or_else(|| receiver.clone());
        self.call_external(&callee, Some(&receiver), arguments, site)
    }

    pub(super) fn call_external(
        &mut self,
        callee: &Arc<External>,
        receiver: Option<&Value>,
        mut arguments: Arguments,
        site: Site,
    ) -> Value {
        let cell = self.take_cell(&mut arguments);
        arguments.named.retain(|(key, _)| !key.starts_with('<'));
        let result = self.run_external(callee, receiver, arguments, site);
        // A library that runs an `async` function may well wait for it.
        self.promised_at = Site::default();
        cell.map(|cell| self.fill_cell(cell, &result)).unwrap_or(result)
    }

    fn run_external(
        &mut self,
        callee: &Arc<External>,
        receiver: Option<&Value>,
        arguments: Arguments,
        site: Site,
    ) -> Value {
        if let Some(result) = self.complete(callee, &arguments, site) {
            return result;
        }
        self.note_instructions_in_call(callee, &arguments);
        self.note_hidden_call(callee, &arguments);
        if let Some(handler) = self.register(callee, receiver, &arguments, site) {
            return handler;
        }
        if self.settle(callee, &arguments) {
            return Value::Null;
        }
        let library = self.library();
        let is_unknown =
            matches!(receiver, Some(Value::Unknown | Value::External(_) | Value::Null))
                && callee.is_rootless();
        let is_value = receiver.is_some_and(|receiver| match receiver {
            Value::External(external) => {
                external.name.contains(['(', '?'])
                    || self.is_environment(external)
                    || self.is_collection(external)
            }
            _ => true,
        });
        // A library's own function of that name is given a text first, and not a receiver.
        let is_of_function = |row: &Call| {
            let first = arguments.positional.first();
            matches!(row.does, Does::CallWith | Does::Apply | Does::Bind)
                && (receiver.and_then(Value::external).is_some_and(|it| is_borrowed(it))
                    || first.is_some_and(|it| it.is_absent() || it.external().is_some()))
        };
        let value_row =
            library.calls.of_value(callee.word).filter(|row| is_value || is_of_function(row));
        if is_unknown
            && value_row.is_none()
            && let Some(result) = self.call_by_name(callee.word, &arguments, site)
        {
            return result;
        }
        let call = Invocation { callee, receiver, arguments: &arguments, site };
        let reached = self.reach_sinks(&call);
        let row = library.calls.find(&callee.name, callee.word);
        let is_method = row.is_none_or(|row| value_row.is_some_and(|own| std::ptr::eq(own, row)));
        // What is named like a method that runs a function may take a text.
        let is_given_text = || arguments.positional.first().is_some_and(Value::is_tainted);
        let row = row.filter(|row| row.does != Does::Invoke || !is_given_text());
        let row = row.or(value_row.filter(|_| reached.is_empty()));
        self.judge_unknown_use(&call, row.map(|row| (row, is_method)), &reached);
        if let Some(row) = row {
            return self.perform(row, &call, is_method);
        }
        if let Some(returns) = reached.iter().find_map(|sink| sink.returns.as_ref()) {
            return self.external(name(returns));
        }
        let result = self.unmodelled(&call, !reached.is_empty());
        self.as_lookup(&call, result)
    }

    /// To test what a database says when asked for a table of some name is to check that name, in a way
    /// that is not followed.
    fn as_lookup(&mut self, call: &Invocation, result: Value) -> Value {
        let earlier = call.callee.chain().filter_map(|link| Some(&link.call.as_ref()?.0));
        let mut queries =
            earlier.chain([call.arguments]).filter_map(|it| it.positional.first()?.constant());
        if !queries.any(|query| self.rules.vocabulary.promises.lists_tables(&query)) {
            return result;
        }
        let input = call.arguments.values().flat_map(|value| self.taints_within(value));
        let doubts: Vec<_> =
            input.map(|it| fact::about(&it, Assurance::doubting(&[Flaw::Sql]))).collect();
        // A cursor keeps the answer, for a later call to fetch.
        let is_cursor = |it: &&Value| it.external().is_some_and(|it| !it.is_lasting);
        let cursor = call.receiver.filter(is_cursor).filter(|_| !doubts.is_empty());
        self.rewritten = cursor.map(|cursor| cursor.clone().given(&doubts));
        result.given(&doubts)
    }

    /// Judges the texts that no row of a sink accounts for. With the call's model comes whether it
    /// is that of a plain value's method.
    fn judge_unknown_use(
        &mut self,
        call: &Invocation,
        model: Option<(&Call, bool)>,
        reached: &[&Sink],
    ) {
        let is_library =
            call.receiver.is_none_or(|it| matches!(it, Value::External(_) | Value::Unknown));
        if is_library {
            self.note_options(call, reached.iter().any(|it| it.flaw == Some(Flaw::Ssrf)));
        }
        let is_unknown = model.is_none() && reached.iter().all(|it| it.flaw.is_none());
        match model {
            _ if self.is_starting() || reached.iter().any(|it| it.reads_whole_text()) => {}
            None if !is_library => {
                self.judge_shapes(call, Basis::Shape, |it| reached.is_empty() || it == Flaw::Line)
            }
            Some((row, _)) if is_library && row.encodes() => {
                self.judge_shapes(call, Basis::Encoded, |it| it == Flaw::Sql)
            }
            Some((row, is_method)) if !is_library || !is_method || row.does == Does::Nothing => {}
            _ => self.judge_shapes(call, Basis::Shape, |flaw| {
                is_unknown
                    || matches!(flaw, Flaw::Sql | Flaw::Line | Flaw::Code)
                    || flaw == Flaw::UrlPath && reached.is_empty()
            }),
        }
    }

    pub(super) fn is_list_type(&self, class: &External) -> bool {
        self.library().calls.find(&class.name, class.word).is_some_and(|row| row.does == Does::List)
    }

    fn is_collection(&self, external: &External) -> bool {
        self.library().attributes.find(&external.name, external.word).is_some()
    }

    fn unmodelled(&mut self, call: &Invocation, is_sink: bool) -> Value {
        let Invocation { callee, receiver, arguments, site } = *call;
        if let Some(wrapped) = self.wrapped_function(callee).filter(|_| receiver.is_none()) {
            return self.step(|this| this.call(&wrapped, arguments.clone(), site));
        }
        if arguments.named("description").is_some() {
            self.note_progress();
        }
        let given_back = self.call_callbacks(call, is_sink);
        if let Some(receiver) = receiver.filter(|receiver| receiver.is_tainted() && !is_sink) {
            return self.part_of(receiver, &callee.word).join(given_back);
        }
        let is_constructor = self.semantics().is_constructor(&callee.word);
        let is_function =
            callee.word == "<call>" || !(callee.name.contains(['(', '?']) || is_constructor);
        // What a sink gives is the outside world's answer.
        let given = arguments.values().chain(self.own_collection(receiver));
        let given = given.filter(|_| !is_sink && !self.is_starting());
        let input: Vec<_> = given.flat_map(|value| self.taints_within(value)).collect();
        let input = self.doubted(&input);
        if let Some((file, specifier)) = callee.import.filter(|_| !input.taints.is_empty()) {
            let is_unknown =
                !self.rules.library(self.project.file(file).language).knows(&specifier);
            self.found.effects.extend(is_unknown.then_some(Effect::Enters(file, specifier)));
        }
        // It may be the input made safe, or a verdict on it.
        if is_function && !is_sink && arguments.positional.first().is_some_and(Value::is_tainted) {
            return Value::from(input.map(|taint| taint.marked(Mark::Verdict, true)))
                .join(given_back);
        }
        let mut result = Arc::unwrap_or_clone(self.result_of(callee, arguments.clone(), site));
        let earlier = result.input.iter().filter(|_| !is_sink);
        result.input = Text::of(earlier.chain(&input.taints).copied()).taints;
        Value::External(result.into()).join(given_back)
    }

    /// A method of a list or a table works on what that holds.
    fn own_collection<'v>(&self, receiver: Option<&'v Value>) -> Option<&'v Value> {
        let is_collection =
            |id| matches!(self.heap.get(id).kind, Kind::List | Kind::Map | Kind::Record);
        receiver.filter(|it| it.object().is_some_and(is_collection))
    }

    /// The input after a library with no model has had it.
    pub(super) fn doubted(&self, input: &[Taint]) -> Text {
        let doubted =
            |taint: &Taint| self.with_path_facts(taint).changed().assured(Assurance::unread(true));
        Text::of(input.iter().map(doubted))
    }

    /// The function inside `library.wrap(function)`.
    pub(super) fn wrapped_function(&self, wrapper: &External) -> Option<Value> {
        let (arguments, _) = wrapper.call.as_ref()?;
        arguments.positional.iter().find(|value| matches!(value, Value::Closure(_))).cloned()
    }

    /// Unknown code may call any function that it is given, and may return what that returns.
    fn call_callbacks(&mut self, call: &Invocation, is_sink: bool) -> Value {
        let is_function = |value: &Value| matches!(value, Value::Closure(_));
        let (functions, others): (Vec<_>, Vec<_>) =
            call.arguments.values().partition(|value| value.possibilities().any(is_function));
        let mut results = Vec::new();
        for callback in functions {
            // A method of the input hands on the input. Other code may hand on what it was given.
            let given: Vec<_> = others.iter().flat_map(|it| self.taints_within(it)).collect();
            let given =
                Some(self.doubted(&given)).filter(|it| !it.taints.is_empty()).map(Value::from);
            let given = given.filter(|_| !is_sink);
            let input = call.receiver.filter(|receiver| receiver.is_tainted()).cloned().or(given);
            let callback = callback.filter(is_function);
            let run = |this: &mut Self| {
                this.as_callback(|this| {
                    this.call(&callback, Arguments::open(input.clone()), call.site)
                })
            };
            results.push(if input.is_some() { self.repeatedly(run) } else { self.perhaps(run) });
        }
        Value::any(results).filter(|result| result.is_tainted() || result.object().is_some())
    }

    /// `functools.wraps(f)` and validators are the decorators that change what is known of a function.
    pub(super) fn foreign_decorator(&mut self, decorator: &Arc<External>, target: &Value) {
        let Value::Closure(function) = target else { return };
        let named = decorator.chain().find(|link| link.call.is_none());
        let row = named.and_then(|named| self.library().calls.find(&named.name, named.word));
        if let (Some(Does::Wraps), Some((call, _))) = (row.map(|row| row.does), &decorator.call) {
            call.positional.iter().take(1).for_each(|original| self.wrap(function, original));
        } else if named.is_some_and(|it| self.rules.authorization.says(Term::Checks, &it.word)) {
            self.heap.replace(function.object, name(GUARDED), Value::Bool(true));
        } else if self.meaning(decorator) == Some(Meaning::Validator) {
            self.heap.replace(
                function.object,
                name("<validates>"),
                Value::External(decorator.clone()),
            );
        }
    }

    pub(super) fn wrap(&mut self, wrapper: &Closure, original: &Value) {
        for key in ["__name__", "__doc__"].map(name) {
            let value = self.member(original, key);
            self.heap.replace(wrapper.object, key, value);
        }
        self.heap.replace(wrapper.object, name("__wrapped__"), original.clone());
    }
}

/// What a client's method gives may repeat the input that it was asked with. Deeper inside, it is the
/// outside world's answer.
fn is_inside_reply(value: &External) -> bool {
    let first = value.chain().take_while(|link| !link.input.is_empty()).last();
    let is_method = |callee: &External| callee.name.contains(['(', '?']);
    value.call.is_none() && first.and_then(|it| it.parent.as_deref()).is_some_and(is_method)
}

/// Whether it is a method that is taken from its class, to be called on some object.
pub(super) fn is_borrowed(function: &External) -> bool {
    function.parent.as_ref().is_some_and(|parent| parent.word == "prototype")
}
