//! Reading and writing members.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::assurance::{Assurance, STRUCTURE};
use super::fact::Fact;
use super::heap::{Kind, ObjectId};
use super::machine::Machine;
use super::text::{Taint, Text};
use super::value::{Arguments, Closure, Value};
use crate::ir::{Name, Role, name};
use crate::source::Site;

const MAX_ANCESTORS: usize = 256;

impl<'a> Machine<'a> {
    pub(super) fn member(&mut self, object: &Value, key: Name) -> Value {
        self.member_at(object, key, self.call_site())
    }

    pub(super) fn member_at(&mut self, object: &Value, key: Name, site: Site) -> Value {
        let is_newtype_field = key == "0" && self.semantics().has_tuple_structs;
        let value = object.map(|object| match object {
            _ if self.is_visiting()
                && let Some(value) = self.member_for_caller(object, key) =>
            {
                value
            }
            // Wrappers such as `Parameters<T>` are modelled as the value inside them.
            Value::Object(id) if is_newtype_field && self.is_named_struct(*id) => object.clone(),
            Value::Object(id) => match self.lookup(*id, key) {
                Some(value) => value,
                None => self.missing(*id, key, site),
            },
            Value::Closure(closure) => self.function_property(closure, key),
            Value::External(external) => self.external_member(external, key, site),
            Value::Text(text) if !text.taints.is_empty() => {
                self.input_member(object, text, key, site)
            }
            Value::Str(_) | Value::Text(_) => self.attribute(object, key, site).unwrap_or_default(),
            Value::Unknown => Value::External(self.rootless(key)),
            Value::Null => Value::Null,
            _ => Value::Unknown,
        });
        value.or_unknown()
    }

    fn is_named_struct(&self, id: ObjectId) -> bool {
        self.heap.get(id).kind == Kind::Instance && self.holder(id, name("0")).is_none()
    }

    fn input_member(&mut self, object: &Value, text: &Text, key: Name, site: Site) -> Value {
        let is_raw = text.taints.iter().all(|taint| taint.is_raw);
        let is_length =
            key == "length" && text.taints.iter().all(|t| !t.subject.parameter.is_empty());
        if (!is_raw || is_length)
            && let Some(value) = self.attribute(object, key, site)
        {
            return value;
        }
        let field = |taint: &Taint| match taint.is_raw {
            // A string or a number has no members, so this is for a value of another type that was not told apart.
            true if key != "0" && self.with_path_facts(taint).assurance.rules_out(STRUCTURE) => {
                taint.part(&key).assured(Assurance::unread(true))
            }
            true => taint.field(&key),
            false => taint.part(&key),
        };
        self.unless_trusted(Text::of(text.taints.iter().map(field)).into())
    }

    pub(super) fn unless_trusted(&self, input: Value) -> Value {
        let is_trusted = input.taints().any(|it| self.trusted.contains(&it.subject.parameter));
        if is_trusted { Value::Unknown } else { input }
    }

    /// The object and those it inherits from, nearest first.
    pub(super) fn lineage(&self, id: ObjectId) -> Vec<ObjectId> {
        let (mut lineage, mut pending) = (Vec::new(), VecDeque::from([id]));
        while let Some(next) = pending.pop_front().filter(|_| lineage.len() < MAX_ANCESTORS) {
            if !lineage.contains(&next) {
                lineage.push(next);
                pending.extend(self.heap.get(next).parents.iter().filter_map(Value::object));
            }
        }
        lineage
    }

    pub(super) fn holder(&self, id: ObjectId, key: Name) -> Option<ObjectId> {
        let has = |id: &ObjectId| self.heap.field(*id, key).is_some();
        match self.heap.get(id).parents[..] {
            _ if has(&id) => Some(id),
            [] => None,
            [Value::Object(parent)] if has(&parent) => Some(parent),
            _ => self.lineage(id).into_iter().find(has),
        }
    }

    /// A member that the project's own code defines, bound to the object if it is a method.
    pub(super) fn lookup(&mut self, id: ObjectId, key: Name) -> Option<Value> {
        self.lookup_in(self.holder(id, key)?, id, key)
    }

