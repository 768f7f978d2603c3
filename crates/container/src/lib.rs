//! `--sandbox docker`: runs one job in a container. Does not know what the job is.
//!
//! The `client` alone has the engine's socket. It starts this same program in the container as a
//! `worker`, which does there what it would do natively: the same installs, jail and observers.

mod archive;
mod binary;
mod cleanup;
mod client;
mod definition;
mod docker;
mod engine;
mod view;
mod worker;

pub use docker::{Docker, Sandbox, relocated, run_helper, try_jail};
