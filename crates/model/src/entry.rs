use serde::{Deserialize, Serialize};
use serde_json::Value;

crate::word_enum! {
    /// The kinds of handler through which a client's input enters a server.
    EntryKind {
        Tool = "tool",
        Resource = "resource",
        Prompt = "prompt",
    }
}

/// What an entry point says about itself, in the source or in a live list. An untrusted claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub kind: EntryKind,
    pub name: String,
    pub description: String,
    /// A JSON Schema. From source it holds only what could be recovered, and may be null.
    pub input_schema: Value,
    /// `readOnlyHint`, when stated.
    pub read_only: Option<bool>,
    /// `openWorldHint`, when stated.
    pub open_world: Option<bool>,
    /// A resource's URI or URI template.
    pub uri: Option<String>,
}

impl Declaration {
    /// A declaration that states nothing but its name.
    pub fn new(kind: EntryKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            description: String::new(),
            input_schema: Value::Null,
            read_only: None,
            open_world: None,
            uri: None,
        }
    }
}
