//! Function summaries: what a call gave before, for arguments that look the same.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::fact::Fact;
use super::heap::Kind;
use super::machine::{Follow, Machine, Thrown};
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::source::Site;

/// A cheaper call is run again, which also gives each caller its own fresh objects.
const WORTH_KEEPING_STEPS: u64 = 150;
/// A function that has cost this much without meeting input or registering anything is not run
/// again without input. This is what keeps bundled libraries affordable.
const BARREN_STEPS_AT_START: u64 = 40_000;
const BARREN_STEPS_IN_HANDLER: u64 = 4_000;
/// With input, it gets this much before it is taken to pass its arguments through.
const BARREN_STEPS_WITH_INPUT: u64 = 150_000;
const FINGERPRINT_DEPTH: usize = 2;

/// What holds when a function returns, and its value.
pub(super) type Returned = (Vec<Fact>, Value);

#[derive(Default)]
pub(super) struct Summaries {
    by_arguments: FxHashMap<(FunctionKey, u64), (Option<Returned>, Vec<Thrown>)>,
    costs: FxHashMap<FunctionKey, Cost>,
    /// Counts registrations and sinks that were reached by input.
    pub(super) yield_so_far: u64,
}

#[derive(Default)]
struct Cost {
    calls: u64,
    steps: u64,
    is_fruitful: bool,
    last: Value,
}

impl<'a> Machine<'a> {
    pub(super) fn summary(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        if let Some(value) = self.shortcut(closure, &arguments) {
            return Some((Vec::new(), value));
        }
        let is_costly = self.summaries.costs.get(&closure.key).is_some_and(Cost::is_costly);
        let key = is_costly.then(|| (closure.key, self.fingerprint(closure, &arguments)));
        if let Some((returned, thrown)) = key.and_then(|key| self.summaries.by_arguments.get(&key))
        {
            self.thrown.extend(thrown.iter().cloned());
            return returned.clone();
        }
        let (steps, found, thrown) = (self.steps, self.summaries.yield_so_far, self.thrown.len());
        let first_own = self.heap.next_id();
        let oldest = std::mem::replace(&mut self.heap.oldest_written, first_own);
        if self.is_starting() {
            self.index.has_run.insert(closure.key);
        }
        let returned = self.run(closure, arguments, site);
        let is_pure = self.heap.oldest_written >= first_own;
        self.heap.oldest_written = self.heap.oldest_written.min(oldest);
        let is_fruitful = self.summaries.yield_so_far != found;
        self.condense_throws(thrown);
        if let Some(key) = key.filter(|_| is_pure && !(is_fruitful && self.is_starting())) {
            self.summaries
                .by_arguments
                .insert(key, (returned.clone(), self.thrown[thrown..].to_vec()));
        }
        let cost = self.summaries.costs.entry(closure.key).or_default();
        cost.calls += 1;
        cost.steps += self.steps - steps;
        cost.is_fruitful |= is_fruitful;
        cost.last = returned.as_ref().map(|(_, value)| value.clone()).unwrap_or_default();
        returned
    }

    /// A handler needs only one throw of each class, and each refusal.
    fn condense_throws(&mut self, from: usize) {
        let from = from.min(self.thrown.len());
        for error in self.thrown.split_off(from) {
            match self.thrown[from..].iter_mut().find(|own| own.class == error.class) {
                Some(own) => super::fact::add(&mut own.refusals, &error.refusals),
                None => self.thrown.push(error),
            }
        }
    }

    /// The result of a call that is not worth following.
    fn shortcut(&self, closure: &Closure, arguments: &Arguments) -> Option<Value> {
        let has_input = || {
            self.has_fresh_scope(closure)
                || arguments
                    .values()
                    .chain(&closure.receiver)
                    .any(|value| self.may_hold_input(value))
        };
        match self.follow {
            Follow::Only(functions) if !functions.contains(&closure.key) => {
                return Some(Value::Unknown);
            }
            Follow::Input if !self.stack.is_empty() && !has_input() => return Some(Value::Unknown),
            _ => {}
        }
        let cost = self
            .summaries
            .costs
            .get(&closure.key)
            .filter(|cost| cost.calls > 1 && cost.is_costly())?;
        if self.is_starting() {
            return (!cost.is_fruitful && cost.steps > BARREN_STEPS_AT_START)
                .then_some(Value::Unknown);
        }
        match cost.steps {
            ..BARREN_STEPS_IN_HANDLER => None,
            _ if !has_input() => {
                Some(cost.last.filter(|last| !self.may_hold_input(last)).or_unknown())
            }
            BARREN_STEPS_WITH_INPUT.. if !cost.is_fruitful => Some(self.passed_through(arguments)),
            _ => None,
        }
    }

    fn fingerprint(&self, closure: &Closure, arguments: &Arguments) -> u64 {
        let mut hasher = FxHasher::default();
        let scope =
            closure.scopes.as_ref().map(|link| (link.object, self.heap.get(link.object).changed));
        (scope, arguments.positional.len()).hash(&mut hasher);
        arguments.named.iter().for_each(|(key, _)| key.hash(&mut hasher));
        for value in arguments.values().chain(&closure.receiver) {
            self.hash_value(value, FINGERPRINT_DEPTH, &mut hasher);
        }
        let facts = self.inherited.iter().chain(&self.frame.state.facts);
        facts
            .filter(|fact| matches!(fact, Fact::Checked(..)))
            .for_each(|fact| fact.hash(&mut hasher));
        hasher.finish()
    }

    fn hash_value(&self, value: &Value, depth: usize, hasher: &mut FxHasher) {
        std::mem::discriminant(value).hash(hasher);
        match value {
            Value::Bool(value) => value.hash(hasher),
            Value::Number(value) => value.hash(hasher),
            Value::Str(text) | Value::Regex(text) => text.hash(hasher),
            Value::Text(text) => text.hash(hasher),
            Value::Closure(closure) => closure.object.hash(hasher),
            Value::External(external) => {
                (external.name, external.call.as_ref().map(|c| c.1)).hash(hasher)
            }
            Value::Results(values) => values.iter().for_each(|v| self.hash_value(v, depth, hasher)),
            Value::Union(_) => value.choices().for_each(|(value, facts)| {
                facts.hash(hasher);
                self.hash_value(value, depth, hasher);
            }),
            Value::Object(id) => {
                let object = self.heap.get(*id);
                let is_small = object.fields.len() + object.items.len() <= 16;
                if depth == 0 || !is_small || !matches!(object.kind, Kind::Record | Kind::List) {
                    return (id, object.changed).hash(hasher);
                }
                object.fields.keys().for_each(|key| key.hash(hasher));
                let fields = object.fields.values().map(|cell| &cell.value);
                let held = fields.chain(&object.items).chain(&object.rest).chain(&object.parents);
                held.for_each(|value| self.hash_value(value, depth - 1, hasher));
            }
            _ => {}
        }
    }
}

impl Cost {
    fn is_costly(&self) -> bool {
        self.steps > WORTH_KEEPING_STEPS * self.calls
    }
}
