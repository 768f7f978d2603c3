//! The `mcpgate` command: arguments and wiring. The only crate that prints or exits.

mod accept;
mod action;
mod arguments;
mod attest;
mod calibrate;
mod command_line;
mod config_file;
mod console;
mod fix;
mod guard;
mod harden;
mod init;
mod outputs;
mod progress;
mod report;
mod review;
mod signals;
mod verbs;
mod verify;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::Parser;
use mcpgate_model::Verdict;

use crate::command_line::{Arguments, Verb};

/// The exit codes.
#[derive(Clone, Copy)]
enum Status {
    Pass = 0,
    Fail = 1,
    BadUsage = 2,
    Incomplete = 3,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Fail,
            Verdict::Incomplete => Self::Incomplete,
        }
    }
}

fn main() -> ExitCode {
    if let Some(code) = mcpgate_sandbox::run_helper() {
        return code;
    }
    console::start_logging();
    if let Some(code) = mcpgate_audit::run_helper() {
        return code;
    }
    let verb = Arguments::parse().verb;
    let outcome = catch_unwind(AssertUnwindSafe(|| match verb {
        Verb::Scan(scan) => verbs::scan(scan),
        Verb::Fix(arguments) => fix::run(arguments),
        Verb::Accept(arguments) => accept::run(arguments),
        Verb::Report(arguments) => report::run(&arguments),
        Verb::Replay(replay) => verbs::replay(replay),
        Verb::Harden(arguments) => harden::run(arguments),
        Verb::Attest(arguments) => attest::run(arguments),
        Verb::Verify(arguments) => verify::run(&arguments),
        Verb::Calibrate(arguments) => calibrate::run(arguments),
        Verb::Guard(arguments) => guard::run(arguments),
        Verb::Explain(explain) => verbs::explain(&explain),
        Verb::Init(options) => init::run(&options),
        Verb::Doctor => verbs::doctor(),
        Verb::Action => Ok(action::run()),
    }));
    let status = outcome.unwrap_or(Ok(Status::Incomplete)).unwrap_or_else(|message| {
        console::complain(&message);
        Status::BadUsage
    });
    ExitCode::from(status as u8)
}
