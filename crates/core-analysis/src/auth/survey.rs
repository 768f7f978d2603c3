//! Finds the functions that read a caller's credential, starting from the names that they mention.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::engine::FunctionKey;
use crate::engine::caller::{
    Outcome, Question, Server, Source, WITHOUT, is_header_parameter, is_request,
};
use crate::ir::{Function, Name, Parameter, name};
use crate::rules::authorization::Term;
use crate::source::FileId;
use crate::walk::word;

/// Calls, or stores, between a read of the credential and the last function that is looked at.
const MAX_LEVELS: usize = 6;
/// In a minified bundle, a short name is mentioned everywhere.
const MAX_FUNCTIONS_PER_LEVEL: usize = 600;

pub(super) struct Survey<'a> {
    server: &'a Server<'a>,
    pub(super) question: Question,
    /// What each function that reads the credential does.
    pub(super) readers: BTreeMap<FunctionKey, Outcome>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(server: &'a Server) -> Self {
        let mut survey = Self::spread(server, Question::default(), seeds(server));
        // The first of them ran before the later ones were known.
        for (key, outcome) in &mut survey.readers {
            *outcome = server.visit(*key, &survey.question);
        }
        survey
    }

    /// Runs the functions, then those that call a reader or name what it stored, and so on.
    pub(super) fn spread(
        server: &'a Server,
        question: Question,
        mut level: Vec<FunctionKey>,
    ) -> Self {
        let mut survey = Self { server, question, readers: BTreeMap::new() };
        for _ in 0..MAX_LEVELS {
            let mut names = FxHashSet::default();
            level.retain(|(file, id)| !server.project.file(*file).unit.stages.contains(id));
            for key in level.into_iter().take(MAX_FUNCTIONS_PER_LEVEL) {
                survey.visit(key, &mut names);
            }
            names.remove(&Name::default());
            if names.is_empty() {
                break;
            }
            level = server.mentioning(&names);
        }
        survey
    }

    fn visit(&mut self, key: FunctionKey, leads: &mut FxHashSet<Name>) {
        let outcome = self.server.visit(key, &self.question);
        if outcome.read.is_none_or(|credential| credential.source == Source::Url) {
            return;
        }
        for (carrier, form) in &outcome.carriers {
            if self.question.carriers.insert(*carrier, *form).is_none() {
                // A key that is text is not among a function's mentions, but its getter is.
                let getters = self.server.rules.authorization.list(Term::CarrierGetters);
                leads.extend(getters.iter().map(|getter| name(getter)).chain([*carrier]));
            }
        }
        self.question.readers.insert(key);
        if self.readers.insert(key, outcome).is_none() {
            leads.insert(self.server.name(key));
        }
    }

    /// The middleware that can turn away a caller without a credential.
    pub(super) fn gates(&self) -> impl Iterator<Item = FunctionKey> {
        let is_gate = |outcome: &Outcome| outcome.calls_next && outcome.may_refuse(WITHOUT);
        self.readers.iter().filter(move |(_, outcome)| is_gate(outcome)).map(|(key, _)| *key)
    }

    pub(super) fn has_library_guard(&self) -> bool {
        let guards = self.server.rules.authorization.list(Term::Guards);
        !self.server.mentioning(&guards.iter().map(|guard| name(guard)).collect()).is_empty()
    }
}

impl Server<'_> {
    fn files(&self) -> impl Iterator<Item = FileId> {
        (0..).zip(self.in_server).filter_map(|(file, is_in)| is_in.then_some(file))
    }

    fn functions(&self) -> impl Iterator<Item = (FunctionKey, &Function)> {
        let of_file =
            |file| (0..).map(move |id| (file, id)).zip(&self.project.file(file).unit.functions);
        self.files().flat_map(of_file)
    }

    pub(super) fn mentions(&self, (file, id): FunctionKey) -> &[Name] {
        &self.project.file(file).unit.functions[id as usize].mentions
    }

    pub(super) fn mentioning(&self, names: &FxHashSet<Name>) -> Vec<FunctionKey> {
        let mentions = |function: &Function| function.mentions.iter().any(|n| names.contains(n));
        self.functions().filter(|(_, function)| mentions(function)).map(|(key, _)| key).collect()
    }

    pub(super) fn has_text(&self, term: Term) -> bool {
        let mut texts = self.files().map(|file| &self.project.file(file).text);
        texts.any(|text| self.rules.authorization.list(term).iter().any(|it| text.contains(it)))
    }
}

/// This is all that code without a credential costs: one look at each function's names.
fn seeds(server: &Server) -> Vec<FunctionKey> {
    let terms = &server.rules.authorization;
    let lists = [Term::Headers, Term::Identities].map(|term| terms.list(term));
    let telling: FxHashSet<Name> = lists.into_iter().flatten().map(|word| name(word)).collect();
    let is_seed = |(file, _): FunctionKey, function: &Function| {
        let unit = &server.project.file(file).unit;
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
            let is_given = |own: &Parameter| own.name.len() <= 1 || is_request(terms, unit, own);
            let is_inbound =
                |word: &Name| terms.is(Term::Requests, *word) || terms.is(Term::Identities, *word);
            function.parameters.iter().any(is_given) || function.mentions.iter().any(is_inbound)
        };
        (function.mentions.iter().any(|word| telling.contains(word)) && has_request())
            || (function.parameters.len() == 3 && is_middleware())
            || function.parameters.iter().any(is_supplied)
    };
    server
        .functions()
        .filter(|(key, function)| is_seed(*key, function))
        .map(|(key, _)| key)
        .collect()
}

fn destructures(parameter: &Parameter, names: &FxHashSet<Name>) -> bool {
    let crate::ir::Pattern::Record(fields, _) = &parameter.pattern else { return false };
    fields.iter().any(|(key, _)| names.contains(key))
}