    pub(super) fn lookup_in(&mut self, holder: ObjectId, id: ObjectId, key: Name) -> Option<Value> {
        let value = self.own_field(holder, key, true)?;
        if !value.possibilities().any(|value| matches!(value, Value::Closure(_))) {
            return Some(value);
        }
        let object = self.heap.get(id);
        let receiver = object.rest.clone().filter(|_| object.kind == Kind::Super);
        let receiver = receiver.unwrap_or(Value::Object(id));
        Some(value.map(|value| match value {
            Value::Closure(closure) => self.bind(closure, &receiver, holder),
            other => other.clone(),
        }))
    }

    fn bind(&mut self, closure: &Arc<Closure>, receiver: &Value, holder: ObjectId) -> Value {
        let function = self.function(closure.key);
        let kind = receiver.object().map(|id| self.heap.get(id).kind);
        let is_inherited = self.heap.get(holder).kind == Kind::Class;
        let receiver = match function.role {
            _ if closure.receiver.is_some() => None,
            Role::Getter => Some(receiver.clone()),
            _ if kind == Some(Kind::Module) => None,
            _ if function.this.is_some() => Some(receiver.clone()),
            Role::Method if is_inherited && kind != Some(Kind::Class) => Some(receiver.clone()),
            Role::ClassMethod if kind == Some(Kind::Class) => Some(receiver.clone()),
            Role::ClassMethod => Some(Value::Object(holder)),
            _ => None,
        };
        let bound = match receiver {
            Some(_) => Arc::new(Closure { receiver, ..Closure::clone(closure) }),
            None => closure.clone(),
        };
        if function.role == Role::Getter {
            let site = Site { file: closure.key.0, span: function.span };
            return self.call_closure(&bound, Arguments::default(), site);
        }
        Value::Closure(bound)
    }

    /// A flag or an empty value from start-up may since have been changed by another call.
    pub(super) fn own_field(&mut self, id: ObjectId, key: Name, may_change: bool) -> Option<Value> {
        let cell = self.heap.get(id).fields.get(&key)?;
        let is_stale = may_change && cell.written <= self.settled_at;
        let is_a_handlers = self.world.started.is_some_and(|(_, time)| cell.written > time);
        let is_blurred = id < self.blurred_below && !self.heap.is_lasting(id);
        let value = self.forced(cell.value.clone(), Some((id, key)));
        let value = if is_blurred { self.blurred(value) } else { value };
        let is_placeholder = |value: &Value| match value {
            Value::Null | Value::Bool(_) | Value::Number(Some(_)) => true,
            Value::Str(text) => text.is_empty() || is_a_handlers,
            _ => false,
        };
        Some(match value.or_unknown() {
            value if is_stale && value.possibilities().any(is_placeholder) => {
                value.join(Value::Unknown)
            }
            value => value,
        })
    }

    /// Follows an alias, or computes a lazy value and stores it in its place.
    pub(super) fn forced(&mut self, value: Value, place: Option<(ObjectId, Name)>) -> Value {
        match value {
            Value::Alias(id, key) => {
                self.step(|this| this.own_field(id, key, false).unwrap_or_default())
            }
            Value::Closure(closure) if self.is_lazy(&closure) => {
                let result = self.force(&closure);
                // In an import cycle the value may be known later.
                if let Some((id, key)) = place.filter(|_| !matches!(result, Value::Unknown)) {
                    let written = self.heap.get(id).fields.get(&key).map_or(0, |cell| cell.written);
                    self.heap.put(id, key, result.clone(), written);
                }
                result
            }
            other => other,
        }
    }

    fn is_lazy(&self, closure: &Closure) -> bool {
        let function = self.function(closure.key);
        function.role == Role::Lazy
            || (function.parameters.is_empty() && self.heap.get(closure.object).is_loose)
    }

