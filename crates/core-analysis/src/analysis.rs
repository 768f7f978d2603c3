//! What the source analysis is given, and what it finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpgate_model::{Capability, Declaration, Finding, Flaw, Gap, Location, Step};
use serde::{Deserialize, Serialize};

use crate::{Redactor, Sources};

/// The files of one server.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// A repository, an unpacked package, or a `site-packages` folder.
    pub root: PathBuf,
    /// Files that the start command or manifest names, relative to `root`. Always analysed.
    pub entry_files: Vec<PathBuf>,
    /// Files or folders, relative to `root`, to which the analysis is restricted. Empty means all.
    pub only: Vec<PathBuf>,
    /// The server's own files. Those outside it are analysed only when it imports them.
    pub part: Part,
}

/// One server's share of a folder that may hold several. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub folder: PathBuf,
    /// The folders of other servers inside this one's.
    pub apart: Vec<PathBuf>,
}

impl Part {
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder) && !self.apart.iter().any(|other| path.starts_with(other))
    }

    /// The same share, seen from a folder further up.
    pub fn beneath(&self, parent: &Path) -> Self {
        let apart = self.apart.iter().map(|other| parent.join(other)).collect();
        Self { folder: parent.join(&self.folder), apart }
    }
}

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
    /// Of the analysed files' paths and bytes.
    pub digest: String,
    /// Knows the secrets that the source holds.
    pub secrets: Redactor,
    pub sources: Sources,
}

/// A tool, resource or prompt handler. The name is empty when the source does not tell it.
#[derive(Clone, Debug, PartialEq)]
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
    /// Code that the handler is or runs, and that could not be read. Empty when all was.
    pub unread: Vec<Unread>,
    /// Whether the source shows all the text that the model will see: the description, and that of
    /// each parameter. True when it shows that there is none.
    pub is_text_read: bool,
}

/// Why some of the server's own code was not analysed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unread {
    /// The code of the gap that reports it.
    pub code: &'static str,
    /// Whole sentences: the file, the cause and a remedy.
    pub message: String,
}

impl Entry {
    /// Adds what a second handler of the same name can do.
    pub(crate) fn absorb(&mut self, twin: Self) {
        self.unread.extend(twin.unread);
        self.unread.sort();
        self.unread.dedup();
        self.is_text_read &= twin.is_text_read;
        for (capability, location) in twin.reachable {
            self.reachable.entry(capability).or_insert(location);
        }
        for (own, more) in [(&mut self.flows, twin.flows), (&mut self.guarded, twin.guarded)] {
            for flow in more {
                let is_same = |own: &Flow| {
                    (own.flaw, &own.parameter, &own.sink)
                        == (flow.flaw, &flow.parameter, &flow.sink)
                };
                if !own.iter().any(is_same) {
                    own.push(flow);
                }
            }
        }
    }
}

/// A data path from a parameter to a sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    pub flaw: Flaw,
    /// A path into the arguments, in wire names: `target.name`, `files[]`.
    pub parameter: String,
    pub sink: Location,
    /// What the sink calls, such as `child_process.exec`.
    pub callee: String,
    /// The normalised sink, which survives moved lines and new formatting.
    pub subject: String,
    pub guard: Guard,
    /// Whether the source puts text of its own before the parameter: a command, a folder, a host.
    pub spliced: bool,
    pub position: Position,
    pub steps: Vec<Step>,
}

/// Where a parameter stands in the text that its sink is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// It is a value in the source's own query, command or code, or a name in its own folder.
    Inside,
    /// The text before it does not tell.
    Open,
    /// A statement or a command starts with it, after a frame such as `EXPLAIN` or `cd dir &&`.
    Framed,
    /// Nothing comes before it.
    Whole,
}

/// What stands between a parameter and a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    /// A confinement that visibly fails.
    Broken(Weakness),
    None,
    /// A check that stops the plain attack and leaves a known way round.
    Partial(Weakness),
    /// A check whose effect the analysis cannot tell.
    Unjudged,
    Sound,
}

/// The ways in which a guard is known to fall short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Weakness {
    PrefixWithoutSeparator,
    CheckBeforeResolution,
    UrlCheckedAsText,
    HostWithoutBoundary,
    SwallowedRefusal,
    DotsStrippedOnce,
    DecodedAfterCheck,
    AbsolutePathAllowed,
    HostNotResolved,
    ShellSyntaxAllowed,
}

impl Weakness {
    /// Completes a sentence that starts "..., and".
    pub fn describe(self) -> &'static str {
        match self {
            Self::PrefixWithoutSeparator => {
                "the prefix check has no separator, so a sibling folder with the same prefix passes"
            }
            Self::CheckBeforeResolution => "the check runs before `..` is resolved",
            Self::UrlCheckedAsText => "the URL is checked as text, so another host can pass",
            Self::HostWithoutBoundary => {
                "the host check has no dot boundary, so a look-alike domain passes"
            }
            Self::SwallowedRefusal => "the check's refusal is swallowed by its own `catch`",
            Self::DotsStrippedOnce => "removing `../` once leaves one behind in `....//`",
            Self::DecodedAfterCheck => "the value is decoded after it is checked",
            Self::AbsolutePathAllowed => "the check refuses `..` but not an absolute path",
            Self::HostNotResolved => {
                "the host is checked without being resolved, so a name for a private address passes"
            }
            Self::ShellSyntaxAllowed => "the check lets `<`, `>` or a line break through",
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
