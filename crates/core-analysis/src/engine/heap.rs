//! Objects. A handler's machine shares the start-up heap and copies an object on first write.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fact::Fact;
use super::value::{Scopes, Value};
use crate::ir::Name;
use crate::source::FileId;

pub(super) type ObjectId = u32;

/// A longer list keeps its first items, and the rest as one value.
const MAX_ITEMS: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// A literal, whose keys are all known unless it has parents or a `rest`.
    #[default]
    Record,
    /// A record that yields pairs when iterated.
    Map,
    List,
    Instance,
    Class,
    Module,
    /// Captured variables, or a function's own properties.
    Scope,
    /// A view of base classes, whose methods bind to `rest`.
    Super,
}

#[derive(Clone, Debug)]
pub(super) struct Cell {
    pub(super) value: Value,
    pub(super) written: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) fields: IndexMap<Name, Cell, FxBuildHasher>,
    /// In order, though an item may be missing or repeated when the list `is_loose`.
    pub(super) items: Vec<Value>,
    pub(super) is_loose: bool,
    /// What holds if nothing was added to the list: the checks that would have added an error.
    pub(super) if_empty: Vec<Fact>,
    /// What was stored under unknown keys.
    pub(super) rest: Option<Value>,
    /// Where a missing member is sought: a class, bases, wildcard imports, spread input.
    pub(super) parents: Vec<Value>,
    /// A class's declaration.
    pub(super) class: Option<(FileId, u32, Scopes)>,
    pub(super) created: u32,
    pub(super) changed: u32,
}

#[derive(Default)]
pub(super) struct Heap<'a> {
    shared: &'a [Object],
    copied: FxHashMap<ObjectId, Object>,
    own: Vec<Object>,
    /// Ticks at each write and each branch.
    pub(super) clock: u32,
    /// When the innermost branch that may not be taken began.
    pub(super) branch_start: u32,
    /// The oldest object written to, which tells whether a call had side effects.
    pub(super) oldest_written: ObjectId,
}

impl<'a> Heap<'a> {
    pub(super) fn over(shared: &'a [Object], clock: u32) -> Self {
        Self { shared, clock, branch_start: clock, ..Self::default() }
    }

    pub(super) fn into_objects(self) -> Vec<Object> {
        self.own
    }

    /// Removes the input that was stored after `time`, so that the next handler does not meet it.
    pub(super) fn forget_input(&mut self, time: u32) {
        for object in self
            .own
            .iter_mut()
            .chain(self.copied.values_mut())
            .filter(|object| object.changed > time)
        {
            let fields = object.fields.values_mut().map(|cell| &mut cell.value);
            for value in
                fields.chain(&mut object.items).chain(&mut object.rest).chain(&mut object.parents)
            {
                if value.is_tainted() {
                    *value =
                        value.map(
                            |value| if value.is_tainted() { Value::Unknown } else { value.clone() },
                        );
                }
            }
            object.if_empty.clear();
        }
    }

    pub(super) fn next_id(&self) -> ObjectId {
        (self.shared.len() + self.own.len()) as ObjectId
    }

    pub(super) fn is_shared(&self, id: ObjectId) -> bool {
        (id as usize) < self.shared.len()
    }

    pub(super) fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    pub(super) fn create(&mut self, kind: Kind) -> ObjectId {
        let created = self.tick();
        self.own.push(Object { kind, created, changed: created, ..Object::default() });
        self.next_id() - 1
    }

    pub(super) fn create_with(&mut self, kind: Kind, parent: Value) -> ObjectId {
        let id = self.create(kind);
        self.get_mut(id).parents.push(parent);
        id
    }

    pub(super) fn list(&mut self, items: impl IntoIterator<Item = Value>, is_loose: bool) -> Value {
        let id = self.create(Kind::List);
        items.into_iter().for_each(|item| self.push(id, item));
        self.get_mut(id).is_loose |= is_loose;
        Value::Object(id)
    }

    pub(super) fn get(&self, id: ObjectId) -> &Object {
        match (id as usize).checked_sub(self.shared.len()) {
            Some(index) => &self.own[index],
            None => self.copied.get(&id).unwrap_or(&self.shared[id as usize]),
        }
    }

    pub(super) fn get_mut(&mut self, id: ObjectId) -> &mut Object {
        self.oldest_written = self.oldest_written.min(id);
        let now = self.tick();
        let object = match (id as usize).checked_sub(self.shared.len()) {
            Some(index) => &mut self.own[index],
            None => self.copied.entry(id).or_insert_with(|| self.shared[id as usize].clone()),
        };
        object.changed = now;
        object
    }

    pub(super) fn field(&self, id: ObjectId, key: Name) -> Option<&Value> {
        self.get(id).fields.get(&key).map(|cell| &cell.value)
    }

    /// Branches do not copy the heap. Instead, a write that may not happen keeps the old value
    /// as a possibility.
    pub(super) fn set(&mut self, id: ObjectId, key: Name, value: Value) {
        let old = self.get(id).fields.get(&key).filter(|cell| cell.written < self.branch_start);
        match old.map(|cell| (cell.value.clone(), cell.written)) {
            Some((old, written)) if !matches!(old, Value::Alias(..)) => {
                self.get_mut(id).fields.insert(key, Cell { value: old.join(value), written });
            }
            _ => self.replace(id, key, value),
        }
    }

    pub(super) fn replace(&mut self, id: ObjectId, key: Name, value: Value) {
        let written = self.tick();
        self.get_mut(id).fields.insert(key, Cell { value, written });
    }

    pub(super) fn set_any(&mut self, id: ObjectId, value: Value) {
        let rest = &mut self.get_mut(id).rest;
        *rest = Some(rest.take().unwrap_or(Value::Unset).join(value));
    }

    pub(super) fn push(&mut self, id: ObjectId, value: Value) {
        let branch_start = self.branch_start;
        let list = self.get_mut(id);
        list.is_loose |= list.created < branch_start || list.items.len() >= MAX_ITEMS;
        let overflow = if list.items.len() >= MAX_ITEMS { list.items.pop() } else { None };
        list.items.push(overflow.unwrap_or(Value::Unset).join(value));
    }
}
