//! What the user says about each tool.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Capability, Tool};
use serde::{Deserialize, Serialize};

use crate::config::ToolConfig;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ToolPolicy {
    /// For the server, and for each tool that has no list of its own.
    pub(crate) allow: Option<BTreeSet<Capability>>,
    pub(crate) by_name: BTreeMap<String, ToolConfig>,
    /// The names that come from a shared config, and so may be another server's.
    pub(crate) shared: BTreeSet<String>,
    /// With `--base`, the tools as the base describes them.
    pub(crate) earlier: Vec<Tool>,
}

impl ToolPolicy {
    /// A tool's own allow-list replaces the server's.
    pub(crate) fn allowed(&self, tool: &str) -> Option<&BTreeSet<Capability>> {
        self.by_name.get(tool).and_then(|tool| tool.allow.as_ref()).or(self.allow.as_ref())
    }

    pub(crate) fn skips(&self, tool: &str) -> bool {
        self.by_name.get(tool).is_some_and(|tool| tool.skip)
    }
}
