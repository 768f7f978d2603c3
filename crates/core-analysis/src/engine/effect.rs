//! What a run finds out, in a form that a summary can keep and give out again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mcpgate_model::{Capability, Flaw};
use rustc_hash::{FxHashMap, FxHashSet};

use super::position::decisive;
use super::unread::Hidden;
use super::value::FunctionKey;
use crate::ir::Name;
use crate::rules::model::Sink;
use crate::source::{FileId, Site};
use crate::{Guard, Position, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    Uses(Capability, Site),
    /// A parameter is compared with a string.
    Compares(Name, Name),
    /// A parameter's host is looked up.
    Resolves(Name),
    /// Some branch is taken only if a parameter names the right host or folder.
    Confines(Name),
    /// A client is given a hook that sees each address before it connects.
    VetsAddresses,
    /// The client or request that is made here is later given a credential of the operator's.
    SendsCredential(Site),
    /// Input, or the server, is given to a library that has no model, and that this file imports by this name.
    Enters(FileId, Name),
    /// A command of this shape is run.
    Runs(Name),
    Meets(Hidden),
    /// A dispatcher looks at the name of the entry point that is called.
    ReadsName,
}

/// Input that has arrived at a sink.
#[derive(Clone, Debug)]
pub(super) struct Hit<'a> {
    pub(super) flaw: Flaw,
    pub(super) parameter: Name,
    /// In the server's own code.
    pub(super) site: Site,
    /// The sink itself, when `site` calls into a dependency.
    pub(super) inner: Option<Site>,
    pub(super) callee: Name,
    /// Where the object was made whose method the sink is.
    pub(super) client: Option<Site>,
    /// The request is made with a credential of the operator's.
    pub(super) is_signed: bool,
    pub(super) basis: Basis<'a>,
    pub(super) guard: Guard,
    pub(super) check: Option<Site>,
    pub(super) spliced: bool,
    pub(super) position: Position,
    /// Its start is checked, which may be all that this sink needs.
    pub(super) is_limited: bool,
    /// The calls that lead to it, outermost first.
    pub(super) calls: Option<Arc<Hop>>,
}

/// Why a call is taken for a sink.
#[derive(Clone, Copy, Debug)]
pub(super) enum Basis<'a> {
    Row(&'a Sink),
    /// The row applies only if the parameter is named by one of its words.
    Wording(&'a Sink),
    /// By what the text reads as.
    Shape,
    /// Likewise, though the call only encodes the text, which is then sent or not.
    Encoded,
    /// The text goes into a script of this name, which is then run or not.
    Script(Name),
}

#[derive(Debug)]
pub(super) struct Hop {
    pub(super) site: Site,
    pub(super) function: FunctionKey,
    pub(super) next: Option<Arc<Hop>>,
}

#[derive(Default)]
pub(super) struct Findings<'a> {
    pub(super) hits: Vec<Hit<'a>>,
    pub(super) effects: Vec<Effect>,
    pub(super) variables: BTreeMap<Name, (Variable, FileId)>,
    pub(super) instructions: Vec<(String, FileId)>,
}

/// How much had been found at some time.
#[derive(Clone, Copy, Default)]
pub(super) struct Bookmark {
    pub(super) hits: usize,
    pub(super) effects: usize,
}

impl<'a> Hit<'a> {
    pub(super) fn subject(&self) -> (Flaw, Name) {
        (self.flaw, self.parameter)
    }

    pub(super) fn is_guessed(&self) -> bool {
        matches!(self.basis, Basis::Shape | Basis::Encoded)
    }

    pub(super) fn row(&self) -> Option<&'a Sink> {
        self.basis.row()
    }
}

impl<'a> Basis<'a> {
    pub(super) fn row(self) -> Option<&'a Sink> {
        match self {
            Self::Row(row) | Self::Wording(row) => Some(row),
            Self::Shape | Self::Encoded | Self::Script(_) => None,
        }
    }
}

impl Effect {
    pub(super) fn renamed(self, rename: impl Fn(Name) -> Name) -> Self {
        match self {
            Self::Compares(parameter, text) => Self::Compares(rename(parameter), text),
            Self::Resolves(parameter) => Self::Resolves(rename(parameter)),
            Self::Confines(parameter) => Self::Confines(rename(parameter)),
            other => other,
        }
    }
}

impl Findings<'_> {
    pub(super) fn bookmark(&self) -> Bookmark {
        Bookmark { hits: self.hits.len(), effects: self.effects.len() }
    }

    pub(super) fn note(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn has(&self, effect: Effect) -> bool {
        self.effects.contains(&effect)
    }

    pub(super) fn uses(&self) -> impl Iterator<Item = (Capability, Site)> {
        self.uses_since(Bookmark::default())
    }

    pub(super) fn uses_since(&self, since: Bookmark) -> impl Iterator<Item = (Capability, Site)> {
        self.effects[since.effects..].iter().filter_map(|effect| match *effect {
            Effect::Uses(capability, site) => Some((capability, site)),
            _ => None,
        })
    }

    pub(super) fn comparisons(&self) -> impl Iterator<Item = (Name, Name)> {
        self.effects.iter().filter_map(|effect| match *effect {
            Effect::Compares(parameter, text) => Some((parameter, text)),
            _ => None,
        })
    }

    pub(super) fn hidden(&self) -> impl Iterator<Item = Hidden> {
        self.effects.iter().filter_map(|effect| match *effect {
            Effect::Meets(why) => Some(why),
            _ => None,
        })
    }

    pub(super) fn libraries(&self) -> BTreeSet<(FileId, Name)> {
        let entered = self.effects.iter().filter_map(|effect| match *effect {
            Effect::Enters(file, specifier) => Some((file, specifier)),
            _ => None,
        });
        entered.collect()
    }

    pub(super) fn forget_uses(&mut self, since: Bookmark) {
        let later = self.effects.split_off(since.effects.min(self.effects.len()));
        self.effects.extend(later.into_iter().filter(|it| !matches!(it, Effect::Uses(..))));
    }

    /// False if no budget was spent since then.
    pub(super) fn forget_overrun(&mut self, since: Bookmark) -> bool {
        let is_overrun = |it: &mut Effect| matches!(it, Effect::Meets(Hidden::Long(_)));
        self.effects.extract_if(since.effects.., is_overrun).count() > 0
    }

    /// Keeps the first use of each capability, and the least guarded way to each sink.
    pub(super) fn condense(&mut self, since: Bookmark) {
        let (mut seen, later) = (FxHashSet::default(), self.effects.split_off(since.effects));
        self.effects.extend(later.into_iter().filter(|effect| match *effect {
            Effect::Uses(capability, _) => seen.insert(Effect::Uses(capability, Site::default())),
            other => seen.insert(other),
        }));
        let mut places = FxHashMap::default();
        for hit in self.hits.split_off(since.hits) {
            let key = (hit.flaw, hit.parameter, hit.site, std::mem::discriminant(&hit.basis));
            let at = *places.entry(key).or_insert(self.hits.len());
            match self.hits.get_mut(at) {
                None => self.hits.push(hit),
                Some(own) if hit.guard < own.guard => *own = hit,
                Some(own) if hit.guard == own.guard => {
                    own.position = decisive(hit.flaw, own.position, hit.position);
                    own.is_signed |= hit.is_signed;
                }
                Some(_) => {}
            }
        }
    }
}
