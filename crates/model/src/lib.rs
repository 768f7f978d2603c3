//! The report, its findings and the risk policy. Does no I/O.
//!
//! Internal to mcpgate. The stable interface is the JSON that these types serialise to.

mod activity;
pub mod address;
mod binding;
mod call;
mod capability;
mod change;
mod coverage;
mod definition;
mod entry;
mod event;
mod failure;
mod finding;
mod flaw;
mod gap;
mod gap_code;
mod location;
mod merge;
mod patch;
mod persona;
mod profile;
mod proof;
mod references;
mod report;
mod review;
mod risk;
mod rule;
mod sequence;
mod sequence_texts;
mod severity;
mod shard;
mod token;
mod visit;
mod words;

use sha2::{Digest, Sha256};

pub use activity::{
    Activity, ActivityChange, ActivityKind, Component, Contact, Data, InstallScript, Phase,
    ScriptRun,
};
pub use binding::{AcceptedFinding, Binding, ENTRY_DIGEST, FILES_DIGEST, Terms};
pub use call::Call;
pub use capability::{Capabilities, Capability};
pub use change::{Change, Difference, GateEdit, ToolChange};
pub use coverage::Coverage;
pub use definition::{sort_defaults, tool_digest, tool_list_digest};
pub use entry::{Declaration, EntryKind};
pub use event::{Access, Backend, Event, Observed};
pub use failure::{Failure, Progress, UsageError};
pub use finding::{Acceptance, Evidence, Finding, Status, Step};
pub use flaw::Flaw;
pub use gap::Gap;
pub use gap_code::GapCode;
pub use location::{Excerpt, Location};
pub use patch::{Patch, PatchedFile, Replacement};
pub use persona::Persona;
pub use profile::{
    ArgumentBits, Deployment, Needs, Profile, Risk, Runtime, Start, SystemCalls, Usage,
};
pub use proof::{Attack, Oracle, Plant, Proof, Structure, Trial, Upstream};
pub use references::{Unexpanded, expanded};
pub use report::{
    Installation, Launch, Observer, Report, SCHEMA_VERSION, Server, Tool, ValidCall, Verdict,
};
pub use review::{FittedRemedy, Proposals, Review};
pub use risk::Threshold;
pub use rule::Rule;
pub use sequence::{ProbeMark, Sequence, ToolCall};
pub use sequence_texts::{step_texts, texts_of};
pub use severity::{Severity, Shift};
pub use shard::Shard;
pub use token::{TOKEN_LETTERS, TOKEN_PREFIX, tokens_in};
pub use visit::{Caller, Credential, Reception, TokenKind, Visit};
pub use words::{steady_words, words};

/// Lower-case hexadecimal SHA-256 of a sequence of fields. Each field is length-prefixed, so that
/// moving a byte from one field to the next changes the digest.
pub fn digest<I>(fields: I) -> String
where
    I: IntoIterator,
    I::Item: AsRef<[u8]>,
{
    let mut hasher = Sha256::new();
    for field in fields {
        let field = field.as_ref();
        hasher.update((field.len() as u64).to_le_bytes());
        hasher.update(field);
    }
    format!("{:x}", hasher.finalize())
}

/// A byte-order mark chooses between UTF-8 and UTF-16. Without one, it is UTF-8.
pub fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Windows ends lines with CR LF, and old Macs with CR alone.
pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Declares a field-less enum whose one spelling serves JSON, TOML, `Display` and `FromStr`.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}

use word_enum;
