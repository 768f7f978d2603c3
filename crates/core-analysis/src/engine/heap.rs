//! Objects. A handler's machine shares the start-up heap and copies an object on first write.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::fact::Fact;
use super::value::{Scopes, Value};
use super::work::charge;
use crate::ir::Name;
use crate::source::FileId;

pub(super) type ObjectId = u32;
/// A field of an object or, with no name, all else that it holds.
pub(super) type Place = (ObjectId, Option<Name>);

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
    /// When it was last written for certain, and when at all.
    pub(super) written: u32,
    pub(super) changed: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) fields: IndexMap<Name, Cell, FxBuildHasher>,
    /// In order, though an item may be missing or repeated when the list `is_loose`.
    pub(super) items: Vec<Value>,
    pub(super) is_loose: bool,
    /// A list whose items have no positions, so that a loop meets only them.
    pub(super) is_queue: bool,
    /// What holds if nothing was added to the list: the checks that would have added an error.
    pub(super) if_empty: Vec<Fact>,
    /// What was stored under unknown keys.
    pub(super) rest: Option<Value>,
    /// The input among those keys.
    pub(super) any_key: Option<Value>,
    /// Where a missing member is sought: a class, bases, wildcard imports, spread input.
    pub(super) parents: Vec<Value>,
    /// A class's declaration.
    pub(super) class: Option<(FileId, u32, Scopes)>,
    pub(super) created: u32,
    pub(super) changed: u32,
    /// A handler made it, and left it where later calls find it.
    pub(super) is_lasting: bool,
    /// The object that now stands for this one too.
    pub(super) united_with: Option<ObjectId>,
    /// It stands for several, so a write to one leaves the others as they were.
    pub(super) is_several: bool,
}

impl Object {
    pub(super) fn unkeyed(&self) -> impl Iterator<Item = &Value> {
        self.items.iter().chain(&self.rest).chain(&self.any_key).chain(&self.parents)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Value> {
        self.fields.values().map(|cell| &cell.value).chain(self.unkeyed())
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let fields = self.fields.values_mut().map(|cell| &mut cell.value);
        let unkeyed = self.items.iter_mut().chain(&mut self.rest).chain(&mut self.any_key);
        fields.chain(unkeyed).chain(&mut self.parents)
    }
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
    /// The oldest object written to that does not last, which tells whether a call had side effects.
    pub(super) oldest_written: ObjectId,
    /// The objects before this one were made at start-up. None while that runs.
    pub(super) first_own: Option<ObjectId>,
    /// The running handler's.
    pub(super) writes: Vec<Place>,
    /// What it took out of lasting fields, as it wrote input or wrote over some.
    pub(super) replaced: Vec<(ObjectId, Name, Value)>,
    pub(super) replacements: u32,
}

impl<'a> Heap<'a> {
    pub(super) fn over(shared: &'a [Object], clock: u32) -> Self {
        Self { shared, clock, ..Self::default() }
    }

    /// The shared objects that were changed, and the new ones.
    pub(super) fn into_changes(self) -> (FxHashMap<ObjectId, Object>, Vec<Object>) {
        (self.copied, self.own)
    }

    pub(super) fn next_id(&self) -> ObjectId {
        (self.shared.len() + self.own.len()) as ObjectId
    }

    pub(super) fn is_shared(&self, id: ObjectId) -> bool {
        self.first_own.is_some_and(|first| id < first)
    }

