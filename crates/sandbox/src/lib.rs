//! The jail, its observers and its decoys. Knows no MCP.
//!
//! Three processes make a jail, joined by one channel of frames:
//!
//! - the caller holds a [`Jail`] or, for a server in real use, a [`Service`];
//! - the supervisor (`outside`) is this binary run again. It keeps the caller's privileges, for the
//!   cgroup and the eBPF probes, and relays the channel;
//! - init (`inside`) is process 1 of the new namespaces. It starts the server and runs the decoys,
//!   so that whatever parses the server's traffic is itself jailed.

// Elsewhere only the caller's end is built, and the types that both ends share are partly unused.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod channel;
#[cfg(target_os = "linux")]
mod claim;
#[cfg(target_os = "linux")]
mod decoy;
mod destination;
#[cfg(target_os = "linux")]
mod filter;
pub mod health;
#[cfg(target_os = "linux")]
mod inside;
pub mod issuer;
mod jail;
#[cfg(target_os = "linux")]
mod observe;
#[cfg(target_os = "linux")]
mod outside;
pub mod plausible;
mod program;
mod service;
mod spec;
pub mod sql;
mod streams;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod sys;
pub mod worker;
pub mod world;

use std::process::ExitCode;

pub use destination::{Destination, Host};
pub use jail::{Dialer, Error, Jail};
#[cfg(target_os = "linux")]
pub use outside::container::settle_in_container;
pub use program::this_program;
pub use service::{OnRefusal, Service, Streams};
pub use spec::{
    Batch, Breach, CannedReply, Confinement, Exit, Fault, Hindrance, Limits, Mount, MountMode,
    Network, Spec, Watch,
};

const SUPERVISOR_VERB: &str = "__jail";
const INIT_VERB: &str = "__jail-init";

/// Plays this process's part in a jail, if it was started for one. A binary that starts jails must
/// call this first in `main`, before any thread exists, and exit with the code that it returns.
#[cfg(target_os = "linux")]
pub fn run_helper() -> Option<ExitCode> {
    let outcome = match std::env::args_os().nth(1)?.to_str()? {
        SUPERVISOR_VERB => outside::supervise(),
        INIT_VERB => inside::init(),
        _ => return None,
    };
    let Err(error) = outcome else { return Some(ExitCode::SUCCESS) };
    // Nobody is left to tell when the channel itself is what failed.
    let failure = channel::Notice::Failed(format!("{error:#}"));
    let _ = channel::standard_output().and_then(|mut out| channel::send(&mut out, &failure));
    Some(ExitCode::FAILURE)
}

/// Only Linux has jails, so no process here is started for one.
#[cfg(not(target_os = "linux"))]
pub fn run_helper() -> Option<ExitCode> {
    None
}
