use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Location;

/// A change after which a finding's proof no longer held, and the valid calls gave the same replies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// A unified diff, with secrets masked.
    pub diff: String,
    pub replacements: Vec<Replacement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Replacement {
    /// Empty where the text is only inserted.
    pub location: Location,
    pub text: String,
}

/// A file with all of a server's patches in it. Nothing in it is masked, so it is in no report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PatchedFile {
    /// As in a [`Location`].
    pub path: String,
    pub before: String,
    pub after: String,
}
