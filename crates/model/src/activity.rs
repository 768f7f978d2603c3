//! Where a server's data goes, what it runs, and what is installed with it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::change::Difference;
use crate::event::Event;

crate::word_enum! {
    /// A time at which no call is being answered.
    Phase {
        Install = "install",
        Start = "start-up",
        Idle = "idle",
        Shutdown = "shutdown",
    }
}

crate::word_enum! {
    /// What a request was seen to hold.
    Data {
        Arguments = "arguments",
        Files = "files",
        Credentials = "credentials",
    }
}

/// What a server did to the world around it, with no probe in its calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub hosts: Vec<Contact>,
    pub programs: Vec<Contact>,
    pub install_scripts: Vec<InstallScript>,
}

/// A host that was contacted, or a program that was run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Contact {
    /// A host is `HOST`, `HOST:PORT`, `$NAME` for the one that a variable names, or `*` for one that
    /// the caller or a reply chose.
    pub name: String,
    /// The tools, resources and prompts whose calls led to it.
    pub tools: BTreeSet<String>,
    pub phases: BTreeSet<Phase>,
    /// What went there. Empty for a program.
    pub data: BTreeSet<Data>,
}

/// Code that runs when a package is installed or built.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct InstallScript {
    pub package: String,
    /// Such as `postinstall` or `build`.
    pub name: String,
    /// As its manifest has it. Empty for a build that has no one command.
    pub command: String,
}

/// An install script, with what it did alone in a jail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptRun {
    pub script: InstallScript,
    pub events: Vec<Event>,
    /// How many events could not be recorded.
    pub lost: u64,
}

crate::word_enum! {
    ActivityKind {
        Host = "host",
        Program = "program",
        InstallScript = "install script",
        StartupCapability = "start-up capability",
    }
}

/// How a server's activity differs from the base's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ActivityChange {
    pub kind: ActivityKind,
    pub name: String,
    pub difference: Difference,
    /// What goes to a host, or a script's command. Empty if there is nothing to say.
    pub before: String,
    pub after: String,
}

/// A package that a server is, or has installed or locked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    /// As OSV names it: `npm`, `PyPI`, `crates.io` or `Go`.
    pub ecosystem: String,
    pub name: String,
    pub version: String,
    pub is_server: bool,
    /// Whether the run opened its code. Null when there was no run, or the code is compiled in.
    pub loaded: Option<bool>,
}
