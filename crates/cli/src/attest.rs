//! The `attest` verb: signs a clearance document for a passing report.

mod keys;

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use mcpgate_guard::attestation::{self, Claims, Demand, Signer, TrustRoot};
use mcpgate_guard::signing::Signable;
use mcpgate_reporter::one_line;

use self::keys::{KeyChoice, TRUST_ROOT};
use crate::console::{self, print};
use crate::progress::with_progress;
use crate::{Status, outputs};

const EXIT_CODES: &str = "Exit codes:
  0  done
  1  the report may not be signed
  2  bad usage, key or trust root, or a pull-request job";

/// What CI systems set in a job for a pull request.
const PULL_REQUEST_VARIABLES: [&str; 11] = [
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_IID",
    "CI_EXTERNAL_PULL_REQUEST_IID",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",
    "BITBUCKET_PR_ID",
    "BUILDKITE_PULL_REQUEST",
    "CIRCLE_PULL_REQUEST",
    "TRAVIS_PULL_REQUEST",
    "DRONE_PULL_REQUEST",
    "CI_COMMIT_PULL_REQUEST",
    "CHANGE_ID",
];
/// Variables that name a job's event, each with how the events before a merge start.
const PULL_REQUEST_EVENTS: [(&str, &str); 3] = [
    ("GITHUB_EVENT_NAME", "pull_request"),
    ("GITHUB_EVENT_NAME", "merge_group"),
    ("CI_PIPELINE_SOURCE", "merge_request"),
];

#[derive(Args)]
#[command(after_help = EXIT_CODES, args_conflicts_with_subcommands = true)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    keys: Option<keys::Verb>,
    /// A report from `scan --format json`, of a full, live, passing audit
    #[arg(required = true)]
    report: Option<PathBuf>,
    #[command(flatten)]
    key: KeyChoice,
    /// The level that the server is cleared for
    #[arg(long, value_name = "LEVEL", default_value = "internal")]
    clearance: String,
    /// An origin that the document holds for; repeatable [default: any, and stdio]
    #[arg(long = "origin", value_name = "URL")]
    origins: Vec<String>,
    /// The file to write, or - for standard output
    #[arg(long, value_name = "FILE", default_value = "mcp-attestation.json")]
    out: PathBuf,
    /// Which of the report's servers to sign for
    #[arg(long, value_name = "KEY")]
    server: Option<String>,
    /// Where the audited code is now [default: the audited target]
    #[arg(long, value_name = "TARGET")]
    code: Option<String>,
    /// Write only a document that this root admits [default: trust-root.json, if it is there]
    #[arg(long, value_name = "FILE")]
    trust_root: Option<PathBuf>,
    /// The server's identity [default: urn:mcp:server:NAME]
    #[arg(long)]
    id: Option<String>,
    /// Who publishes the server [default: the key's id]
    #[arg(long, value_name = "NAME")]
    publisher: Option<String>,
    /// The server's version [default: its package's, else the start of the code digest]
    #[arg(long, value_name = "VERSION")]
    server_version: Option<String>,
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, String> {
    if let Some(verb) = arguments.keys {
        return keys::run(verb);
    }
    if let Some(variable) = pull_request_sign(|name| std::env::var(name).ok()) {
        return Err(format!(
            "{variable} shows a pull-request job, where the change itself can rewrite the audit or take the key; sign after the merge"
        ));
    }
    let signer = arguments.key.load()?;
    let root = arguments.trust_root()?;
    let is_printed = arguments.out == Path::new("-");
    if !is_printed {
        check_replaceable(&arguments.out)?;
    }

    let report = arguments.report.clone().unwrap_or_default();
    let (server, code) = (arguments.server.as_deref(), arguments.code.as_deref());
    let signable = with_progress(async |progress| {
        mcpgate_guard::signing::signable(
            &mcpgate_reporter::saved::read(&report)?,
            server,
            code,
            progress,
        )
        .await
    });
    let signable = match signable.map_err(|error| error.to_string())? {
        Ok(signable) => signable,
        Err(objection) => {
            console::complain(&format!("{} cannot be signed: {objection}", report.display()));
            return Ok(Status::Fail);
        }
    };
    arguments.key.warn_if_inside(&signable.target);
    let claims = arguments.claims(signable, &signer);
    let document = attestation::sign(&claims, &signer).map_err(|error| error.to_string())?;
    if let Some((path, root)) = &root {
        let origin = claims.origins.first().map(String::as_str);
        let demand = Demand { origin, level: &claims.clearance, now: Timestamp::now() };
        attestation::verify(Some(document.as_bytes()), root, &demand).map_err(|rejection| {
            format!("{} would reject the document as {rejection}", path.display())
        })?;
    }
    if is_printed {
        print(&document)?;
    } else {
        outputs::save(&arguments.out, &document)
            .map_err(|error| format!("cannot write {}: {error}", arguments.out.display()))?;
        print(&format!("{}\n", one_line(&summary(&claims, &arguments.out))))?;
    }
    Ok(Status::Pass)
}

impl Arguments {
    fn trust_root(&self) -> Result<Option<(&Path, TrustRoot)>, String> {
        let usual = Some(Path::new(TRUST_ROOT)).filter(|path| path.exists());
        let load = |path| TrustRoot::load(path).map(|root| (path, root));
        self.trust_root.as_deref().or(usual).map(load).transpose().map_err(|it| it.to_string())
    }

    fn claims(&self, signable: Signable, signer: &Signer) -> Claims {
        let Signable { name, version, binding, .. } = signable;
        let version = self.server_version.clone().or(version);
        Claims {
            id: self.id.clone().unwrap_or_else(|| format!("urn:mcp:server:{name}")),
            publisher: self.publisher.clone().unwrap_or_else(|| signer.id().into()),
            version: version.unwrap_or_else(|| format!("{:.12}", binding.code)),
            clearance: self.clearance.clone(),
            origins: self.origins.clone(),
            binding,
        }
    }
}

fn pull_request_sign(variable: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
    let is_set = |name: &&str| variable(name).is_some_and(|it| !it.is_empty() && it != "false");
    let is_event =
        |(name, event): &(&str, &str)| variable(name).is_some_and(|it| it.starts_with(event));
    let event = PULL_REQUEST_EVENTS.into_iter().find(is_event).map(|(name, _)| name);
    event.or_else(|| PULL_REQUEST_VARIABLES.into_iter().find(is_set))
}

/// A slip of the hand must not cost the key, the trust root or the report.
fn check_replaceable(path: &Path) -> Result<(), String> {
    let holds_something = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if holds_something && !attestation::is_document(path) {
        return Err(format!("{} is not an attestation, so it is not replaced", path.display()));
    }
    Ok(())
}

fn summary(claims: &Claims, out: &Path) -> String {
    let Claims { id, version, clearance, binding, .. } = claims;
    let counts = [
        (binding.tools.len(), "tools"),
        (binding.skipped.len(), "skipped"),
        (binding.unreached.len(), "not reached"),
        (binding.accepted.len(), "accepted findings"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, what)| format!("{what}: {count}")).collect();
    format!(
        "Wrote {}: {id} {version} is cleared as {clearance} ({}).",
        out.display(),
        counts.join(", ")
    )
}
