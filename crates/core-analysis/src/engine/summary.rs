//! Follows a handler's calls. A function is run once for each context, and then its summary is
//! used: what it returns and throws, what it checks, and what it does with its input.
//!
//! A function that recurses, or that meets too many contexts, is run for their outlines instead,
//! which are few. Past those it is saturated, so the cost follows the size of the code.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::context::{Context, renamed};
use super::copy::Copier;
use super::cycle::Cycles;
use super::effect::{Bookmark, Effect, Hit, Hop};
use super::fact::{self, Fact};
use super::heap::{Cell, Kind, ObjectId};
use super::machine::{Follow, Machine, Thrown};
use super::saturation::Saturation;
use super::stored::Epoch;
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::Guard;
use crate::ir::{Loop, Name};
use crate::source::Site;

/// A cheaper function is run again, which is quicker than to compare its contexts.
const WORTH_KEEPING_STEPS: u64 = 100;
/// How often one handler runs a function for exact contexts.
const RUNS_WITH_INPUT: u32 = 32;
const RUNS_WITHOUT_INPUT: u32 = 4;
/// How often it runs one for fine outlines after that, and then for coarse ones.
const RUNS_IN_OUTLINE: u32 = 8;
/// A function that has never reached a sink is saturated once it has cost a batch this much, if it
/// costs this much each time. It formats, parses or computes.
const IDLE_STEPS: u64 = 30_000;
const IDLE_STEPS_PER_RUN: u64 = 2_000;
/// What one batch may spend in the installed packages that it calls. A call gets half of what is left.
const DEPENDENCY_STEPS: u64 = 600_000;
const FEWEST_DEPENDENCY_STEPS: u64 = 10_000;
/// On a longer way through a package, values have been merged, and with them what was checked.
const CLEAR_DEPENDENCY_STEPS: u64 = 10_000;
/// In a call with no input, only code is known of more choices.
const MAX_IDLE_CHOICES: usize = 32;
/// A longer run counts as several.
const STEPS_PER_RUN: u64 = 1_000;
/// A call that makes more objects than this may be building a tree.
const MAX_OBJECTS: u32 = 64;

/// What holds when a function returns, and its value.
pub(super) type Returned = (Vec<Fact>, Value);

#[derive(Default)]
pub(super) struct Summaries<'a> {
    by_context: FxHashMap<u64, Rc<Summary<'a>>>,
    usage: FxHashMap<FunctionKey, Usage>,
    pub(super) cycles: Cycles,
    pub(super) saturations: FxHashMap<FunctionKey, Saturation>,
    /// Counts the calls with input that were not run, since the handler had seen their sinks.
    pub(super) passed_over: u32,
    /// What each loop has cost the handler with some number.
    pub(super) loop_steps: FxHashMap<(u32, *const Loop), u64>,
    dependency_steps: u64,
    /// Counts the handlers that have been run.
    pub(super) handler: u32,
}

struct Summary<'a> {
    context: Context,
    returned: Option<Returned>,
    thrown: Vec<Thrown>,
    hits: Vec<Hit<'a>>,
    effects: Vec<Effect>,
    /// What the call left in the objects of its context, by their number.
    filled: Vec<(usize, ObjectId)>,
    /// The first of the objects that are the summary's own.
    first_own: ObjectId,
    /// It left input where later calls find it.
    stores: bool,
    /// Present if it may name the input that its handler had stored.
    input_epoch: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    is_costly: bool,
    running: u32,
    /// In the handler with this number.
    runs: (u32, u32),
    /// In the whole batch.
    all_runs: u64,
    steps: u64,
}

/// The state of the machine as a call begins.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) found: Bookmark,
    pub(super) first_own: ObjectId,
    pub(super) stores: u32,
    pub(super) writes: usize,
    pub(super) passed_over: u32,
    thrown: usize,
    clock: u32,
    epoch: Epoch,
}

