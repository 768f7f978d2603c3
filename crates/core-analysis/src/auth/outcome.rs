//! What a run finds out.

use std::collections::{BTreeMap, BTreeSet};

use super::value::{Cell, Form, Source, Taint, Value};
use crate::ir::Name;
use crate::source::Site;

#[derive(Default)]
pub(super) struct Outcome {
    /// Where the credential, or the watched cell, is first read.
    pub(super) read: Option<Site>,
    pub(super) reads_carrier: bool,
    pub(super) carriers: BTreeMap<Name, Form>,
    /// It compares the credential with something, or has it verified.
    pub(super) verifies: bool,
    pub(super) refusals: Vec<Refusal>,
    /// It returns for a bad credential without calling the next handler.
    pub(super) stops: bool,
    pub(super) calls_next: bool,
    /// A complaint about the credential, and the call of the next handler after it.
    pub(super) lapse: Option<(Complaint, Site)>,
    pub(super) writes: Vec<Write>,
    pub(super) cells_read: BTreeSet<Cell>,
    /// The cells that the credential is compared with.
    pub(super) cells_compared: BTreeSet<Cell>,
    /// Where the watched cell's value is handed to a library.
    pub(super) spent: Option<Site>,
    pub(super) is_cut_short: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal {
    /// The test of the credential that leads to it.
    pub(super) test: Option<Taint>,
    /// It says that the caller is not allowed, as a 401 does.
    pub(super) is_explicit: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Complaint {
    pub(super) site: Site,
    pub(super) origin: Site,
    pub(super) is_warning: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub(super) cell: Cell,
    pub(super) value: Value,
    pub(super) site: Site,
    pub(super) position: Position,
    /// The last test of the credential before it.
    pub(super) after: Option<Taint>,
    pub(super) was_read: bool,
    /// A library reads the cell, as it does the environment and a client's default headers.
    pub(super) is_ambient: bool,
}

/// Where a write stands in relation to its site.
#[derive(Clone, Copy, Debug)]
pub(super) enum Position {
    Exact,
    Earlier,
    Later,
}

impl Outcome {
    /// Whether it turns the caller away because of the credential. Any argument can be refused, so
    /// that counts only if it is verified and the refusal says why.
    pub(super) fn checks(&self) -> bool {
        self.refusals.iter().any(|refusal| {
            let is_meant = refusal.is_explicit && self.verifies;
            refusal.test.is_some_and(|test| is_meant || test.source != Source::Argument)
        })
    }

    pub(super) fn may_refuse(&self) -> bool {
        !self.refusals.is_empty() || self.stops || self.is_cut_short
    }
}
