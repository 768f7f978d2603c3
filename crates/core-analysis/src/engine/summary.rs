//! Follows a handler's calls. A function is run once for each context, and then its summary is
//! used: what it returns and throws, what it checks, and what it does with its input.
//!
//! A function that recurses, or that meets too many contexts, is run for their outlines instead,
//! which are few. So no call is left out, and the cost follows the size of the code.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::context::{Context, renamed};
use super::copy::Copier;
use super::cycle::Cycles;
use super::effect::{Bookmark, Effect, Hit, Hop};
use super::fact::{self, Fact};
use super::heap::{Kind, ObjectId};
use super::machine::{Follow, Machine, Thrown};
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::ir::Loop;
use crate::source::Site;

/// A cheaper function is run again, which is quicker than to compare its contexts.
const WORTH_KEEPING_STEPS: u64 = 100;
/// How often one handler runs a function for exact contexts.
const RUNS_WITH_INPUT: u32 = 32;
const RUNS_WITHOUT_INPUT: u32 = 4;
/// How often it runs one for fine outlines after that.
const RUNS_IN_FINE_OUTLINE: u32 = 8;
/// In a call with no input, data that may be more things than this is not known at all.
const MAX_IDLE_CHOICES: usize = 32;
/// After this many, a recursion with no input has shown the handler all that it does.
const RUNS_OF_IDLE_CYCLE: u32 = 12;
/// A longer run counts as several.
const STEPS_PER_RUN: u64 = 4_000;

/// What holds when a function returns, and its value.
pub(super) type Returned = (Vec<Fact>, Value);

#[derive(Default)]
pub(super) struct Summaries<'a> {
    by_context: FxHashMap<u64, Rc<Summary<'a>>>,
    usage: FxHashMap<FunctionKey, Usage>,
    pub(super) cycles: Cycles,
    /// What each loop has cost the handler with some number.
    pub(super) loop_steps: FxHashMap<(u32, *const Loop), u64>,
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
}

#[derive(Clone, Copy, Default)]
struct Usage {
    is_costly: bool,
    is_recursive: bool,
    running: u32,
    /// In the handler with this number.
    runs: (u32, u32),
}

/// The state of the machine as a call begins.
#[derive(Clone, Copy)]
pub(super) struct Start {
    found: Bookmark,
    thrown: usize,
    clock: u32,
    epoch: u32,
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
                let is_code = |it: &&Value| matches!(it, Value::Closure(_));
                let code = value.possibilities().filter(is_code).cloned();
                *value = Value::any(code.chain([Value::Unknown]));
            }
        }
        let earlier = self.found.hits.len();
        let returned = self.summarised(closure, arguments, site);
        let is_leaving = self.project.file(closure.key.0).is_dependency
            && !self.project.file(site.file).is_dependency;
        for hit in self.found.hits[earlier..].iter_mut().filter(|_| !self.stack.is_empty()) {
            hit.calls = Some(Arc::new(Hop { site, function: closure.key, next: hit.calls.take() }));
            if is_leaving && self.project.file(hit.site.file).is_dependency {
                hit.inner = Some(std::mem::replace(&mut hit.site, site));
            }
        }
        returned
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
        if runs >= RUNS_OF_IDLE_CYCLE && usage.is_recursive && !self.is_given_input(closure, &given)
        {
            return unknown();
        }
        let context = self.context(closure, &given);
        if let Some(returned) = context.as_ref().and_then(|context| self.recall(context)) {
            return returned;
        }
        let has_input = context.as_ref().is_none_or(|context| context.has_input);
        let most = if has_input { RUNS_WITH_INPUT } else { RUNS_WITHOUT_INPUT };
        if runs >= most || usage.running > 0 && self.recurses(closure, site) {
            return self.in_outline(closure, given, site, runs >= most + RUNS_IN_FINE_OUTLINE);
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
        Start { found, thrown, epoch: self.epoch(), clock: self.heap.clock }
    }

    pub(super) fn measured(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let (steps, found) = (self.steps, self.found.bookmark());
        let usage = self.usage(closure);
        let counts = usage.is_costly || usage.running > 0;
        usage.is_recursive |= usage.running > 0;
        usage.running += 1;
        self.count_runs(closure, u32::from(counts));
        let returned = self.run(closure, arguments, site);
        let is_costly = self.steps - steps > WORTH_KEEPING_STEPS;
        let usage = self.usage(closure);
        (usage.running, usage.is_costly) = (usage.running - 1, usage.is_costly || is_costly);
        if is_costly {
            self.count_runs(closure, ((self.steps - steps) / STEPS_PER_RUN).min(16) as u32);
            self.found.condense(found);
        }
        returned
    }

    /// The caller may go on to change what it got, so the summary keeps a copy.
    pub(super) fn remember(&mut self, context: Context, start: Start, returned: &Option<Returned>) {
        if self.epoch() != start.epoch || self.is_spent() {
            return;
        }
        self.found.condense(start.found);
        let mut copier =
            Copier::new(&mut self.heap, &|same| same, (&context.objects, &context.objects));
        let returned = returned.as_ref().map(|(facts, value)| (facts.clone(), copier.value(value)));
        let mut filled = Vec::new();
        for (at, &id) in context.objects.iter().enumerate() {
            if copier.heap.get(id).changed > start.clock {
                filled.push((at, copier.content(id)));
            }
        }
        let summary = Summary {
            returned,
            thrown: self.thrown[start.thrown..].to_vec(),
            hits: self.found.hits[start.found.hits..].to_vec(),
            effects: self.found.effects[start.found.effects..].to_vec(),
            filled,
            context,
        };
        self.summaries.by_context.insert(summary.context.key, Rc::new(summary));
    }

    /// Does again what an earlier call of this context did.
    pub(super) fn recall(&mut self, context: &Context) -> Option<Option<Returned>> {
        let summary = self.summaries.by_context.get(&context.key)?.clone();
        let rename = |parameter| renamed(parameter, &summary.context.roots, &context.roots);
        let (first_own, places) =
            (self.heap.next_id(), (&*summary.context.objects, &*context.objects));
        let mut copier = Copier::new(&mut self.heap, &rename, places);
        let returned = summary.returned.as_ref();
        let returned = returned.map(|(facts, value)| (copier.facts(facts), copier.value(value)));
        let thrown = |it: &Thrown| Thrown { refusals: copier.facts(&it.refusals), ..*it };
        self.thrown.extend(summary.thrown.iter().map(thrown));
        let filled = summary.filled.iter().filter_map(|&(at, content)| {
            Some((*context.objects.get(at)?, copier.content(content)))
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
