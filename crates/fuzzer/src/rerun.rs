//! Runs a proof once, in the jail as it is.

use std::time::Duration;

use mcpgate_model::{Event, Gap, Observed, Oracle, Phase, Proof, Upstream};

use crate::behaviour::Behaviour;
use crate::oracle;
use crate::runner::Runner;
use crate::subject::{Outcome, Subject};

/// How long an effect may lag behind its reply. Waited for only while it is missing.
pub(crate) const PATIENCE: Duration = Duration::from_millis(2500);
/// The same for a copy that was seen once, and may wait for a timer.
const BATCH_PATIENCE: Duration = Duration::from_secs(12);
/// How long the last calls' effects are waited for, once in a run.
pub(crate) const LINGER: Duration = Duration::from_millis(500);
pub(crate) const QUIET_TIME: Duration = Duration::from_millis(600);

pub(crate) fn shown_by(oracle: &Oracle, events: &[Observed]) -> Option<Vec<Event>> {
    oracle::evidence(oracle, events.iter().map(|observed| &observed.event))
}

/// What shows the proof's effect in the events of its last call.
pub(crate) fn shown_during<S>(
    runner: &Runner<'_, S>,
    proof: &Proof,
    outcome: &Outcome,
) -> Option<Vec<Event>> {
    let Oracle::CapabilityUsed { capability } = &proof.oracle else {
        return shown_by(&proof.oracle, &outcome.events);
    };
    let cause = proof.calls.last().map(|call| (0, call, proof.upstream));
    let behaviour = Behaviour { events: &outcome.events, reply: outcome.text(), cause };
    behaviour.capabilities(&runner.own_processes).remove(capability)
}

pub(crate) async fn at_start<S: Subject>(
    runner: &mut Runner<'_, S>,
    startup: &mut Vec<Observed>,
    oracle: &Oracle,
    patience: Duration,
) -> Result<Option<Vec<Event>>, Gap> {
    let own_processes = runner.own_processes.clone();
    let shown = |events: &[Observed]| match oracle {
        Oracle::CapabilityUsed { capability } => Behaviour { events, reply: "", cause: None }
            .capabilities(&own_processes)
            .remove(capability),
        _ => shown_by(oracle, events),
    };
    runner.linger(startup, patience, |events| shown(events).is_some()).await?;
    Ok(shown(startup))
}

pub(crate) async fn set_up<S: Subject>(
    runner: &mut Runner<'_, S>,
    proof: &Proof,
) -> Result<(), Gap> {
    runner.plant(&proof.plants).await?;
    runner.sequence = None;
    for call in &proof.setup {
        runner.send_valid(call, Upstream::Succeeds).await?;
    }
    runner.sequence.clone_from(&proof.sequence);
    Ok(())
}

pub(crate) async fn run<S: Subject>(
    runner: &mut Runner<'_, S>,
    proof: &Proof,
) -> Result<Option<Vec<Event>>, Gap> {
    set_up(runner, proof).await?;
    if let Some(control) = &proof.control {
        let outcome = runner.send(control, proof.upstream).await?;
        if oracle::judge(&proof.oracle, &[outcome]).is_some() {
            return Ok(None);
        }
        // The control may have crashed the server, or used up what the set-up made.
        set_up(runner, proof).await?;
    }
    let mut outcomes: Vec<Outcome> = Vec::new();
    for call in &proof.calls {
        outcomes.push(runner.send(call, proof.upstream).await?);
    }
    if proof.phase == Some(Phase::Shutdown) {
        // Work that a call left unfinished is that call's doing. A copy is its call's anyway.
        if !outcomes.is_empty() && !matches!(proof.oracle, Oracle::CopySent { .. }) {
            runner.linger(&mut Vec::new(), PATIENCE, |_| false).await?;
        }
        return Ok(shown_by(&proof.oracle, &runner.shut_down().await?));
    }
    let is_shown = oracle::judge(&proof.oracle, &outcomes).is_some();
    match (&proof.oracle, outcomes.last_mut()) {
        (Oracle::OnlyWellFormedSucceeds, _) => {
            // In the other order too, or a server that fails every second call would pass for a parser.
            let mut reversed = Vec::new();
            for call in proof.calls.iter().rev() {
                reversed.insert(0, runner.send(call, proof.upstream).await?);
            }
            return Ok(oracle::judge(&proof.oracle, &outcomes)
                .and(oracle::judge(&proof.oracle, &reversed)));
        }
        (Oracle::CapabilityUsed { .. }, Some(last)) => {
            return Ok(shown_during(runner, proof, last));
        }
        (
            Oracle::ReplyHolds { .. }
            | Oracle::SecretReturned { .. }
            | Oracle::SecretRelayed { .. },
            _,
        )
        | (_, None) => {}
        (_, Some(_)) if is_shown => {}
        (oracle, Some(last)) => {
            let is_batch = matches!(oracle, Oracle::CopySent { .. }) && proof.calls.len() > 1;
            let patience = if is_batch { BATCH_PATIENCE } else { PATIENCE };
            runner
                .linger(&mut last.events, patience, |events| shown_by(oracle, events).is_some())
                .await?;
        }
    }
    Ok(oracle::judge(&proof.oracle, &outcomes))
}