impl<'a> Machine<'a> {
    pub(super) fn follow(
        &mut self,
        closure: &Closure,
        mut arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let has_input = |this: &Self, given: &Arguments| this.is_given_input(closure, given);
        self.note_damage(closure.key.0, |this| has_input(this, &arguments));
        match self.follow {
            Follow::Only(functions) if !functions.contains(&closure.key) => return unknown(),
            Follow::Input if !self.stack.is_empty() && !has_input(self, &arguments) => {
                return unknown();
            }
            _ => {}
        }
        let is_wide = |value: &Value| value.possibilities().nth(MAX_IDLE_CHOICES).is_some();
        if arguments.positional.iter().any(is_wide) && !has_input(self, &arguments) {
            for value in arguments.positional.iter_mut().filter(|value| is_wide(value)) {
                let code =
                    value.possibilities().filter(|it| matches!(it, Value::Closure(_))).cloned();
                *value = Value::any(code.chain([Value::Unknown]));
            }
        }
        let earlier = self.found.hits.len();
        let is_leaving = self.project.file(closure.key.0).is_dependency
            && !self.project.file(site.file).is_dependency;
        let returned = match self.bundled_entered(closure, site) {
            Some(package) => self.in_bundled(package, closure, arguments, site),
            None if is_leaving => {
                self.in_dependency(|this| this.summarised(closure, arguments, site))
            }
            None => self.summarised(closure, arguments, site),
        };
        let usage = *self.usage(closure);
        let is_far = is_leaving && usage.steps > CLEAR_DEPENDENCY_STEPS * usage.all_runs;
        for hit in self.found.hits[earlier..].iter_mut().filter(|_| !self.stack.is_empty()) {
            hit.calls = Some(Arc::new(Hop { site, function: closure.key, next: hit.calls.take() }));
            if is_leaving && self.project.file(hit.site.file).is_dependency {
                if is_far {
                    hit.guard = hit.guard.max(Guard::Unjudged);
                }
                hit.inner = Some(std::mem::replace(&mut hit.site, site));
            }
        }
        returned
    }

