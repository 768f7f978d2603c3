//! Runs one saved proof again.

use std::path::Path;

use mcpgate_model::{Event, Finding, Gap, Progress, Report, Server, UsageError};

use crate::relaunch::Relaunch;
use crate::request::Request;

pub struct Replay {
    pub finding: Finding,
    /// What was seen if the proof still holds, and `None` if it does not.
    pub outcome: Result<Option<Vec<Event>>, Gap>,
    /// Variables that the audit was given and this run was not.
    pub guessed_variables: Vec<String>,
}

/// The request's target, when not empty, takes the place of the audited one.
pub async fn replay(
    report: &Report,
    path: &Path,
    id: &str,
    request: &Request,
    progress: Progress<'_>,
) -> Result<Replay, UsageError> {
    let (server, finding) = find(report, path, id)?;
    let (Some(proof), Some(launch)) = (&finding.proof, server.launch.clone()) else {
        return Err(UsageError(format!(
            "finding {} has no proof to replay: its evidence is `{}`",
            finding.id, finding.evidence
        )));
    };
    let (relaunch, guessed_variables) = Relaunch::new(&server, launch, request).await?;
    let outcome = crate::job::replay(&relaunch, proof, progress).await?;
    Ok(Replay { finding, outcome, guessed_variables })
}

/// Any unambiguous start of an id will do.
fn find(report: &Report, path: &Path, id: &str) -> Result<(Server, Finding), UsageError> {
    let name = path.display();

    let all = || {
        report
            .servers
            .iter()
            .flat_map(|server| server.findings.iter().map(move |finding| (server, finding)))
    };
    match all()
        .filter(|(_, finding)| !id.is_empty() && finding.id.starts_with(id))
        .collect::<Vec<_>>()[..]
    {
        [(server, finding)] => Ok((server.clone(), finding.clone())),
        [] => {
            let proven: Vec<_> = all()
                .filter(|(_, finding)| finding.proof.is_some())
                .map(|(_, finding)| finding.id.as_str())
                .take(10)
                .collect();
            let known = if proven.is_empty() {
                "none of its findings has a proof".to_owned()
            } else {
                format!("those with a proof are {}", proven.join(", "))
            };
            Err(UsageError(format!("{name} has no finding `{id}`; {known}")))
        }
        _ => Err(UsageError(format!("more than one finding in {name} starts with `{id}`"))),
    }
}
