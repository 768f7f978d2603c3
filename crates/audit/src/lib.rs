//! Targets, installs and the pipeline. Prints nothing.
//!
//! A `scan` makes a `plan` of the servers to audit, under the `gate`'s config. Each `server` is
//! `prepare`d into files to read and a command to run. The source is analysed, the
//! server is run `live` and fuzzed, and the two views are merged into `findings`.

mod accept;
mod address;
mod auth;
mod base;
mod config;
mod confined;
mod container;
mod coverage;
mod discover;
mod doctor;
mod files;
mod findings;
mod gate;
mod harden;
mod install;
mod interrupt;
mod live;
mod plan;
mod prepare;
mod replay;
mod review;
mod saved;
mod scan;
mod sequences;
mod server;
mod settings;
mod signing;
mod strays;
mod target;
mod vet;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mcpgate_model::{Gap, Observer, Shard, Threshold};

pub use config::parse_duration;
pub use confined::{Confine, Confined};
pub use container::{Sandbox, run_helper};
pub use doctor::{Check, Health, doctor};
pub use harden::{
    CallState, Checks, Containment, FlawCheck, Hardened, Hardening, Verification, harden,
    load_profile,
};
pub use interrupt::{interrupt, interruption};
pub use replay::{Replay, replay};
pub use review::ModelChoice;
pub use saved::merge_saved;
pub use scan::scan;
pub use sequences::SequenceFile;
pub use signing::{Signable, code_digest, signable, usual_key};

/// What the user asked for on the command line. It wins over any config, and may name host paths.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: String,
    pub words: Vec<String>,
    pub static_only: bool,
    pub base: Option<String>,
    pub shard: Option<Shard>,
    pub fail_on: Option<Threshold>,
    pub variables: BTreeMap<String, String>,
    pub with: Vec<String>,
    pub install: bool,
    /// Install, but audit a server as its folder has it when only that starts it.
    pub prefers_install: bool,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    /// Each as `NAME=Header: value`.
    pub personas: Vec<String>,
    pub sandbox: Option<Sandbox>,
    pub image: Option<String>,
    pub observer: Option<Observer>,
    pub rules: Vec<PathBuf>,
    pub config: ConfigChoice,
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub model: Option<ModelChoice>,
    /// Files of call sequences, besides the one that lies beside the config.
    pub sequences: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub enum ConfigChoice {
    /// `mcpgate.toml` in a folder target, if it has one.
    #[default]
    InTarget,
    File(PathBuf),
    None,
}

/// Bad usage, config or target. Whatever else goes wrong is a gap in the report.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct Error(String);

/// Hears what the audit is busy with. The text may hold a server's words.
pub type Progress<'a> = &'a dyn Fn(&str);

/// Why a step could not be done.
enum Failure {
    Usage(Error),
    Gap(Gap),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Usage(error)
    }
}

impl From<Gap> for Failure {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}
