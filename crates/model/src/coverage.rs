use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::entry::EntryKind;

/// What the audit did with one tool, resource or prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub kind: EntryKind,
    /// Empty for a handler whose name the source does not tell.
    pub name: String,
    /// Whether its handler was analysed, with all of the server's code that it runs.
    pub read: bool,
    /// Whether its descriptions were judged. True too when a running server did not list it, and so
    /// shows none.
    pub text_judged: bool,
    /// Whether a call got past validation and any sign-in.
    pub called: bool,
    /// Whether it was called, and each parameter had the probes that apply to it.
    pub probed: bool,
    /// Whether the config skips it.
    pub skipped: bool,
    /// By parameter, whether it was probed. Empty unless it was called.
    pub parameters: BTreeMap<String, bool>,
}

impl Coverage {
    /// Whether a flaw in its code had a chance to be found, or the user chose to go without.
    pub fn is_code_checked(&self) -> bool {
        self.read || self.probed || self.skipped
    }

    pub fn is_text_checked(&self) -> bool {
        self.text_judged || self.skipped
    }
}
