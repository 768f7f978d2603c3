//! The work that needs a jail. It is done here or, with `--sandbox docker`, by a worker in a container.

use std::process::ExitCode;

use futures_util::future::LocalBoxFuture;
use mcpgate_container::relocated;
use mcpgate_core_analysis::Rules;
use mcpgate_harden::verify::{Checks, Trial};
use mcpgate_model::{Gap, Progress, Proof, Server, UsageError};
use mcpgate_session::interrupt::abortable;
use serde::{Deserialize, Serialize};
use serde_json::to_value;

use crate::relaunch::{Outcome, Relaunch};
use crate::server;
use crate::settings::Settings;

#[derive(Serialize, Deserialize)]
enum Job {
    Audit(Box<Settings>),
    Replay(Box<Relaunch>, Box<Proof>),
    Verify(Box<Relaunch>, Box<Trial>),
}

/// A server's record, with the fields that its JSON leaves out.
#[derive(Serialize, Deserialize)]
struct WholeServer {
    server: Server,
    gap_subjects: Vec<Option<Box<str>>>,
    reach_only_siblings: Vec<bool>,
}

impl From<Server> for WholeServer {
    fn from(server: Server) -> Self {
        Self {
            gap_subjects: server.gaps.iter().map(|it| it.subject.clone()).collect(),
            reach_only_siblings: server
                .findings
                .iter()
                .map(|it| it.reaches_only_siblings)
                .collect(),
            server,
        }
    }
}

impl WholeServer {
    fn into_server(mut self) -> Server {
        for (gap, subject) in self.server.gaps.iter_mut().zip(self.gap_subjects) {
            gap.subject = subject;
        }
        for (finding, does) in self.server.findings.iter_mut().zip(self.reach_only_siblings) {
            finding.reaches_only_siblings = does;
        }
        self.server
    }
}

/// Reads and runs the server once.
pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let Some(docker) = settings.docker.as_ref().filter(|_| settings.needs_jail()) else {
        return server::audit(settings, rules, progress).await;
    };
    let job = Job::Audit(Settings { setup: relocated(&settings.setup), ..settings.clone() }.into());
    match abortable(async { Ok(docker.run(&job, &settings.setup, progress).await) }).await {
        Ok(Ok(audited)) => Result::map(audited, WholeServer::into_server),
        Ok(Err(gap)) => Ok(Server { gaps: vec![gap], ..settings.setup.place.server() }),
        Err(gap) => read_only(settings, rules, gap, progress).await,
    }
}

/// What a container had found is lost with it, but a folder's source can still be read here.
async fn read_only(
    settings: &Settings,
    rules: &Rules,
    cause: Gap,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let mut settings = settings.clone();
    settings.static_only = true;
    let mut server = match settings.needs_jail() {
        true => settings.setup.place.server(),
        false => Box::pin(server::audit(&settings, rules, progress)).await?,
    };
    server.gaps.push(cause);
    Ok(server)
}

pub(crate) fn replay<'a>(
    relaunch: &'a Relaunch,
    proof: &'a Proof,
    progress: Progress<'a>,
) -> LocalBoxFuture<'a, Result<Outcome, UsageError>> {
    Box::pin(async move {
        let Some(docker) = &relaunch.settings.docker else {
            return relaunch.replay(proof, progress).await;
        };
        let job = Job::Replay(moved(relaunch), proof.clone().into());
        docker
            .run(&job, &relaunch.settings.setup, progress)
            .await
            .unwrap_or_else(|gap| Ok(Err(gap)))
    })
}

pub(crate) fn verify<'a>(
    relaunch: &'a Relaunch,
    trial: &'a Trial,
    progress: Progress<'a>,
) -> LocalBoxFuture<'a, Result<Result<Checks, Gap>, UsageError>> {
    Box::pin(async move {
        let Some(docker) = &relaunch.settings.docker else {
            return relaunch.verify(trial, progress).await;
        };
        let job = Job::Verify(moved(relaunch), trial.clone().into());
        docker
            .run(&job, &relaunch.settings.setup, progress)
            .await
            .unwrap_or_else(|gap| Ok(Err(gap)))
    })
}

fn moved(relaunch: &Relaunch) -> Box<Relaunch> {
    let mut moved = Box::new(relaunch.clone());
    moved.settings.setup = relocated(&relaunch.settings.setup);
    moved
}

/// Plays this process's part for a container, if it was started for one. A binary that audits in
/// containers must call this before it reads its arguments, and exit with the code that it returns.
pub fn run_helper() -> Option<ExitCode> {
    mcpgate_container::run_helper(async |job: Job, progress: Progress<'_>| {
        Ok(match job {
            Job::Audit(settings) => {
                let rules = Rules::with(&settings.rule_texts)?;
                to_value(server::audit(&settings, &rules, progress).await.map(WholeServer::from))?
            }
            Job::Replay(relaunch, proof) => to_value(relaunch.replay(&proof, progress).await)?,
            Job::Verify(relaunch, trial) => to_value(relaunch.verify(&trial, progress).await)?,
        })
    })
}
