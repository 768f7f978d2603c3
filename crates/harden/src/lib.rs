//! From a report to the least privilege under which its servers work. Analyses nothing.
//!
//! An audit records a server's `usage`. That is `screen`ed, and a profile is `derive`d from it, with
//! its `risks`. To `verify` a profile, the jail is made to `enforce` it. A `confined` server runs
//! under one for real.

pub mod confined;
pub mod containment;
mod derive;
mod enforce;
mod footprint;
pub mod hardening;
mod places;
mod risks;
pub mod rules;
mod screen;
pub mod usage;
pub mod verify;
