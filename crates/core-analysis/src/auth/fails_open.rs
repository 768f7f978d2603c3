//! Middleware that logs a missing or wrong credential and carries on.

use std::collections::BTreeMap;

use mcpgate_model::Finding;

use super::outcome::Outcome;
use super::run::Caller;
use super::value::Key;
use super::{Audit, Tool};

const RULE: &str = "auth/fails-open";

impl Audit<'_, '_> {
    pub(super) fn open_middleware(&self) -> Vec<Finding> {
        let mut found = BTreeMap::new();
        for (key, anyone) in self.survey.readers.iter().filter(|(_, outcome)| outcome.calls_next) {
            if let Some(finding) = self.lapse(*key, anyone) {
                let at = &finding.location;
                found.entry((at.path.clone(), at.line, at.column)).or_insert(finding);
            }
        }
        found.into_values().collect()
    }

    fn lapse(&self, key: Key, anyone: &Outcome) -> Option<Finding> {
        let hands_on = !anyone.carriers.is_empty();
        let lets_in = |(caller, fault)| {
            let outcome = self.survey.run(key, caller);
            let (complaint, next) = outcome.lapse.filter(|_| !outcome.may_refuse())?;
            // A request logger notes a missing credential too, and is no check.
            (complaint.is_warning || anyone.verifies || hands_on)
                .then_some((complaint, next, fault))
        };
        let callers =
            [(Caller::WithoutCredential, "missing"), (Caller::WithWrongCredential, "wrong")];
        let (complaint, next, fault) = callers.into_iter().find_map(lets_in)?;
        if self.is_checked_elsewhere(key) {
            return None;
        }
        // A verdict that is kept nowhere cannot be acted on by code that was not seen.
        let is_certain = anyone.verifies && !hands_on;
        let doubt = if is_certain { "" } else { ", and no later check was found" };
        let message =
            format!("A request with a {fault} credential is logged and then served{doubt}.");
        let steps = vec![
            self.step(complaint.origin, "The caller's credential is read"),
            self.step(complaint.site, format!("a {fault} one is only logged")),
            self.step(next, "the request goes on to the next handler"),
        ];
        let subject = self.survey.code.project.normalised(complaint.origin);
        Some(Finding { subject, ..self.finding(RULE, is_certain, message, steps, 1)? })
    }

    fn is_checked_elsewhere(&self, middleware: Key) -> bool {
        let survey = &self.survey;
        survey.has_library_guard()
            || survey.gates().any(|gate| gate != middleware)
            || self.has_later_check(middleware)
            || self.do_tools_check()
    }

    /// Whether code that the framework calls, such as a dependency, refuses on what was handed on.
    fn has_later_check(&self, middleware: Key) -> bool {
        let (survey, code) = (&self.survey, self.survey.code);
        let is_tool =
            |key: &Key| self.tools.iter().any(|tool| tool.handler.functions.contains(key));
        let is_helper = |key: &Key| {
            let name = code.name(*key);
            survey
                .readers
                .keys()
                .any(|other| other != key && code.function(*other).mentions.contains(&name))
        };
        let carried = survey.readers.iter().filter(|(_, outcome)| outcome.reads_carrier);
        let mut later = carried
            .map(|(key, _)| key)
            .filter(|key| **key != middleware && !is_tool(key) && !is_helper(key));
        later.any(|key| survey.run(*key, Caller::WithoutCredential).checks())
    }

    /// A few tools that check are enough when the rest are harmless, and so public by design.
    fn do_tools_check(&self) -> bool {
        let checks =
            |tool: &&Tool| self.call(tool, Caller::WithoutCredential).iter().any(Outcome::checks);
        let (checked, open): (Vec<_>, Vec<_>) = self.tools.iter().partition(checks);
        !checked.is_empty()
            && (checked.len() >= open.len() || open.iter().all(|tool| self.power(tool).is_none()))
    }
}
