//! What the source analysis finds.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Capability, Declaration, Finding, Gap, Location};
use mcpgate_secrets::Redactor;
use serde::{Deserialize, Serialize};

use crate::{Flow, Sources, Unread};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Analysis {
    /// Whether the source shows a server, even one that cannot be read.
    pub uses_sdk: bool,
    /// The file that creates the server.
    pub entry_file: Option<String>,
    pub entries: Vec<Entry>,
    /// What the server tells the model when a client connects.
    pub instructions: Option<String>,
    /// What runs before any handler does.
    pub startup: BTreeMap<Capability, Location>,
    pub variables: Vec<Variable>,
    /// Findings that are tied to no flow, such as keyword and regex hits.
    pub findings: Vec<Finding>,
    /// Advisories, and internal errors.
    pub gaps: Vec<Gap>,
    /// Code that the server runs at start-up and that could not be read. It may register entry
    /// points that `entries` lacks.
    pub unread: Vec<Unread>,
    /// Whether packages that were not found, or not read, might tell more.
    pub lacks_packages: bool,
    /// Of the analysed files' paths and bytes.
    pub digest: String,
    /// Knows the secrets that the source holds.
    pub secrets: Redactor,
    pub sources: Sources,
}

/// A tool, resource or prompt handler. The name is empty when the source does not tell it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub declaration: Declaration,
    /// The registration.
    pub location: Location,
    pub reachable: BTreeMap<Capability, Location>,
    pub flows: Vec<Flow>,
    /// Flows that a sound guard clears.
    pub guarded: Vec<Flow>,
    /// Strings that the handler compares its parameters with.
    pub constants: Vec<String>,
    /// The packages that its input enters, and of which nothing is known.
    pub unknown_libraries: BTreeSet<String>,
    /// Code that the handler is or runs, and that could not be read. Empty when all was.
    pub unread: Vec<Unread>,
    /// Whether the source shows all the text that the model will see: the description, and that of
    /// each parameter. True when it shows that there is none.
    pub is_text_read: bool,
}

impl Entry {
    /// Adds what a second handler of the same name can do.
    pub(crate) fn absorb(&mut self, twin: Self) {
        self.unread.extend(twin.unread);
        self.unread.sort();
        self.unread.dedup();
        self.unknown_libraries.extend(twin.unknown_libraries);
        self.is_text_read &= twin.is_text_read;
        for (capability, location) in twin.reachable {
            self.reachable.entry(capability).or_insert(location);
        }
        for (own, more) in [(&mut self.flows, twin.flows), (&mut self.guarded, twin.guarded)] {
            for flow in more {
                if !own.iter().any(|own| own.is_same(&flow)) {
                    own.push(flow);
                }
            }
        }
    }
}

/// An environment variable that the source reads by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub default: Option<String>,
    /// Best effort: read by subscript, or its absence leads to a throw or an exit.
    pub required: bool,
}
