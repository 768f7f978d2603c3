use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::word_enum! {
    /// One kind of power that a tool can have.
    Capability {
        CommandExec = "command_exec",
        CodeEval = "code_eval",
        FileRead = "file_read",
        FileWrite = "file_write",
        NetworkOutbound = "network_outbound",
        NetworkInbound = "network_inbound",
        EnvAccess = "env_access",
        Database = "database",
    }
}

/// The three views of a tool's power that an audit compares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capabilities {
    /// Stated by the name, description, annotations or the project's allow-list.
    pub declared: BTreeSet<Capability>,
    /// Found in the source.
    pub reachable: BTreeSet<Capability>,
    /// Seen at run time.
    pub observed: BTreeSet<Capability>,
}
