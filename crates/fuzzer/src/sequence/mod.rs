//! Probes one parameter inside a sequence of calls. Whoever wrote the sequence chose the place;
//! the probes, tokens, decoys and oracles are those of any other run.
//!
//! Only a probe's own effect counts. What the steps do by themselves is never judged, since their
//! author may simply have asked for it.

mod admit;

use std::time::Instant;

use mcpgate_model::{Gap, GapCode, Plant, Proof, Sequence, Upstream};
use mcpgate_sandbox::world::WORKSPACE;

pub use self::admit::{Unfit, admit};
use crate::attack::{Attack, ProbeLog};
use crate::reach::{Depth, Target};
use crate::rerun::LINGER;
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Entry, Proven, confirm, oracle, rerun};

/// Runs the sequence on a server that has just been started. `entry` is its marked step's tool.
/// Returns what was confirmed, and why not all was tried.
pub async fn probe_sequence(
    subject: &mut impl Subject,
    sequence: &Sequence,
    mut entry: Entry,
    deadline: Instant,
) -> (Vec<Proven>, Option<Gap>) {
    entry.flows.insert((sequence.probe.parameter.clone(), sequence.probe.flaw));
    let (mut runner, mut probe_log) = (Runner::new(subject), ProbeLog::default());
    runner.deadline = Some(deadline);
    let explored = async {
        runner.startup_events().await?;
        let explored = explore(&mut runner, sequence, (0, &entry), &mut probe_log).await;
        if probe_log.hits(&runner).is_empty() {
            runner.linger(&mut Vec::new(), LINGER, |_| false).await?;
        }
        explored
    };
    let mut gap = explored.await.err();
    runner.deadline = None;
    let mut proven = Vec::new();
    for candidate in probe_log.hits(&runner) {
        if proven.iter().any(|known| confirm::is_same_claim(known, &candidate)) {
            continue;
        }
        match confirmed(&mut runner, sequence, &candidate.proof).await {
            Ok(proof) => proven.extend(proof.map(|proof| Proven { proof, ..candidate })),
            Err(cause) => {
                gap = Some(cause);
                break;
            }
        }
    }
    (proven, gap)
}

pub(crate) async fn explore<S: Subject>(
    runner: &mut Runner<'_, S>,
    sequence: &Sequence,
    (index, entry): (usize, &Entry),
    probe_log: &mut ProbeLog,
) -> Result<(), Gap> {
    let Some(marked) = sequence.marked() else { return Ok(()) };
    runner.plant(&[Plant::Repository { path: WORKSPACE.into() }]).await?;
    runner.sequence = Some(sequence.clone());
    let mut target = Target::new(index, entry);
    target.slots.retain(|slot| slot.name == sequence.probe.parameter);
    let base = target.attempt(runner, marked.arguments.clone(), Upstream::Succeeds).await?;
    let stumble = runner.stumble.take().map(|cause| Gap::new(GapCode::NotReached, cause));
    // Any other failure may come after the flaw, so the probes are still worth sending.
    if base.is_some_and(|base| base.depth == Depth::Invalid) {
        return stumble.map_or(Ok(()), Err);
    }
    for mut trace in target.trace(runner).await? {
        Attack { runner, target: &mut target, probe_log, trace: &mut trace }.aimed().await?;
    }
    target.losses.into_iter().next().or(stumble).map_or(Ok(()), Err)
}

/// The proof, if it holds in a fresh jail and not for its control. It ends with the step that sets
/// off the effect, since that step tells one flaw from another and decides how it is rated.
async fn confirmed<S: Subject>(
    runner: &mut Runner<'_, S>,
    sequence: &Sequence,
    hit: &Proof,
) -> Result<Option<Proof>, Gap> {
    let mut short = None;
    for length in sequence.probe.step..sequence.steps.len() {
        let start = Sequence { steps: sequence.steps[..length].to_vec(), ..sequence.clone() };
        if shows_at_once(runner, &start, hit).await? {
            short = Some(start);
            break;
        }
    }
    for sequence in short.into_iter().chain([sequence.clone()]) {
        let plants = [&hit.plants[..], &runner.stand_ins].concat();
        let proof = Proof { plants, sequence: Some(sequence), ..hit.clone() };
        runner.restart().await?;
        if let Some(events) = rerun::run(runner, &proof).await? {
            return Ok(Some(Proof { events, ..proof }));
        }
    }
    Ok(None)
}

async fn shows_at_once<S: Subject>(
    runner: &mut Runner<'_, S>,
    sequence: &Sequence,
    hit: &Proof,
) -> Result<bool, Gap> {
    runner.sequence = Some(sequence.clone());
    runner.plant(&hit.plants).await?;
    let mut outcomes = Vec::new();
    for call in &hit.calls {
        outcomes.push(runner.send(call, hit.upstream).await?);
    }
    Ok(oracle::judge(&hit.oracle, &outcomes).is_some())
}
