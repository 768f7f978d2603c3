//! Members that no class spells out, and the instances behind an interface.

use crate::engine::heap::{Kind, ObjectId};
use crate::engine::machine::Machine;
use crate::engine::value::{Arguments, Value};
use crate::ir::{EXTENSIONS, Name, OUT, Sort, name};
use crate::rules::model::{Does, Meaning};
use crate::source::Site;

impl<'a> Machine<'a> {
    /// `object.key` as written. Input has no members of its own there, only those of its type.
    pub(in crate::engine) fn property(&mut self, object: &Value, key: Name, site: Site) -> Value {
        let row = self.library().attributes.of_value(key);
        let value = object.map(|object| match object {
            Value::Object(_) if key == "simpleName" => {
                self.class_name(object).map(Value::Str).unwrap_or_default()
            }
            Value::Object(id) if matches!(self.heap.get(*id).kind, Kind::List) && row.is_none() => {
                // A pair, an entry or a tuple.
                Value::any(self.items(object).0).or_unknown()
            }
            Value::Object(id)
                if self.heap.get(*id).kind != Kind::Map && self.declares(*id, key) =>
            {
                self.member_at(object, key, site)
            }
            Value::External(made)
                if made.input.is_empty() && row.is_none_or(|it| it.does != Does::Same) =>
            {
                self.member_at(object, key, site)
            }
            Value::Caller(_) | Value::Null => self.member_at(object, key, site),
            _ => self
                .attribute(object, key, site)
                .unwrap_or_else(|| self.member_at(object, key, site)),
        });
        value.or_unknown()
    }

    /// None for a call that is resolved as in any language.
    pub(in crate::engine) fn call_by_type(
        &mut self,
        receiver: &Value,
        method: Name,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        match receiver {
            // A serializer stands for its type.
            _ if method == "serializer"
                && let Some(kind) = arguments.named("<type 0>") =>
            {
                return Some(kind.clone());
            }
            // A lambda stands for the one method of its interface.
            Value::Closure(_) => return Some(self.call(receiver, arguments.clone(), site)),
            // `String::trim` is a method of its first argument.
            Value::External(class)
                if let ([first, rest @ ..], Some(_), None) =
                    (&arguments.positional[..], &arguments.more, &class.call)
                    && self.meaning(class).is_some()
                    && !self.is_modelled(&format!("{}.{method}", class.name), method) =>
            {
                return Some(self.call_method(first, method, Arguments::of(rest.to_vec()), site));
            }
            Value::Object(id) if self.heap.get(*id).kind == Kind::Class => {
                if let Some(result) = self.call_on_class(*id, method, arguments, site) {
                    return Some(result);
                }
            }
            Value::Object(id) if self.heap.get(*id).kind == Kind::Instance => {
                // A field may have the name of a method.
                let mut classes = self.lineage(*id).into_iter().skip(1);
                if let Some(class) = classes.find(|class| self.heap.field(*class, method).is_some())
                {
                    let callee = self.lookup_in(class, *id, method)?;
                    return Some(self.call_registering(
                        receiver,
                        method,
                        &callee,
                        arguments.clone(),
                        site,
                    ));
                }
                if let Some(result) = self.call_generated(*id, method, arguments) {
                    return Some(result);
                }
            }
            _ => {}
        }
        let is_own = receiver.object().is_some_and(|id| self.holder(id, method).is_some());
        (!is_own).then(|| self.call_extension(receiver, method, arguments, site))?
    }

    /// `Class::method` is a method of its first argument, unless it is static.
    fn call_on_class(
        &mut self,
        class: ObjectId,
        method: Name,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        self.declaration(class)?;
        let member = self.holder(class, method).and_then(|holder| self.heap.field(holder, method));
        let has_this =
            |it: &Value| matches!(it, Value::Closure(it) if self.function(it.key).this.is_some());
        let is_static = member.is_some_and(|it| !it.possibilities().all(has_this));
        match arguments.positional.split_first() {
            None if member.is_none() && method == "serializer" => Some(Value::Object(class)),
            None if member.is_none() && method == "builder" => {
                Some(Value::Object(self.blank_instance(&Value::Object(class))))
            }
            Some((first, rest))
                if !is_static
                    && arguments.more.is_some()
                    && first.object().is_some_and(|id| self.lineage(id).contains(&class)) =>
            {
                Some(self.call_method(first, method, Arguments::of(rest.to_vec()), site))
            }
            _ => None,
        }
    }

