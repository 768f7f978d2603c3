//! What the pass knows of a value.

use crate::ir::{FrameId, FunctionId, Name, name};
use crate::source::{FileId, NamespaceId, Site};

pub(super) type Key = (FileId, FunctionId);
pub(super) type ClassKey = (NamespaceId, Name);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Value {
    pub(super) thing: Thing,
    pub(super) truth: Option<bool>,
    pub(super) taint: Option<Taint>,
    /// The process-wide place that it was read from.
    pub(super) cell: Option<Cell>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Thing {
    #[default]
    Unknown,
    Text(Name),
    Number,
    Function(Key),
    Class(ClassKey),
    Instance(ClassKey),
    Module(NamespaceId),
    /// A library, or a member of one.
    Foreign,
    /// The request, or something that lives as long as it does.
    Request,
    Headers,
    Query,
    /// A tool's arguments.
    Arguments,
    /// A store that each request has its own copy of.
    Store,
    /// The error that a library returns for a bad credential.
    Failure,
}

/// How a value depends on the caller's credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Taint {
    pub(super) origin: Site,
    pub(super) form: Form,
    pub(super) source: Source,
    /// It shows that the credential is missing or wrong.
    pub(super) is_failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// An identity, a verdict or a reply.
    Derived,
    /// An object that holds the credential, such as a client.
    Holder,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Request,
    Argument,
    /// The state that an earlier caller left.
    Kept,
}

/// A variable, or a member of one, that the whole process shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Cell {
    pub(super) home: Home,
    /// As the source spells it: `state.token`.
    pub(super) path: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Home {
    Module(NamespaceId),
    Library,
    /// Shared if the function runs once.
    Frame(FileId, FrameId),
    /// Shared if the class is built once. A framework does that for its middleware.
    Instance {
        class: ClassKey,
        is_middleware: bool,
    },
}

impl Cell {
    pub(super) fn global(namespace: NamespaceId, path: Name) -> Self {
        Self { home: Home::Module(namespace), path }
    }

    pub(super) fn foreign(path: Name) -> Self {
        Self { home: Home::Library, path }
    }

    /// The same cell, once it is known to be shared.
    pub(super) fn settled(self) -> Self {
        match self.home {
            Home::Instance { class: (namespace, _), .. } => Self::global(namespace, self.path),
            _ => self,
        }
    }

    pub(super) fn member(self, key: Name) -> Self {
        Self { path: name(&format!("{}.{key}", self.path)), ..self }
    }
}

impl Taint {
    pub(super) fn derived(self) -> Self {
        Self { form: Form::Derived, ..self }
    }

    pub(super) fn failed(self, is_failed: bool) -> Self {
        Self { is_failed, ..self }
    }

    pub(super) fn either(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        let (Some(left), Some(right)) = (left, right) else { return left.or(right) };
        let rank = |taint: Self| (taint.source, taint.form);
        let stronger = if rank(right) > rank(left) { right } else { left };
        Some(stronger.failed(left.is_failed || right.is_failed))
    }

    pub(super) fn among(values: &[Value]) -> Option<Self> {
        values.iter().map(|value| value.taint).fold(None, Self::either)
    }
}

impl Value {
    pub(super) fn of(thing: Thing) -> Self {
        Self { thing, ..Self::default() }
    }

    pub(super) fn new(truth: Option<bool>, taint: Option<Taint>) -> Self {
        Self { truth, taint, ..Self::default() }
    }

    /// The answer to a question about values with this taint.
    pub(super) fn verdict(truth: Option<bool>, taint: Option<Taint>) -> Self {
        Self::new(truth, taint.map(Taint::derived))
    }

    pub(super) fn negated(self) -> Self {
        Self::verdict(self.truth.map(|truth| !truth), self.taint)
    }

    pub(super) fn is_absent(self) -> bool {
        self.truth == Some(false)
    }

    pub(super) fn is_secret(self) -> bool {
        self.taint.is_some_and(|taint| taint.form == Form::Secret)
    }

    pub(super) fn text(self) -> Option<Name> {
        match self.thing {
            Thing::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A part of the value. Any part of what is absent is absent.
    pub(super) fn part(self) -> Self {
        let truth = self.truth.filter(|truth| self.taint.is_some() && (!truth || self.is_secret()));
        Self::new(truth, self.taint)
    }

    pub(super) fn join(self, other: Self) -> Self {
        let thing = match (self.thing, other.thing) {
            (Thing::Text(own), Thing::Text(text)) if own != text => Thing::Unknown,
            (Thing::Unknown | Thing::Text(_), thing) => thing,
            (thing, _) => thing,
        };
        Self {
            thing,
            truth: self.truth.filter(|_| self.truth == other.truth),
            taint: Taint::either(self.taint, other.taint),
            cell: self.cell.or(other.cell),
        }
    }
}
