//! The `verify` verb: says whether an attestation admits its server.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use mcpgate_guard::attestation::{self, Admitted, Demand, Rejection, TrustRoot};
use mcpgate_reporter::one_line;

use crate::verbs::{print, with_progress};
use crate::{Status, console};

const EXIT_CODES: &str = "Exit codes:
  0  admitted
  1  rejected; standard output has the reason
  2  bad usage or trust root, or the document could not be read";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    /// An attestation's file, or the URL of its server
    #[arg(value_name = "DOC|URL", required = true, requires_all = ["trust_root", "require"])]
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
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status, String> {
    let (status, word, detail) = match decide(arguments).map_err(|error| error.to_string())? {
        Ok(Admitted { id, version, clearance, .. }) => {
            (Status::Pass, "admitted", format!("{id} {version} is cleared as {clearance}"))
        }
        Err(Rejection { reason, detail }) => (Status::Fail, reason, detail),
    };
    // The word stands alone, so that nothing in a document can pass for it.
    print(&format!("{word}\n"))?;
    console::note(&one_line(&detail));
    Ok(status)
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
pub(crate) fn check_code(
    admitted: &Admitted,
    target: &str,
) -> Result<Result<(), Rejection>, mcpgate_audit::Error> {
    let Some(attested) = &admitted.code else {
        let detail = "the document has no digest of the code, since mcpgate did not make it".into();
        return Ok(Err(Rejection { reason: "code_not_bound", detail }));
    };
    let found = with_progress(async |progress| {
        mcpgate_audit::code_digest(target, attested, progress).await
    })?;
    let detail = format!("the files of `{target}` are not those that were audited");
    Ok(if found == *attested { Ok(()) } else { Err(Rejection { reason: "code_mismatch", detail }) })
}
