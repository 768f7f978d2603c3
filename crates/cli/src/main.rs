//! The `mcpgate` command: arguments and wiring. The only crate that prints or exits.

mod arguments;
mod console;
mod outputs;
mod verbs;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::Parser;
use mcpgate_model::Verdict;

use crate::arguments::{Arguments, Verb};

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
    let verb = Arguments::parse().verb;
    console::start_logging();
    let outcome = catch_unwind(AssertUnwindSafe(|| match verb {
        Verb::Scan(scan) => verbs::scan(scan),
        Verb::Replay(replay) => verbs::replay(replay),
        Verb::Explain(explain) => verbs::explain(&explain),
        Verb::Doctor => verbs::doctor(),
    }));
    let status = outcome.unwrap_or(Ok(Status::Incomplete)).unwrap_or_else(|message| {
        console::complain(&message);
        Status::BadUsage
    });
    ExitCode::from(status as u8)
}
