//! What start-up code may spend. It is run for its registrations alone, so a call that has cost much
//! and registered nothing can be left out.

use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::summary::{Returned, unknown};
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::ir::name;
use crate::source::Site;

/// Start-up gets this much, and this much more for each kilobyte of source.
const BASE_STEPS: u64 = 2_000_000;
const STEPS_PER_KILOBYTE: u64 = 1_000;
/// Once that is spent, each further statement still gets this much.
const MINIMUM_STEPS: u64 = 2_000;
pub(super) const STEPS_PER_FUNCTION: u64 = 20_000;
/// A file that imports the SDK is the server's own, and may sift long tables before it registers.
const STEPS_BESIDE_SDK: u64 = 300_000;
const STEPS_PER_CALL: u64 = 6_000;
/// Earned by each registration, and by each object that looks like a tool.
const STEPS_PER_TOOL: u64 = 2_000;
/// A function with this many names in it, such as a bundle's wrapper, earns steps for each.
const LARGE_FUNCTION_NAMES: usize = 60;
const STEPS_PER_NAME: u64 = 100;
/// A helper that only throws is this short.
const FAILING_HELPER_STEPS: u64 = 60;
/// A function is left out once it has cost this much for each call, and this much in all.
const COSTLY_CALL_STEPS: u64 = 150;
const BARREN_STEPS: u64 = 2_000;
/// One that returns something like a tool may be a factory of them.
const FACTORY_STEPS: u64 = 100_000;
const MAX_CALL_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Budget {
    costs: FxHashMap<FunctionKey, Cost>,
    /// Steps granted on top of every limit, for code that is getting somewhere.
    pub(super) earned: u64,
    /// Counts the registrations.
    pub(super) registrations: u64,
    /// Where a function was first cut short while it was registering.
    pub(super) cut_short: Option<Site>,
}

#[derive(Default)]
struct Cost {
    calls: u64,
    steps: u64,
    is_fruitful: bool,
    last: Value,
}

