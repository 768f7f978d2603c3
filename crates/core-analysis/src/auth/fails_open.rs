//! Middleware that logs a missing or wrong credential and carries on.

use std::collections::BTreeMap;

use mcpgate_model::Finding;

use super::{Audit, Tool};
use crate::engine::FunctionKey;
use crate::engine::caller::{Outcome, WITHOUT, WRONG};

const RULE: &str = "auth/fails-open";

impl Audit<'_> {
    pub(super) fn open_middleware(&self) -> Vec<Finding> {
        let mut found = BTreeMap::new();
        for (key, outcome) in self.survey.readers.iter().filter(|(_, outcome)| outcome.calls_next) {
            if let Some(finding) = self.lapse(*key, outcome) {
                let at = &finding.location;
                found.entry((at.path.clone(), at.line, at.column)).or_insert(finding);
            }
        }
        found.into_values().collect()
    }

    fn lapse(&self, key: FunctionKey, outcome: &Outcome) -> Option<Finding> {
        let hands_on = !outcome.carriers.is_empty();
        let lets_in = |(caller, fault)| {
            let lapses = outcome.lapses.iter().filter(|(own, _)| own.callers & caller != 0);
            let (complaint, next) = *lapses.min_by_key(|(own, _)| !own.is_warning)?;
            // A request logger notes a missing credential too, and is no check.
            let is_check = complaint.is_warning || outcome.verifies || hands_on;
            (is_check && !outcome.may_refuse(caller)).then_some((complaint, next, fault))
        };
        let callers = [(WITHOUT, "missing"), (WRONG, "wrong")];
        let (complaint, next, fault) = callers.into_iter().find_map(lets_in)?;
        if self.is_checked_elsewhere(key) {
            return None;
        }
        // A verdict that is kept nowhere cannot be acted on by code that was not seen.
        let is_certain = outcome.verifies && !hands_on;
        let doubt = if is_certain { "" } else { ", and no later check was found" };
        let message =
            format!("A request with a {fault} credential is logged and then served{doubt}.");
        let steps = vec![
            self.step(complaint.origin, "The caller's credential is read"),
            self.step(complaint.site, format!("a {fault} one is only logged")),
            self.step(next, "the request goes on to the next handler"),
        ];
        let subject = self.server.project.normalised(complaint.origin);
        Some(Finding { subject, ..self.finding(RULE, is_certain, message, steps, 1)? })
    }

    fn is_checked_elsewhere(&self, middleware: FunctionKey) -> bool {
        let survey = &self.survey;
        survey.has_library_guard()
            || survey.gates().any(|gate| gate != middleware)
            || self.has_later_check(middleware)
            || self.do_tools_check()
    }

    /// Whether code that the framework calls, such as a dependency, refuses on what was handed on.
    fn has_later_check(&self, middleware: FunctionKey) -> bool {
        let survey = &self.survey;
        let is_tool =
            |key: &FunctionKey| self.tools.iter().any(|tool| tool.handler.functions.contains(key));
        let is_helper = |key: &FunctionKey| {
            let name = self.server.name(*key);
            survey
                .readers
                .keys()
                .any(|other| other != key && self.server.mentions(*other).contains(&name))
        };
        let carried = survey.readers.iter().filter(|(_, outcome)| outcome.reads_carrier);
        let mut later = carried
            .map(|(key, _)| key)
            .filter(|key| **key != middleware && !is_tool(key) && !is_helper(key));
        later.any(|key| survey.readers[key].checks(WITHOUT))
    }

    /// A few tools that check are enough when the rest are harmless, and so public by design.
    fn do_tools_check(&self) -> bool {
        let checks = |tool: &&Tool| self.call(tool).checks(WITHOUT);
        let (checked, open): (Vec<_>, Vec<_>) = self.tools.iter().partition(checks);
        !checked.is_empty()
            && (checked.len() >= open.len() || open.iter().all(|tool| self.power(tool).is_none()))
    }
}
