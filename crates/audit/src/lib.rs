//! The pipeline. Prints nothing, and does no stage's work itself.
//!
//! A `scan` makes a `plan` of the servers to audit, under the `gate_files`. For each, `server` calls
//! the stages in order, and `findings` merges what the source and the run showed.

mod accept;
mod capacity;
mod change;
mod config;
mod coverage;
mod doctor;
mod entries;
mod findings;
mod gate_edits;
mod gate_files;
mod install_fallback;
mod job;
mod live;
mod passes;
mod plan;
mod relaunch;
mod repair;
mod replay;
mod request;
mod review;
mod scan;
mod sequence_file;
mod sequences;
mod server;
mod settings;
mod side_by_side;
mod tool_policy;
mod verify;

pub use config::parse_duration;
pub use doctor::{Check, Health, doctor};
pub use job::run_helper;
pub use mcpgate_vet::Advisories;
pub use repair::diff;
pub use replay::{Replay, replay};
pub use request::{ConfigChoice, ModelChoice, Request};
pub use scan::scan;
pub use sequence_file::SequenceFile;
pub use verify::{Verification, verify};
