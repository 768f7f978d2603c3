//! How far the calls to one entry point got, and which of its parameters had their probes.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// Whether a call got past validation and any sign-in.
    pub reach: Result<(), Unreached>,
    /// By name. Empty unless it was reached.
    pub parameters: BTreeMap<String, Result<(), Unprobed>>,
}

impl Default for Coverage {
    fn default() -> Self {
        Self { reach: Err(Unreached::Uncalled), parameters: BTreeMap::new() }
    }
}

/// A text is the start of the server's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreached {
    Uncalled,
    Unanswered,
    Invalid(String),
    SignIn(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unprobed {
    /// The run ended first.
    Stopped,
    /// The server crashed or hung too often.
    Unanswered,
    /// No call that holds the parameter got past validation.
    Rejected,
    /// No request left for any of the decoys' hosts.
    HostsRefused,
    /// It lies too deep in the schema, or behind too many others.
    OverLimit,
}

/// What the probing of an entry point came to.
pub(crate) struct Probing {
    pub(crate) parameters: BTreeMap<String, Result<(), Unprobed>>,
    /// Whether a parameter turned up in a program, a path or a request.
    pub(crate) saw_input: bool,
}
