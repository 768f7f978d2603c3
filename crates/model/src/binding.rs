//! What an attestation records of the audit behind it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::Capability;
use crate::severity::Severity;

/// The terms on which a server was audited. A report that is judged anew keeps them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// The threshold that the scan applied.
    pub fail_on: String,
    /// The digest of the embedded rules and the user's rule files.
    pub rules: String,
    /// The server's allow-list, if the config has one.
    pub allow: Option<BTreeSet<Capability>>,
    /// The tools that have allow-lists of their own.
    pub allow_by_tool: BTreeMap<String, BTreeSet<Capability>>,
}

/// What was audited, how strictly, and with which exceptions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Binding {
    pub mcpgate_version: String,
    /// The package, with its version. A folder's name says nothing on another machine.
    pub package: Option<String>,
    /// The digest of the server's files.
    pub code: String,
    /// The digest of the whole tool list.
    pub tool_list: String,
    /// Each listed tool's name and digest.
    pub tools: BTreeMap<String, String>,
    pub score: u8,
    #[serde(flatten)]
    pub terms: Terms,
    pub accepted: Vec<AcceptedFinding>,
    /// The tools that the config kept from being called.
    pub skipped: BTreeSet<String>,
    /// The other tools whose handlers no call reached.
    pub unreached: BTreeSet<String>,
    /// The codes of the gaps, none of which is blocking.
    pub gaps: BTreeSet<String>,
}

/// Leaves out the reason and the place, since a document is public and the flaw is still there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AcceptedFinding {
    pub id: String,
    pub rule: String,
    pub severity: Severity,
    pub expires: Option<String>,
}

/// The key of the digest of a server's files in its `digests`.
pub const FILES_DIGEST: &str = "files";

/// The digest that marks a server of a report as a config's entry.
pub const ENTRY_DIGEST: &str = "entry";
