//! End-to-end tests: each runs the real `mcpgate` binary as a user would.

#![cfg(test)]

mod accept;
mod action;
mod attestation;
mod auth;
mod cache;
mod calibrate;
mod chains;
mod changes;
mod ci_files;
mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod coverage;
mod depth;
mod discovery;
mod docker;
mod examples;
mod field_cases;
mod fix;
mod gitlab;
mod guard;
mod guides;
mod harden;
mod hostile;
mod init;
mod installs;
mod jail;
mod languages;
mod lifecycle;
mod poisoning;
mod proofs;
mod reach;
mod readers;
mod replay;
mod reports;
mod review;
mod starting;
mod support;
mod vetting;
