//! One request to a server.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::entry::EntryKind;

/// One request to an entry point.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub kind: EntryKind,
    /// A tool's or a prompt's name, or a resource's URI template.
    pub name: String,
    /// For a resource, the values of the template's variables.
    pub arguments: Value,
}
