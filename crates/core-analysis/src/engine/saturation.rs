//! The last resort for a function that meets too many outlines, or that costs much and has no sink.
//! It is run again only for a call that brings it something new: other input, input with fewer checks
//! or in another sort of text, other code or another flag. Any other call has shown its sinks before, and passes on its input.

use std::collections::BTreeMap;

use mcpgate_model::Capability;
use rustc_hash::FxHashMap;

use super::assurance::Assurance;
use super::context::root;
use super::effect::Effect;
use super::fact::{self, Fact};
use super::heap::{Kind, ObjectId};
use super::machine::Machine;
use super::summary::{Returned, Start};
use super::text::Place;
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::ir::Name;
use crate::source::Site;

/// What a function has been given and has done.
#[derive(Default)]
pub(super) struct Saturation {
    /// By place among the arguments, with the handler that gave it and the checks that it always had.
    given: FxHashMap<(usize, Given), (u32, Assurance)>,
    has_run: bool,
    uses: BTreeMap<Capability, Site>,
    /// What it last returned that holds no input.
    results: Vec<Value>,
    /// It has brought input to a sink, or to where it lasts.
    has_flows: bool,
    /// Present once it has returned input, with the checks that this always had.
    given_back: Option<Assurance>,
    /// It has put input into an object of its caller's.
    fills: bool,
    checks: bool,
}