    /// What the compiler writes for a record or a data class, and what Lombok writes.
    fn call_generated(
        &mut self,
        id: ObjectId,
        method: Name,
        arguments: &Arguments,
    ) -> Option<Value> {
        let this = Value::Object(id);
        let bare = ["get", "set", "is", "with"].iter().find_map(|verb| method.strip_prefix(verb));
        let keys = [Some(method), bare.map(|bare| name(&heck::AsLowerCamelCase(bare).to_string()))];
        let key = keys.into_iter().flatten().find(|key| self.declares(id, *key));
        let is_callable = |value: &Value| matches!(value, Value::Closure(_));
        match (key, &arguments.positional[..]) {
            (Some(key), given) => {
                let field = self.member(&this, key);
                if key == method
                    && !self.semantics().fields_are_apart
                    && (!given.is_empty() || field.possibilities().any(is_callable))
                {
                    return None;
                }
                let [value] = given else { return given.is_empty().then_some(field) };
                self.store(&this, &Value::Str(key), value.clone());
                Some(this)
            }
            _ if self.fields(id).is_empty() => None,
            // A builder takes the items of a list one by one.
            (None, [item]) if self.has_field(id, name(&format!("{method}s"))) => {
                let key = name(&format!("{method}s"));
                let list =
                    self.heap.field(id, key).cloned().unwrap_or_else(|| self.heap.list([], false));
                self.heap.push(list.object()?, self.sealed(item.clone()));
                self.heap.replace(id, key, list);
                Some(this)
            }
            (None, []) if method == "build" => Some(this),
            (None, []) if method == "copy" || method == "toBuilder" => {
                let copy = self.heap.create(Kind::Instance);
                self.merge_into(copy, &this);
                for (key, value) in &arguments.named {
                    self.heap.replace(copy, *key, self.sealed(value.clone()));
                }
                Some(Value::Object(copy))
            }
            _ => None,
        }
    }

    fn call_extension(
        &mut self,
        receiver: &Value,
        method: Name,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        let all = self.heap.field(self.known_package(name(EXTENSIONS))?, method)?.clone();
        let mut arguments = arguments.clone();
        arguments.positional.insert(0, receiver.clone());
        // A type's own method comes before an extension, and the rules know those of the libraries.
        let library = self.library();
        let is_known = library.calls.has_word(method) || library.sinks.has_word(method);
        let is_running =
            |this: &Self, function: &_| this.stack.iter().any(|call| call.is_of(function));
        let fitting = all.map(|it| match it {
            Value::Closure(function)
                if self.fits(function, &arguments, true)
                    && !(is_known && is_running(self, function)) =>
            {
                it.clone()
            }
            _ => Value::Unset,
        });
        let is_own_type =
            receiver.object().is_some_and(|id| self.heap.get(id).kind == Kind::Instance);
        if matches!(fitting, Value::Unset) {
            return None;
        }
        if !is_known || is_own_type {
            return Some(self.call(&fitting, arguments, site));
        }
        self.perhaps(|this| this.call(&fitting, arguments, site));
        None
    }

    /// An instance of each class that implements an abstract one. None for any other class.
    pub(in crate::engine) fn implementations(&mut self, class: ObjectId) -> Option<Vec<Value>> {
        let is_abstract = |id| self.declaration(id).is_some_and(|it| it.sort == Sort::Abstract);
        let all = self.world.index.subclasses.get(&class).or(self.index.subclasses.get(&class));
        let concrete = all.filter(|_| is_abstract(class))?.iter().filter(|id| !is_abstract(**id));
        // One with no name is made where it is written, with what it has captured there.
        let is_named =
            |id: &&ObjectId| self.declaration(**id).is_some_and(|it| !it.name.is_empty());
        let concrete: Vec<_> = concrete.filter(is_named).copied().collect();
        let instances = concrete.into_iter().filter_map(|id| self.instance(&Value::Object(id)));
        Some(instances.collect::<Vec<_>>()).filter(|all| !all.is_empty())
    }

    /// What a container injects for a list of an interface.
    pub(in crate::engine) fn injected_list(&mut self, kind: &Value) -> Option<Value> {
        let list = kind.external().filter(|kind| self.meaning(kind) == Some(Meaning::Array))?;
        let all = self.implementations(list.call.as_ref()?.0.positional.first()?.object()?)?;
        Some(self.heap.list(all, true))
    }

    /// Whether a container, and not the caller, gives a handler's parameter of this type.
    pub(in crate::engine) fn is_service(&self, kind: &Value) -> bool {
        match self.unwrapped(kind) {
            Value::External(class) => self.meaning(&class).is_none(),
            Value::Object(id) => self
                .declaration(id)
                .is_some_and(|it| matches!(it.sort, Sort::Plain | Sort::Abstract)),
            _ => false,
        }
    }

    /// Takes the cell of an `out` argument off the end of a library's call.
    pub(in crate::engine) fn take_cell(&self, arguments: &mut Arguments) -> Option<ObjectId> {
        let is_cell = |id: &ObjectId| {
            self.semantics().resolves_by_type && self.heap.field(*id, name(OUT)).is_some()
        };
        let cell = arguments.positional.last()?.object().filter(is_cell)?;
        arguments.positional.pop();
        Some(cell)
    }

    /// A `Try` method puts its result in the cell, and says whether there is one.
    pub(in crate::engine) fn fill_cell(&mut self, cell: ObjectId, result: &Value) -> Value {
        self.heap.replace(cell, name(OUT), result.filter(|it| !it.is_absent()).or_unknown());
        self.presence(result).into()
    }
}
