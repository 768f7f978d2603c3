//! What a run finds out.

use std::collections::{BTreeMap, BTreeSet};

use super::cell::Cell;
use super::credential::{Callers, Credential, Form, Source};
use crate::ir::Name;
use crate::source::Site;

#[derive(Default)]
pub(crate) struct Outcome {
    /// Where the credential, or the watched cell, is first read.
    pub(crate) read: Option<Credential>,
    pub(crate) reads_carrier: bool,
    pub(crate) carriers: BTreeMap<Name, Form>,
    /// It compares the credential with something, or has it verified.
    pub(crate) verifies: bool,
    pub(crate) refusals: Vec<Refusal>,
    /// Those for whose bad credential it returns without calling the next handler.
    pub(super) stops: Callers,
    pub(crate) calls_next: bool,
    /// Each complaint about the credential, with a call of the next handler after it.
    pub(crate) lapses: Vec<(Complaint, Site)>,
    pub(crate) writes: Vec<Write>,
    /// The cells that the credential is compared with.
    pub(crate) cells_compared: BTreeSet<Cell>,
    /// Where the watched cell's value is handed to a library.
    pub(crate) spent: Option<Site>,
    pub(crate) is_cut_short: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub(crate) callers: Callers,
    /// The test of the credential that leads to it, and for whom.
    pub(super) cause: Option<(Callers, Credential)>,
    /// It says that the caller is not allowed, as a 401 does.
    pub(crate) is_explicit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Complaint {
    pub(crate) callers: Callers,
    pub(crate) site: Site,
    pub(crate) origin: Site,
    pub(crate) is_warning: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Write {
    pub(crate) callers: Callers,
    pub(crate) cell: Cell,
    pub(crate) site: Site,
    pub(crate) credential: Option<Credential>,
    /// Of a constant.
    pub(crate) truth: Option<bool>,
    /// The last test of the credential before it.
    pub(crate) after: Option<Credential>,
    pub(crate) was_read: bool,
    /// A library reads the cell, as it does the environment and a client's default headers.
    pub(crate) is_ambient: bool,
}

impl Outcome {
    /// Whether it turns one of these away because of the credential. Any argument can be refused,
    /// so that counts only if it is verified and the refusal says why.
    pub(crate) fn checks(&self, callers: Callers) -> bool {
        self.refusals.iter().any(|refusal| {
            let is_meant = refusal.is_explicit && self.verifies;
            refusal.cause.is_some_and(|(own, credential)| {
                own & callers != 0 && (is_meant || credential.source != Source::Argument)
            })
        })
    }

    pub(crate) fn may_refuse(&self, callers: Callers) -> bool {
        let refused = self.refusals.iter().fold(self.stops, |all, own| all | own.callers);
        refused & callers != 0 || self.is_cut_short
    }
}
