//! `mcpgate harden`: from a report to the least privilege under which its servers work.
//!
//! An audit records a server's `usage`. That is `screen`ed, and a profile is `derive`d from it, with
//! its `risks`. To `verify` a profile, the jail is made to `enforce` it.

mod containment;
mod derive;
mod enforce;
mod footprint;
mod hosts;
mod places;
mod risks;
mod rules;
mod screen;
mod usage;
mod verify;

use std::path::Path;

use mcpgate_model::{Deployment, Gap, Profile, Server};

pub use self::containment::Containment;
pub(crate) use self::enforce::enforce;
pub(crate) use self::rules::all_system_calls;
pub(crate) use self::usage::record;
pub(crate) use self::verify::Trial;
pub use self::verify::{CallState, Checks, FlawCheck};
use crate::replay::Relaunch;
use crate::{Error, Progress, Request, files, saved};

/// Leaves room for a suffix within the 63 that Kubernetes allows.
const MAX_NAME_CHARS: usize = 48;

/// What a report's servers can be deployed with.
pub struct Hardening {
    pub servers: Vec<Hardened>,
    /// The keys of the servers whose code the audit did not have, such as remote ones.
    pub passed_over: Vec<String>,
}

pub struct Hardened {
    pub deployment: Deployment,
    server: Server,
}

pub struct Verification {
    pub outcome: Result<Checks, Gap>,
    /// Variables that the audit was given and this run was not.
    pub guessed_variables: Vec<String>,
}

pub fn harden(report: &Path) -> Result<Hardening, Error> {
    let mut hardening = Hardening { servers: Vec::new(), passed_over: Vec::new() };
    for server in saved::read(report)?.servers {
        let Some(usage) = &server.usage else {
            hardening.passed_over.push(server.key);
            continue;
        };
        let deployment = derive::deployment(name(&server, &hardening.servers), &server, usage)?;
        hardening.servers.push(Hardened { deployment, server });
    }
    if hardening.servers.is_empty() {
        return Err(Error(format!(
            "{} has no server whose code was audited, so there is nothing to confine; scan a folder or a package",
            report.display()
        )));
    }
    Ok(hardening)
}

/// It serves as a folder's name too, and so takes only letters and digits from the report.
fn name(server: &Server, earlier: &[Hardened]) -> String {
    let given = if server.key == "." { &server.name } else { &server.key }.to_ascii_lowercase();
    let words = given.split(|it: char| !it.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "mcp")).collect();
    let mut stem =
        format!("mcp-{}", if words.is_empty() { "server".into() } else { words.join("-") });
    stem.truncate(MAX_NAME_CHARS);
    let stem = stem.trim_end_matches('-');
    let names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let mut free = names.filter(|name| earlier.iter().all(|it| it.deployment.name != *name));
    free.next().unwrap_or_default()
}

/// Reads a `profile.json`.
pub fn load_profile(path: &Path) -> Result<Profile, Error> {
    let name = path.display();
    let text =
        files::read_text(path).map_err(|error| Error(format!("cannot read {name}: {error}")))?;
    let broken = |error| Error(format!("{name} is not a profile from `mcpgate harden`: {error}"));
    let value: serde_json::Value = serde_json::from_str(&text).map_err(broken)?;
    match value["profile_version"].as_u64() {
        Some(version) if version != u64::from(Profile::VERSION) => Err(Error(format!(
            "{name} has profile version {version}, and this mcpgate reads {}",
            Profile::VERSION
        ))),
        _ => serde_json::from_str(&text).map_err(broken),
    }
}

impl Hardened {
    /// The request's target, when not empty, takes the place of the audited one.
    pub async fn verify(
        &self,
        request: &Request,
        progress: Progress<'_>,
    ) -> Result<Verification, Error> {
        let Some(launch) = self.server.launch.clone() else {
            let message = "the server did not run in the audit, so the report has no valid calls";
            let outcome = Err(Gap::blocking("not-run", message));
            return Ok(Verification { outcome, guessed_variables: Vec::new() });
        };
        let (relaunch, guessed_variables) = Relaunch::new(&self.server, launch, request).await?;
        let valid = self.server.tools.iter().flat_map(|tool| &tool.valid_calls);
        let mut findings = self.server.findings.clone();
        findings.retain(|finding| finding.proof.as_ref().is_some_and(containment::is_concerned));
        let calls = valid.filter(|it| it.succeeded).map(|it| it.call.clone()).collect();
        let trial = Trial { relaunch, profile: self.deployment.profile.clone(), calls, findings };
        let outcome = match &trial.relaunch.settings.docker {
            Some(docker) => docker.verify(&trial, progress).await?,
            None => trial.run(progress).await?,
        };
        Ok(Verification { outcome, guessed_variables })
    }
}
