//! What a server makes use of, and the least privilege that is derived from it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::Capability;
use crate::entry::EntryKind;

crate::word_enum! {
    /// What runs a server's code.
    #[derive(Default)]
    Runtime {
        Python = "python",
        Node = "node",
        Go = "go",
        Rust = "rust",
        #[default]
        Other = "other",
    }
}

/// What a server made use of while it started and on valid calls. No probe adds to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub runtime: Runtime,
    /// The release that was installed. Null for a folder.
    pub package: Option<String>,
    pub start: Start,
    pub needs: Vec<Needs>,
}

/// How to start a server. `{project}` stands for its files, and `{workspace}` for the user's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    /// Empty when the server was not run.
    pub command: Vec<String>,
    pub folder: String,
    /// Only the variables that name a place in the project or in the workspace.
    pub places: BTreeMap<String, String>,
    /// The port of an HTTP server.
    pub port: Option<u16>,
    /// Whether an HTTP server listens on loopback alone.
    pub is_on_loopback: bool,
}

/// What one entry point needs, or the start. A place is an absolute path, or starts with
/// `{project}`, `{workspace}` or `{home}`. `*` stands for any program or any host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    /// Null for the start.
    pub entry: Option<EntryKind>,
    /// Empty for the start, and for a handler whose name the source does not tell.
    pub name: String,
    pub capabilities: BTreeSet<Capability>,
    /// Beyond the system's files and the project's.
    pub reads: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    /// A name on `PATH`, or a place.
    pub programs: BTreeSet<String>,
    /// `HOST`, `HOST:PORT`, or `$NAME` for the host that a variable names.
    pub hosts: BTreeSet<String>,
    /// Names, never values.
    pub variables: BTreeSet<String>,
}

impl Needs {
    pub const PROJECT: &str = "{project}";
    pub const WORKSPACE: &str = "{workspace}";
    pub const HOME: &str = "{home}";
    pub const ANY: &str = "*";

    /// Whose needs they are. It may hold the server's text.
    pub fn holder(&self) -> String {
        match (self.entry, self.name.as_str()) {
            (None, _) => "start-up".to_owned(),
            (Some(kind), "") => format!("an unnamed {kind}"),
            (Some(EntryKind::Tool), name) => name.to_owned(),
            (Some(kind), name) => format!("{kind} {name}"),
        }
    }
}

/// All that a server may do. It is stored as `profile.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub profile_version: u32,
    /// The server's key in the report.
    pub server: String,
    pub start: Start,
    pub needs: Vec<Needs>,
    pub system_calls: Vec<SystemCalls>,
}

impl Profile {
    pub const VERSION: u32 = 1;

    /// Each thing of one kind that is granted, with those who need it.
    pub fn grants<T: Ord>(
        &self,
        kind: impl Fn(&Needs) -> &BTreeSet<T>,
    ) -> BTreeMap<&T, Vec<String>> {
        let mut grants = BTreeMap::<_, Vec<_>>::new();
        for needs in &self.needs {
            kind(needs).iter().for_each(|it| grants.entry(it).or_default().push(needs.holder()));
        }
        grants
    }

    /// Those who have any of these capabilities.
    pub fn holders(&self, capabilities: &[Capability]) -> Vec<String> {
        let has = |needs: &&Needs| capabilities.iter().any(|it| needs.capabilities.contains(it));
        self.needs.iter().filter(has).map(Needs::holder).collect()
    }
}

/// A group of system calls that is allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemCalls {
    pub purpose: String,
    #[serde(default)]
    pub needed_by: Vec<String>,
    /// Those that an architecture lacks are passed over.
    pub names: Vec<String>,
    /// All must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<ArgumentBits>,
}

/// Holds when `argument & mask == value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgumentBits {
    pub argument: u8,
    pub mask: u32,
    pub value: u32,
}

/// A profile, with what it takes to build the server's image and to advise whoever deploys it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deployment {
    /// Lower-case letters, digits and hyphens, and different for each server of a report.
    pub name: String,
    pub profile: Profile,
    pub runtime: Runtime,
    pub base_image: String,
    /// For a package, it and its pins, as the installer takes them. For a folder, only the pins.
    pub requirements: Vec<String>,
    /// The time as of which the audit chose the dependencies.
    pub as_of: Option<String>,
    pub is_package: bool,
    /// The system's package for each program that has a known one.
    pub system_packages: BTreeMap<String, String>,
    pub advice: BTreeMap<Capability, String>,
    pub risks: Vec<Risk>,
}

/// A way in which a profile may be too narrow or too wide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Risk {
    /// Holds none of the server's text.
    pub message: String,
    /// The tools, places or programs that it is about.
    pub subjects: Vec<String>,
}
