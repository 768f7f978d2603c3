//! What the optional model review adds to a report. None of it counts towards a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Gap;

/// A model's part in one server's audit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// The name that was given with `--model`.
    pub model: String,
    /// Retries included.
    pub requests: u32,
    /// Null when no answer with call sequences came.
    pub sequences: Option<Proposals>,
    /// Model-written and unchecked.
    pub remedies: Vec<FittedRemedy>,
    /// Model-written and unchecked.
    pub summary: Option<String>,
    /// What the review could not do. These never block.
    pub gaps: Vec<Gap>,
}

/// What became of the call sequences that the model proposed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Proposals {
    pub proposed: usize,
    /// Those that were malformed, repeated or not allowed, and so were not run.
    pub dropped: usize,
    /// Those that proved something new. Each is in the proof of its finding.
    pub confirmed: usize,
}

/// A rule's remedy, as the model fitted it to the code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FittedRemedy {
    /// The finding's id.
    pub finding: String,
    pub text: String,
}
