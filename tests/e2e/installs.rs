//! `--install` and packages, with the real package managers and a registry of the test's own.

mod cargo;
mod node;
mod python;
mod registry;
mod routes;
mod scripts;