    /// A package that takes more stays as unknown as one that is not installed.
    fn in_dependency<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let left = DEPENDENCY_STEPS.saturating_sub(self.summaries.dependency_steps);
        let start = self.steps;
        let returned = self.limited((left / 2).max(FEWEST_DEPENDENCY_STEPS), run);
        self.summaries.dependency_steps += self.steps - start;
        returned
    }

    /// The package with no model, copied in by a bundler, that a handler's own code calls here.
    fn bundled_entered(&self, closure: &Closure, site: Site) -> Option<Name> {
        let start = Site { file: closure.key.0, span: self.function(closure.key).span };
        self.project.bundled_package(start).filter(|package| {
            !self.stack.is_empty()
                && self.project.bundled_package(site).is_none()
                && !self.library().knows(package)
        })
    }

    /// If it takes too many steps, the call is taken again as one to an unknown library, which
    /// runs the callbacks.
    fn in_bundled(
        &mut self,
        package: Name,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let earlier = self.found.bookmark();
        let returned = self.limited(DEPENDENCY_STEPS / 2, |this| {
            this.summarised(closure, arguments.clone(), site)
        });
        if self.is_spent() || !self.found.forget_overrun(earlier) {
            return returned;
        }
        for hit in &mut self.found.hits[earlier.hits..] {
            if self.project.bundled_package(hit.site).is_some() {
                hit.guard = hit.guard.max(Guard::Unjudged);
            }
        }
        // Input may be in the receiver or in the package's state, and in no argument.
        self.found.note(Effect::Enters(site.file, package));
        Some((Vec::new(), self.call(&self.imported(package), arguments, site)))
    }

    fn is_given_input(&self, closure: &Closure, arguments: &Arguments) -> bool {
        let function = Value::Closure(Arc::new(closure.clone()));
        arguments.values().chain([&function]).any(|value| self.may_hold_input(value))
    }

    fn summarised(&mut self, closure: &Closure, given: Arguments, site: Site) -> Option<Returned> {
        let (usage, handler) = (*self.usage(closure), self.summaries.handler);
        if !usage.is_costly && usage.running == 0 {
            return self.measured(closure, given, site);
        }
        let runs = if usage.runs.0 == handler { usage.runs.1 } else { 0 };
        let is_heavy = usage.steps > IDLE_STEPS.max(IDLE_STEPS_PER_RUN * usage.all_runs);
        let is_saturated = runs >= RUNS_WITH_INPUT + 2 * RUNS_IN_OUTLINE
            || is_heavy
                && self.summaries.saturations.get(&closure.key).is_some_and(Saturation::is_idle)
                && !self.is_seeking();
        let context = if is_saturated { None } else { self.context(closure, &given) };
        if let Some(returned) = context.as_ref().and_then(|context| self.recall(context)) {
            return returned;
        }
        let has_input = context.as_ref().is_none_or(|context| context.has_input);
        let most = if has_input { RUNS_WITH_INPUT } else { RUNS_WITHOUT_INPUT };
        if is_saturated || runs >= most + 2 * RUNS_IN_OUTLINE {
            return self.saturated(closure, given, site);
        }
        if runs >= most || usage.running > 0 && self.recurses(closure, site) {
            return self.in_outline(closure, given, site, runs >= most + RUNS_IN_OUTLINE);
        }
        let (start, first_own) = (self.start_call(), self.heap.next_id());
        let oldest = std::mem::replace(&mut self.heap.oldest_written, first_own);
        let (returned, is_final) = self.watching_cycles(|this| this.measured(closure, given, site));
        let is_pure = self.heap.oldest_written >= first_own;
        self.heap.oldest_written = self.heap.oldest_written.min(oldest);
        if let Some(context) = context.filter(|_| is_pure && is_final) {
            self.remember(context, start, &returned);
        }
        returned
    }

    fn count_runs(&mut self, closure: &Closure, count: u32) {
        let handler = self.summaries.handler;
        let runs = &mut self.usage(closure).runs;
        *runs = (handler, if runs.0 == handler { runs.1 + count } else { count });
    }

    fn usage(&mut self, closure: &Closure) -> &mut Usage {
        self.summaries.usage.entry(closure.key).or_default()
    }

    pub(super) fn start_call(&mut self) -> Start {
        let (found, thrown) = (self.found.bookmark(), self.thrown.len());
        Start {
            found,
            thrown,
            epoch: self.epoch(),
            clock: self.heap.clock,
            first_own: self.heap.next_id(),
            stores: self.lasting.stores,
            passed_over: self.summaries.passed_over,
            writes: self.heap.writes.len(),
        }
    }

    pub(super) fn measured(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let (steps, found, first_own) = (self.steps, self.found.bookmark(), self.heap.next_id());
        let usage = self.usage(closure);
        let counts = usage.is_costly || usage.running > 0;
        usage.running += 1;
        self.count_runs(closure, u32::from(counts));
        let start = counts.then(|| self.start_call());
        let returned = self.run(closure, arguments, site);
        start.into_iter().for_each(|start| self.note_run(closure, start, &returned));
        if self.heap.next_id() - first_own > MAX_OBJECTS && !self.is_seeking() {
            returned.iter().for_each(|(_, value)| self.heap.fold(value, first_own));
        }
        let (cost, usage) = (self.steps - steps, self.usage(closure));
        let is_costly = cost > WORTH_KEEPING_STEPS;
        (usage.all_runs, usage.steps) = (usage.all_runs + 1, usage.steps + cost);
        (usage.running, usage.is_costly) = (usage.running - 1, usage.is_costly || is_costly);
        if is_costly {
            self.count_runs(closure, (cost / STEPS_PER_RUN).min(16) as u32);
            self.found.condense(found);
        }
        returned
    }

    /// The caller may go on to change what it got, so the summary keeps a copy.
    pub(super) fn remember(&mut self, context: Context, start: Start, returned: &Option<Returned>) {
        if self.epoch() != start.epoch
            || self.is_spent()
            || self.summaries.passed_over != start.passed_over
        {
            return;
        }
        self.found.condense(start.found);
        let first_own = self.heap.next_id();
        let mut copier =
            Copier::new(&mut self.heap, &|same| same, (&context.objects, &context.objects));
        copier.first_copied = start.first_own;
        let returned = returned.as_ref().map(|(facts, value)| (facts.clone(), copier.value(value)));
        let mut filled = Vec::new();
        for (at, &id) in context.objects.iter().enumerate() {
            if copier.heap.get(id).changed > start.clock {
                filled.push((at, copier.content(id, start.clock)));
            }
        }
        let stores = self.lasting.stores != start.stores;
        let gives_input = returned.iter().any(|(_, value)| self.may_hold_input(value));
        let is_of_input = stores
            || self.lasting.holds_input()
                && (gives_input || !filled.is_empty() || self.found.hits.len() > start.found.hits);
        let summary = Summary {
            returned,
            thrown: self.thrown[start.thrown..].to_vec(),
            hits: self.found.hits[start.found.hits..].to_vec(),
            effects: self.found.effects[start.found.effects..].to_vec(),
            filled,
            first_own,
            stores,
            input_epoch: is_of_input.then_some(start.epoch.of_input),
            context,
        };
        self.summaries.by_context.insert(summary.context.key, Rc::new(summary));
    }

    /// Does again what an earlier call of this context did.
    pub(super) fn recall(&mut self, context: &Context) -> Option<Option<Returned>> {
        let summary = self.summaries.by_context.get(&context.key)?.clone();
        if summary.input_epoch.is_some_and(|own| own != self.epoch().of_input) {
            return None;
        }
        self.lasting.stores += u32::from(summary.stores);
        let rename = |parameter| renamed(parameter, &summary.context.roots, &context.roots);
        let (first_own, places) =
            (self.heap.next_id(), (&*summary.context.objects, &*context.objects));
        let mut copier = Copier::new(&mut self.heap, &rename, places);
        copier.first_copied = summary.first_own;
        let returned = summary.returned.as_ref();
        let returned = returned.map(|(facts, value)| (copier.facts(facts), copier.value(value)));
        let thrown = |it: &Thrown| Thrown { refusals: copier.facts(&it.refusals), ..*it };
        self.thrown.extend(summary.thrown.iter().map(thrown));
        let filled = summary.filled.iter().filter_map(|&(at, content)| {
            Some((*context.objects.get(at)?, copier.content(content, 0)))
        });
        for (id, content) in filled.collect::<Vec<_>>() {
            self.branch(|this| this.absorb(id, content));
        }
        let hit = |hit: &Hit<'a>| Hit { parameter: rename(hit.parameter), ..hit.clone() };
        self.found.hits.extend(summary.hits.iter().map(hit));
        self.found.effects.extend(summary.effects.iter().map(|effect| effect.renamed(rename)));
        let size = summary.hits.len() + summary.effects.len();
        self.steps += u64::from(self.heap.next_id() - first_own) + size as u64 / 8;
        Some(returned)
    }

    /// The object has the same outline as the one that got this content, so only input is news.
    fn absorb(&mut self, id: ObjectId, content: ObjectId) {
        if self.heap.get(id).kind != Kind::List {
            let is_news = |(key, cell): &(&Name, &Cell)| {
                self.heap.field(id, **key).is_none() || self.may_hold_input(&cell.value)
            };
            let news = self.heap.get(content).fields.iter().filter(is_news);
            self.heap.untracked(content).fields =
                news.map(|(key, cell)| (*key, cell.clone())).collect();
            return self.merge_into(id, &Value::Object(content));
        }
        for item in self.heap.get(content).items.clone() {
            if self.may_hold_input(&item)
                && !self.heap.get(id).items.iter().any(|it| it.is_same(&item))
            {
                self.heap.push(id, item);
            }
        }
    }

    /// A handler needs only one throw of each class, and each refusal.
    pub(super) fn condense_throws(&mut self, from: usize) {
        let from = from.min(self.thrown.len());
        for mut error in self.thrown.split_off(from) {
            // A `catch` far from a check is there for the failure of some larger attempt.
            error.calls_left = error.calls_left.saturating_add(1);
            if error.calls_left > 1 {
                error.refusals.clear();
            }
            match self.thrown[from..]
                .iter_mut()
                .find(|own| (own.class, own.calls_left > 1) == (error.class, error.calls_left > 1))
            {
                Some(own) => fact::add(&mut own.refusals, &error.refusals),
                None => self.thrown.push(error),
            }
        }
    }
}

pub(super) fn unknown() -> Option<Returned> {
    Some((Vec::new(), Value::Unknown))
}
