//! The work that needs a jail. It is done here or, with `--sandbox docker`, by a worker in a container.

use std::process::ExitCode;

use futures_util::future::LocalBoxFuture;
use mcpgate_container::relocated;
use mcpgate_core_analysis::Rules;
use mcpgate_harden::verify::{Checks, Trial};
use mcpgate_model::{Failure, Finding, Gap, Progress, Proof, Server, UsageError};
use mcpgate_session::interrupt::abortable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::to_value;

use crate::relaunch::{Outcome, Relaunch};
use crate::repair::{Order, Repairs};
use crate::settings::Settings;
use crate::{server, side_by_side};

#[derive(Serialize, Deserialize)]
enum Job {
    Audit(Box<Settings>),
    Replay(Box<Relaunch>, Box<Proof>),
    Verify(Box<Relaunch>, Box<Trial>),
    Repair(Box<Relaunch>, Order),
}

/// A server's record, with each gap and finding beside the field that its JSON leaves out.
#[derive(Serialize, Deserialize)]
struct WholeServer {
    rest: Server,
    gaps: Vec<(Option<Box<str>>, Gap)>,
    findings: Vec<(bool, Finding)>,
}

impl From<Server> for WholeServer {
    fn from(mut rest: Server) -> Self {
        let gaps = rest.gaps.drain(..).map(|it| (it.subject.clone(), it)).collect();
        let findings = rest.findings.drain(..).map(|it| (it.reaches_only_siblings, it)).collect();
        Self { rest, gaps, findings }
    }
}

impl From<WholeServer> for Server {
    fn from(WholeServer { rest, gaps, findings }: WholeServer) -> Self {
        let gap = |(subject, gap)| Gap { subject, ..gap };
        let finding = |(reaches_only_siblings, it)| Finding { reaches_only_siblings, ..it };
        Self {
            gaps: gaps.into_iter().map(gap).collect(),
            findings: findings.into_iter().map(finding).collect(),
            ..rest
        }
    }
}

/// Reads and runs the server once.
pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let Some(docker) = settings.docker.as_ref().filter(|_| settings.needs_jail()) else {
        return match settings.is_beside_others {
            true => side_by_side::audit(settings, progress).await,
            false => server::audit(settings, rules, progress).await,
        };
    };
    let job = Job::Audit(Settings { setup: relocated(&settings.setup), ..settings.clone() }.into());
    match abortable(async { Ok(docker.run(&job, &settings.setup, progress).await) }).await {
        Ok(Ok(audited)) => Result::map(audited, WholeServer::into),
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

pub(crate) async fn replay(
    relaunch: &Relaunch,
    proof: &Proof,
    progress: Progress<'_>,
) -> Result<Outcome, UsageError> {
    let job = |moved| Job::Replay(moved, proof.clone().into());
    relaunched(relaunch, Box::pin(relaunch.replay(proof, progress)), job, progress).await
}

pub(crate) async fn verify(
    relaunch: &Relaunch,
    trial: &Trial,
    progress: Progress<'_>,
) -> Result<Result<Checks, Gap>, UsageError> {
    let job = |moved| Job::Verify(moved, trial.clone().into());
    relaunched(relaunch, Box::pin(relaunch.verify(trial, progress)), job, progress).await
}

/// Gives the server's proven findings the patches that pass their trial.
pub(crate) async fn repair(
    settings: &Settings,
    server: &mut Server,
    progress: Progress<'_>,
) -> Result<(), UsageError> {
    let (Some(order), Some(launch)) = (Order::of(server), server.launch.clone()) else {
        return Ok(());
    };
    let (relaunch, _) = Relaunch::of(settings.clone(), server, launch);
    let here = Box::pin(repair_here(&relaunch, &order, progress));
    let job = |moved| Job::Repair(moved, order.clone());
    Repairs::record(relaunched(&relaunch, here, job, progress).await?, server);
    Ok(())
}

async fn repair_here(
    relaunch: &Relaunch,
    order: &Order,
    progress: Progress<'_>,
) -> Result<Result<Repairs, Gap>, UsageError> {
    match abortable(async { Ok(order.carry_out(relaunch, progress).await) }).await {
        Ok(Ok(repairs)) => Ok(Ok(repairs)),
        Ok(Err(Failure::Gap(gap))) | Err(gap) => Ok(Err(gap)),
        Ok(Err(Failure::Usage(error))) => Err(error),
    }
}

/// Does the work `here`, or as a `job` if the settings ask for a container.
async fn relaunched<T: DeserializeOwned>(
    relaunch: &Relaunch,
    here: LocalBoxFuture<'_, Result<Result<T, Gap>, UsageError>>,
    job: impl FnOnce(Box<Relaunch>) -> Job,
    progress: Progress<'_>,
) -> Result<Result<T, Gap>, UsageError> {
    let Settings { docker: Some(docker), setup, .. } = &relaunch.settings else {
        return here.await;
    };
    let mut moved = Box::new(relaunch.clone());
    moved.settings.setup = relocated(setup);
    Box::pin(docker.run(&job(moved), setup, progress)).await.unwrap_or_else(|gap| Ok(Err(gap)))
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
            Job::Repair(relaunch, order) => {
                to_value(Box::pin(repair_here(&relaunch, &order, progress)).await)?
            }
            Job::Verify(relaunch, trial) => to_value(relaunch.verify(&trial, progress).await)?,
        })
    })
}
