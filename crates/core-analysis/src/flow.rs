//! A data path from a parameter to a sink.

use mcpgate_model::{Declaration, Flaw, Location, Step};
use serde::{Deserialize, Serialize};

/// A data path from a parameter to a sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub flaw: Flaw,
    /// A path into the arguments, in wire names: `target.name`, `files[]`.
    pub parameter: String,
    pub sink: Location,
    /// What the sink calls, such as `child_process.exec`.
    pub callee: String,
    /// The normalised sink, which survives moved lines and new formatting.
    pub subject: String,
    pub basis: Sink,
    pub guard: Guard,
    /// The place of the check that falls short.
    pub check: Option<String>,
    /// Whether the source puts text of its own before the parameter: a command, a folder, a host.
    pub spliced: bool,
    pub position: Position,
    /// Whether the parameter is a URL that may also be a `file:` one.
    pub takes_any_scheme: bool,
    /// Whether the request carries a credential of the operator's.
    pub sends_credential: bool,
    /// The entry point that gives the sink the input, when a call before it has stored that.
    pub reader: Option<Declaration>,
    pub steps: Vec<Step>,
}

impl Flow {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.flaw, &self.parameter, &self.sink) == (other.flaw, &other.parameter, &other.sink)
    }
}

/// What is known of the code that is given the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sink {
    Known,
    /// It evaluates code inside the server's own process.
    InProcess,
    /// Only what the text reads as.
    Guessed,
}

/// Where a parameter stands in the text that its sink is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

impl Guard {
    /// Whether all that gets past it is a folder whose name starts like the right one.
    pub fn leaks_only_siblings(self) -> bool {
        matches!(self, Self::Broken(it) | Self::Partial(it) if it == Weakness::PrefixWithoutSeparator)
    }
}

/// The ways in which a guard is known to fall short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    OnlyStartChecked,
    WordsDenied,
    TransactionEnded,
    CallerSwitches,
    NamesHidden,
    LimitNotJudged,
}

impl Weakness {
    /// Whether it is a limit on what a whole command, script or query may do.
    pub fn limits_power(self) -> bool {
        matches!(
            self,
            Self::OnlyStartChecked
                | Self::WordsDenied
                | Self::TransactionEnded
                | Self::CallerSwitches
                | Self::NamesHidden
                | Self::LimitNotJudged
        )
    }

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
            Self::OnlyStartChecked => "only its start is checked, so anything can follow",
            Self::WordsDenied => "a list of forbidden words leaves other ways to say the same",
            Self::TransactionEnded => {
                "`COMMIT;` ends the read-only transaction, so anything can follow"
            }
            Self::NamesHidden => "code gets at the hidden built-in names through any object",
            Self::LimitNotJudged => "whether the limit on it holds could not be judged",
            Self::CallerSwitches => "the caller can switch the check off with another parameter",
        }
    }
}
