//! Copies a value with the objects that it reaches, and gives its input other names.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::fact::{Fact, Subject};
use super::heap::{Heap, Object, ObjectId};
use super::text::Taint;
use super::value::{Arguments, Choice, Closure, External, ScopeLink, Scopes, Value};
use super::work::charge;
use crate::ir::Name;

/// No model looks deeper into the arguments of arguments, and a copy of them all doubles each time.
const MAX_ARGUMENT_DEPTH: usize = 2;

pub(super) struct Copier<'c, 'a> {
    pub(super) heap: &'c mut Heap<'a>,
    rename: &'c dyn Fn(Name) -> Name,
    /// What takes each object's place. An object that lasts keeps its own.
    objects: FxHashMap<ObjectId, ObjectId>,
    /// So does one before this.
    pub(super) first_copied: ObjectId,
    externals: FxHashMap<*const External, Arc<External>>,
    /// How many calls of a library the value being copied is an argument of.
    depth: usize,
}

impl<'c, 'a> Copier<'c, 'a> {
    pub(super) fn new(
        heap: &'c mut Heap<'a>,
        rename: &'c dyn Fn(Name) -> Name,
        (from, to): (&[ObjectId], &[ObjectId]),
    ) -> Self {
        let objects = from.iter().copied().zip(to.iter().copied()).collect();
        Self { heap, rename, objects, first_copied: 0, externals: FxHashMap::default(), depth: 0 }
    }

    pub(super) fn value(&mut self, value: &Value) -> Value {
        charge(4);
        match value {
            Value::Text(text) if !text.taints.is_empty() => text.map(|it| self.taint(it)).into(),
            Value::Object(id) => Value::Object(self.object(*id)),
            Value::Closure(closure) => Value::Closure(Arc::new(Closure {
                key: closure.key,
                scopes: self.scopes(&closure.scopes),
                object: self.object(closure.object),
                owner: closure.owner.map(|owner| self.object(owner)),
                receiver: closure.receiver.as_ref().map(|it| self.value(it)),
                defaults: closure.defaults.iter().map(|(at, it)| (*at, self.value(it))).collect(),
                preset: closure.preset.as_ref().map(|it| Arc::new(self.arguments(it))),
            })),
            Value::External(external) => Value::External(self.external(external)),
            Value::Results(values) => {
                Value::Results(values.iter().map(|it| self.value(it)).collect())
            }
            Value::Union(choices) => {
                let copy = |Choice { value, facts }: &Choice| Choice {
                    value: self.value(value),
                    facts: self.facts(facts),
                };
                Value::Union(choices.iter().map(copy).collect())
            }
            other => other.clone(),
        }
    }

    pub(super) fn facts(&self, facts: &[Fact]) -> Vec<Fact> {
        let copy = |fact: &Fact| match *fact {
            Fact::Checked(subject, assurance) => Fact::Checked(self.subject(subject), assurance),
            Fact::Refused(subject, site) => Fact::Refused(self.subject(subject), site),
            other => other,
        };
        facts.iter().map(copy).collect()
    }

    /// A copy of what was written to the object after some time, also when the object has a place.
    pub(super) fn content(&mut self, id: ObjectId, since: u32) -> ObjectId {
        let mut object = self.heap.get(id).clone();
        object.fields.retain(|_, cell| cell.changed > since);
        let copy = self.heap.create(object.kind);
        self.fill(copy, object);
        copy
    }

    fn subject(&self, subject: Subject) -> Subject {
        Subject { parameter: (self.rename)(subject.parameter), ..subject }
    }

    fn taint(&self, taint: Taint) -> Taint {
        Taint { subject: self.subject(taint.subject), ..taint }
    }

    fn object(&mut self, id: ObjectId) -> ObjectId {
        let id = if self.objects.contains_key(&id) { id } else { self.heap.resolved(id) };
        match self.objects.get(&id) {
            Some(copy) => *copy,
            None if id < self.first_copied || self.heap.is_lasting(id) => id,
            None => {
                let copy = self.heap.create(self.heap.get(id).kind);
                self.objects.insert(id, copy);
                self.fill(copy, self.heap.get(id).clone());
                copy
            }
        }
    }

    fn fill(&mut self, copy: ObjectId, mut object: Object) {
        let now = self.heap.tick();
        object.values_mut().for_each(|value| *value = self.value(value));
        object.fields.values_mut().for_each(|cell| (cell.written, cell.changed) = (now, now));
        object.if_empty = self.facts(&object.if_empty);
        (object.created, object.changed, object.is_lasting) = (now, now, false);
        *self.heap.untracked(copy) = object;
    }

    fn scopes(&mut self, scopes: &Scopes) -> Scopes {
        let ScopeLink { frame, object, outer } = scopes.as_deref()?;
        let (object, outer) = (self.object(*object), self.scopes(outer));
        Some(Arc::new(ScopeLink { frame: *frame, object, outer }))
    }

    fn arguments(&mut self, arguments: &Arguments) -> Arguments {
        Arguments {
            positional: arguments.positional.iter().map(|it| self.value(it)).collect(),
            named: arguments.named.iter().map(|(key, it)| (*key, self.value(it))).collect(),
            more: arguments.more.as_ref().map(|it| self.value(it)),
            keywords: arguments.keywords.as_ref().map(|it| self.value(it)),
        }
    }

    fn external(&mut self, external: &Arc<External>) -> Arc<External> {
        if external.chain().all(|link| link.input.is_empty()) {
            return external.clone();
        }
        if let Some(copy) = self.externals.get(&Arc::as_ptr(external)) {
            return copy.clone();
        }
        self.depth += 1;
        let call = external.call.as_ref().map(|(given, site)| match self.depth {
            ..=MAX_ARGUMENT_DEPTH => (self.arguments(given), *site),
            _ => (Arguments::default(), *site),
        });
        self.depth -= 1;
        let copy = Arc::new(External {
            parent: external.parent.as_ref().map(|parent| self.external(parent)),
            call,
            input: external.input.iter().map(|taint| self.taint(*taint)).collect(),
            ..**external
        });
        self.externals.insert(Arc::as_ptr(external), copy.clone());
        copy
    }
}
