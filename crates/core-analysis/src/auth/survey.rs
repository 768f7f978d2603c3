//! Finds the functions that read a caller's credential, starting from the names that they mention.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::code::Code;
use super::outcome::Outcome;
use super::run::{Caller, Knowledge, Run, Setting};
use super::value::Key;
use crate::ir::{Function, Name, Parameter, Unit, name};
use crate::rules::authorization::{Term, Terms};
use crate::walk::word;

/// Calls, or stores, between a read of the credential and the last function that is looked at.
const MAX_LEVELS: usize = 6;
/// In a minified bundle, a short name is mentioned everywhere.
const MAX_FUNCTIONS_PER_LEVEL: usize = 600;

pub(super) struct Survey<'r, 'a> {
    pub(super) code: &'r Code<'a>,
    pub(super) known: Knowledge,
    /// What each function that reads the credential does for any caller.
    pub(super) readers: BTreeMap<Key, Outcome>,
}

impl<'r, 'a> Survey<'r, 'a> {
    pub(super) fn of(code: &'r Code<'a>, tools: FxHashSet<Name>) -> Self {
        let known = Knowledge { tools, ..Knowledge::default() };
        Self::spread(code, known, seeds(code), Setting::default())
    }

    /// Runs the functions, then those that call a reader or name what it stored, and so on.
    pub(super) fn spread(
        code: &'r Code<'a>,
        known: Knowledge,
        mut level: Vec<Key>,
        setting: Setting,
    ) -> Self {
        let mut survey = Self { code, known, readers: BTreeMap::new() };
        for _ in 0..MAX_LEVELS {
            let mut names = FxHashSet::default();
            level.retain(|key| !code.is_top_level(*key));
            for key in level.into_iter().take(MAX_FUNCTIONS_PER_LEVEL) {
                survey.visit(key, setting, &mut names);
            }
            names.remove(&Name::default());
            if names.is_empty() {
                break;
            }
            level = code.mentioning(&names);
        }
        survey
    }

    fn visit(&mut self, key: Key, setting: Setting, leads: &mut FxHashSet<Name>) {
        let outcome = Run::of(self.code, &self.known, key, setting);
        if outcome.read.is_none() {
            return;
        }
        for (carrier, form) in &outcome.carriers {
            if self.known.carriers.insert(*carrier, *form).is_none() {
                // A key that is text is not among a function's mentions, but its getter is.
                let getters = self.code.terms.list(Term::CarrierGetters).iter().map(String::as_str);
                leads.extend(carrier.rsplit('.').take(1).chain(getters).map(name));
            }
        }
        self.known.readers.insert(key);
        if self.readers.insert(key, outcome).is_none() {
            leads.insert(self.code.name(key));
        }
    }

    pub(super) fn run(&self, key: Key, caller: Caller) -> Outcome {
        self.run_with(key, Setting { caller, ..Setting::default() })
    }

    pub(super) fn run_with(&self, key: Key, setting: Setting) -> Outcome {
        Run::of(self.code, &self.known, key, setting)
    }

    /// The middleware that can turn away a caller without a credential.
    pub(super) fn gates(&self) -> impl Iterator<Item = Key> {
        let middleware = self.readers.iter().filter(|(_, outcome)| outcome.calls_next);
        middleware
            .map(|(key, _)| *key)
            .filter(|key| self.run(*key, Caller::WithoutCredential).may_refuse())
    }

    pub(super) fn has_library_guard(&self) -> bool {
        let guards = self.code.terms.list(Term::Guards).iter().map(|guard| name(guard));
        !self.code.mentioning(&guards.collect()).is_empty()
    }
}

/// This is all that code without a credential costs: one look at each function's names.
fn seeds(code: &Code) -> Vec<Key> {
    let terms = code.terms;
    let lists = [Term::Headers, Term::Identities].map(|term| terms.list(term));
    let telling: FxHashSet<Name> = lists.into_iter().flatten().map(|word| name(word)).collect();
    let is_seed = |(file, _): Key, function: &Function| {
        let unit = code.unit(file);
        let is_supplied = |parameter: &Parameter| {
            let is_identity = |kind| terms.is(Term::Identities, word(unit, kind));
            (terms.is(Term::RawRequests, parameter.name) && function.parameters.len() > 2)
                || parameter.annotation.as_ref().is_some_and(is_identity)
                || is_header_parameter(terms, unit, parameter)
                || destructures(parameter, &telling)
        };
        let is_middleware =
            || function.parameters.iter().any(|own| terms.is(Term::Nexts, own.name));
        let has_request = || {
            let is_request = |own: &Parameter| own.name.len() <= 1 || code.is_request(file, own);
            let is_inbound =
                |word: &Name| terms.is(Term::Requests, *word) || terms.is(Term::Identities, *word);
            function.parameters.iter().any(is_request) || function.mentions.iter().any(is_inbound)
        };
        (function.mentions.iter().any(|word| telling.contains(word)) && has_request())
            || (function.parameters.len() == 3 && is_middleware())
            || function.parameters.iter().any(is_supplied)
    };
    code.functions().filter(|(key, function)| is_seed(*key, function)).map(|(key, _)| key).collect()
}

fn destructures(parameter: &Parameter, names: &FxHashSet<Name>) -> bool {
    let crate::ir::Pattern::Record(fields, _) = &parameter.pattern else { return false };
    fields.iter().any(|(key, _)| names.contains(key))
}

pub(super) fn is_header_parameter(terms: &Terms, unit: &Unit, parameter: &Parameter) -> bool {
    let is_marker = |word: &Name| terms.is(Term::HeaderParameters, *word);
    (parameter.name == "authorization" || parameter.name.starts_with("x_"))
        && terms.is_credential(&parameter.name)
        && unit.functions.iter().any(|function| function.mentions.iter().any(is_marker))
}
