//! What is known on one path through the code, or of one possible value.

use super::assurance::Assurance;
use super::caller::{self, Sign};
use super::text::Taint;
use super::work::charge;
use crate::ir::Name;
use crate::source::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    Checked(Subject, Assurance),
    /// A confinement said no. If the error is then swallowed, the confinement is broken.
    Refused(Subject, Site),
    /// The outcome depends on the caller's input.
    OnInput,
    /// This environment variable has a value.
    IsSet(Name),
    /// A transaction has been begun that refuses writes.
    ReadsOnly,
    Caller(Sign),
    /// The path forked here. A fork that no input decides is the operator's to decide.
    Fork {
        id: u32,
        side: bool,
        by_operator: bool,
    },
}

/// A parameter, or a part of one. What holds of the whole holds of its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub(super) parameter: Name,
    pub(super) part: Name,
}

impl Subject {
    /// Whether it is a member of `holder`, at any depth.
    pub(super) fn is_in(self, holder: Self) -> bool {
        let rest = self.parameter.strip_prefix(holder.parameter.as_str());
        rest.is_some_and(|rest| holder.parameter.is_empty() || rest.starts_with('.'))
    }

    /// A list and its items are one subject, so that checking each item checks the list.
    fn covers(self, other: Self) -> bool {
        let is_same = self.parameter == other.parameter
            || self.parameter.len() != other.parameter.len()
                && without_items(&self.parameter) == without_items(&other.parameter);
        is_same && (self.part == other.part || other.part.starts_with(self.part.as_str()))
    }
}

/// `trim_end_matches` would set up a substring search on each of millions of calls.
fn without_items(parameter: &str) -> &[u8] {
    let mut name = parameter.as_bytes();
    while let [list @ .., b'[', b']'] = name {
        name = list;
    }
    name
}

/// Adds what `facts` say about a subject to what is already known of it.
pub(super) fn assurance(known: Assurance, subject: Subject, facts: &[Fact]) -> Assurance {
    charge(facts.len() / 2);
    facts.iter().fold(known, |known, fact| match fact {
        Fact::Checked(checked, assurance) if checked.covers(subject) => known.and(*assurance),
        _ => known,
    })
}

pub(super) fn about(taint: &Taint, assurance: Assurance) -> Fact {
    let assurance = assurance.readmit_bits(taint.removed);
    if assurance.is_empty() { Fact::OnInput } else { Fact::Checked(taint.subject, assurance) }
}

/// Both hold.
pub(super) fn both(first: &[Fact], second: &[Fact]) -> Vec<Fact> {
    let mut facts = Vec::new();
    add(&mut facts, first);
    add(&mut facts, second);
    facts
}

pub(super) fn add(facts: &mut Vec<Fact>, more: &[Fact]) {
    charge(more.len() * (facts.len() + more.len()) / 8);
    for fact in more {
        if !matches!(fact, Fact::Fork { .. }) && !facts.contains(fact) {
            facts.push(*fact);
        }
    }
}

/// One of the two holds, and which is unknown.
pub(super) fn either(first: &[Fact], second: &[Fact]) -> Vec<Fact> {
    let (mut facts, mut subjects) = (Vec::new(), Vec::new());
    for fact in first.iter().chain(second) {
        let common = |subject| {
            let of = |side| assurance(Assurance::default(), subject, side);
            of(first).or(of(second))
        };
        let kept = match *fact {
            Fact::Checked(subject, _) if subjects.contains(&subject) => continue,
            Fact::Checked(subject, _) => {
                subjects.push(subject);
                let common = Some(common(subject)).filter(|it| !it.is_empty());
                common.map_or(Fact::OnInput, |it| Fact::Checked(subject, it))
            }
            Fact::Refused(subject, _) if !common(subject).is_empty() => continue,
            Fact::Caller(Sign::Among(_)) => {
                Fact::Caller(Sign::Among(caller::reach(first) | caller::reach(second)))
            }
            Fact::IsSet(_) | Fact::ReadsOnly
                if !(first.contains(fact) && second.contains(fact)) =>
            {
                continue;
            }
            other => other,
        };
        add(&mut facts, &[kept]);
    }
    facts
}

/// The facts that hold on each outcome of a condition. None for an outcome that cannot happen.
#[derive(Clone, Debug, Default)]
pub(super) struct Test {
    pub(super) yes: Option<Vec<Fact>>,
    pub(super) no: Option<Vec<Fact>>,
}

impl Test {
    pub(super) fn new(yes: Vec<Fact>, no: Vec<Fact>) -> Self {
        Self { yes: Some(yes), no: Some(no) }
    }

    pub(super) fn open() -> Self {
        Self::new(Vec::new(), Vec::new())
    }

    pub(super) fn constant(outcome: bool) -> Self {
        Self { yes: outcome.then(Vec::new), no: (!outcome).then(Vec::new) }
    }

    pub(super) fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    pub(super) fn is_by_operator(&self) -> bool {
        self.yes.iter().chain(&self.no).flatten().all(|fact| matches!(fact, Fact::IsSet(_)))
    }

    pub(super) fn given(self, facts: &[Fact]) -> Self {
        let extend = |side: Vec<Fact>| match facts {
            [] => Some(side),
            _ => Some(both(facts, &side)).filter(|all| caller::reach(all) != 0),
        };
        Self { yes: self.yes.and_then(extend), no: self.no.and_then(extend) }
    }

    /// The test of a value that is one of two things.
    pub(super) fn merged(self, other: Self) -> Self {
        Self { yes: merge(self.yes, other.yes), no: merge(self.no, other.no) }
    }

    /// `self || other`.
    pub(super) fn or(self, other: Self) -> Self {
        let Some(missed) = self.no else { return self };
        Self { yes: self.yes, no: None }.merged(other.given(&missed))
    }

    /// `self && other`.
    pub(super) fn and(self, other: Self) -> Self {
        self.negated().or(other.negated()).negated()
    }
}

fn merge(first: Option<Vec<Fact>>, second: Option<Vec<Fact>>) -> Option<Vec<Fact>> {
    match (first, second) {
        (Some(first), Some(second)) => Some(either(&first, &second)),
        (first, second) => first.or(second),
    }
}
