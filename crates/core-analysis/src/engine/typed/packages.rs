//! Packages, and the search for a name that has no object before it.

use crate::engine::heap::{Kind, ObjectId};
use crate::engine::machine::Machine;
use crate::engine::value::{External, Value};
use crate::ir::{ANY_PACKAGE, Name, Role, Sought, Use, name};

/// The member of a class that is the class around it.
pub(in crate::engine) const OUTER: &str = "<outer>";

impl<'a> Machine<'a> {
    /// The namespace holds nothing but its packages.
    pub(super) fn known_package(&self, package: Name) -> Option<ObjectId> {
        self.heap.field(self.globals(), package)?.object()
    }

    pub(in crate::engine) fn package(&mut self, package: Name) -> ObjectId {
        self.known_package(package).unwrap_or_else(|| {
            let id = self.heap.create(Kind::Class);
            self.heap.replace(self.globals(), package, Value::Object(id));
            id
        })
    }

    pub(in crate::engine) fn declare(&mut self, package: Name, key: Name, value: Value) {
        let id = self.package(package);
        if matches!(value, Value::Closure(_)) || self.heap.field(id, key).is_none() {
            self.add_member(id, key, value);
        }
    }

    pub(in crate::engine) fn holder_of(&mut self, sought: &'a Sought) -> Value {
        let Sought { name: key, used, .. } = *sought;
        let mut nearest = None;
        for (receiver, is_sure) in &sought.receivers {
            let receiver = self.eval(receiver);
            if receiver.possibilities().any(|it| self.has_member(it, key)) {
                return receiver;
            }
            nearest = nearest.or(is_sure.then_some(receiver));
        }
        if let Some(holder) = self.class_holding(key, used).or_else(|| self.package_holding(sought))
        {
            return holder;
        }
        // A function of the library has no receiver. Any other name may be one that is inherited.
        let is_free = key.starts_with(char::is_uppercase) || self.is_modelled(&key, key);
        nearest.filter(|_| !is_free).unwrap_or_else(|| {
            let import = sought.package.map(|package| (self.frame.file, package));
            Value::External(External { import, ..External::default() }.into())
        })
    }

    pub(super) fn is_modelled(&self, full: &str, word: Name) -> bool {
        let library = self.library();
        library.calls.find(full, word).is_some() || library.sinks.find(full, word).is_some()
    }

    fn has_member(&self, receiver: &Value, key: Name) -> bool {
        match receiver {
            Value::Object(id) => {
                matches!(self.heap.get(*id).kind, Kind::Instance | Kind::Class)
                    && self.declares(*id, key)
            }
            Value::External(class) => {
                class.call.is_none() && self.is_modelled(&format!("{}.{key}", class.name), key)
            }
            _ => false,
        }
    }

    pub(super) fn declares(&self, id: ObjectId, key: Name) -> bool {
        self.holder(id, key).is_some() || self.has_field(id, key)
    }

    pub(in crate::engine) fn has_field(&self, id: ObjectId, key: Name) -> bool {
        let mut classes = self.lineage(id).into_iter().filter_map(|id| self.declaration(id));
        classes.any(|class| class.fields.iter().any(|field| field.name == key))
    }

    /// Among the class whose code is running, and those around it.
    fn class_holding(&mut self, key: Name, used: Use) -> Option<Value> {
        let outer = |id: &ObjectId| self.heap.field(*id, name(OUTER))?.object();
        for class in std::iter::successors(self.frame.owner, outer).collect::<Vec<_>>() {
            if self.offers(class, key, used) {
                return Some(Value::Object(class));
            }
            if used == Use::Value && self.has_field(class, key) {
                return self.instance(&Value::Object(class));
            }
            // While it is being defined, its name does not lead to it.
            if self.declaration(class).is_some_and(|own| own.name == key) && used == Use::Type {
                let holder = self.heap.create(Kind::Scope);
                self.heap.replace(holder, key, Value::Object(class));
                return Some(Value::Object(holder));
            }
        }
        None
    }

    /// A method or a property may have the name of a type.
    fn offers(&self, id: ObjectId, key: Name, used: Use) -> bool {
        let is_type = |member: &Value| match member {
            Value::Closure(lazy) => self.function(lazy.key).role == Role::Lazy,
            other => matches!(other, Value::Object(_)),
        };
        let member = self.holder(id, key).and_then(|holder| self.heap.field(holder, key));
        member.is_some_and(|member| used != Use::Type || is_type(member))
    }

    fn package_holding(&self, sought: &Sought) -> Option<Value> {
        let packages = match &sought.package {
            Some(imported) => std::slice::from_ref(imported),
            None => &self.unit().packages[..],
        };
        let holds = |package: &Name| {
            let id = self
                .known_package(*package)
                .filter(|id| self.heap.field(*id, sought.name).is_some())?;
            // Without an import, the platform's `File` is likelier than the project's.
            (*package != ANY_PACKAGE || !self.library().knows(&sought.name))
                .then_some(Value::Object(id))
        };
        let (any, named): (Vec<&Name>, Vec<_>) =
            packages.iter().partition(|it| **it == ANY_PACKAGE);
        named.into_iter().chain(any).find_map(holds)
    }
}
