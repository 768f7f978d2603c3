//! Nothing is proven until it has happened again in a fresh jail, and not on the control call.

use mcpgate_model::{Call, Event, Gap, Proof};

use crate::fuzz_order::{Turn, turn_of};
use crate::rerun::{PATIENCE, at_start, run};
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Claim, Proven, attribution};

/// Probes tried for one claim, should the first not hold up.
const MAX_TRIES: usize = 3;

pub enum Replayed {
    Holds(Vec<Event>),
    DoesNotHold,
}

/// Runs a saved proof against a server that has just been started.
pub async fn replay(subject: &mut impl Subject, proof: &Proof) -> Result<Replayed, Gap> {
    let mut runner = Runner::new(subject);
    let mut startup = runner.startup_events().await?;
    let evidence = if proof.calls.is_empty() && proof.phase.is_none() {
        at_start(&mut runner, &mut startup, &proof.oracle, PATIENCE).await?
    } else {
        run(&mut runner, proof).await?
    };
    Ok(evidence.map_or(Replayed::DoesNotHold, Replayed::Holds))
}

/// The first few for each claim, with all that a fresh jail needs for them.
pub(crate) fn prepared<S>(runner: &Runner<'_, S>, candidates: Vec<Proven>) -> Vec<Proven> {
    let mut pending: Vec<Proven> = Vec::new();
    for mut candidate in candidates {
        if pending.iter().filter(|known| is_same_claim(known, &candidate)).count() < MAX_TRIES {
            let proof = &mut candidate.proof;
            proof.plants.extend(runner.stand_ins.iter().cloned());
            if let Some(call) = proof.calls.first() {
                let signs_in =
                    |it: &&Call| turn_of(&it.name) == Turn::SignsIn && it.name != call.name;
                let mut rest = runner.memory.prerequisites(&call.arguments);
                proof.setup = runner.setup.iter().filter(signs_in).cloned().collect();
                rest.retain(|call| !proof.setup.contains(call));
                proof.setup.append(&mut rest);
            }
            pending.push(candidate);
        }
    }
    pending
}

/// Adds to `proven` the candidates that hold up, one for each claim.
pub(crate) async fn confirm<S: Subject>(
    runner: &mut Runner<'_, S>,
    mut pending: Vec<Proven>,
    proven: &mut Vec<Proven>,
) -> Result<(), Gap> {
    // The second round is for flaws that need the state which the valid calls had built up.
    let state = std::mem::take(&mut runner.setup);
    // These end the server.
    pending.sort_by_key(|candidate| candidate.proof.phase.is_some());
    for round in 0..if state.is_empty() { 1 } else { 2 } {
        // A capability that shows only once, as when a cache is filled, is not worth a third jail.
        pending.retain(|candidate| round == 0 || !matches!(candidate.claim, Claim::Uses { .. }));
        if pending.is_empty() {
            break;
        }
        let mut startup = runner.restart().await?;
        let (mut patience, mut doubtful) = (PATIENCE, Vec::new());
        for mut candidate in std::mem::take(&mut pending) {
            if proven.iter().any(|known| is_same_claim(known, &candidate)) {
                continue;
            }
            if candidate.proof.phase.is_some() {
                if let Some(events) = run(runner, &candidate.proof).await? {
                    proven.push(Proven { proof: Proof { events, ..candidate.proof }, ..candidate });
                }
                continue;
            }
            // What a server does unasked, some time after its start, is no tool's doing.
            if (candidate.entry.is_none()
                || matches!(candidate.claim, Claim::SendsSecret { .. } | Claim::Persists { .. }))
                && let Some(events) = at_start(
                    runner,
                    &mut startup,
                    &candidate.proof.oracle,
                    std::mem::take(&mut patience),
                )
                .await?
            {
                let proof =
                    Proof { events, calls: Vec::new(), setup: Vec::new(), ..candidate.proof };
                proven.push(Proven { entry: None, claim: candidate.claim, proof });
                continue;
            }
            if candidate.entry.is_none() {
                continue;
            }
            if round == 1 {
                // Making a thing a second time may undo what the later calls added to it.
                let setup = &mut candidate.proof.setup;
                setup.retain(|call| state.iter().all(|made| made.name != call.name));
                setup.splice(..0, state.iter().cloned());
            }
            let Some(events) = run(runner, &candidate.proof).await? else {
                pending.push(candidate);
                continue;
            };
            if !attribution::is_in_doubt(&candidate.claim)
                || attribution::recurs(runner, &candidate.proof).await?
            {
                proven.push(Proven { proof: Proof { events, ..candidate.proof }, ..candidate });
            } else if !doubtful.iter().any(|known| is_same_claim(known, &candidate)) {
                doubtful.push(candidate);
            }
        }
        for candidate in doubtful {
            if proven.iter().any(|known| is_same_claim(known, &candidate)) {
                continue;
            }
            match attribution::run_alone(runner, &candidate.proof).await? {
                Some(events) => {
                    proven.push(Proven { proof: Proof { events, ..candidate.proof }, ..candidate })
                }
                None => pending.push(candidate),
            }
        }
        pending.retain(|candidate| !proven.iter().any(|known| is_same_claim(known, candidate)));
    }
    runner.sequence = None;
    Ok(())
}

pub(crate) fn is_same_claim(known: &Proven, other: &Proven) -> bool {
    let is_unasked = known.entry.is_none() && !matches!(known.claim, Claim::Uses { .. });
    let is_same_cause = known.entry == other.entry || is_unasked;
    is_same_cause
        && match (&known.claim, &other.claim) {
            (
                Claim::Steers { parameter, flaw, harm, .. },
                Claim::Steers { parameter: same, flaw: too, harm: also, .. },
            ) => (parameter, flaw, harm.is_some()) == (same, too, also.is_some()),
            (Claim::Writes { .. }, Claim::Writes { .. }) => true,
            (known, other) => known == other,
        }
}
