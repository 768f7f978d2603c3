use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one kind of caller gets from an HTTP server: a row of the matrix of personas by tools.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Persona {
    pub name: String,
    /// The names of the headers that it sends. Their values never reach a report.
    pub headers: Vec<String>,
    /// The tools that the server lists to it.
    pub listed: BTreeSet<String>,
    /// The tools that ran for it.
    pub callable: BTreeSet<String>,
    /// The tools of which the audit could not tell whether they run for it.
    pub undecided: BTreeSet<String>,
}
