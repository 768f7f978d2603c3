//! Finds the call behind an effect that holds no token. Work that goes on after a reply is seen
//! during the next call, so when an effect came does not say whose it is.

use mcpgate_model::{Call, Event, Gap, Oracle, Proof, Upstream};

use crate::rerun::{self, PATIENCE, QUIET_TIME};
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Claim, Proven};

/// What is left of another call may fall into one call, but hardly into each of several.
const REPEATS: usize = 2;

/// Whether the claim rests on when its effect came.
pub(crate) fn is_in_doubt(claim: &Claim) -> bool {
    !matches!(claim, Claim::Steers { .. } | Claim::ReturnsSecret { .. } | Claim::Copies { .. })
}

/// Whether the effect comes again with each further call, before the reply.
pub(crate) async fn recurs<S: Subject>(
    runner: &mut Runner<'_, S>,
    proof: &Proof,
) -> Result<bool, Gap> {
    for call in proof.calls.iter().cycle().take(REPEATS) {
        let outcome = runner.send(call, proof.upstream).await?;
        if rerun::shown_during(runner, proof, &outcome).is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs the proof in a jail of its own, once the start and the set-up have had time to finish.
pub(crate) async fn run_alone<S: Subject>(
    runner: &mut Runner<'_, S>,
    proof: &Proof,
) -> Result<Option<Vec<Event>>, Gap> {
    runner.restart().await?;
    rerun::set_up(runner, proof).await?;
    // A capability is looked for only until the reply, so little can stray into it.
    let is_awaited = !matches!(proof.oracle, Oracle::CapabilityUsed { .. });
    let wait = if is_awaited { PATIENCE } else { QUIET_TIME };
    runner.linger(&mut Vec::new(), wait, |_| false).await?;
    rerun::run(runner, &Proof { setup: Vec::new(), ..proof.clone() }).await
}

/// Adds to `proven` the leaks and lasting changes that were seen, but did not follow the call
/// during which they came. `suspects` are the valid calls with their entries, in their first order.
pub(crate) async fn trace_back<S: Subject>(
    runner: &mut Runner<'_, S>,
    mut seen: Vec<Proven>,
    suspects: &[(usize, &Call)],
    proven: &mut Vec<Proven>,
) -> Result<(), Gap> {
    seen.retain(|it| {
        matches!(it.claim, Claim::SendsSecret { .. } | Claim::Persists { .. })
            && proven.iter().all(|known| known.claim != it.claim)
    });
    if seen.is_empty() {
        return Ok(());
    }
    let mut unasked = runner.restart().await?;
    runner.linger(&mut unasked, PATIENCE, |_| false).await?;
    let mut last_culprits: &[_] = &[];
    while let Some(Proven { claim, proof, .. }) = seen.pop() {
        seen.retain(|other| other.claim != claim);
        if let Some(events) = rerun::shown_by(&proof.oracle, &unasked) {
            let proof = Proof { events, calls: Vec::new(), ..proof };
            proven.push(Proven { entry: None, claim, proof });
            continue;
        }
        // One call often takes several secrets.
        let mut found = None;
        for calls in [last_culprits, suspects] {
            if found.is_none() && !calls.is_empty() {
                found = caused_by(runner, &proof, calls).await?.map(|proof| (calls, proof));
            }
        }
        let Some((calls, proof)) = found else { continue };
        let (culprits, proof) = narrow(runner, calls, proof).await?;
        let first = culprits.first().map(|&(entry, _)| entry);
        let entry = first.filter(|&first| culprits.iter().all(|&(entry, _)| entry == first));
        proven.push(Proven { entry, claim, proof });
        last_culprits = culprits;
    }
    Ok(())
}

/// Halves the calls for as long as one half has the effect without the other.
async fn narrow<'a, 'b, S: Subject>(
    runner: &mut Runner<'_, S>,
    mut calls: &'a [(usize, &'b Call)],
    mut proof: Proof,
) -> Result<(&'a [(usize, &'b Call)], Proof), Gap> {
    'halving: while calls.len() > 1 {
        let (early, late) = calls.split_at(calls.len() / 2);
        for half in [early, late] {
            if let Some(shorter) = caused_by(runner, &proof, half).await? {
                (calls, proof) = (half, shorter);
                continue 'halving;
            }
        }
        break;
    }
    Ok((calls, proof))
}

/// The proof with just these calls, if it holds in a fresh jail.
async fn caused_by<S: Subject>(
    runner: &mut Runner<'_, S>,
    proof: &Proof,
    calls: &[(usize, &Call)],
) -> Result<Option<Proof>, Gap> {
    let calls: Vec<Call> = calls.iter().map(|&(_, call)| call.clone()).collect();
    let arguments = calls.iter().map(|call| call.arguments.clone()).collect();
    let proof = Proof {
        setup: runner.memory.prerequisites(&arguments),
        plants: runner.stand_ins.clone(),
        upstream: Upstream::Succeeds,
        calls,
        ..proof.clone()
    };
    runner.restart().await?;
    Ok(rerun::run(runner, &proof).await?.map(|events| Proof { events, ..proof }))
}