    pub(super) fn is_lasting(&self, id: ObjectId) -> bool {
        self.is_shared(id) || self.get(id).is_lasting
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

    pub(super) fn resolved(&self, mut id: ObjectId) -> ObjectId {
        while let Some(next) = self.stored(id).united_with {
            id = next;
        }
        id
    }

    pub(super) fn get(&self, id: ObjectId) -> &Object {
        let object = self.stored(id);
        object.united_with.map_or(object, |next| self.stored(self.resolved(next)))
    }

    fn stored(&self, id: ObjectId) -> &Object {
        match (id as usize).checked_sub(self.shared.len()) {
            Some(index) => &self.own[index],
            None => self.copied.get(&id).unwrap_or(&self.shared[id as usize]),
        }
    }

    /// For a change to anything but its fields.
    pub(super) fn get_mut(&mut self, id: ObjectId) -> &mut Object {
        self.write_to((id, None))
    }

    fn write_to(&mut self, (id, key): Place) -> &mut Object {
        let place @ (id, _) = (self.resolved(id), key);
        if self.first_own.is_some() {
            self.writes.push(place);
        }
        if !self.is_lasting(id) {
            self.oldest_written = self.oldest_written.min(id);
        }
        let now = self.tick();
        let object = self.untracked(id);
        object.changed = now;
        object
    }

    /// For a change that the analysed program does not make.
    pub(super) fn untracked(&mut self, id: ObjectId) -> &mut Object {
        let id = self.resolved(id);
        match (id as usize).checked_sub(self.shared.len()) {
            Some(index) => &mut self.own[index],
            None => self.copied.entry(id).or_insert_with(|| self.shared[id as usize].clone()),
        }
    }

    pub(super) fn written_since(&self, count: usize) -> impl Iterator<Item = Place> {
        let mut seen = FxHashSet::default();
        self.writes[count..].iter().copied().filter(move |place| seen.insert(*place))
    }

    pub(super) fn at(&self, (id, key): Place) -> impl Iterator<Item = &Value> {
        let unkeyed = key.is_none().then(|| self.get(id).unkeyed());
        key.and_then(|key| self.field(id, key)).into_iter().chain(unkeyed.into_iter().flatten())
    }

    pub(super) fn at_mut(&mut self, (id, key): Place) -> impl Iterator<Item = &mut Value> {
        let object = self.untracked(id);
        let (skipped, most) = match key {
            Some(key) => object.fields.get_index_of(&key).map_or((0, 0), |at| (at, 1)),
            None => (object.fields.len(), usize::MAX),
        };
        object.values_mut().skip(skipped).take(most)
    }

    /// Whether `is_wanted` holds for the value or for one that it reaches, through objects that
    /// `is_open` lets in.
    pub(super) fn reach(
        &self,
        value: &Value,
        is_open: impl Fn(ObjectId) -> bool,
        is_wanted: &mut dyn FnMut(&Value) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (Vec::new(), FxHashSet::default());
        let mut next = Some(value);
        while let Some(value) = next {
            for value in value.possibilities() {
                charge(1);
                if is_wanted(value) {
                    return true;
                }
                let objects =
                    value.objects().filter(|id| is_open(*id) && seen.insert(self.resolved(*id)));
                pending.extend(objects.flat_map(|id| self.get(id).values()).chain(value.parts()));
            }
            next = pending.pop();
        }
        false
    }

    pub(super) fn field(&self, id: ObjectId, key: Name) -> Option<&Value> {
        self.get(id).fields.get(&key).map(|cell| &cell.value)
    }

    /// Branches do not copy the heap. Instead, a write that may not happen keeps the old value
    /// as a possibility.
    pub(super) fn set(&mut self, id: ObjectId, key: Name, value: Value) {
        let old = self.get(id).fields.get(&key).filter(|it| !matches!(it.value, Value::Alias(..)));
        let Some(Cell { value: old, written, .. }) = old.cloned() else {
            return self.replace(id, key, value);
        };
        // A lasting flag or table may be set by any call, in any order.
        let is_lasting = self.is_lasting(id);
        let is_weak = is_lasting && !value.is_tainted() && !old.is_tainted();
        if is_weak || written < self.branch_start || self.get(id).is_several {
            let value = self.thinned(old.join(value));
            self.put(id, key, value, written);
            return;
        }
        if is_lasting {
            self.replaced.push((id, key, old));
            self.replacements += 1;
        }
        self.replace(id, key, value);
    }

    pub(super) fn replace(&mut self, id: ObjectId, key: Name, value: Value) {
        let written = self.tick();
        self.put(id, key, value, written);
    }

    pub(super) fn put(&mut self, id: ObjectId, key: Name, value: Value, written: u32) {
        let cell = Cell { value, written, changed: self.tick() };
        self.write_to((id, Some(key))).fields.insert(key, cell);
    }

    pub(super) fn set_any(&mut self, id: ObjectId, value: Value) {
        let rest = self.get(id).rest.clone().unwrap_or(Value::Unset).join(value);
        self.get_mut(id).rest = Some(self.thinned(rest));
    }

    pub(super) fn push(&mut self, id: ObjectId, value: Value) {
        let (branch_start, is_lasting) = (self.branch_start, self.is_lasting(id));
        let is_taken_in = self.takes_in(id, &value);
        let list = self.get_mut(id);
        if is_taken_in {
            list.is_loose = true;
            return;
        }
        list.is_loose |= is_lasting
            || list.is_several
            || list.created < branch_start
            || list.items.len() >= MAX_ITEMS;
        let overflow = if list.items.len() >= MAX_ITEMS { list.items.pop() } else { None };
        list.items.push(overflow.unwrap_or(Value::Unset).join(value));
    }
}
