//! What an audit could not do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::GapCode;

/// Something that the audit could not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    /// A stable word in kebab case, such as `start-failed`.
    #[schemars(with = "String")]
    pub code: GapCode,
    /// The cause and a remedy. May have several lines, and may quote the server.
    pub message: String,
    pub tool: Option<String>,
    /// Whether the gap makes the audit incomplete.
    pub blocking: bool,
    /// What it is about, for a later stage that has to tell it from others of its code.
    #[serde(skip)]
    pub subject: Option<Box<str>>,
}

impl Gap {
    pub fn new(code: GapCode, message: impl Into<String>) -> Self {
        Self { blocking: code.blocks(), code, message: message.into(), tool: None, subject: None }
    }

    /// For where the circumstances decide it, and not the code.
    pub fn blocking_if(self, blocking: bool) -> Self {
        Self { blocking, ..self }
    }

    pub fn on(self, tool: &str) -> Self {
        Self { tool: Some(tool.to_owned()), ..self }
    }
}
