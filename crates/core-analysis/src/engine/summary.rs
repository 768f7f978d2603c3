//! Function summaries: what a call gave before, for arguments that look the same.

use std::hash::{BuildHasher, Hash, Hasher};

use mcpgate_model::Capability;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

use super::assurance::Assurance;
use super::fact::{self, Fact};
use super::heap::Kind;
use super::machine::{Follow, Machine, Thrown};
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::source::Site;

/// A cheaper call is run again, which also gives each caller its own fresh objects.
const WORTH_KEEPING_STEPS: u64 = 150;
/// A function that has cost this much without meeting input or registering anything is not run
/// again without input. This is what keeps bundled libraries affordable.
const BARREN_STEPS_AT_START: u64 = 2_000;
/// One that returns something like a tool may be a factory of them.
const FACTORY_STEPS: u64 = 100_000;
const BARREN_STEPS_IN_HANDLER: u64 = 800;
/// With input, it gets this much before it is taken to pass its arguments through.
const BARREN_STEPS_WITH_INPUT: u64 = 3_000;
const HURRIED_STEPS: u64 = 400;
const FINGERPRINT_DEPTH: usize = 2;

/// What holds when a function returns, and its value.
pub(super) type Returned = (Vec<Fact>, Value);

#[derive(Default)]
pub(super) struct Summaries {
    by_arguments: FxHashMap<(FunctionKey, u64), (Option<Returned>, Vec<Thrown>)>,
    costs: FxHashMap<FunctionKey, Cost>,
    /// These alone are kept from one handler to the next.
    without_input: FxHashMap<(FunctionKey, u64), Effects>,
    /// Counts registrations and sinks that were reached by input.
    pub(super) yield_so_far: u64,
}

impl Summaries {
    pub(super) fn forget_input(&mut self) {
        self.by_arguments.clear();
        self.costs.clear();
    }
}

#[derive(Clone)]
struct Effects {
    returned: Option<Returned>,
    uses: Vec<(Capability, Site)>,
    vets_addresses: bool,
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
        let has_input = self.has_fresh_scope(closure)
            || arguments.values().chain(&closure.receiver).any(|value| self.may_hold_input(value));
        self.note_damage(closure.key.0, has_input);
        if let Some(value) = self.shortcut(closure, &arguments, has_input) {
            // The call that is skipped may have been a check.
            let input = arguments.values().flat_map(Value::taints);
            return Some((
                input.map(|taint| fact::about(taint, Assurance::unread(true))).collect(),
                value,
            ));
        }
        if has_input || self.is_starting() {
            return self.memoised(closure, arguments, site);
        }
        let constants =
            arguments.values().chain(&closure.receiver).map(|value| self.outline(value));
        let key = (closure.key, FxBuildHasher.hash_one(constants.collect::<Vec<_>>()));
        if let Some(Effects { returned, uses, vets_addresses }) =
            self.summaries.without_input.get(&key).cloned()
        {
            uses.into_iter().for_each(|(capability, site)| self.use_capability(capability, site));
            self.found.vets_addresses |= vets_addresses;
            return returned;
        }
        let (steps, logged, vetted) =
            (self.steps, self.found.uses.len(), self.found.vets_addresses);
        let returned = self.memoised(closure, arguments, site);
        let is_clean = returned.as_ref().is_none_or(|(_, value)| !self.may_hold_input(value));
        if self.steps - steps > WORTH_KEEPING_STEPS && is_clean {
            let mut uses = self.found.uses.get(logged..).unwrap_or_default().to_vec();
            uses.sort_by_key(|(capability, _)| *capability);
            uses.dedup_by_key(|(capability, _)| *capability);
            let vets_addresses = self.found.vets_addresses && !vetted;
            self.summaries
                .without_input
                .insert(key, Effects { returned: returned.clone(), uses, vets_addresses });
        }
        returned
    }

    /// As much of an argument without input as can change what a call does.
    fn outline(&self, value: &Value) -> u64 {
        match value {
            Value::Str(text) => FxBuildHasher.hash_one(text),
            Value::Bool(flag) => 1 + u64::from(*flag),
            Value::Closure(closure) => FxBuildHasher.hash_one(closure.key),
            Value::Object(id) if self.heap.is_shared(*id) => FxBuildHasher.hash_one(id),
            Value::Object(id) => {
                self.heap.get(*id).parents.first().and_then(Value::object).map_or(0, u64::from)
            }
            _ => 0,
        }
    }

    fn memoised(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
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
        let returned = match self.is_starting() {
            true => self.run_at_start(closure, arguments, site),
            false => self.run(closure, arguments, site),
        };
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

    /// The result of a call that is not worth following.
    fn shortcut(&self, closure: &Closure, arguments: &Arguments, has_input: bool) -> Option<Value> {
        match self.follow {
            Follow::Only(functions) if !functions.contains(&closure.key) => {
                return Some(Value::Unknown);
            }
            Follow::Input if !self.stack.is_empty() && !has_input => return Some(Value::Unknown),
            _ => {}
        }
        let cost = self.summaries.costs.get(&closure.key).filter(|cost| cost.calls > 1)?;
        if self.is_hurried()
            && !cost.is_fruitful
            && cost.steps > HURRIED_STEPS
            && !self.has_fresh_scope(closure)
            && arguments.values().all(|value| !matches!(value, Value::Closure(_)))
        {
            return Some(self.passed_through(arguments));
        }
        if !cost.is_costly() {
            return None;
        }
        if self.is_starting() {
            let limit =
                if self.may_be_tool(&cost.last, 1) { FACTORY_STEPS } else { BARREN_STEPS_AT_START };
            return (!cost.is_fruitful && cost.steps > limit).then_some(Value::Unknown);
        }
        match cost.steps {
            ..BARREN_STEPS_IN_HANDLER => None,
            _ if !has_input => {
                Some(cost.last.filter(|last| !self.may_hold_input(last)).or_unknown())
            }
            BARREN_STEPS_WITH_INPUT.. if !cost.is_fruitful => Some(self.passed_through(arguments)),
            _ => None,
        }
    }

    fn may_be_tool(&self, value: &Value, depth: usize) -> bool {
        value.possibilities().any(|value| match value {
            Value::Closure(_) => true,
            Value::External(built) => built.call.is_some() && built.word.contains("Tool"),
            Value::Results(values) => values.iter().any(|value| self.may_be_tool(value, depth)),
            Value::Object(id) => {
                let object = self.heap.get(*id);
                let has = |key| self.heap.field(*id, crate::ir::name(key)).is_some();
                let held =
                    object.items.iter().chain(object.fields.values().map(|cell| &cell.value));
                let mut inner = held.take(4).filter(|value| depth > 0 && value.object().is_some());
                ["name", "Name", "description", "Tool", "handler"].into_iter().any(has)
                    || inner.any(|value| self.may_be_tool(value, depth - 1))
            }
            _ => false,
        })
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
