//! The traits of values: what about them can change a verdict. A program has finitely many, so
//! whatever is repeated until it shows no new trait comes to an end.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::context::root;
use super::fact::Fact;
use super::heap::{Heap, ObjectId};
use super::text::Taint;
use super::value::Value;
use super::work::charge;
use crate::ir::Name;

/// Deeper than this inside a value, it counts that something is there, and not where.
const PLACED_DEPTH: u8 = 2;
const MAX_WORD_BYTES: usize = 48;

/// Which constants are traits. Code and input always are.
#[derive(Clone, Copy)]
pub(super) enum Constants<'k> {
    None,
    /// Flags, and these words.
    Only(&'k [Name]),
    /// Flags, and all words.
    All,
}

#[derive(Default)]
pub(super) struct Traits {
    pub(super) others: FxHashSet<u64>,
    /// Which parameter is where, and which code, and no more. The finer traits combine in so many
    /// ways that only the first rounds of anything can wait for them all.
    coarse: FxHashSet<u64>,
    code: FxHashSet<u64>,
}

pub(super) struct Outliner<'o> {
    heap: &'o Heap<'o>,
    traits: &'o mut Traits,
    constants: Constants<'o>,
    /// What the path knows of the input.
    pub(super) facts: &'o [Fact],
    /// Otherwise an object that lasts is known by its class, since a change to it starts a new epoch.
    pub(super) opens_lasting: bool,
    /// An earlier object is known by its number, since changes to it are watched apart.
    pub(super) first_opened: ObjectId,
    /// Only a coarse trait is news.
    pub(super) is_coarse: bool,
    seen: FxHashSet<ObjectId>,
}

/// Whether code may choose a branch by it, as it does not by a sentence.
pub(super) fn is_word(text: &str) -> bool {
    text.len() <= MAX_WORD_BYTES && !text.contains(char::is_whitespace)
}

impl Traits {
    fn sets(&self, is_coarse: bool) -> impl Iterator<Item = &FxHashSet<u64>> {
        [&self.coarse, &self.code, &self.others].into_iter().take(if is_coarse { 2 } else { 3 })
    }

    /// How many coarse ones there are of input, and how many of code.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.coarse.len(), self.code.len())
    }

    pub(super) fn forget_input(&mut self) {
        self.coarse.clear();
    }

    pub(super) fn digest(&self, is_coarse: bool) -> u64 {
        let all = self.sets(is_coarse).flatten();
        all.fold(0, |sum, own| sum.wrapping_add(FxBuildHasher.hash_one(own.rotate_left(29) ^ own)))
    }
}

impl<'o> Outliner<'o> {
    pub(super) fn new(heap: &'o Heap, traits: &'o mut Traits, constants: Constants<'o>) -> Self {
        let (facts, opens_lasting, first_opened, is_coarse, seen) = Default::default();
        Self { heap, traits, constants, facts, opens_lasting, first_opened, is_coarse, seen }
    }

    /// Adds the traits of the value in some place, and says whether one of them is new.
    pub(super) fn add(&mut self, place: impl Hash, value: &Value) -> bool {
        let count =
            |this: &Self| this.traits.sets(this.is_coarse).map(FxHashSet::len).sum::<usize>();
        let before = count(self);
        self.seen.clear();
        self.value(FxBuildHasher.hash_one(place), value, 0);
        count(self) > before
    }

    fn note(&mut self, place: u64, what: impl Hash) {
        if !self.is_coarse {
            self.traits.others.insert(FxBuildHasher.hash_one((place, what)));
        }
    }

    fn note_code(&mut self, place: u64, what: impl Hash) {
        self.traits.code.insert(FxBuildHasher.hash_one((place, what)));
    }

    fn taints(&mut self, place: u64, taints: &[Taint], depth: u8) {
        let (is_coarse, mut last) = (self.is_coarse || depth > PLACED_DEPTH, None);
        for taint in taints {
            let own = Some((taint.subject.parameter, taint.assurance));
            if is_coarse && std::mem::replace(&mut last, own) == own {
                continue;
            }
            charge(2);
            let taint = taint.given(self.facts);
            let coarse = (root(taint.subject.parameter), taint.assurance);
            self.traits.coarse.insert(FxBuildHasher.hash_one((place, coarse)));
            if !is_coarse {
                self.note(place, taint.kind());
            }
        }
    }

    fn value(&mut self, place: u64, value: &Value, depth: u8) {
        charge(2);
        let kind = std::mem::discriminant(value);
        match (value, self.constants) {
            (Value::Text(text), _) if !text.taints.is_empty() => {
                self.taints(place, &text.taints, depth)
            }
            (Value::Object(id), _) => self.object(place, *id, depth),
            (Value::Closure(closure), _) => {
                self.note_code(place, closure.key);
                value.objects().skip(1).for_each(|scope| self.object(place, scope, depth));
                value.parts().for_each(|part| self.value(place, part, depth));
            }
            (Value::External(external), _) => {
                self.taints(place, &external.input, depth);
                if !external.is_rootless() {
                    self.note(place, (external.name.split('(').next(), external.word));
                    self.note_code(place, external.name.split(['(', '.']).next());
                }
            }
            (Value::Results(values), _) => {
                for (at, value) in (0..).zip(values.iter()) {
                    self.value(within(place, at, depth), value, depth.saturating_add(1));
                }
            }
            (Value::Union(choices), _) => {
                choices.iter().for_each(|choice| self.value(place, &choice.value, depth));
            }
            (_, Constants::None) => {}
            (Value::Bool(flag), _) => self.note(place, (kind, flag)),
            (Value::Str(text), Constants::Only(kept)) if kept.contains(text) => {
                self.note(place, text);
            }
            (Value::Str(text), Constants::All) if is_word(text) => self.note(place, text),
            (Value::Number(number), Constants::All) => self.note(place, (kind, number)),
            (Value::Null, _) | (_, Constants::All) => self.note(place, kind),
            _ => self.note(place, ()),
        }
    }

    fn object(&mut self, place: u64, id: ObjectId, depth: u8) {
        let id = self.heap.resolved(id);
        if id < self.first_opened || self.heap.is_shared(id) {
            return self.note_code(place, id);
        }
        if !self.seen.insert(id) {
            return;
        }
        let (object, deeper) = (self.heap.get(id), depth.saturating_add(1));
        let (fields, held) = (object.fields.iter(), object.unkeyed());
        if object.is_lasting && !self.opens_lasting {
            let class = object.parents.first().and_then(Value::object);
            return self.note_code(place, class.filter(|class| self.heap.is_shared(*class)));
        }
        for (key, cell) in fields {
            self.value(within(place, key, depth), &cell.value, deeper);
        }
        held.for_each(|value| self.value(within(place, (), depth), value, deeper));
    }
}

fn within(place: u64, key: impl Hash, depth: u8) -> u64 {
    if depth < PLACED_DEPTH { FxBuildHasher.hash_one((place, key, depth)) } else { place }
}
