//! Values and calls from outside the project.

use std::sync::Arc;

use mcpgate_model::Capability;

use super::assurance::Assurance;
use super::fact::{Fact, Test};
use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::text::{Taint, Text};
use super::value::{Arguments, Closure, External, Value};
use crate::ir::{Name, name};
use crate::language::Language;
use crate::rules::library::last_word;
use crate::rules::model::{Does, Mark, Meaning};
use crate::source::Site;

/// A longer name keeps its start, which says whose it is, and its last word.
const MAX_NAME_BYTES: usize = 160;
const KEPT_NAME_BYTES: usize = 80;
const MAX_CHAIN_LINKS: u16 = 96;

impl<'a> Machine<'a> {
    pub(super) fn external(&self, full: Name) -> Value {
        let full = self.library().aliases.get(&full).copied().unwrap_or(full);
        let (word, depth) = (name(last_word(&full)), full.matches('.').count() as u16);
        Value::External(Arc::new(External {
            name: full,
            word,
            parent: None,
            call: None,
            depth,
            on_input: false,
            hidden: None,
        }))
    }

    /// A member of a value of which nothing is known.
    pub(super) fn rootless(&self, word: Name) -> Arc<External> {
        let name = name(&format!("?.{word}"));
        Arc::new(External {
            name,
            word,
            parent: None,
            call: None,
            depth: 1,
            on_input: false,
            hidden: None,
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
        let (on_input, hidden) = (parent.on_input, parent.hidden);
        External { name: full, word, parent: link, call: None, depth, on_input, hidden }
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
        let on_input = link.on_input || arguments.values().any(Value::is_tainted);
        Arc::new(External { on_input, call: Some((arguments, site)), ..link })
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
        let member = self.method_of(object, key);
        match self.library().attributes.find(&member.name, member.word) {
            Some(row) if row.does == Does::Environment => {
                self.use_capability(Capability::EnvAccess, site);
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
        let row = self.library().attributes.of_value(key)?;
        let (callee, arguments) = (self.rootless(key), Arguments::default());
        Some(self.perform(
            row,
            &Invocation { callee: &callee, receiver: Some(object), arguments: &arguments, site },
            true,
        ))
    }

    /// What a library made of some input depends on that input.
    pub(super) fn external_truth(&self, external: &External) -> Test {
        let facts = if external.on_input { vec![Fact::OnInput] } else { Vec::new() };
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
        arguments: Arguments,
        site: Site,
    ) -> Value {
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
        let value_row = library.calls.of_value(callee.word).filter(|_| is_value);
        if is_unknown
            && value_row.is_none()
            && let Some(result) = self.call_by_name(callee.word, &arguments, site)
        {
            return result;
        }
        let call = Invocation { callee, receiver, arguments: &arguments, site };
        let is_plain_data = matches!(receiver, Some(Value::Regex(_)));
        let mut sinks =
            if is_plain_data { Vec::new() } else { library.sinks.all(&callee.name, callee.word) };
        // A row with words guesses at the callee from its text, which a known callee makes needless.
        if sinks.iter().any(|sink| sink.words.is_empty() && sink.flaw.is_some()) {
            sinks.retain(|sink| sink.words.is_empty());
        }
        let reached: Vec<_> = sinks.into_iter().filter(|sink| self.reach(sink, &call)).collect();
        if let Some(row) = library.calls.find(&callee.name, callee.word) {
            let is_method = value_row.is_some_and(|own| std::ptr::eq(own, row));
            return self.perform(row, &call, is_method);
        }
        if let Some(row) = value_row.filter(|_| reached.is_empty()) {
            return self.perform(row, &call, true);
        }
        if let Some(returns) = reached.iter().find_map(|sink| sink.returns.as_ref()) {
            return self.external(name(returns));
        }
        self.unmodelled(&call, !reached.is_empty())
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
        let given_back = self.call_callbacks(call);
        if let Some(receiver) = receiver.filter(|receiver| receiver.is_tainted() && !is_sink) {
            return self.part_of(receiver, &callee.word).join(given_back);
        }
        let is_constructor = match self.language() {
            Language::Go => callee.word.starts_with("New"),
            _ => callee.word.starts_with(char::is_uppercase) || callee.word == "new",
        };
        let is_function =
            callee.word == "<call>" || !(callee.name.contains(['(', '?']) || is_constructor);
        let input: Vec<_> =
            arguments.positional.iter().take(1).flat_map(Value::taints).copied().collect();
        if is_function && !is_sink && !input.is_empty() {
            return unread_result(&input).join(given_back);
        }
        let result = Value::External(self.result_of(callee, arguments.clone(), site));
        result.join(given_back)
    }

    /// The function inside `library.wrap(function)`.
    pub(super) fn wrapped_function(&self, wrapper: &External) -> Option<Value> {
        let (arguments, _) = wrapper.call.as_ref()?;
        arguments.positional.iter().find(|value| matches!(value, Value::Closure(_))).cloned()
    }

    /// Unknown code may call any function that it is given, and may return what that returns.
    fn call_callbacks(&mut self, call: &Invocation) -> Value {
        let input = call.receiver.filter(|receiver| receiver.is_tainted());
        let mut results = Vec::new();
        for value in call.arguments.values() {
            self.note_resolver(value, 0);
            if value.possibilities().any(|value| matches!(value, Value::Closure(_))) {
                let callback = value.filter(|value| matches!(value, Value::Closure(_)));
                let arguments = Arguments::open(input.cloned());
                results.push(self.perhaps(|this| this.call(&callback, arguments, call.site)));
            }
        }
        Value::any(results).filter(|result| result.is_tainted() || result.object().is_some())
    }

    /// A client that is given its own name lookup or dialer may vet addresses as it connects.
    fn note_resolver(&mut self, options: &Value, depth: usize) {
        let Some(object) = options.object().map(|id| self.heap.get(id)) else { return };
        if depth > 1
            || !matches!(object.kind, Kind::Record | Kind::Instance)
            || object.fields.len() > 16
        {
            return;
        }
        let fields: Vec<_> =
            object.fields.iter().map(|(key, cell)| (*key, cell.value.clone())).collect();
        for (key, value) in fields {
            let is_hook = self
                .library()
                .attributes
                .of_value(key)
                .is_some_and(|row| row.does == Does::VetsAddresses);
            self.found.vets_addresses |= is_hook && matches!(value, Value::Closure(_));
            self.note_resolver(&value, depth + 1);
        }
    }

    /// `functools.wraps(f)` and validators are the decorators that change what is known of a function.
    pub(super) fn foreign_decorator(&mut self, decorator: &Arc<External>, target: &Value) {
        let Value::Closure(function) = target else { return };
        let named = decorator.chain().find(|link| link.call.is_none());
        let row = named.and_then(|named| self.library().calls.find(&named.name, named.word));
        if let (Some(Does::Wraps), Some((call, _))) = (row.map(|row| row.does), &decorator.call) {
            call.positional.iter().take(1).for_each(|original| self.wrap(function, original));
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

/// The result of an unknown function of the input. It may be the input made safe, or a verdict on it.
fn unread_result(input: &[Taint]) -> Value {
    let changed = Text::of(input.iter().map(|taint| taint.changed()));
    Value::from(
        changed.map(|taint| taint.assured(Assurance::unread(true)).marked(Mark::Verdict, true)),
    )
}