    fn missing(&mut self, id: ObjectId, key: Name, site: Site) -> Value {
        let (object, this) = (self.heap.get(id), Value::Object(id));
        match object.kind {
            Kind::Module => return self.missing_export(id, key),
            Kind::Instance if self.semantics().members.class == Some(&key) => {
                return object.parents.first().cloned().unwrap_or_default();
            }
            Kind::List if object.parents.is_empty() => {
                return match key.parse() {
                    Ok(index) => self.item(&this, &Value::Number(Some(index))),
                    Err(_) => self.attribute(&this, key, site).unwrap_or_default(),
                };
            }
            _ => {}
        }
        let is_closed =
            matches!(object.kind, Kind::Record | Kind::Map) && object.created > self.settled_at;
        let rest = object.rest.clone().filter(|_| object.kind != Kind::Super);
        // Unless the caller chose the key, it is a guess that an unknown one was this.
        let is_guess = is_closed && object.any_key.is_none() && !self.heap.is_lasting(id);
        let doubt = Assurance::unread(true);
        let rest = rest.map(|it| if is_guess { it.map_taints(|it| it.assured(doubt)) } else { it });
        if let Some(value) = self.declared_field(id, key) {
            return value;
        }
        if let Some(value) = self.made_up(id, key, site) {
            return value;
        }
        let inherited = self.foreign_parents(id);
        let inherited: Vec<_> =
            inherited.iter().map(|parent| self.member_at(parent, key, site)).collect();
        match Value::any(inherited.into_iter().chain(rest)) {
            Value::Unset if is_closed && !self.semantics().has_zero_values => Value::Null,
            Value::Unset if self.heap.get(id).kind == Kind::Instance => {
                Value::External(self.rootless(key))
            }
            other => other.or_unknown(),
        }
    }

    /// What an object that makes its members on demand gives for this one.
    pub(super) fn made_up(&mut self, id: ObjectId, key: Name, site: Site) -> Option<Value> {
        let is_own = self.heap.get(id).kind == Kind::Instance && !self.is_starting();
        let maker = self.semantics().members.missing.filter(|_| is_own)?;
        let maker = self.lookup(id, name(maker))?;
        let made = self.perhaps(|this| this.call(&maker, Arguments::of([Value::Str(key)]), site));
        Some(made).filter(|made| made.possibilities().any(|it| matches!(it, Value::Closure(_))))
    }

    /// What the object inherits from outside the project, or from spread input.
    pub(super) fn foreign_parents(&self, id: ObjectId) -> Vec<Value> {
        let is_instance = self.heap.get(id).kind != Kind::Class;
        let mut parents = Vec::new();
        for ancestor in self.lineage(id).into_iter().map(|id| self.heap.get(id)) {
            for parent in ancestor.parents.iter().filter(|parent| parent.object().is_none()) {
                let is_base = is_instance && matches!(ancestor.kind, Kind::Class | Kind::Super);
                parents.push(match parent {
                    Value::External(base) if is_base => self.instance_of_external(base),
                    other => other.clone(),
                });
            }
        }
        parents
    }

    fn function_property(&mut self, closure: &Arc<Closure>, key: Name) -> Value {
        if let Some(value) = self.lookup(closure.object, key) {
            return value;
        }
        let function = self.function(closure.key);
        match key.as_str() {
            "name" | "__name__" if !function.name.is_empty() => Value::Str(function.name),
            "__doc__" => function.doc.map_or(Value::Null, Value::Str),
            "default" => Value::Closure(closure.clone()),
            "constructor" => self.external(name("Function")),
            "prototype" => {
                let prototype = Value::Object(self.heap.create(Kind::Class));
                self.heap.replace(closure.object, key, prototype.clone());
                prototype
            }
            _ => Value::Unknown,
        }
    }

    pub(super) fn store(&mut self, object: &Value, key: &Value, value: Value) {
        let value = self.sealed(value);
        for target in object.possibilities() {
            let id = match target {
                Value::Object(id) => *id,
                Value::Closure(closure) => closure.object,
                Value::External(external) if self.is_environment(external) => {
                    self.set_variable(key, &value);
                    continue;
                }
                other => {
                    self.note_option_set(other, key, &value);
                    continue;
                }
            };
            match (self.heap.get(id).kind, key_name(key)) {
                (Kind::List, _) if key.constant().is_none() => {
                    self.heap.push(id, value.clone());
                    self.heap.get_mut(id).is_loose = true;
                }
                (kind, Some(key)) => {
                    self.name_closure(&value, key);
                    if kind == Kind::Class {
                        self.note_method(id, key, &value);
                    }
                    self.heap.set(id, key, value.clone());
                }
                (_, None) => {
                    self.heap.set_any(id, value.clone());
                    // A table that lasts is an index, whose keys are seldom read back.
                    if key.is_tainted() && !self.heap.is_lasting(id) {
                        let (key, keys) =
                            (self.sealed(key.clone()), &mut self.heap.get_mut(id).any_key);
                        *keys = Some(keys.take().unwrap_or(Value::Unset).join(key));
                    }
                }
            }
        }
    }

