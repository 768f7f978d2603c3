//! State that lasts between calls: what start-up made, and what a handler has put there since.

use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::context::root;
use super::copy::Copier;
use super::heap::{ObjectId, Place};
use super::machine::Machine;
use super::outline::{Constants, Outliner, Traits};
use super::value::Value;
use crate::ir::{Name, name};

/// Starts the name of a parameter of an earlier call. The number of its entry point follows.
const STORED: char = '\u{2}';
/// To compare fewer objects in one place costs more than to keep them.
const MAX_TWINS: usize = 8;

/// Changes with all that a summary may have read, beside its context.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch {
    pub(super) of_code: u32,
    /// Few calls are run again for this. What one would now do with stored input, the next round of
    /// handlers finds.
    pub(super) of_input: u32,
}

#[derive(Default)]
pub(super) struct Lasting {
    pub(super) epoch: Epoch,
    /// Counts the times that a handler has stored some of its own input.
    pub(super) stores: u32,
    /// How many of the heap's writes have been looked at.
    writes_seen: usize,
    traits: Traits,
    /// What this handler wrote to, or made to last.
    places: IndexSet<Place, FxBuildHasher>,
}

impl Lasting {
    /// Whether the running handler has stored some of its input.
    pub(super) fn holds_input(&self) -> bool {
        self.traits.counts().0 > 0
    }
}

pub(super) fn is_stored(parameter: &str) -> bool {
    parameter.starts_with(STORED)
}

/// The entry point that stored a parameter, and the parameter's own name.
pub(super) fn origin(parameter: &str) -> Option<(usize, &str)> {
    let rest = parameter.strip_prefix(STORED)?;
    let (entry, own) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
    Some((entry.parse().ok()?, own.strip_prefix('.').unwrap_or_default()))
}

impl Machine<'_> {
    /// Takes in the writes so far.
    pub(super) fn epoch(&mut self) -> Epoch {
        let from = std::mem::replace(&mut self.lasting.writes_seen, self.heap.writes.len());
        let written = self.heap.written_since(from).filter(|(id, _)| self.heap.is_lasting(*id));
        for place in written.collect::<Vec<_>>() {
            let values: Vec<_> = self.heap.at(place).cloned().collect();
            let known = self.lasting.traits.counts();
            let mut outliner = Outliner::new(&self.heap, &mut self.lasting.traits, Constants::None);
            outliner.is_coarse = true;
            // Each call makes its objects anew, so their numbers say nothing.
            let label = (Some(place.0).filter(|id| self.heap.is_shared(*id)), place.1);
            values.iter().for_each(|value| _ = outliner.add(label, value));
            let (now, epoch) = (self.lasting.traits.counts(), &mut self.lasting.epoch);
            epoch.of_input += u32::from(now.0 > known.0);
            epoch.of_code += u32::from(now.1 > known.1);
            let is_own = &mut |it: &Value| it.taints().any(|it| !is_stored(&it.subject.parameter));
            let stores =
                values.iter().any(|it| self.heap.reach(it, |id| !self.heap.is_lasting(id), is_own));
            self.lasting.stores += u32::from(stores);
            self.lasting.places.insert(place);
            values.iter().for_each(|value| self.make_lasting(value));
        }
        Epoch {
            of_input: self.lasting.epoch.of_input + self.heap.replacements,
            ..self.lasting.epoch
        }
    }

    pub(super) fn input_stores(&mut self) -> u32 {
        self.epoch();
        self.lasting.stores
    }

    pub(super) fn make_lasting(&mut self, value: &Value) {
        let mut objects = Vec::new();
        self.heap.reach(value, |id| !self.heap.is_lasting(id), &mut |value| {
            objects.extend(value.objects().filter(|id| !self.heap.is_lasting(*id)));
            false
        });
        for id in objects {
            let object = self.heap.untracked(id);
            object.is_lasting = true;
            let keys = object.fields.keys().copied().map(Some).chain([None]);
            self.lasting.places.extend(keys.map(|key| (id, key)));
        }
    }

    /// Ends a handler. What it stored of its input is from now on known as an earlier call's, which
    /// this call's checks say nothing of. Tells whose input is now in the places that it wrote.
    pub(super) fn leave_behind(&mut self, entry: usize) -> FxHashSet<u64> {
        self.epoch();
        let rename = |parameter: Name| match parameter.as_str() {
            own if is_stored(own) => parameter,
            "" => name(&format!("{STORED}{entry}")),
            own => name(&format!("{STORED}{entry}.{own}")),
        };
        // Another call may come between the two writes, or the second may not be reached.
        for (id, key, earlier) in std::mem::take(&mut self.heap.replaced) {
            let earlier =
                earlier.filter(|it| it.taints().all(|it| is_stored(&it.subject.parameter)));
            if let Some(cell) = self.heap.untracked(id).fields.get_mut(&key) {
                cell.value = std::mem::take(&mut cell.value).join(earlier);
            }
        }
        let (places, mut stored) = (std::mem::take(&mut self.lasting.places), FxHashSet::default());
        for &place in &places {
            let mut values: Vec<_> = self.heap.at(place).cloned().collect();
            let mut copier = Copier::new(&mut self.heap, &rename, (&[], &[]));
            values.iter_mut().for_each(|value| *value = copier.value(value));
            let label = (Some(place.0).filter(|id| self.heap.is_shared(*id)), place.1);
            let roots = values.iter().flat_map(Value::taints).map(|it| root(it.subject.parameter));
            stored.extend(roots.map(|root| FxBuildHasher.hash_one((label, root))));
            self.heap.at_mut(place).zip(values).for_each(|(own, value)| *own = value);
            self.heap.untracked(place.0).if_empty.clear();
        }
        places.into_iter().for_each(|place| self.drop_twins(place));
        self.lasting.epoch.of_input += u32::from(self.lasting.holds_input());
        self.lasting.traits.forget_input();
        (self.lasting.writes_seen, self.heap.writes) = (0, Vec::new());
        stored
    }

    /// Each call leaves objects of its own in a place, and most are like the ones before.
    fn drop_twins(&mut self, place: Place) {
        let own = |value: &&Value| value.objects().any(|id| !self.heap.is_shared(id));
        if self.heap.at(place).flat_map(Value::possibilities).filter(own).count() <= MAX_TWINS {
            return;
        }
        let mut traits = Traits::default();
        let mut outliner = Outliner::new(&self.heap, &mut traits, Constants::None);
        outliner.opens_lasting = true;
        let mut is_first = true;
        let mut is_twin = |value: &Value| {
            let is_made = |id: ObjectId| !self.heap.is_shared(id);
            let is_own = value.object().is_some_and(is_made)
                || matches!(value, Value::Closure(it) if is_made(it.object));
            is_own && !outliner.add((), value) & !std::mem::take(&mut is_first)
        };
        let thinned =
            |value: &Value| value.map(|it| if is_twin(it) { Value::Unset } else { it.clone() });
        let values: Vec<_> = self.heap.at(place).map(thinned).collect();
        self.heap.at_mut(place).zip(values).for_each(|(own, value)| *own = value);
        let object = self.heap.untracked(place.0);
        if object.is_loose {
            object.items.retain(|item| !matches!(item, Value::Unset));
        }
    }
}
