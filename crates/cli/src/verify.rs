//! The `verify` verb: says whether an attestation admits its server, or a guard's log is intact.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use mcpgate_guard::attestation::{self, Admitted, Demand, Rejection, TrustRoot};
use mcpgate_guard::{LogState, verify_log};
use mcpgate_project::digest;
use mcpgate_reporter::one_line;

use crate::Status;
use crate::console::{self, print};
use crate::progress::with_progress;

const EXIT_CODES: &str = "Exit codes:
  0  admitted, or the log is intact
  1  rejected, or the log is broken; standard output has the reason
  2  bad usage or trust root, or the file could not be read
  3  the log is intact but for a last record that was cut short";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    /// An attestation's file, or the URL of its server
    #[arg(value_name = "DOC|URL", required_unless_present = "log", requires_all = ["trust_root", "require"])]
    document: Option<String>,
    /// The levels, and the keys that may sign for them
    #[arg(long, value_name = "FILE", requires = "document")]
    trust_root: Option<PathBuf>,
    /// The least clearance to admit
    #[arg(long, value_name = "LEVEL", requires = "document")]
    require: Option<String>,
    /// Where the server is reached [default: the URL's origin; for a file, none, as on stdio]
    #[arg(long, value_name = "URL", requires = "document")]
    origin: Option<String>,
    /// The time to judge at, such as 2027-03-31T12:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = attestation::parse_time, requires = "document")]
    at: Option<Timestamp>,
    /// Also require that this folder or package is the audited code
    #[arg(long, value_name = "TARGET", requires = "document")]
    code: Option<String>,
    /// Check a guard's log instead
    #[arg(long, value_name = "FILE", conflicts_with = "document", help_heading = "A log")]
    log: Option<PathBuf>,
    /// A head that the guard or this command gave earlier; finds a tail that was cut off
    #[arg(long, value_name = "HASH", requires = "log", help_heading = "A log")]
    head: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status, String> {
    let verdict = match &arguments.log {
        Some(log) => verify_log(log, arguments.head.as_deref()).map(of_log).map_err(Into::into),
        None => decide(arguments).map(of_document),
    };
    let (status, word, detail) = verdict.map_err(|error| error.to_string())?;
    // The word stands alone, so that nothing in a document can pass for it.
    print(&format!("{word}\n"))?;
    console::note(&one_line(&detail));
    Ok(status)
}

fn of_document(decided: Result<Admitted, Rejection>) -> (Status, &'static str, String) {
    match decided {
        Ok(Admitted { id, version, clearance, .. }) => {
            (Status::Pass, "admitted", format!("{id} {version} is cleared as {clearance}"))
        }
        Err(Rejection { reason, detail }) => (Status::Fail, reason, detail),
    }
}

fn of_log(state: LogState) -> (Status, &'static str, String) {
    match state {
        LogState::Intact(summary) => (Status::Pass, "intact", summary),
        LogState::Torn(summary) => (Status::Incomplete, "torn", summary),
        LogState::Broken(cause) => (Status::Fail, "broken", cause),
    }
}

fn decide(
    arguments: &Arguments,
) -> Result<Result<Admitted, Rejection>, Box<dyn std::error::Error>> {
    let Arguments { document: Some(source), trust_root: Some(root), require: Some(level), .. } =
        arguments
    else {
        return Err("give a document, `--trust-root` and `--require`".into());
    };
    let root = TrustRoot::load(root)?;
    root.known_level(level)?;
    let origin = match &arguments.origin {
        Some(url) => Some(attestation::origin_of(url).map_err(|it| format!("`--origin`: {it}"))?),
        None => attestation::origin_of(source).ok(),
    };
    let document = with_progress(async |_| attestation::read(source).await)?;
    let now = arguments.at.unwrap_or_else(Timestamp::now);
    let demand = Demand { origin: origin.as_deref(), level, now };
    match (attestation::verify(document.as_deref(), &root, &demand), &arguments.code) {
        (Ok(admitted), Some(target)) => Ok(check_code(&admitted, target)?.map(|()| admitted)),
        (decided, _) => Ok(decided),
    }
}

/// Whether `target`, a folder or a package, is the code that was attested.
fn check_code(
    admitted: &Admitted,
    target: &str,
) -> Result<Result<(), Rejection>, mcpgate_model::UsageError> {
    let attested = admitted.code.as_deref().unwrap_or_default();
    let found =
        with_progress(async |progress| digest::code_digest(target, attested, progress).await)?;
    Ok(admitted.binds_code(&found))
}
