//! Classes, instances, and what type annotations tell of unknown values.

use super::assurance::Assurance;
use super::fact::{self, Fact};
use super::heap::{Kind, ObjectId};
use super::machine::Machine;
use super::typed::OUTER;
use super::value::{Arguments, Closure, Value};
use crate::ir::{CONSTRUCTOR, Class, Expr, FIELD_INITIALISER, Field, Name, Sort, name};
use crate::rules::model::{Does, Meaning};
use crate::source::Site;

/// A type can hold itself, so input of that type is modelled to this depth.
const MAX_INPUT_DEPTH: usize = 3;

impl<'a> Machine<'a> {
    pub(super) fn define_class(&mut self, index: u32) -> Value {
        let class = &self.unit().classes[index as usize];
        let parents = class.bases.iter().map(|base| self.eval(base)).collect();
        let id = self.heap.create(Kind::Class);
        let object = self.heap.get_mut(id);
        (object.parents, object.class) =
            (parents, Some((self.frame.file, index, self.frame.scopes.clone())));
        for base in self.lineage(id).into_iter().skip(1) {
            self.index.subclasses.entry(base).or_default().push(id);
        }
        let outer = self.frame.owner.replace(id);
        let has_types = self.semantics().resolves_by_type;
        if let Some(outer) = outer.filter(|_| has_types) {
            self.heap.replace(id, name(OUTER), Value::Object(outer));
        }
        for (key, value) in &class.members {
            let value = self.eval(value);
            self.name_closure(&value, *key);
            self.note_method(id, *key, &value);
            self.add_member(id, *key, value);
        }
        if has_types {
            self.inherit_overloads(id);
        }
        self.frame.owner = outer;
        if self.extends(id, Does::Settings) {
            self.note_settings(id);
        }
        Value::Object(id)
    }

    pub(super) fn note_method(&mut self, class: ObjectId, key: Name, value: &Value) {
        if self.is_starting() && matches!(value, Value::Closure(_)) {
            let classes = self.index.methods.entry(key).or_default();
            classes.extend(Some(class).filter(|class| classes.last() != Some(class)));
        }
    }

