//! Runs loops and call cycles until another round would show nothing new.

use std::hash::BuildHasher;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::context::Context;
use super::fact::Fact;
use super::machine::Machine;
use super::outline::{Constants, Outliner, Traits, is_word};
use super::summary::Returned;
use super::value::{Arguments, Closure, Value};
use crate::ir::Name;
use crate::source::Site;

/// How many words a handler's outlines tell apart.
const MAX_KEPT_WORDS: usize = 24;
/// How many rounds of a loop or a recursion wait for fine traits.
const FINE_ROUNDS: u32 = 2;

#[derive(Default)]
pub(super) struct Cycles {
    /// The calls that are running in outline, and those that rest on their results so far.
    open: IndexMap<u64, Open, FxBuildHasher>,
    /// The first of them whose result so far has been used.
    first_used: Option<usize>,
    /// Such a result has since grown.
    is_unsettled: bool,
    /// How many loops are running.
    loops: u32,
    /// The constants that a call in outline can rely on. The first is the entry point's name.
    pub(super) kept: Vec<Name>,
}

#[derive(Default)]
struct Open {
    returned: Returned,
    traits: Traits,
    rounds: u32,
    was_used: bool,
    /// It was last run in an earlier round.
    is_stale: bool,
}

impl Machine<'_> {
    /// Runs code that may run any number of times. What it checks counts, as a loop that checks each
    /// item does.
    pub(super) fn repeatedly(&mut self, mut run: impl FnMut(&mut Self) -> Value) -> Value {
        if self.is_starting() {
            return self.perhaps(run);
        }
        let (first_own, mut traits, mut value) =
            (self.heap.next_id(), Traits::default(), Value::Unset);
        // The rounds of nested loops multiply.
        let fine_rounds = FINE_ROUNDS.saturating_sub(self.summaries.cycles.loops.div_ceil(2));
        self.summaries.cycles.loops += 1;
        for round in 0.. {
            let (before, logged) = (self.frame.state.slots.clone(), self.heap.writes.len());
            let unset_reads = self.unset_reads;
            value = value.join(self.perhaps(&mut run));
            let (mut outliner, mut has_grown) =
                (Outliner::new(&self.heap, &mut traits, Constants::All), false);
            (outliner.is_coarse, outliner.first_opened) = (round >= fine_rounds, first_own);
            for (slot, (now, earlier)) in self.frame.state.slots.iter().zip(before).enumerate() {
                let is_own = matches!(earlier, Value::Unset) && self.unset_reads == unset_reads;
                if !is_own && !now.is_same(&earlier) {
                    outliner.add(slot, &earlier);
                    has_grown |= outliner.add(slot, now);
                }
            }
            for place in self.heap.written_since(logged).filter(|(id, _)| *id < first_own) {
                self.heap.at(place).for_each(|value| has_grown |= outliner.add(place, value));
            }
            if !has_grown || self.is_spent() {
                break;
            }
        }
        self.summaries.cycles.loops -= 1;
        value
    }

    /// Also says whether the outcome is final, and does not rest on a call that is still running.
    pub(super) fn watching_cycles<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let cycles = &mut self.summaries.cycles;
        let (outer, running) = (cycles.first_used.take(), cycles.open.len());
        let outcome = run(self);
        let cycles = &mut self.summaries.cycles;
        let used = cycles.first_used.filter(|at| *at < running);
        cycles.first_used = used.into_iter().chain(outer).min();
        (outcome, used.is_none())
    }

    /// Runs a function for every call whose arguments have these traits.
    pub(super) fn in_outline(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
        is_coarse: bool,
    ) -> Option<Returned> {
        if self.stack.iter().any(|call| call.function == closure.key) {
            arguments.values().for_each(|value| self.heap.fold(value, 0));
        }
        let context = self.outline(closure, &arguments, is_coarse);
        if let Some(returned) = self.recall(&context) {
            return returned;
        }
        let Some(at) = self.summaries.cycles.open.get_index_of(&context.key) else {
            return self.open_cycle(context, closure, &arguments, site);
        };
        if std::mem::take(&mut self.summaries.cycles.open[at].is_stale) {
            self.round_of(at, closure, &arguments, site);
        }
        let cycles = &mut self.summaries.cycles;
        cycles.first_used = Some(cycles.first_used.unwrap_or(at).min(at));
        cycles.open[at].was_used = true;
        Some(cycles.open[at].returned.clone())
    }

    fn open_cycle(
        &mut self,
        context: Context,
        closure: &Closure,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Returned> {
        let (start, at) = (self.start_call(), self.summaries.cycles.open.len());
        let was_unsettled = std::mem::take(&mut self.summaries.cycles.is_unsettled);
        let (returned, is_final) = self.watching_cycles(|this| {
            this.summaries.cycles.open.insert(context.key, Open::default());
            loop {
                let returned = this.round_of(at, closure, arguments, site);
                let (is_spent, cycles) = (this.is_spent(), &mut this.summaries.cycles);
                // In a larger cycle, the call that began it has all of it run again.
                let is_inner = cycles.first_used.is_some_and(|used| used < at);
                if is_inner || is_spent || !std::mem::take(&mut cycles.is_unsettled) {
                    return returned;
                }
                cycles.open.values_mut().skip(at + 1).for_each(|open| open.is_stale = true);
            }
        });
        self.summaries.cycles.is_unsettled |= was_unsettled;
        if is_final {
            self.summaries.cycles.open.truncate(at);
            self.remember(context, start, &returned);
        }
        returned
    }

    fn round_of(
        &mut self,
        at: usize,
        closure: &Closure,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Returned> {
        self.summaries.cycles.open[at].was_used = false;
        let returned = self.run_blurred(closure, arguments.clone(), site);
        if self.summaries.cycles.open[at].was_used {
            returned.iter().for_each(|(_, value)| self.heap.fold(value, 0));
        }
        let cycles = &mut self.summaries.cycles;
        let (open, (facts, value)) = (&mut cycles.open[at], returned.clone()?);
        let mut outliner = Outliner::new(&self.heap, &mut open.traits, Constants::None);
        (outliner.is_coarse, open.rounds) = (open.rounds >= FINE_ROUNDS, open.rounds + 1);
        let has_grown = outliner.add((), &value);
        cycles.is_unsettled |= has_grown && open.was_used;
        let earlier = if has_grown { std::mem::take(&mut open.returned.1) } else { Value::Unset };
        open.returned =
            (facts, if has_grown { value.join(earlier) } else { open.returned.1.clone() });
        returned
    }

    pub(super) fn run_blurred(
        &mut self,
        closure: &Closure,
        mut arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let outer = std::mem::replace(&mut self.blurred_below, self.heap.next_id());
        let named = arguments.named.iter_mut().map(|(_, value)| value);
        arguments.positional.iter_mut().chain(named).for_each(|it| *it = self.blurred(it.clone()));
        let returned = self.branch(|this| this.measured(closure, arguments, site));
        self.blurred_below = outer;
        returned
    }

    pub(super) fn keep_words(&mut self, arguments: &Arguments) {
        let kept = &mut self.summaries.cycles.kept;
        for word in arguments.values().filter_map(Value::constant) {
            if is_word(&word) && kept.len() < MAX_KEPT_WORDS && !kept.contains(&word) {
                kept.push(word);
            }
        }
    }

    /// A constant that an outline does not tell may be any other.
    pub(super) fn blurred(&self, value: Value) -> Value {
        let is_untold = |value: &Value| match value {
            Value::Str(text) => !self.summaries.cycles.kept.contains(text),
            other => matches!(other, Value::Number(Some(_))),
        };
        if value.possibilities().any(is_untold) { value.join(Value::Unknown) } else { value }
    }

    fn outline(&mut self, closure: &Closure, arguments: &Arguments, is_coarse: bool) -> Context {
        let (epoch, mut traits) = (self.epoch().of_code, Traits::default());
        let has_input = arguments.values().any(|value| self.may_hold_input(value));
        if has_input && !is_coarse {
            self.keep_words(arguments);
        }
        let kept = &self.summaries.cycles.kept;
        let facts = [&self.inherited[..], &self.frame.state.facts].concat();
        let mut outliner = Outliner::new(&self.heap, &mut traits, Constants::Only(kept));
        (outliner.facts, outliner.is_coarse) = (&facts, is_coarse);
        outliner.add((), &Value::Closure(closure.clone().into()));
        let keys = arguments.positional.iter().map(|_| None);
        let keys = keys.chain(arguments.named.iter().map(|(key, _)| Some(*key)));
        for (place, value) in keys.chain([None, None]).enumerate().zip(arguments.values()) {
            outliner.add(place, value);
        }
        // These speak of the members of input that is still as the caller sent it.
        let of_members = facts.iter().filter(|fact| {
            has_input && matches!(fact, Fact::Checked(subject, _) if subject.part.len() == 1)
        });
        traits.others.extend(of_members.map(|fact| FxBuildHasher.hash_one(fact)));
        let objects = closure.receiver.iter().chain(arguments.values()).filter_map(Value::object);
        let objects = objects.chain(closure.scopes.as_ref().map(|link| link.object));
        let objects: Vec<_> = objects.filter(|id| !self.heap.is_lasting(*id)).collect();
        let kinds: Vec<_> = objects.iter().map(|id| self.heap.get(*id).kind).collect();
        let key = FxBuildHasher.hash_one((closure.key, epoch, kinds, traits.digest(is_coarse)));
        Context { key, objects, roots: Vec::new(), has_input }
    }
}
