//! Runs a hardened server under its profile.

use mcpgate_harden::hardening::Hardened;
use mcpgate_harden::verify::{Checks, Trial};
use mcpgate_model::{Gap, GapCode, Progress, UsageError};

use crate::job;
use crate::relaunch::Relaunch;
use crate::request::Request;

pub struct Verification {
    pub outcome: Result<Checks, Gap>,
    /// Variables that the audit was given and this run was not.
    pub guessed_variables: Vec<String>,
}

/// The request's target, when not empty, takes the place of the audited one.
pub async fn verify(
    hardened: &Hardened,
    request: &Request,
    progress: Progress<'_>,
) -> Result<Verification, UsageError> {
    let Some(launch) = hardened.server.launch.clone() else {
        let message = "the server did not run in the audit, so the report has no valid calls";
        let outcome = Err(Gap::new(GapCode::NotRun, message));
        return Ok(Verification { outcome, guessed_variables: Vec::new() });
    };
    let (relaunch, guessed_variables) = Relaunch::new(&hardened.server, launch, request).await?;
    let outcome = job::verify(&relaunch, &Trial::of(hardened), progress).await?;
    Ok(Verification { outcome, guessed_variables })
}
