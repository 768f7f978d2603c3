//! What decides the outcome of a call: its function, and all that its arguments reach.
//!
//! Objects and parameters are numbered as they are met, so one context stands for every call that
//! differs only in which they are.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHasher};

use super::fact::{Fact, Subject};
use super::heap::{Heap, ObjectId};
use super::machine::Machine;
use super::stored::is_stored;
use super::text::Taint;
use super::value::{Arguments, Closure, Value};
use crate::ir::{Name, name};

/// To compare more values than this would cost more than most calls.
const MAX_VALUES: u64 = 4000;

#[derive(Default)]
pub(super) struct Context {
    pub(super) key: u64,
    pub(super) objects: Vec<ObjectId>,
    /// The first word of each parameter that may go by another name.
    pub(super) roots: Vec<&'static str>,
    pub(super) has_input: bool,
}

struct Walk<'h> {
    heap: &'h Heap<'h>,
    hasher: FxHasher,
    objects: IndexSet<ObjectId, FxBuildHasher>,
    roots: Vec<&'static str>,
    /// Input can come from elsewhere than the arguments, and so keeps its names.
    is_literal: bool,
    values: u64,
}

impl Machine<'_> {
    /// None when the arguments reach too much.
    pub(super) fn context(&mut self, closure: &Closure, arguments: &Arguments) -> Option<Context> {
        let (epoch, (hasher, objects, roots, values)) = (self.epoch().of_code, Default::default());
        let is_literal = self.lasting.holds_input();
        let mut walk = Walk { heap: &self.heap, hasher, objects, roots, is_literal, values };
        epoch.hash(&mut walk.hasher);
        walk.closure(closure);
        walk.arguments(arguments);
        let has_input = !walk.roots.is_empty();
        if walk.is_literal {
            walk.roots.hash(&mut walk.hasher);
        }
        for fact in self.inherited.iter().chain(&self.frame.state.facts) {
            if let Fact::Checked(Subject { parameter, .. }, _) = fact
                && (walk.is_literal
                    || is_stored(parameter)
                    || walk.roots.contains(&root(*parameter)))
            {
                walk.fact(fact);
            }
        }
        let Walk { hasher, objects, mut roots, is_literal, values, .. } = walk;
        roots.retain(|root| !is_literal && !is_stored(root));
        self.steps += values / 8;
        let (key, objects) = (hasher.finish(), objects.into_iter().collect());
        (values <= MAX_VALUES).then_some(Context { key, objects, roots, has_input })
    }
}

/// `target` of `target.name` or `target[]`.
pub(super) fn root(parameter: Name) -> &'static str {
    let text = parameter.as_str();
    &text[..text.bytes().position(|byte| byte == b'.' || byte == b'[').unwrap_or(text.len())]
}

/// The parameter under the names of another call of the same context.
pub(super) fn renamed(parameter: Name, from: &[&str], to: &[&str]) -> Name {
    let own = root(parameter);
    match from.iter().zip(to).find(|(from, _)| **from == own) {
        Some((from, to)) if from != to => name(&[to, &parameter[own.len()..]].concat()),
        _ => parameter,
    }
}

impl Walk<'_> {
    fn add(&mut self, part: impl Hash) {
        part.hash(&mut self.hasher);
    }

    fn value(&mut self, value: &Value) {
        self.values += 1;
        self.add(std::mem::discriminant(value));
        match value {
            _ if self.values > MAX_VALUES => {}
            Value::Unset | Value::Unknown | Value::Null | Value::Failure => {}
            Value::Bool(flag) => self.add(flag),
            Value::Number(number) => self.add(number),
            Value::Str(text) | Value::Regex(text) => self.add(text),
            Value::Caller(carried) => self.add(carried),
            Value::Alias(id, key) => self.add((id, key)),
            Value::Text(text) => {
                self.add((text.shape, text.variable));
                self.taints(&text.taints);
            }
            Value::Object(id) => self.object(*id),
            Value::Closure(closure) => self.closure(closure),
            Value::External(external) => {
                self.add((external.name, external.hidden.is_some()));
                self.taints(&external.input);
                for link in external.chain() {
                    match &link.call {
                        Some(_) if link.is_lasting => return self.add(std::ptr::from_ref(link)),
                        Some((arguments, _)) => self.arguments(arguments),
                        None => {}
                    }
                }
            }
            Value::Results(values) => self.values(values.iter()),
            Value::Union(choices) => {
                self.add(choices.len());
                for choice in choices.iter() {
                    self.value(&choice.value);
                    choice.facts.iter().for_each(|fact| self.fact(fact));
                }
            }
        }
    }

    fn values<'v>(&mut self, values: impl Iterator<Item = &'v Value>) {
        let count = values.map(|value| self.value(value)).count();
        self.add(count);
    }

    fn arguments(&mut self, arguments: &Arguments) {
        self.add((arguments.positional.len(), arguments.more.is_some()));
        arguments.named.iter().for_each(|(key, _)| self.add(key));
        self.values(arguments.values());
    }

    fn closure(&mut self, closure: &Closure) {
        self.add(closure.key);
        let scopes = std::iter::successors(closure.scopes.as_deref(), |link| link.outer.as_deref());
        let objects = [closure.object].into_iter().chain(closure.owner);
        objects.chain(scopes.map(|link| link.object)).for_each(|id| self.object(id));
        self.values(closure.receiver.iter());
        self.values(closure.defaults.iter().map(|(_, value)| value));
        closure.preset.iter().map(Arc::as_ref).for_each(|preset| self.arguments(preset));
    }

    fn object(&mut self, id: ObjectId) {
        if self.heap.is_lasting(id) {
            return self.add((true, id));
        }
        let (index, is_new) = self.objects.insert_full(id);
        self.add((false, index));
        if is_new {
            let object = self.heap.get(id);
            self.add((object.kind, object.is_loose, object.items.len(), object.rest.is_some()));
            object.fields.keys().for_each(|key| self.add(key));
            object.if_empty.iter().for_each(|fact| self.fact(fact));
            self.values(object.values());
        }
    }

    fn taints(&mut self, taints: &[Taint]) {
        self.add(taints.len());
        for taint in taints {
            self.subject(taint.subject);
            self.add(Taint { subject: Subject::default(), ..*taint });
        }
    }

    fn subject(&mut self, Subject { parameter, part }: Subject) {
        let own = root(parameter);
        // Any parameter can be read out of all the arguments.
        self.is_literal |= own.is_empty();
        let at = self.roots.iter().position(|known| *known == own).unwrap_or_else(|| {
            self.roots.push(own);
            self.roots.len() - 1
        });
        self.add((at, part, &parameter[if is_stored(own) { 0 } else { own.len() }..]));
    }

    fn fact(&mut self, fact: &Fact) {
        match *fact {
            Fact::Checked(subject, assurance) => {
                self.subject(subject);
                self.add(assurance);
            }
            Fact::Refused(subject, site) => {
                self.subject(subject);
                self.add(site);
            }
            other => self.add(other),
        }
    }
}