    pub(super) fn declaration(&self, id: ObjectId) -> Option<&'a Class> {
        let (file, index, _) = self.heap.get(id).class.as_ref()?;
        Some(&self.project.file(*file).unit.classes[*index as usize])
    }

    pub(super) fn class_name(&self, value: &Value) -> Option<Name> {
        match value.possibilities().next()? {
            Value::External(external) => Some(name(external.word.trim_end_matches("()"))),
            Value::Object(id) => {
                Some(self.lineage(*id).iter().find_map(|id| self.declaration(*id))?.name)
            }
            _ => None,
        }
    }

    fn extends(&self, id: ObjectId, role: Does) -> bool {
        let calls = &self.library().calls;
        let bases = self.lineage(id).into_iter().flat_map(|id| &self.heap.get(id).parents);
        let mut rows =
            bases.filter_map(Value::external).filter_map(|base| calls.find(&base.name, base.word));
        rows.any(|row| row.does == role)
    }

    pub(super) fn is_enum(&self, id: ObjectId) -> bool {
        self.declaration(id)
            .is_some_and(|class| class.sort == Sort::Enum || self.extends(id, Does::Enum))
    }

    /// The declared fields, with the class that declares each; the bases' come first.
    pub(super) fn fields(&self, id: ObjectId) -> Vec<(ObjectId, &'a Field)> {
        let of = |id| {
            self.declaration(id)
                .into_iter()
                .flat_map(move |c| c.fields.iter().map(move |f| (id, f)))
        };
        self.lineage(id).into_iter().rev().flat_map(of).collect()
    }

    pub(super) fn field_type(&mut self, class: ObjectId, field: &Field) -> Value {
        let Some((file, _, scopes)) = self.heap.get(class).class.clone() else {
            return Value::Unknown;
        };
        let (key, defaults) = ((file, field.annotation), [].into());
        self.force(&Closure {
            key,
            scopes,
            object: class,
            owner: Some(class),
            receiver: None,
            defaults,
            preset: None,
        })
    }

    /// A field that was never seen assigned, or a member of an embedded struct.
    pub(super) fn declared_field(&mut self, id: ObjectId, key: Name) -> Option<Value> {
        if self.heap.get(id).kind != Kind::Instance {
            return None;
        }
        let fields = self.fields(id);
        if let Some((class, field)) = fields.iter().find(|(_, field)| field.name == key) {
            let kind = self.field_type(*class, field);
            let value = self.instance(&kind).unwrap_or_default();
            self.heap.replace(id, key, value.clone());
            return Some(value);
        }
        let embedded =
            fields.iter().filter(|(_, field)| field.wire.is_empty()).map(|(_, field)| field.name);
        let promoted = embedded.map(|inner| {
            self.step(|this| {
                let inner = this.member(&Value::Object(id), inner);
                if inner.object() == Some(id) { Value::Unknown } else { this.member(&inner, key) }
            })
        });
        { promoted }.find(|value| {
            !matches!(value, Value::Unknown) && !value.external().is_some_and(|e| e.is_rootless())
        })
    }

    pub(super) fn blank_instance(&mut self, class: &Value) -> ObjectId {
        let parent = match class {
            Value::External(external) => self.instance_of_external(external),
            other => other.clone(),
        };
        let id = self.heap.create_with(Kind::Instance, parent);
        if let Some(class) = class.object().filter(|_| self.is_starting()) {
            self.index.instances.insert(class, id);
            if self.may_repeat() {
                self.index.repeated_classes.insert(class);
            }
        }
        id
    }

    pub(super) fn construct(&mut self, class: ObjectId, arguments: Arguments, site: Site) -> Value {
        let first = arguments.positional.first().cloned().unwrap_or_default();
        if self.is_enum(class) {
            let facts: Vec<_> =
                first.taints().map(|taint| fact::about(taint, Assurance::TOTAL)).collect();
            if !facts.is_empty() {
                self.require(fact::Test::new(facts, Vec::new()), Some(name("ValueError")));
            }
            // The member is no longer the caller's object, whose fields would be more input.
            return first.map_taints(|taint| taint.changed().assured(Assurance::TOTAL));
        }
        if self.semantics().calling_a_type_converts {
            return first;
        }
        // A lambda is made an instance of an interface.
        if matches!(first, Value::Closure(_))
            && self.declaration(class).is_some_and(|it| it.sort == Sort::Abstract)
        {
            return first;
        }
        let has_constructor = self.holder(class, name(CONSTRUCTOR)).is_some();
        if let Some(input) =
            arguments.keywords.clone().filter(|input| input.is_tainted() && !has_constructor)
        {
            return self.parsed(&Value::Object(class), &input);
        }
        let id = self.blank_instance(&Value::Object(class));
        self.initialise(id, class, arguments, site);
        Value::Object(id)
    }

    fn initialise(&mut self, id: ObjectId, class: ObjectId, arguments: Arguments, site: Site) {
        for ancestor in self.lineage(class).into_iter().rev() {
            if let Some(Value::Closure(fields)) =
                self.heap.field(ancestor, name(FIELD_INITIALISER)).cloned()
            {
                let bound =
                    Closure { receiver: Some(Value::Object(id)), ..Closure::clone(&fields) };
                self.call_closure(&bound.into(), Arguments::default(), site);
            }
        }
        match self.lookup(id, name(CONSTRUCTOR)) {
            Some(constructor) => drop(self.call(&constructor, arguments, site)),
            None => self.fill_fields(id, arguments, site),
        }
    }

    /// What the generated constructor of a data class or a tuple struct does.
    fn fill_fields(&mut self, id: ObjectId, arguments: Arguments, site: Site) {
        let names: Vec<_> = self.fields(id).iter().map(|(_, field)| field.name).collect();
        for (key, value) in names.into_iter().zip(arguments.positional).chain(arguments.named) {
            self.heap.replace(id, key, self.sealed(value));
        }
        if let Some(hook) = self.semantics().members.filled.and_then(|it| self.lookup(id, name(it)))
        {
            self.call(&hook, Arguments::default(), site);
        }
    }

    pub(super) fn bases(&mut self, receiver: Value) -> Value {
        let Some(owner) = self.frame.owner else { return Value::Unknown };
        let (parents, id) = (self.heap.get(owner).parents.clone(), self.heap.create(Kind::Super));
        let view = self.heap.get_mut(id);
        (view.parents, view.rest) = (parents, Some(receiver));
        Value::Object(id)
    }

    /// Trades a value of which nothing is known for one of its declared type.
    pub(super) fn coerce(&mut self, value: Value, annotation: &'a Expr) -> Value {
        let is_enforced = self.semantics().types_are_enforced;
        let is_vague = |value: &Value| match value {
            Value::External(external) => external.call.is_some() || external.is_rootless(),
            other => matches!(other, Value::Unknown),
        };
        let value = if is_enforced { self.decoded_input(&value).unwrap_or(value) } else { value };
        if is_enforced && value.is_tainted() {
            let kind = self.eval(annotation);
            if let Some(parsed) = self.parsed_as(&kind, &value) {
                return parsed;
            }
            return value.map(|value| match value.is_tainted() {
                true => self.typed_input(&kind, value, 0),
                false => value.clone(),
            });
        }
        let present = || value.possibilities().filter(|value| !value.is_absent());
        if present().next().is_none() || !present().all(is_vague) {
            return value;
        }
        let kind = self.eval(annotation);
        let is_named = value.external().is_some_and(|external| !external.is_rootless());
        match self.instance(&kind).filter(|instance| !is_named || instance.object().is_some()) {
            // A value of a declared type may still be missing.
            Some(instance) if instance.object().is_some() => instance.join(value),
            Some(instance) => instance.join(value.filter(Value::is_absent)),
            None => value,
        }
    }

    /// The input that was decoded into a variable whose type is a type parameter.
    fn decoded_input(&self, value: &Value) -> Option<Value> {
        let Value::Object(id) = value else { return None };
        let object = self.heap.get(*id);
        match &object.parents[..] {
            [Value::External(_) | Value::Unknown, input]
                if object.fields.is_empty() && input.is_tainted() =>
            {
                Some(input.clone())
            }
            _ => None,
        }
    }

    /// The type inside `Optional[T]`, `Arc<T>` and the like.
    pub(super) fn unwrapped(&self, kind: &Value) -> Value {
        let mut kind = kind.filter(|kind| !kind.is_absent());
        while let Some(external) = kind.external()
            && matches!(
                self.meaning(external),
                Some(Meaning::Wrapper | Meaning::Optional | Meaning::Arguments)
            )
            && let Some(inner) =
                external.call.as_ref().and_then(|(call, _)| call.positional.first())
        {
            kind = inner.filter(|kind| !kind.is_absent());
        }
        kind
    }

    /// Some value of the type: one made at start-up if there is one.
    pub(super) fn instance(&mut self, kind: &Value) -> Option<Value> {
        let kind = self.unwrapped(kind);
        if let Some(all) = kind.object().and_then(|class| self.implementations(class)) {
            return Some(Value::any(all));
        }
        match kind.possibilities().next()? {
            Value::External(external) if self.meaning(external).is_none() && external.depth > 0 => {
                Some(self.instance_of_external(external))
            }
            Value::Object(class)
                if self.heap.get(*class).kind == Kind::Class && !self.is_enum(*class) =>
            {
                let known =
                    self.world.index.instances.get(class).or(self.index.instances.get(class));
                Some(Value::Object(
                    known.copied().unwrap_or_else(|| self.invented_instance(*class)),
                ))
            }
            _ => self.injected_list(&kind),
        }
    }

    /// It was made somewhere else, so it lasts, and what its constructor does is not this caller's doing.
    fn invented_instance(&mut self, class: ObjectId) -> ObjectId {
        let id = self.as_callback(|this| this.blank_instance(&Value::Object(class)));
        let bookmark = self.found.bookmark();
        self.index.instances.insert(class, id);
        if [CONSTRUCTOR, FIELD_INITIALISER]
            .iter()
            .any(|key| self.holder(class, name(key)).is_some())
        {
            let (life, site) = (self.frame.state.life, self.site(Default::default()));
            self.on_own_budget(|this| {
                this.initialise(id, class, Arguments::open([]), site);
                Value::Null
            });
            self.found.forget_uses(bookmark);
            self.frame.state.life = life;
        }
        if !self.is_starting() {
            self.make_lasting(&Value::Object(id));
        }
        id
    }

    /// The input as a value of a declared type: fields under their own names, and no numbers.
    pub(super) fn typed_input(&mut self, kind: &Value, input: &Value, depth: usize) -> Value {
        let kind = self.unwrapped(kind);
        match (kind.possibilities().count(), kind.external(), kind.object()) {
            (1, Some(external), _) => match (self.meaning(external), &external.call) {
                (Some(Meaning::Boolean), _) if input.is_tainted() => {
                    fact::Test::new(vec![Fact::OnInput], vec![Fact::OnInput]).into()
                }
                (Some(Meaning::Number | Meaning::Boolean), _) => Value::Unknown,
                (Some(Meaning::Array), Some((call, _)))
                    if input.taints().all(|taint| taint.is_raw) =>
                {
                    let item = input.map_taints(|taint| taint.field("[]"));
                    match self.typed_input(
                        call.positional.first().unwrap_or(&Value::Unknown),
                        &item,
                        depth,
                    ) {
                        Value::Text(_) => input.clone(),
                        item => self.heap.list([item], true),
                    }
                }
                _ => input.clone(),
            },
            (1, _, Some(class)) if self.is_enum(class) => Value::Unknown,
            (1, _, Some(class)) if depth < MAX_INPUT_DEPTH && !self.fields(class).is_empty() => {
                let id = self.heap.create_with(Kind::Instance, Value::Object(class));
                self.fill_with_input(id, input, depth);
                Value::Object(id)
            }
            _ => input.clone(),
        }
    }

    pub(super) fn fill_with_input(&mut self, id: ObjectId, input: &Value, depth: usize) {
        for (class, field) in self.fields(id) {
            let wire = self.wire_name(class, field);
            let value = if wire.is_empty() { input.clone() } else { self.member(input, wire) };
            let kind = self.field_type(class, field);
            let value = self.step(|this| this.typed_input(&kind, &value, depth + 1));
            self.heap.replace(id, field.name, value);
        }
    }

    pub(super) fn wire_name(&self, class: ObjectId, field: &Field) -> Name {
        let default = self.heap.field(class, field.name).and_then(Value::external);
        let options = default.and_then(|default| default.call.as_ref());
        let alias =
            options.and_then(|(call, _)| call.named("validation_alias").or(call.named("alias")));
        alias.and_then(Value::constant).unwrap_or(field.wire)
    }
}