    /// Copies the members of `source`, as a spread does.
    pub(super) fn merge_into(&mut self, id: ObjectId, source: &Value) {
        let is_certain = source.possibilities().count() == 1;
        for source in source.possibilities() {
            let from = match source {
                Value::Object(from) if *from != id => *from,
                Value::Text(_) | Value::External(_) | Value::Unknown | Value::Caller(_) => {
                    self.override_with(id, source);
                    self.inherit(&Value::Object(id), source.clone());
                    continue;
                }
                _ => continue,
            };
            let object = self.heap.get(from);
            let (keys, rest): (Vec<_>, _) =
                (object.fields.keys().copied().collect(), object.rest.clone());
            for parent in object.parents.clone() {
                self.inherit(&Value::Object(id), parent);
            }
            self.steps += keys.len() as u64;
            for key in keys {
                let value = self.own_field(from, key, false).unwrap_or_default();
                let old = self.heap.field(id, key).filter(|_| !is_certain).cloned();
                self.heap.set(id, key, old.unwrap_or(Value::Unset).join(value));
            }
            if let Some(rest) = rest {
                self.store(
                    &Value::Object(id),
                    &self.heap.get(from).any_key.clone().unwrap_or_default(),
                    rest,
                );
            }
        }
    }

    /// Input that is spread over defaults may replace them, except where its schema has no such member.
    fn override_with(&mut self, id: ObjectId, source: &Value) {
        let Some(holder) = source.taints().find(|it| it.is_raw).map(|it| it.subject) else {
            return;
        };
        let facts = self.inherited.iter().chain(&self.frame.state.facts);
        let known = facts.filter_map(|fact| match fact {
            Fact::Checked(subject, _) if subject.is_in(holder) => Some(subject.parameter),
            _ => None,
        });
        let known: Vec<_> = known.collect();
        let is_open = known.is_empty() && !holder.parameter.is_empty();
        for key in self.keys(id) {
            let given = self.member(source, key);
            if is_open || given.taints().any(|it| known.contains(&it.subject.parameter)) {
                let default = self.own_field(id, key, false).unwrap_or_default();
                self.heap.set(id, key, default.join(self.sealed(given)));
            }
        }
    }

    /// Whether a handler has made or changed the object, and it holds data.
    pub(super) fn may_have_input(&self, id: ObjectId) -> bool {
        let object = self.heap.get(id);
        self.world.started.is_none_or(|(_, time)| object.changed > time)
            && !self.is_starting()
            && !matches!(object.kind, Kind::Module | Kind::Class)
    }

    /// The input in the value as it would be written out.
    pub(super) fn taints_within(&self, value: &Value) -> Vec<Taint> {
        let is_data = |id| self.may_have_input(id) && self.heap.get(id).kind != Kind::Scope;
        let (mut taints, mut seen) = (Vec::new(), FxHashSet::default());
        self.heap.reach(value, is_data, &mut |value| {
            taints.extend(value.input_held().iter().filter(|taint| seen.insert(**taint)));
            false
        });
        taints
    }

    /// Whether the value holds input, or a function that has captured some.
    pub(super) fn may_hold_input(&self, value: &Value) -> bool {
        self.heap.reach(value, |id| self.may_have_input(id), &mut |value| value.is_tainted())
    }
}

/// The field that a constant key names.
pub(super) fn key_name(key: &Value) -> Option<Name> {
    match key.possibilities().collect::<Vec<_>>()[..] {
        [Value::Str(key)] => Some(*key),
        [Value::Number(Some(number))] => Some(name(&number.to_string())),
        _ => None,
    }
}
