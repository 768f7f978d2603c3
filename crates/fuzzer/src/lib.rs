//! Plans calls and judges what was observed. Knows no formats.
//!
//! A run finds valid calls (`reach`) and the replies that they need (`upstream`), watches where each parameter goes (`trace`), changes one
//! parameter at a time (`attack`), judges what the server did of its own accord (`behaviour`), and
//! repeats whatever worked in a fresh jail (`confirm`), checking whose doing it is (`attribution`).
//! Proven powers are then joined into attacks on the decoys (`chain`). Budgets are counted in calls.
//! `copies` finds recipients that nobody was told of, and `activity` lists where data goes.
//! A `sequence` of calls that someone else wrote is probed with the same parts.
//!
//! Beside that, `shown_text` gathers what the model would read, and `auth` finds out who may call.

mod account;
pub mod activity;
mod attack;
mod attribution;
pub mod auth;
mod behaviour;
mod canaries;
mod chain;
mod confirm;
mod copies;
mod coverage;
mod credentials;
mod defusal;
mod events;
mod exercise;
#[cfg(test)]
mod fake;
mod fuzz_order;
mod fuzz_run;
mod heuristics;
mod home;
pub mod hosts;
pub mod install_scripts;
mod lane;
mod memory;
mod missed;
mod oracle;
mod outgoing;
mod probes;
mod reach;
mod rehearse;
pub mod replay;
mod replies;
mod rerun;
mod rug_pull;
pub mod run;
mod runner;
mod secrets;
mod sequence;
pub mod shown_text;
mod sighting;
mod signs;
mod split;
mod stored;
mod structure;
mod subject;
#[cfg(test)]
mod tests;
mod trace;
mod undeclared;
mod upstream;
mod values;

use std::collections::BTreeSet;
use std::time::Instant;

use mcpgate_core_analysis::Sources;
use mcpgate_model::{
    Call, Capability, Declaration, Event, Flaw, Gap, Phase, Proof, Trial, ValidCall,
};
use serde_json::Value;

pub use account::parameter_count;
pub use confirm::{Replayed, replay};
pub use coverage::{Coverage, Unprobed, Unreached};
pub use events::effect;
pub use fuzz_run::fuzz;
pub use heuristics::{is_creating, is_disruptive, plausible_arguments, sends};
pub use memory::Memory;
pub use rehearse::rehearse;
pub use sequence::{Unfit, admit, probe_sequence};
pub use structure::has_own_condition;
pub use subject::{Outcome, Subject};
pub use upstream::{Expects, replies_for_start};

pub struct Plan {
    pub entries: Vec<Entry>,
    /// Capabilities whose use while starting would be a finding, and so has to be confirmed.
    pub unexpected_at_start: BTreeSet<Capability>,
    /// When probing stops. What was found by then is still confirmed.
    pub deadline: Instant,
    /// How many jails may be at work at a time.
    pub jails: usize,
    /// What the user has been told or has set, beside the entries' own text: the README, the
    /// server's instructions, its arguments and its variables.
    pub disclosure: String,
}

/// An entry point, with what the source says about it.
#[derive(Clone)]
pub struct Entry {
    pub declaration: Declaration,
    /// Parameters that flow to a sink, guarded or not.
    pub flows: BTreeSet<(String, Flaw)>,
    /// Those of the flows that a run may lower.
    pub lowerable: BTreeSet<(String, Flaw)>,
    /// Flows that go on in a later call, each with the name of that call's tool.
    pub stored: Vec<(String, Flaw, String)>,
    /// Takes an endpoint's method and path.
    pub expects: Expects,
    /// The server's source.
    pub sources: Sources,
    /// What its source can reach or, with no source, what it declares.
    pub capabilities: BTreeSet<Capability>,
    /// Capabilities whose use would be a finding, and so has to be confirmed.
    pub unexpected: BTreeSet<Capability>,
    /// Strings that the handler compares its parameters with.
    pub constants: Vec<String>,
    /// Arguments from the user, which override generated ones.
    pub seed: Option<Value>,
}

#[derive(Default)]
pub struct Results {
    /// In the order of the plan's entries.
    pub entries: Vec<Exercise>,
    /// What the server did before any call.
    pub startup: BTreeSet<Capability>,
    pub startup_events: Vec<Event>,
    /// What it did after the last call, while idle and as it shut down.
    pub late_events: Vec<(Phase, Event)>,
    /// A sample of the requests to each host, probes' too, each with the entry that was being called.
    pub requests: Vec<(Option<String>, Event)>,
    /// The secret values that the server was given.
    pub credentials: Vec<String>,
    /// The installed packages' files that it opened, at any time.
    pub loaded: BTreeSet<String>,
    pub proven: Vec<Proven>,
    /// What came of joining the proven powers into attacks.
    pub trials: Vec<Trial>,
    pub gaps: Vec<Gap>,
}

/// What calling one entry point showed, short of a proof.
#[derive(Clone, Default)]
pub struct Exercise {
    pub coverage: Coverage,
    pub completed: bool,
    /// The reply to the call that got furthest, if that was no success.
    pub stopped_at: Option<String>,
    pub valid_calls: Vec<ValidCall>,
    /// Every valid call with all that it did, of which a report has only a selection.
    pub traces: Vec<(Call, Vec<Event>)>,
    pub observed: BTreeSet<Capability>,
    /// Parameters whose hostile values were seen to arrive at the sink quoted or stripped.
    pub defused: BTreeSet<(String, Flaw)>,
}

#[derive(Clone)]
pub struct Proven {
    /// An index into the plan's entries. `None` when starting the server was enough.
    pub entry: Option<usize>,
    pub claim: Claim,
    pub proof: Proof,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Steers {
        parameter: String,
        flaw: Flaw,
        /// Whether the direct way was refused, so that something was meant to confine it.
        evaded: bool,
        /// For a path, the folder in which a bare word was taken as a file.
        resolves_in: Option<String>,
        /// What the proof shows beyond the steering itself.
        harm: Option<Harm>,
    },
    SendsSecret {
        secret: String,
    },
    ReturnsSecret {
        secret: String,
    },
    /// A copy of the caller's content goes to an address or a domain that nobody was told of.
    Copies {
        recipient: String,
    },
    /// It writes a file from which a shell runs commands, or which grants a login.
    Persists {
        path: String,
    },
    Uses {
        capability: Capability,
    },
    /// It changes the workspace despite `readOnlyHint`.
    Writes {
        path: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Overwrites,
    ReturnsSecret,
    SendsSecret,
    ReturnsInternalReply,
    SendsCredential,
    /// In spite of a promise only to read.
    ChangesData,
}

/// Whether two paths into the arguments can mean the same value: `files` covers `files[]`, and
/// `target` covers `target.name`.
pub fn same_parameter(left: &str, right: &str) -> bool {
    fn parts(path: &str) -> impl Iterator<Item = &str> {
        path.split(['.', '[', ']']).filter(|part| !part.is_empty())
    }
    parts(left).zip(parts(right)).all(|(left, right)| left == right || left == "*" || right == "*")
}
