//! End-to-end tests: each runs the real `mcpgate` binary as a user would.

#![cfg(test)]

mod chains;
mod ci_files;
mod action;
mod auth;
mod changes;
mod command_line;
mod config;
mod docker;
mod examples;
mod field_cases;
mod gitlab;
mod harden;
mod hostile;
mod init;
mod jail;
mod lifecycle;
mod poisoning;
mod proofs;
mod reach;
mod readers;
mod replay;
mod reports;
mod starting;
mod support;
mod vetting;