impl Machine<'_> {
    pub(super) fn call_at_start(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let reentries = self.stack.iter().filter(|call| call.is_of(closure)).count();
        let is_given_code = arguments.values().any(|value| matches!(value, Value::Closure(_)));
        // With classes, a tool is an object, or a function that one keeps until it is registered.
        let function = self.function(closure.key);
        let is_constructor = function.this.is_some() && function.name.is_empty();
        let may_keep_handler =
            (is_given_code || is_constructor) && self.semantics().resolves_by_type;
        if self.stack.len() >= MAX_CALL_DEPTH
            || reentries > 0 && !is_given_code
            || self.recurses(closure, site)
            || !may_keep_handler
                && self.budget.costs.get(&closure.key).is_some_and(|cost| self.is_barren(cost))
        {
            return unknown();
        }
        let (steps, registrations) = (self.steps, self.budget.registrations);
        let awaited = self.awaited.len();
        let returned = self.run_at_start(closure, arguments.clone(), site);
        self.note_worker(awaited, closure, &arguments, site);
        let cost = self.budget.costs.entry(closure.key).or_default();
        cost.calls += 1;
        cost.steps += self.steps - steps;
        cost.is_fruitful |= self.budget.registrations != registrations;
        cost.last = returned.as_ref().map(|(_, value)| value.clone()).unwrap_or_default();
        returned
    }

    fn is_barren(&self, cost: &Cost) -> bool {
        cost.calls > 1
            && !cost.is_fruitful
            && cost.steps > BARREN_STEPS.max(COSTLY_CALL_STEPS * cost.calls)
            && (cost.steps > FACTORY_STEPS || !self.may_be_tool(&cost.last, 1))
    }

    fn may_be_tool(&self, value: &Value, depth: usize) -> bool {
        value.possibilities().any(|value| match value {
            Value::Closure(_) => true,
            Value::External(built) => {
                built.call.is_some()
                    && (built.word.contains("Tool") || built.name.starts_with("Tool"))
            }
            Value::Results(values) => values.iter().any(|value| self.may_be_tool(value, depth)),
            Value::Object(id) => {
                let object = self.heap.get(*id);
                let has = |key| {
                    self.heap.field(*id, name(key)).is_some()
                        || self.semantics().resolves_by_type && self.has_field(*id, name(key))
                };
                let held =
                    object.items.iter().chain(object.fields.values().map(|cell| &cell.value));
                let mut inner = held.take(4).filter(|value| depth > 0 && value.object().is_some());
                ["name", "Name", "description", "Tool", "handler"].into_iter().any(has)
                    || inner.any(|value| self.may_be_tool(value, depth - 1))
            }
            _ => false,
        })
    }

    pub(super) fn startup_allowance(&self, wanted: u64) -> u64 {
        let total = BASE_STEPS + STEPS_PER_KILOBYTE * (self.project.bytes as u64 / 1024);
        total.saturating_sub(self.steps).clamp(MINIMUM_STEPS, wanted)
    }

    pub(super) fn earn(&mut self, steps: u64) {
        if self.is_starting() && self.startup_allowance(u64::MAX) > MINIMUM_STEPS {
            self.budget.earned = self.steps.min(self.budget.earned + steps);
        }
    }

    /// Runs code that may only be a handler waiting to be called: a callback, an entry of a table,
    /// the body of a serving loop. What it does counts as start-up only if it registers something.
    pub(super) fn tentatively<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let (bookmark, found) = (self.found.bookmark(), self.budget.registrations);
        let result = run(self);
        if self.is_starting() && self.budget.registrations == found {
            self.found.forget_uses(bookmark);
        }
        result
    }

    /// For what start-up does once, whoever needs it first. A service may need a hundred others.
    pub(super) fn on_own_budget(&mut self, work: impl FnOnce(&mut Self) -> Value) {
        if !self.is_starting() || !self.semantics().resolves_by_type {
            return drop(self.step(work));
        }
        let (start, outer) = (self.spent(), self.step_limit);
        self.step_limit = start + self.startup_allowance(STEPS_PER_FUNCTION);
        self.step(work);
        self.step_limit = outer.saturating_add(self.spent().saturating_sub(start));
    }

    pub(super) fn note_progress(&mut self) {
        self.earn(STEPS_PER_TOOL);
    }

    /// Go has no `filter` or `map`, so a table of tools passes through many loops on its way to the
    /// SDK. A round earns steps if its index and item are those of a struct that holds a tool.
    pub(super) fn note_table_row(&mut self, pair: &Value) {
        let is_definition = |id| self.heap.field(id, name("InputSchema")).is_some();
        let is_tool = |value: &Value| {
            value.object().is_some_and(is_definition)
                || value.external().is_some_and(|built| built.word.ends_with("Tool()"))
        };
        let row = pair.object().and_then(|pair| self.heap.get(pair).items.last()?.object());
        if row
            .is_some_and(|row| self.heap.get(row).fields.values().any(|cell| is_tool(&cell.value)))
        {
            self.note_progress();
        }
    }

    /// A callee gets at most three quarters of what is left, so that its caller gets to go on. One
    /// that is large or promising brings its own steps, the first time.
    fn run_at_start(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        let (outer, steps, found) = (self.step_limit, self.steps, self.budget.registrations);
        let names = self.function(closure.key).mentions.len();
        let is_first = self.index.has_run.insert(closure.key);
        let for_size =
            if names >= LARGE_FUNCTION_NAMES { names as u64 * STEPS_PER_NAME } else { 0 };
        let for_promise = match is_first && self.promising.contains(&closure.key) {
            true if self.project.file(closure.key.0).imports_sdk(self.rules) => STEPS_BESIDE_SDK,
            true => STEPS_PER_FUNCTION,
            // There, tools are made in one place and handed to the SDK in another.
            false if self.semantics().resolves_by_type => STEPS_PER_FUNCTION,
            false => 0,
        };
        let extra =
            if is_first { self.startup_allowance(u64::MAX).min(for_size + for_promise) } else { 0 };
        let (spent, share) = (self.spent(), outer.saturating_sub(self.spent()) / 4 * 3);
        self.step_limit = spent + share.min(STEPS_PER_CALL) + extra;
        let returned = self.run(closure, arguments, site);
        let is_cut = self.spent() > self.step_limit;
        self.step_limit = outer.saturating_add(extra.min(self.spent().saturating_sub(spent)));
        if is_cut && is_first && extra == 0 {
            self.index.has_run.remove(&closure.key);
        }
        if is_cut && self.budget.registrations != found && !self.is_sweeping {
            self.budget.cut_short.get_or_insert(site);
        }
        let is_doubtful =
            is_cut || (returned.is_none() && self.steps - steps > FAILING_HELPER_STEPS);
        if is_doubtful { unknown() } else { returned }
    }
}