impl Saturation {
    /// It has reached no sink, with input or without.
    pub(super) fn is_idle(&self) -> bool {
        !self.has_flows && self.uses.keys().all(|it| *it == Capability::EnvAccess)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Given {
    Nothing,
    Input(&'static str, Place),
    Code(FunctionKey),
    /// An object that start-up made, which may hold any code.
    Shared(ObjectId),
    Flag(bool),
    Word(Name),
}

impl Machine<'_> {
    pub(super) fn saturated(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<Returned> {
        if arguments.values().any(Value::is_tainted) {
            self.keep_words(&arguments);
        }
        let (given, handler) = (self.given(closure, &arguments), self.summaries.handler);
        let has_input = given.iter().any(|((_, it), _)| matches!(it, Given::Input(..)));
        let known = self.summaries.saturations.entry(closure.key).or_default();
        let mut is_new = false;
        // A handler's flows are its own. What a function does where there are none is the same for all.
        let is_own = has_input && !known.is_idle();
        for ((at, part), assurance) in given {
            let place = match part {
                Given::Input(..) if !is_own => (at, Given::Input("", Place::default())),
                _ => (at, part),
            };
            let earlier = known.given.get(&place).filter(|(own, _)| *own == handler || !is_own);
            let now =
                earlier.map_or((handler, assurance), |(own, checks)| (*own, checks.or(assurance)));
            is_new |= known.given.insert(place, now) != Some(now);
        }
        if is_new {
            return self.run_blurred(closure, arguments, site);
        }
        // Nothing is known of a recursion whose first run has yet to end.
        let (gives_input, fills, checks) =
            (known.given_back.is_some() || !known.has_run, known.fills, known.checks);
        let assured = known.given_back.unwrap_or_default();
        let result = Value::any(known.results.clone());
        self.found.effects.extend(known.uses.iter().map(|(own, site)| Effect::Uses(*own, *site)));
        self.summaries.passed_over += u32::from(is_own);
        let held = || {
            arguments
                .values()
                .chain(&closure.receiver)
                .filter(|_| has_input && (gives_input || fills || checks))
        };
        let input = self.doubted(&held().flat_map(|it| self.taints_within(it)).collect::<Vec<_>>());
        for id in held().filter(|_| fills).filter_map(Value::object) {
            match self.heap.get(id).kind {
                _ if self.heap.is_lasting(id) => {}
                Kind::List => self.branch(|this| this.heap.push(id, input.clone().into())),
                _ => self.heap.set_any(id, input.clone().into()),
            }
        }
        let doubts = input
            .taints
            .iter()
            .filter(|_| checks)
            .map(|it| fact::about(it, Assurance::unread(true)));
        let facts = fact::both(&doubts.collect::<Vec<_>>(), &[]);
        let input = input.map(|taint| taint.assured(assured));
        Some((facts, result.join(if gives_input { input.into() } else { Value::Unknown })))
    }

    pub(super) fn note_run(
        &mut self,
        closure: &Closure,
        start: Start,
        returned: &Option<Returned>,
    ) {
        let mut known = self.summaries.saturations.remove(&closure.key).unwrap_or_default();
        let (facts, value) = returned.clone().unwrap_or_default();
        let is_code = |it: &&Value| match it {
            Value::External(made) => made.input.is_empty(),
            Value::Object(id) if self.heap.is_lasting(*id) => true,
            Value::Object(_) | Value::Closure(_) => !self.may_hold_input(it),
            _ => false,
        };
        known.results =
            value.possibilities().chain(value.parts()).filter(is_code).cloned().collect();
        known.has_run = true;
        known.has_flows |= self.found.hits.len() > start.found.hits
            || self.input_stores() != start.stores
            || self.summaries.passed_over != start.passed_over;
        self.heap.reach(&value, |id| self.may_have_input(id), &mut |part| {
            let returned =
                part.taints().map(|it| self.with_path_facts(&it.given(&facts)).assurance);
            known.given_back = returned.chain(known.given_back).reduce(Assurance::or);
            false
        });
        let mut written = self
            .heap
            .written_since(start.writes)
            .filter(|(id, _)| *id < start.first_own && !self.heap.is_lasting(*id));
        known.fills = known.fills
            || written.any(|place| self.heap.at(place).any(|it| self.may_hold_input(it)));
        let mut facts = facts.iter().chain(value.choices().flat_map(|(_, facts)| facts));
        known.checks |= facts.any(|fact| matches!(fact, Fact::Checked(..)));
        for (capability, site) in self.found.uses_since(start.found) {
            known.uses.entry(capability).or_insert(site);
        }
        drop(written);
        self.summaries.saturations.insert(closure.key, known);
    }

    fn given(&self, closure: &Closure, arguments: &Arguments) -> Vec<((usize, Given), Assurance)> {
        let (function, none) = (Value::Closure(closure.clone().into()), Assurance::NONE);
        let (mut given, mut input) = (vec![((0, Given::Nothing), none)], FxHashMap::default());
        for (at, value) in [&function].into_iter().chain(arguments.values()).enumerate() {
            given.extend(value.possibilities().filter_map(|it| match it {
                Value::Bool(flag) => Some(((at, Given::Flag(*flag)), none)),
                Value::Str(word) if self.summaries.cycles.kept.contains(word) => {
                    Some(((at, Given::Word(*word)), none))
                }
                _ => None,
            }));
            self.heap.reach(value, |id| !self.heap.is_lasting(id), &mut |part| {
                let own = match part {
                    Value::Str(word) if self.dispatched == Some(*word) => Some(Given::Word(*word)),
                    Value::Closure(own) => Some(Given::Code(own.key)),
                    _ => None,
                };
                let shared = part.objects().filter(|id| self.heap.is_shared(*id));
                given.extend(
                    own.into_iter().chain(shared.map(Given::Shared)).map(|it| ((at, it), none)),
                );
                for taint in part.input_held() {
                    let own = taint.assurance;
                    let entry = input.entry((at, taint.subject, taint.place())).or_insert(own);
                    *entry = own.or(*entry);
                }
                false
            });
        }
        given.extend(input.into_iter().map(|((at, subject, place), own)| {
            let checks = [&self.inherited, &self.frame.state.facts]
                .into_iter()
                .fold(own, |all, facts| fact::assurance(all, subject, facts));
            ((at, Given::Input(root(subject.parameter), place)), checks)
        }));
        given
    }
}
