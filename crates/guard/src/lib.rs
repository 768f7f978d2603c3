//! Attestation, and the gateway that enforces it at run time. Prints nothing.

pub mod attestation;
mod semantic;

pub use semantic::{Calibration, Calibrator, Examples};
