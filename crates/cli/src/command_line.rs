//! The command line.

use clap::{Parser, Subcommand};

use crate::arguments::{Explain, Replay, Scan};

const EXIT_CODES: &str = "Exit codes:
  0  pass
  1  the threshold was reached
  2  bad usage, config or target
  3  the audit is incomplete";

/// A CI gate for MCP servers: reads the source, runs the server in a watched jail, and proves what
/// each tool can be made to do.
#[derive(Parser)]
#[command(name = "mcpgate", version, after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) verb: Verb,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Audit a server
    #[command(after_help = EXIT_CODES)]
    Scan(Scan),
    /// Print a patch for each proven flaw that one mends, after trying it in a copy
    #[command(after_help = crate::fix::EXIT_CODES)]
    Fix(crate::fix::Arguments),
    /// Accept a finding's whole flaw in the config, with a reason
    Accept(crate::accept::Arguments),
    /// Merge saved reports, such as those of shards, and show them in any format
    #[command(after_help = EXIT_CODES)]
    Report(crate::report::Arguments),
    /// Run one proof from a report again; exits 1 while it still holds
    Replay(Replay),
    /// Write the least privilege under which a report's servers work, and verify it
    Harden(crate::harden::Arguments),
    /// Sign a clearance document for a passing report, or make the key to sign with
    Attest(crate::attest::Arguments),
    /// Check a server's attestation against a trust root, or a guard's log
    Verify(crate::verify::Arguments),
    /// Find a model's threshold for the guard's semantic check, and measure it
    #[command(after_help = crate::calibrate::EXIT_CODES)]
    Calibrate(crate::calibrate::Arguments),
    /// Stand between a client and a server, and let through only what a policy allows
    Guard(crate::guard::Arguments),
    /// Say what a rule means and how to fix it, or list the rules
    Explain(Explain),
    /// Write a config, and a CI job for GitHub or GitLab
    Init(crate::init::Init),
    /// Say what this machine allows, and how to fix the rest
    Doctor,
    /// Run as the GitHub Action, on the inputs and the event in the environment
    #[command(hide = true)]
    Action,
}
