//! Makes one object of many that are alike, such as the nodes of a tree that a handler builds.
//! Nothing is lost by it: the one holds all that each of them held, and every reference leads to it.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};

use super::heap::{Heap, Kind, Object, ObjectId};
use super::value::Value;
use super::work::charge;

/// This many objects in one place are kept apart.
const MAX_APART: usize = 6;
/// Past this many unlike objects in one place, those of one class are alike.
const MAX_KINDS: usize = 12;
const MAX_UNFOLDED: usize = 32;
/// In a shorter list a repeated word counts, since it may be a program's arguments.
const MAX_ORDERED: usize = 48;

impl Heap<'_> {
    pub(super) fn thinned(&mut self, value: Value) -> Value {
        if !matches!(value, Value::Union(_)) || self.first_own.is_none() {
            return value;
        }
        let value = self.refreshed(value);
        if value.possibilities().filter_map(|it| self.made(it)).count() <= MAX_APART {
            return value;
        }
        let mut firsts = FxHashMap::default();
        value.map(|value| match self.made(value) {
            Some(id) => {
                let likeness = self.likeness(id);
                let is_known = firsts.len() < MAX_KINDS || firsts.contains_key(&likeness);
                let likeness =
                    if is_known { likeness } else { self.family(id).unwrap_or(likeness) };
                let first = *firsts.entry(likeness).or_insert(id);
                self.unite(first, id);
                Value::Object(self.resolved(first))
            }
            None => value.clone(),
        })
    }

    /// Makes a small graph of a large tree that is built or walked. Objects before `first` stay.
    pub(super) fn fold(&mut self, value: &Value, first: ObjectId) {
        let mut objects = Vec::new();
        self.reach(value, |id| id >= first && !self.is_shared(id), &mut |value| {
            objects.extend(self.made(value).filter(|id| *id >= first));
            false
        });
        if objects.len() <= MAX_UNFOLDED {
            return;
        }
        let (live, mut firsts) = (self.with_input(&objects), FxHashMap::default());
        for &id in &objects {
            let keys: Vec<_> = self.get(id).fields.keys().copied().collect();
            // Lists and tables have no fields to show that they are of one kind.
            let is_wanted =
                !keys.is_empty() || !live.contains(&id) || objects.len() > 2 * MAX_UNFOLDED;
            if let Some(family) = self.family(id).filter(|_| is_wanted) {
                let first = *firsts.entry((family, keys, live.contains(&id))).or_insert(id);
                self.unite(first, id);
            }
        }
        let kept: FxHashSet<_> = objects.into_iter().map(|id| self.resolved(id)).collect();
        kept.into_iter().for_each(|id| self.tidy(id));
    }

    /// Those of the objects that hold input, or hold one of them that does.
    fn with_input(&self, objects: &[ObjectId]) -> FxHashSet<ObjectId> {
        let mut live = FxHashSet::default();
        loop {
            let known = live.len();
            for &id in objects.iter().rev() {
                let is_live = |it: &Value| {
                    it.is_tainted() || self.made(it).is_some_and(|id| live.contains(&id))
                };
                if self.get(id).values().flat_map(Value::possibilities).any(is_live) {
                    live.insert(id);
                }
            }
            if live.len() == known {
                return live;
            }
        }
    }

    /// Drops the references that have come to lead to one object, and the constants that have met.
    fn tidy(&mut self, id: ObjectId) {
        let mut object = self.get(id).clone();
        if object.is_several && object.items.len() > MAX_APART {
            (object.items, object.is_loose) = (vec![Value::any(object.items)], true);
        }
        let is_plain = |it: &Value| match it {
            Value::Str(_) | Value::Number(_) => true,
            Value::Text(text) => text.taints.is_empty(),
            Value::External(made) => {
                made.is_rootless() && made.input.is_empty() && made.hidden.is_none()
            }
            _ => false,
        };
        for value in object.values_mut() {
            let is_vague = value.possibilities().any(|it| matches!(it, Value::Unknown));
            if is_vague && value.possibilities().any(is_plain) {
                *value = value.filter(|it| !is_plain(it));
            }
            *value = self.refreshed(std::mem::take(value));
        }
        if object.is_loose {
            object.items.dedup_by(|a, b| a.is_same(b));
        }
        *self.untracked(id) = object;
    }

    fn refreshed(&self, value: Value) -> Value {
        let is_stale = |it: &Value| matches!(it, Value::Object(id) if self.resolved(*id) != *id);
        let has_stale = value.possibilities().any(is_stale);
        match has_stale {
            true => value.map(|it| self.made(it).map_or_else(|| it.clone(), Value::Object)),
            false => value,
        }
    }

    pub(super) fn without_twins(&mut self, mut items: Vec<Value>) -> Vec<Value> {
        let (mut firsts, is_crowded) = (FxHashMap::default(), items.len() > MAX_APART);
        let (is_long, mut seen, mut others) =
            (items.len() > MAX_ORDERED, FxHashSet::default(), Vec::new());
        items.retain(|item| {
            let Some(id) = self.made(item).filter(|_| is_crowded) else {
                return match item {
                    Value::Object(id) if is_long => seen.insert(*id),
                    _ if is_long && self.first_own.is_some() => {
                        let is_new = !others.iter().any(|other| item.is_same(other));
                        others.extend(is_new.then(|| item.clone()));
                        is_new
                    }
                    _ => true,
                };
            };
            let twin = firsts.insert(self.likeness(id), id);
            twin.map(|twin| self.unite(twin, id)).is_none()
        });
        items
    }

    /// Whether a long list has an item that can stand for this one too.
    pub(super) fn takes_in(&mut self, list: ObjectId, value: &Value) -> bool {
        let Object { items, is_loose, .. } = self.get(list);
        let is_long = items.len() > MAX_ORDERED;
        if !(is_long || *is_loose && items.len() >= MAX_APART) || self.first_own.is_none() {
            return false;
        }
        charge(items.len());
        let Some(id) = self.made(value) else {
            if !is_long || matches!(value, Value::Str(_) | Value::Closure(_) | Value::Object(_)) {
                return is_long && items.iter().any(|item| item.is_same(value));
            }
            let all = self.untracked(list).items.pop().unwrap_or_default().join(value.clone());
            let all = self.thinned(all);
            self.untracked(list).items.push(all);
            return true;
        };
        let (own, mut items) = (self.likeness(id), items.iter().filter_map(|it| self.made(it)));
        let twin = items.find(|item| self.likeness(*item) == own);
        twin.map(|twin| self.unite(twin, id)).is_some()
    }

    /// The object, if it is data that a handler made.
    fn made(&self, value: &Value) -> Option<ObjectId> {
        let (Value::Object(id), Some(_)) = (value, self.first_own) else { return None };
        let is_data =
            matches!(self.get(*id).kind, Kind::Record | Kind::Map | Kind::List | Kind::Instance);
        (is_data && !self.is_shared(*id)).then(|| self.resolved(*id))
    }

    /// What sort of object it is. None for one that holds code.
    fn family(&self, id: ObjectId) -> Option<u64> {
        let object = self.get(id);
        let class = object.parents.first().and_then(Value::object).filter(|it| self.is_shared(*it));
        let has_code = object.values().any(|value| matches!(value, Value::Closure(_)));
        (!has_code).then(|| FxBuildHasher.hash_one((object.kind, object.is_lasting, class)))
    }

    /// Constants and code count, so that the rows of a table of tools stay apart.
    fn likeness(&self, id: ObjectId) -> u64 {
        let (object, mut hasher) = (self.get(id), FxHasher::default());
        charge(object.fields.len());
        let class = object.parents.first().and_then(Value::object).filter(|it| self.is_shared(*it));
        (object.kind, object.is_lasting, class).hash(&mut hasher);
        for (key, cell) in &object.fields {
            key.hash(&mut hasher);
            self.hash_label(&cell.value, &mut hasher);
        }
        let pair = object.items.iter().take(if object.is_loose { 0 } else { 2 });
        pair.for_each(|item| self.hash_label(item, &mut hasher));
        hasher.finish()
    }

    fn hash_label(&self, value: &Value, hasher: &mut FxHasher) {
        match value {
            Value::Str(text) => text.hash(hasher),
            Value::Closure(closure) => closure.key.hash(hasher),
            Value::Object(id) if self.is_shared(*id) => id.hash(hasher),
            _ => {}
        }
    }

    fn unite(&mut self, kept: ObjectId, other: ObjectId) {
        let (kept, other) = (self.resolved(kept), self.resolved(other));
        // The older one stays, so that a write to it still counts as a call's side effect.
        let (kept, other) = (kept.min(other), kept.max(other));
        if kept == other {
            return;
        }
        let signpost = Object { united_with: Some(kept), ..Object::default() };
        let gone = std::mem::replace(self.untracked(other), signpost);
        charge(4 * gone.fields.len() + gone.items.len());
        let object = self.untracked(kept);
        object.is_several = true;
        object.changed = object.changed.max(gone.changed);
        object.if_empty.retain(|fact| gone.if_empty.contains(fact));
        let join = |own: &mut Value, other: Value| *own = std::mem::take(own).join(other);
        for (key, cell) in gone.fields {
            let own = object.fields.entry(key).or_insert_with(|| cell.clone());
            own.changed = own.changed.max(cell.changed);
            join(&mut own.value, cell.value);
        }
        object.is_loose |= gone.is_loose || object.items.len() != gone.items.len();
        for (own, other) in [(&mut object.items, gone.items), (&mut object.parents, gone.parents)] {
            own.resize(own.len().max(other.len()), Value::Unset);
            own.iter_mut().zip(other).for_each(|(own, other)| join(own, other));
        }
        for (own, other) in [(&mut object.rest, gone.rest), (&mut object.any_key, gone.any_key)] {
            other.into_iter().for_each(|other| join(own.get_or_insert(Value::Unset), other));
        }
        let unions = object.values().enumerate().filter(|(_, it)| matches!(it, Value::Union(_)));
        let values: Vec<_> = unions.map(|(at, value)| (at, value.clone())).collect();
        for (at, value) in values {
            let thinned = self.thinned(value.clone());
            // Uniting its parts may have changed the object again.
            let own = self.untracked(kept).values_mut().nth(at);
            own.into_iter()
                .filter(|own| own.is_same(&value))
                .for_each(|own| *own = thinned.clone());
        }
    }
}
