//! Middleware that logs a missing or wrong credential and carries on.

use std::collections::BTreeMap;

use mcpgate_model::Finding;

use super::Audit;
use super::outcome::Outcome;
use super::run::Caller;
use super::value::Key;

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
        let refuses = |key: &Key| survey.run(*key, Caller::WithoutCredential).checks();
        let mut later = survey
            .readers
            .iter()
            .filter(|(key, outcome)| **key != middleware && outcome.reads_carrier);
        let checks = |tool| self.call(tool, Caller::WithoutCredential).iter().any(Outcome::checks);
        survey.has_library_guard()
            || survey.gates().any(|gate| gate != middleware)
            || later.any(|(key, _)| refuses(key))
            || self.tools.iter().any(checks)
    }
}
