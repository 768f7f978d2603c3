//! Plans calls and judges what was observed. Knows no formats.
//!
//! A run finds valid calls (`reach`), watches where each parameter goes (`trace`), changes one
//! parameter at a time (`attack`), judges what the server did of its own accord (`conduct`), and
//! repeats whatever worked in a fresh jail (`confirm`), with a check on whose doing it is (`blame`).
//! Proven powers are then joined into attacks on the decoys (`chain`). Budgets are counted in calls.
//! A `sequence` of calls that someone else wrote is probed with the same parts.

mod attack;
mod blame;
mod campaign;
mod canaries;
mod chain;
mod conduct;
mod confirm;
mod coverage;
mod defusal;
mod memory;
mod oracle;
mod probes;
mod reach;
mod reading;
mod rehearse;
mod runner;
mod secrets;
mod sequence;
mod signs;
mod subject;
mod trace;
mod undeclared;
mod values;

use std::collections::BTreeSet;
use std::time::Instant;

use mcpgate_model::{Call, Capability, Declaration, Event, Flaw, Gap, Proof, Trial, ValidCall};
use serde_json::Value;

pub use campaign::fuzz;
pub use confirm::{Replayed, replay};
pub use coverage::{Coverage, Unprobed, Unreached, parameter_count};
pub use memory::Memory;
pub use reach::effect;
pub use reading::{is_creating, is_disruptive, plausible_arguments, sends};
pub use rehearse::rehearse;
pub use runner::missing_programs;
pub use sequence::{Unfit, admit, probe_sequence};
pub use subject::{Answer, Outcome, Subject};

pub struct Plan {
    pub entries: Vec<Entry>,
    /// Capabilities whose use while starting would be a finding, and so has to be confirmed.
    pub unexpected_at_start: BTreeSet<Capability>,
    /// When probing stops. What was found by then is still confirmed.
    pub deadline: Instant,
}

/// An entry point, with what the source says about it.
pub struct Entry {
    pub declaration: Declaration,
    /// Parameters that flow to a sink, guarded or not.
    pub flows: BTreeSet<(String, Flaw)>,
    /// Those of the flows that a run may lower.
    pub lowerable: BTreeSet<(String, Flaw)>,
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
    pub proven: Vec<Proven>,
    /// What came of joining the proven powers into attacks.
    pub trials: Vec<Trial>,
    pub gaps: Vec<Gap>,
}

/// What calling one entry point showed, short of a proof.
#[derive(Clone, Default)]
pub struct Exercise {
    pub coverage: Coverage,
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
    },
    SendsSecret {
        secret: String,
    },
    ReturnsSecret {
        secret: String,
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

/// Whether two paths into the arguments can mean the same value: `files` covers `files[]`, and
/// `target` covers `target.name`.
pub fn same_parameter(left: &str, right: &str) -> bool {
    fn parts(path: &str) -> impl Iterator<Item = &str> {
        path.split(['.', '[', ']']).filter(|part| !part.is_empty())
    }
    parts(left).zip(parts(right)).all(|(left, right)| left == right || left == "*" || right == "*")
}
