//! End-to-end tests: each runs the real `mcpgate` binary as a user would.

#![cfg(test)]

mod command_line;
mod config;
mod examples;
mod field_cases;
mod hostile;
mod jail;
mod lifecycle;
mod proofs;
mod reach;
mod replay;
mod starting;
mod support;
