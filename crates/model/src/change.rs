use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::Capability;

/// What an audit with `--base` compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The revision as it was given, or the earlier release as a target.
    pub base: String,
    /// The commit that the work tree was compared with. Empty for a release.
    pub commit: String,
    /// The keys of the servers that the change does not touch. They were not audited.
    pub untouched: Vec<String>,
    /// The keys of the servers that only the base has.
    pub removed: Vec<String>,
    /// Edits to the gate's own files. The audit obeyed the base's config and rules.
    pub gate_edits: Vec<GateEdit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GateEdit {
    /// From the repository's root.
    pub path: String,
    /// The changed lines, each starting with `-` or `+`.
    pub diff: String,
}

crate::word_enum! {
    Difference {
        Added = "added",
        Removed = "removed",
        Changed = "changed",
    }
}

/// How one tool differs from the base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolChange {
    pub tool: String,
    pub difference: Difference,
    /// Null for an added tool, and when the description is as it was.
    pub description_before: Option<String>,
    /// Null for a removed tool, and when the description is as it was.
    pub description_after: Option<String>,
    /// Reachable or observed now, and neither before.
    pub capabilities_gained: BTreeSet<Capability>,
    pub capabilities_lost: BTreeSet<Capability>,
    pub parameters_gained: BTreeSet<String>,
    pub parameters_lost: BTreeSet<String>,
}
