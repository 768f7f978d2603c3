//! Expressions, variables and assignment.

use std::sync::Arc;

use super::heap::{Kind, ObjectId};
use super::machine::{Follow, Life, Machine};
use super::value::{Arguments, Closure, Value};
use super::work::charge;
use crate::ir::{
    Argument, Expr, FrameId, FunctionId, Name, Pattern, Place, Property, VariableId, setter_of,
};
use crate::source::Site;

/// Past this many, what is spread into one object from outside the project is one value.
const MAX_PARENTS: usize = 16;

impl<'a> Machine<'a> {
    pub(super) fn eval(&mut self, expr: &'a Expr) -> Value {
        match expr {
            _ if !self.is_running() => Value::Unset,
            _ if self.is_visiting() => self.step(|this| this.eval_for_caller(expr)),
            _ => constant(expr).unwrap_or_else(|| self.step(|this| this.compound(expr))),
        }
    }

    pub(super) fn compound(&mut self, expr: &'a Expr) -> Value {
        match expr {
            Expr::Variable(id) => self.read(*id),
            Expr::Import(specifier) => self.import(*specifier),
            Expr::Exports => Value::Object(self.exports()),
            Expr::Alias(variable) => Value::Alias(self.globals(), *variable),
            Expr::Package(package) => Value::Object(self.package(*package)),
            Expr::Declare(package, key, value) => {
                let value = self.eval(value);
                self.declare(*package, *key, value);
                Value::Null
            }
            Expr::Holder(sought) => self.holder_of(sought),
            Expr::Generic(class, arguments) => match self.eval(class) {
                Value::External(class) => {
                    let arguments = Arguments::of(arguments.iter().map(|it| self.eval(it)));
                    Value::External(self.result_of(&class, arguments, Site::default()))
                }
                own => own,
            },
            Expr::Member(object, key, span) => {
                let value = self.eval(object);
                match **object {
                    Expr::Import(_) if *key == "default" => self.default_export(value),
                    _ if self.semantics().resolves_by_type => {
                        self.property(&value, *key, self.site(*span))
                    }
                    _ => self.member_at(&value, *key, self.site(*span)),
                }
            }
            Expr::Index(object, key, span) => {
                let (object, key) = (self.eval(object), self.eval(key));
                self.subscript(&object, &key, self.site(*span))
            }
            Expr::Slice(object, span) => {
                let object = self.eval(object);
                self.part_of(&object, &span.start.to_string())
            }
            Expr::Super(receiver) => {
                let receiver = self.eval(receiver);
                self.bases(receiver)
            }
            Expr::Call(call) => self.call_expression(call),
            Expr::Decorate(decorator, target, span) => {
                let (decorator, target) = (self.eval(decorator), self.eval(target));
                self.decorate(&decorator, target, self.site(*span))
            }
            Expr::Concat(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.eval(part)).collect();
                self.add(&parts)
            }
            Expr::Binary(operator, left, right, span) => {
                self.binary(*operator, left, right, self.site(*span))
            }
            Expr::Not(_) | Expr::Present(_) => self.condition(expr).into(),
            Expr::List(items) => {
                let items = self.arguments(items);
                self.heap.list(items.positional, items.more.is_some())
            }
            Expr::Results(values) => Value::Results(values.iter().map(|v| self.eval(v)).collect()),
            Expr::Record(None, properties) => self.record_literal(None, properties),
            Expr::Record(class, properties) => {
                let value = self.record_literal(class.as_deref(), properties);
                self.note_instructions_in_struct(&value);
                value
            }
            Expr::Closure(id, defaults) => {
                let defaults = defaults.iter().map(|(at, value)| (*at, self.eval(value))).collect();
                self.closure(*id, defaults)
            }
            Expr::Class(id) => self.define_class(*id),
            Expr::Typed(value, annotation) => {
                let value = self.eval(value);
                self.coerce(value, annotation)
            }
            Expr::Assign(pattern, value) => {
                let value = self.eval(value);
                self.assign(pattern, value.clone());
                value
            }
            Expr::Inherit(heir, parent) => {
                let (heir, parent) = (self.eval(heir), self.eval(parent));
                self.inherit(&heir, parent);
                Value::Null
            }
            _ => constant(expr).unwrap_or_else(|| self.control(expr)),
        }
    }

    pub(super) fn new_closure(
        &mut self,
        id: FunctionId,
        defaults: Arc<[(usize, Value)]>,
    ) -> Closure {
        Closure {
            key: (self.frame.file, id),
            scopes: self.frame.scopes.clone(),
            object: self.heap.create(Kind::Scope),
            owner: self.frame.owner,
            receiver: None,
            defaults,
            preset: None,
        }
    }

    pub(super) fn closure(&mut self, id: FunctionId, defaults: Arc<[(usize, Value)]>) -> Value {
        let (key, closure) =
            ((self.frame.file, id), Value::Closure(self.new_closure(id, defaults).into()));
        if self.is_starting() || matches!(self.follow, Follow::Only(_)) {
            let name = self.function(key).name;
            self.index.closures.entry(key).or_insert_with(|| (closure.clone(), name));
        }
        closure
    }

    pub(super) fn inherit(&mut self, heir: &Value, parent: Value) {
        let Some(heir) = heir.object() else { return };
        let parents = &self.heap.get(heir).parents;
        charge(parents.len());
        if parents.iter().any(|own| own.is_same(&parent)) {
            return;
        }
        let parents = &mut self.heap.get_mut(heir).parents;
        let is_crowded = parents.len() >= MAX_PARENTS && parent.object().is_none();
        match parents.iter_mut().rfind(|own| is_crowded && own.object().is_none()) {
            Some(last) => *last = std::mem::take(last).join(parent),
            None => parents.push(parent),
        }
    }

    fn record_literal(&mut self, class: Option<&'a Expr>, properties: &'a [Property]) -> Value {
        let id = match class.map(|class| self.eval(class)) {
            Some(Value::External(class)) if self.is_list_type(&class) => {
                return self.call_external(&class, None, Arguments::default(), Site::default());
            }
            Some(class) => self.blank_instance(&class),
            None => self.heap.create(Kind::Record),
        };
        for property in properties {
            match property {
                Property::Named(key, value) => {
                    let value = self.eval(value);
                    self.heap.replace(id, *key, self.sealed(value));
                }
                Property::Computed(key, value) => {
                    let (key, value) = (self.eval(key), self.eval(value));
                    self.store(&Value::Object(id), &key, value);
                }
                Property::Spread(source) => {
                    let source = self.eval(source);
                    self.merge_into(id, &source);
                }
            }
        }
        let is_described = |property: &Property| matches!(property, Property::Named(key, _) if key.eq_ignore_ascii_case("description"));
        if properties.len() > 2 && properties.iter().any(is_described) {
            self.note_progress();
        }
        Value::Object(id)
    }

    pub(super) fn arguments(&mut self, list: &'a [Argument]) -> Arguments {
        let mut arguments = Arguments::default();
        for argument in list {
            match argument {
                Argument::Plain(value) => arguments.positional.push(self.eval(value)),
                Argument::Named(key, value) => arguments.named.push((*key, self.eval(value))),
                Argument::Spread(source) => {
                    let source = self.eval(source);
                    self.spread(&source, &mut arguments);
                }
                Argument::Keywords(source) => {
                    let source = self.eval(source);
                    let record = self.heap.create(Kind::Record);
                    self.merge_into(record, &source);
                    let record = self.heap.get(record);
                    let named = record.fields.iter().map(|(key, cell)| (*key, cell.value.clone()));
                    arguments.named.extend(named);
                    arguments.keywords = record.parents.first().or(record.rest.as_ref()).cloned();
                }
            }
        }
        arguments
    }

    pub(super) fn spread(&mut self, source: &Value, arguments: &mut Arguments) {
        let (items, is_loose) = self.items(source);
        if is_loose {
            arguments.more = Some(items.last().cloned().unwrap_or_default());
        }
        arguments.positional.extend(items);
    }

    pub(super) fn captured(&self, frame: FrameId) -> Option<ObjectId> {
        let links =
            std::iter::successors(self.frame.scopes.as_deref(), |link| link.outer.as_deref());
        { links }.find(|link| link.frame == frame).map(|link| link.object)
    }

    fn read(&mut self, id: VariableId) -> Value {
        let variable = self.unit().variables[id as usize];
        let (holder, key) = match variable.place {
            Place::Local(slot) => {
                let value = self.frame.state.slots.get(slot as usize).cloned().unwrap_or_default();
                self.unset_reads += u32::from(matches!(value, Value::Unset));
                return self.forced(value, None).or_unknown();
            }
            Place::Captured(frame, key) => (self.captured(frame), key),
            Place::Global => (Some(self.globals()), variable.name),
        };
        // Any file of a Go package may assign the package's variables.
        let may_change = variable.shared || self.semantics().files_share_names;
        match holder.and_then(|holder| self.own_field(holder, key, may_change)) {
            Some(value) => value,
            None if matches!(variable.place, Place::Global) => self.undeclared(key),
            None => Value::Unknown,
        }
    }

    pub(super) fn write(&mut self, id: VariableId, value: Value) {
        let variable = self.unit().variables[id as usize];
        self.name_closure(&value, variable.name);
        match variable.place {
            Place::Local(slot) => {
                if let Some(slot) = self.frame.state.slots.get_mut(slot as usize) {
                    *slot = value;
                }
            }
            Place::Captured(frame, key) => {
                if let Some(holder) = self.captured(frame) {
                    self.heap.set(holder, key, self.sealed(value));
                }
            }
            Place::Global => self.heap.set(self.globals(), variable.name, self.sealed(value)),
        }
    }

    pub(super) fn name_closure(&mut self, value: &Value, name: Name) {
        if let Value::Closure(closure) = value
            && let Some((_, own)) = self.index.closures.get_mut(&closure.key)
            && own.is_empty()
        {
            *own = name;
        }
    }

    pub(super) fn assign(&mut self, pattern: &'a Pattern, value: Value) {
        if self.frame.state.life != Life::Running {
            return;
        }
        let value =
            if self.is_visiting() { self.assign_for_caller(pattern, value) } else { Some(value) };
        let Some(value) = value else { return };
        match pattern {
            Pattern::Ignore => {}
            Pattern::Variable(id) => self.write(*id, value),
            Pattern::Member(place, key) => {
                let object = self.eval(place);
                if let Some(setter) = object.object().and_then(|id| self.lookup(id, setter_of(key)))
                {
                    return drop(self.call(&setter, Arguments::of([value]), self.call_site()));
                }
                if let (Some(changed), Expr::Variable(id)) =
                    (self.set_foreign(&object, *key, &value), place)
                {
                    self.write(*id, changed);
                }
                self.store(&object, &Value::Str(*key), value);
            }
            Pattern::Index(object, key) => {
                let (object, key) = (self.eval(object), self.eval(key));
                self.store(&object, &key, value);
            }
            Pattern::List(items, rest) => self.unpack(items, rest.as_deref(), &value),
            Pattern::Record(fields, rest) => {
                for (key, target) in fields {
                    let field = match target {
                        Pattern::Variable(_) => self.unpacked_member(&value, *key),
                        _ => self.member(&value, *key),
                    };
                    self.assign(target, field);
                }
                if let Some(rest) = rest {
                    let remainder = self.heap.create(Kind::Record);
                    self.merge_into(remainder, &value);
                    let kept = &mut self.heap.get_mut(remainder).fields;
                    kept.retain(|own, _| fields.iter().all(|(key, _)| key != own));
                    self.assign(rest, Value::Object(remainder));
                }
            }
            Pattern::Results(targets) => {
                for (index, target) in targets.iter().enumerate() {
                    self.assign(target, nth_result(&value, index, targets.len()));
                }
            }
            Pattern::Default(target, default) => {
                let value = self.with_default(value, |this| this.eval(default));
                self.assign(target, value);
            }
        }
    }

    fn unpack(&mut self, targets: &'a [Pattern], rest: Option<&'a Pattern>, value: &Value) {
        for (index, target) in targets.iter().enumerate() {
            let item = self.item(value, &Value::Number(Some(index as i64)));
            self.assign(target, item);
        }
        if let Some(rest) = rest {
            let (items, is_loose) = self.items(value);
            let skipped = if is_loose {
                targets.len().min(items.len().saturating_sub(1))
            } else {
                targets.len()
            };
            let remainder = self.heap.list(items.into_iter().skip(skipped), is_loose);
            self.assign(rest, remainder);
        }
    }

    /// The value where it is present, and the default where it may not be.
    pub(super) fn with_default(
        &mut self,
        value: Value,
        default: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let is_certain = |value: &Value| match value {
            Value::Text(text) => text.variable.is_none() && !text.taints.iter().any(|t| t.is_raw),
            Value::Unknown | Value::External(_) | Value::Caller(_) => false,
            other => !other.is_absent(),
        };
        if !matches!(value, Value::Unset) && value.possibilities().all(is_certain) {
            return value;
        }
        let default = default(self);
        self.note_default(&value, &default);
        // The members of a default stand where the caller gave none.
        let left_out = default.object().and_then(|_| self.presence(&value).no);
        let default = default.given(&left_out.unwrap_or_default());
        value
            .map(|value| if value.is_absent() { default.clone() } else { value.clone() })
            .join(default)
    }
}

fn constant(expr: &Expr) -> Option<Value> {
    Some(match expr {
        Expr::Unknown => Value::Unknown,
        Expr::Null => Value::Null,
        Expr::Bool(value) => Value::Bool(*value),
        Expr::Number(value) => Value::Number(*value),
        Expr::Str(text) => Value::Str(*text),
        Expr::Regex(pattern) => Value::Regex(*pattern),
        _ => return None,
    })
}

/// A model gives one value for a Go call. It is each result but the last, unless it is an error or the
/// absence of one, which is the last.
fn nth_result(value: &Value, index: usize, count: usize) -> Value {
    value.map(|value| match value {
        Value::Results(values) => values.get(index).cloned().unwrap_or_default(),
        Value::Failure if index + 1 == count => Value::Failure,
        Value::Failure => Value::Null,
        value if index == 0 || index + 1 < count => value.clone(),
        _ => Value::Unknown,
    })
}
