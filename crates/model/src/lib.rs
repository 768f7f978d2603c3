//! The report, its findings and the risk policy. Does no I/O.
//!
//! Internal to mcpgate. The stable interface is the JSON that these types serialise to.

mod binding;
mod capability;
mod change;
mod coverage;
mod definition;
mod entry;
mod event;
mod finding;
mod location;
mod merge;
mod persona;
mod profile;
mod proof;
mod report;
mod review;
mod risk;
mod rule;
mod sequence;
mod shard;
mod visit;

pub use binding::{AcceptedFinding, Binding, Terms};
pub use capability::{Capabilities, Capability};
pub use change::{Change, Difference, GateEdit, ToolChange};
pub use coverage::Coverage;
pub use definition::{sort_defaults, tool_digest, tool_list_digest};
pub use entry::{Declaration, EntryKind};
pub use event::{Access, Event, Observed};
pub use finding::{Acceptance, Evidence, Finding, Flaw, Severity, Status, Step};
pub use location::{Excerpt, Location};
pub use persona::Persona;
pub use profile::{
    ArgumentBits, Deployment, Needs, Profile, Risk, Runtime, Start, SystemCalls, Usage,
};
pub use proof::{Attack, Call, Oracle, Plant, Proof, Trial, Upstream};
pub use report::{Gap, Launch, Observer, Report, SCHEMA_VERSION, Server, Tool, ValidCall, Verdict};
pub use review::{FittedRemedy, Proposals, Review};
pub use risk::Threshold;
pub use rule::Rule;
pub use sequence::{ProbeMark, Sequence, ToolCall};
pub use shard::Shard;
pub use visit::{Caller, Credential, Reception, TokenKind, Visit};

use sha2::{Digest, Sha256};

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

pub fn decoded(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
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
