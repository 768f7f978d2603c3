//! Who can take a path, and what is done about them on it.

use super::credential::{ALL, Callers, Credential, Form, RIGHT, WITHOUT};
use super::outcome::{Complaint, Refusal};
use crate::engine::fact::Fact;
use crate::engine::machine::Machine;
use crate::ir::Name;
use crate::rules::authorization::Term;

/// The class of a library's error, which any handler is taken to catch.
pub(in crate::engine) const ANY_CLASS: &str = "*";
/// Longer text is prose, such as a description, and no refusal.
const LONGEST_REFUSAL: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Sign {
    /// No other caller gets here.
    Among(Callers),
    /// A test of the credential sent these callers here.
    Tested(Callers, Credential),
    Complained(Complaint),
    /// Their request has gone to the next handler.
    PassedOn(Callers),
    /// The error on its way says that the caller is not allowed.
    Refusing,
    /// A loop over the headers has come to a credential's.
    PicksHeader,
}

impl Sign {
    /// Whether it still matters where its path has met another.
    pub(in crate::engine) fn outlives_branch(self) -> bool {
        matches!(self, Self::Among(..ALL) | Self::Complained(_) | Self::PassedOn(_))
    }
}

fn signs<'f>(facts: impl IntoIterator<Item = &'f Fact>) -> impl Iterator<Item = Sign> {
    facts.into_iter().filter_map(|it| if let Fact::Caller(sign) = it { Some(*sign) } else { None })
}

/// The callers for whom all these facts can hold.
pub(in crate::engine) fn reach(facts: &[Fact]) -> Callers {
    signs(facts).fold(ALL, |all, sign| if let Sign::Among(own) = sign { all & own } else { all })
}

fn test_of(sign: Sign) -> Option<(Callers, Credential)> {
    if let Sign::Tested(callers, credential) = sign { Some((callers, credential)) } else { None }
}

impl Machine<'_> {
    pub(super) fn signs(&self) -> impl Iterator<Item = Sign> {
        signs(self.inherited.iter().chain(&self.frame.state.facts))
    }

    pub(super) fn add_sign(&mut self, sign: Sign) {
        self.assume(&[Fact::Caller(sign)]);
    }

    pub(super) fn callers(&self) -> Callers {
        reach(&self.inherited) & reach(&self.frame.state.facts)
    }

    /// The last test of the credential on the way here.
    pub(super) fn last_test(&self) -> Option<Credential> {
        self.signs().filter_map(test_of).last().map(|(_, credential)| credential)
    }

    /// The test that is the reason for this code to run: the latest, or one that the caller failed.
    pub(super) fn cause(&self) -> Option<(Callers, Credential)> {
        let facts = self.frame.state.facts.iter().rev();
        let latest = signs(facts.take_while(|it| !matches!(it, Fact::Fork { .. })));
        let failed = self.signs().filter_map(test_of).filter(|(own, _)| own & RIGHT == 0);
        let all = latest.filter_map(test_of).chain(failed);
        let (callers, credential) = all.reduce(|(a, first), (b, _)| (a | b, first))?;
        Some((callers & self.callers(), credential)).filter(|(callers, _)| *callers != 0)
    }

    /// A test that the right caller has come through is no reason for what follows it.
    pub(super) fn close_tests(&mut self, since: usize) {
        let later = self.frame.state.facts.get(since..).unwrap_or_default();
        if signs(later).any(|sign| test_of(sign).is_some()) && self.callers() & RIGHT != 0 {
            let id = self.heap.tick();
            self.frame.state.facts.push(Fact::Fork { id, side: true, by_operator: false });
        }
    }

    /// Those who are here because their credential is missing or wrong.
    fn failing(&self) -> Option<(Callers, Credential)> {
        match self.cause()? {
            failed @ (callers, _) if callers & RIGHT == 0 => Some(failed),
            (callers, own) => (own.form == Form::Secret).then_some((callers & WITHOUT, own)),
        }
    }

    pub(super) fn complain(&mut self, is_warning: bool) {
        if let Some((callers, Credential { origin, .. })) = self.failing() {
            let site = self.visit.at;
            self.add_sign(Sign::Complained(Complaint { callers, site, origin, is_warning }));
        }
    }

    fn complaints(&self) -> impl Iterator<Item = Complaint> {
        self.signs().filter_map(|sign| match sign {
            Sign::Complained(own) => {
                Some(Complaint { callers: own.callers & self.callers(), ..own })
            }
            _ => None,
        })
    }

    pub(super) fn pass_on(&mut self) {
        let lapses: Vec<_> = self.complaints().map(|own| (own, self.visit.at)).collect();
        self.visit.outcome.lapses.extend(lapses);
        self.visit.outcome.calls_next = true;
        self.add_sign(Sign::PassedOn(self.callers()));
    }

    /// Notes a name or a text that turns the caller away.
    pub(super) fn hear(&mut self, text: Name) {
        if self.visit.outcome.read.is_some()
            && text.len() <= LONGEST_REFUSAL
            && self.rules.authorization.says(Term::Refusals, &text)
        {
            self.refuse(true);
        }
    }

    /// Any other error is a refusal only if a test of the credential leads to it.
    pub(super) fn refuse(&mut self, is_explicit: bool) {
        let is_explicit = is_explicit || self.signs().any(|sign| sign == Sign::Refusing);
        let (callers, cause) = (self.callers(), self.cause());
        if is_explicit || cause.is_some() {
            self.visit.outcome.refusals.push(Refusal { callers, cause, is_explicit });
        }
    }

    /// What a throw takes along to its handler.
    pub(in crate::engine) fn signs_of_throw(&self) -> Vec<Fact> {
        let own = self.signs().filter(|it| matches!(it, Sign::Complained(_) | Sign::Refusing));
        let cause = self.cause().map(|(callers, own)| Sign::Tested(callers, own));
        own.chain(cause).chain([Sign::Among(self.callers())]).map(Fact::Caller).collect()
    }

    pub(super) fn note_uncaught(&mut self) {
        for error in std::mem::take(&mut self.thrown) {
            self.frame.state.facts = error.refusals;
            self.refuse(false);
        }
    }

    /// Whether a return from here answers the caller.
    pub(super) fn is_answering(&self) -> bool {
        self.stack.len() == 1
            || self.stack.last().is_some_and(|it| self.visit.outermost.contains(&it.function))
    }

    pub(in crate::engine) fn note_answer(&mut self, is_error: bool) {
        let passed = |all, sign| if let Sign::PassedOn(own) = sign { all | own } else { all };
        let waiting = self.callers() & !self.signs().fold(0, passed);
        if !self.is_answering() || waiting == 0 {
            return;
        }
        let failing = self.failing().map_or(0, |(callers, _)| callers);
        self.visit.outcome.stops |=
            waiting & self.complaints().fold(failing, |all, it| all | it.callers);
        if is_error {
            self.refuse(false);
        }
    }
}
