//! A sensitive tool without the check that its siblings have.

use mcpgate_model::{Capability, EntryKind, Finding, Flaw, Step};

use super::{Audit, Tool};
use crate::engine::caller::{RIGHT, WITHOUT, WRONG};
use crate::rules::authorization::Term;
use crate::source::Site;

const RULE: &str = "auth/unchecked-tool";
/// One checked tool is no pattern.
const FEWEST_SIBLINGS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Check {
    None,
    /// It uses the credential, or hands the call to code that was not seen.
    Unclear,
    /// It refuses a caller who has no credential.
    Presence,
    /// A library's check, known by its name.
    Declared,
    /// It can refuse a caller who has one, by identity or scope.
    Permission,
}

struct Judged<'t, 'a> {
    tool: &'t Tool<'a>,
    check: Check,
    read: Option<Site>,
    power: Option<&'static str>,
}

impl<'a> Audit<'a> {
    pub(super) fn unchecked_tools(&self) -> Vec<Finding> {
        let may_check = |tool: &Tool| tool.takes_credential || self.has_declared_check(tool);
        if self.survey.readers.is_empty() && !self.tools.iter().any(may_check) {
            return Vec::new();
        }
        let private = self.tools.iter().filter(|tool| !self.terms.says(Term::Public, tool.name()));
        let mut sensitive = private.clone().filter(|tool| self.power(tool).is_some());
        if !sensitive.any(|tool| self.judge(tool).check == Check::None) {
            return Vec::new();
        }
        let all: Vec<_> = private.map(|tool| self.judge(tool)).collect();
        if all.iter().filter(|own| own.check >= Check::Presence).count() < FEWEST_SIBLINGS {
            return Vec::new();
        }
        let gates: Vec<_> = self.survey.gates().collect();
        let selects_tools = |gate| {
            self.server.mentions(gate).iter().any(|word| self.terms.is(Term::ToolSelectors, *word))
        };
        if gates.iter().copied().any(selects_tools) {
            return Vec::new();
        }
        // Behind a gate every caller has a credential, so asking for one again adds nothing.
        let is_gated = !gates.is_empty() || self.survey.has_library_guard();
        let weakest = if is_gated { Check::Declared } else { Check::Presence };
        let unchecked = all.iter().filter(|own| own.check == Check::None);
        unchecked.filter_map(|own| self.odd_one_out(own, &all, weakest)).collect()
    }

    fn judge<'t>(&self, tool: &'t Tool<'a>) -> Judged<'t, 'a> {
        let outcome = self.call(tool);
        let read = outcome.read.map(|credential| credential.origin);
        let is_unseen = tool.handler.functions.is_empty() || outcome.is_cut_short;
        let check = if outcome.checks(WRONG | RIGHT) {
            Check::Permission
        } else if self.has_declared_check(tool) {
            Check::Declared
        } else if outcome.checks(WITHOUT) {
            Check::Presence
        } else if read.is_some() || is_unseen || tool.handler.wrapper.is_some() {
            Check::Unclear
        } else {
            Check::None
        };
        Judged { tool, check, read, power: self.power(tool) }
    }

    fn has_declared_check(&self, tool: &Tool) -> bool {
        let is_check = |wrapper: crate::ir::Name| self.terms.says(Term::Checks, &wrapper);
        tool.handler.is_guarded || tool.handler.wrapper.is_some_and(is_check)
    }

    /// Completes "The tool ...". None for a tool that is not sensitive.
    pub(super) fn power(&self, tool: &Tool) -> Option<&'static str> {
        let terms = self.terms;
        let can = |capability| tool.entry.reachable.contains_key(&capability);
        let steers =
            |flaws: &[Flaw]| tool.entry.flows.iter().any(|flow| flaws.contains(&flow.flaw));
        let only_reads = terms.says(Term::Reading, tool.name());
        if (can(Capability::CommandExec) && !only_reads) || steers(&[Flaw::Shell]) {
            Some("runs commands")
        } else if can(Capability::CodeEval) {
            Some("runs code")
        } else if steers(&[Flaw::Sql]) {
            Some("runs the caller's queries")
        } else if can(Capability::FileWrite) && !only_reads {
            Some("writes files")
        } else if steers(&[Flaw::Path]) {
            Some("opens the files that the caller names")
        } else {
            (terms.says(Term::Destructive, tool.name()) && !only_reads)
                .then_some("has a destructive name")
        }
    }

    fn odd_one_out(&self, own: &Judged, all: &[Judged], weakest: Check) -> Option<Finding> {
        let (power, name) = (own.power?, own.tool.name());
        let siblings: Vec<_> = all.iter().filter(|other| other.tool.name() != name).collect();
        let sensitive: Vec<_> =
            siblings.iter().copied().filter(|other| other.power.is_some()).collect();
        let checked_in =
            |group: &[&Judged], check| group.iter().filter(|other| other.check >= check).count();
        let is_usual = |group: &[&Judged]| {
            let checked = checked_in(group, weakest);
            checked >= FEWEST_SIBLINGS && 2 * checked > group.len()
        };
        if !is_usual(&siblings) && !is_usual(&sensitive) {
            return None;
        }
        let is_certain = checked_in(&siblings, Check::Permission) == siblings.len();
        let example = siblings
            .iter()
            .filter(|other| other.check >= weakest)
            .max_by_key(|other| other.check)?;
        let message = format!(
            "`{name}` {power} and never checks its caller, though {} of the {} other tools that are not public do.",
            checked_in(&siblings, weakest),
            siblings.len()
        );
        let shown = format!("`{}` checks its caller", example.tool.name());
        let steps = vec![
            match example.read {
                Some(site) => self.step(site, shown),
                None => Step { location: example.tool.entry.location.clone(), message: shown },
            },
            Step {
                location: own.tool.entry.location.clone(),
                message: format!("`{name}` does not"),
            },
        ];
        let finding = self.finding(RULE, is_certain, message, steps, 1)?;
        Some(Finding { subject: name.to_owned(), ..finding }.on(EntryKind::Tool, name))
    }
}
