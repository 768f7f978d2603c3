//! Values that come of a request, and what a test of one tells of the caller.

use super::path::Sign;
use crate::engine::fact::{Fact, Test};
use crate::engine::heap::Kind;
use crate::engine::machine::Machine;
use crate::engine::value::Value;
use crate::ir::Name;
use crate::source::Site;

/// A set of the three kinds of caller.
pub(crate) type Callers = u8;
pub(crate) const WITHOUT: Callers = 1;
pub(crate) const WRONG: Callers = 2;
pub(crate) const RIGHT: Callers = 4;
pub(super) const ALL: Callers = WITHOUT | WRONG | RIGHT;

/// A literal this long, compared with a credential, is a secret and not a scheme such as `Bearer`.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Carried {
    /// The request, or something that lives as long as it does.
    Request,
    Headers,
    Query,
    /// A tool's arguments.
    Arguments,
    /// A store that each request has its own copy of.
    Store(Name),
    Credential(Credential),
}

/// The caller's credential, or a value that depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Credential {
    pub(crate) origin: Site,
    pub(crate) form: Form,
    pub(crate) source: Source,
    /// For whom it can be true, and for whom false.
    truth: (Callers, Callers),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Form {
    /// An identity, a verdict or a reply.
    Derived,
    /// An object that holds the credential, such as a client.
    Holder,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    /// A token in a URL is often the operator's own, on its way back from a sign-in page.
    Url,
    Request,
    Argument,
    /// The state that an earlier caller left.
    Kept,
}

impl From<Credential> for Value {
    fn from(credential: Credential) -> Self {
        Self::Caller(Carried::Credential(credential))
    }
}

impl Credential {
    pub(super) fn new(origin: Site, form: Form, source: Source) -> Self {
        Self { origin, form, source, truth: (WRONG | RIGHT, WITHOUT) }
    }

    /// What some unknown code makes of it.
    pub(super) fn made_into(self, form: Form) -> Self {
        Self { form: form.min(self.form), truth: (ALL, ALL), ..self }
    }

    /// Whether it is the right one, or what looking it up among them gives.
    pub(super) fn matched(self) -> Self {
        Self { form: Form::Derived, truth: (RIGHT, WITHOUT | WRONG), ..self }
    }

    /// Any part of what is absent is absent, and any part of the secret is there when it is.
    pub(super) fn part(self, form: Form) -> Self {
        let falsy = if self.form == Form::Secret { self.truth.1 } else { ALL };
        Self { form: form.min(self.form), truth: (self.truth.0, falsy), ..self }
    }

    pub(super) fn test(self) -> Test {
        let side = |callers| [Sign::Among(callers), Sign::Tested(callers, self)].map(Fact::Caller);
        Test::new(side(self.truth.0).into(), side(self.truth.1).into())
    }

    /// None when the comparison is with the right value, and not only of the shape.
    pub(super) fn has_shape_of(self, other: &Value) -> Option<Test> {
        let is_nothing =
            |it: &Value| is_empty(it) || it.constant().is_some_and(|it| it == "undefined");
        let is_shape = |it: &Value| match it {
            Value::Str(text) => text.len() < SHORTEST_SECRET && self.form == Form::Secret,
            other => {
                matches!(other, Value::Number(_) | Value::Bool(_)) || other.credential().is_some()
            }
        };
        if other.possibilities().all(is_nothing) {
            return Some(self.test().negated());
        }
        other
            .possibilities()
            .all(is_shape)
            .then(|| Self { truth: (self.truth.0, ALL), ..self }.test())
    }
}

impl Carried {
    pub(in crate::engine) fn test(self) -> Test {
        match self {
            Self::Credential(credential) => credential.test(),
            _ => Test::open(),
        }
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Str(text) => text.is_empty(),
        other => matches!(other, Value::Null | Value::Bool(false) | Value::Number(Some(0))),
    }
}

impl Value {
    pub(super) fn carried(&self) -> Option<Carried> {
        let own = |value: &Self| if let Self::Caller(own) = value { Some(*own) } else { None };
        let all = self.possibilities().filter_map(own);
        all.max_by_key(|own| matches!(own, Carried::Credential(_)))
    }

    pub(super) fn credential(&self) -> Option<Credential> {
        if let Carried::Credential(credential) = self.carried()? { Some(credential) } else { None }
    }

    /// Changes the credential. What stands in for a missing one stays empty, or is unknown.
    pub(super) fn map_credential(&self, change: impl Fn(Credential) -> Self) -> Self {
        self.map(|value| match value.credential() {
            Some(credential) => change(credential),
            None if is_empty(value) || value.is_absent() => value.clone(),
            None => Self::Unknown,
        })
    }

    /// A variable that starts empty and may be given the credential is empty only without one.
    pub(super) fn without_placeholders(self) -> Self {
        if !matches!(self, Self::Union(_)) || self.credential().is_none() {
            return self;
        }
        let kept = self.choices().filter(|(value, facts)| !(is_empty(value) && facts.is_empty()));
        Self::any(kept.map(|(value, facts)| value.clone().given(facts)))
    }
}

impl Machine<'_> {
    /// The value's credential, or one that it holds or is a verdict on.
    pub(super) fn credential_in(&self, value: &Value) -> Option<Credential> {
        let tested = value.choices().flat_map(|(_, facts)| facts).find_map(|fact| match fact {
            Fact::Caller(Sign::Tested(_, credential)) => Some(credential.made_into(Form::Derived)),
            _ => None,
        });
        let mut held = Vec::new();
        let is_data = |id| !self.heap.is_lasting(id) && self.heap.get(id).kind != Kind::Scope;
        self.heap.reach(value, is_data, &mut |part| {
            held.extend(part.credential().map(|own| own.made_into(Form::Holder)));
            false
        });
        value.credential().or(strongest(held)).or(tested)
    }
}

pub(super) fn strongest(all: impl IntoIterator<Item = Credential>) -> Option<Credential> {
    all.into_iter().max_by_key(|own| (own.source, own.form))
}
