//! Signing and attestation, and the gateway that enforces them. Starts no server, and prints nothing.
//!
//! A transport, `stdio` or `http`, reads a message off the `wire` and finds its `caller`. The
//! `gateway` judges it by the `policy`, and writes the decision to the `log` before it goes on.

pub mod attestation;
mod caller;
mod gateway;
mod http;
mod log;
mod policy;
mod refusal;
mod semantic;
pub mod signing;
mod stdio;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use gateway::Guard;
pub use log::{LogState, verify_log};
pub use policy::{Mode, Options, Policy};
pub use semantic::{Calibration, Calibrator, Examples};
pub use stdio::Ended;

/// Bad usage, or a file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// No holder leaves its data half changed, so one that panicked does not stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
