//! What the valid calls to one entry point showed.

use mcpgate_model::{Upstream, ValidCall};

use crate::behaviour::Behaviour;
use crate::reach::{Depth, Target};
use crate::{Exercise, Proven, account};

const MAX_REPORTED_CALLS: usize = 4;

/// Adds to `candidates` what would be findings, once confirmed.
pub(crate) fn exercise(target: &Target, candidates: &mut Vec<Proven>) -> Exercise {
    let coverage = account::of(target);
    // A success in the face of an upstream that fails is an error in a normal reply.
    let furthest = target.bases.iter().find(|base| base.upstream == Upstream::Succeeds);
    let completed =
        coverage.reach.is_ok() && furthest.is_some_and(|base| base.depth == Depth::Succeeded);
    let mut exercise = Exercise {
        coverage,
        completed,
        stopped_at: furthest.filter(|it| !completed && !it.outcome.is_lost()).map(account::quote),
        defused: target.defused.clone(),
        ..Exercise::default()
    };
    let mut behaviours = Vec::new();
    for base in target.bases.iter().filter(|base| base.depth > Depth::Invalid) {
        let cause = Some((target.index, &base.call, base.upstream));
        let behaviour =
            Behaviour { events: &base.outcome.events, reply: base.outcome.text(), cause };
        exercise.traces.push((base.call.clone(), behaviour.events().cloned().collect()));
        for capability in behaviour.capabilities(&base.own_processes).into_keys() {
            if target.entry.unexpected.contains(&capability) {
                candidates.push(behaviour.claim_of_using(capability));
            } else {
                exercise.observed.insert(capability);
            }
        }
        candidates.extend(behaviour.claims(target.entry.declaration.read_only == Some(true)));
        if base.upstream == Upstream::Succeeds
            && !behaviours.contains(&&base.effects)
            && behaviours.len() < MAX_REPORTED_CALLS
        {
            behaviours.push(&base.effects);
            let succeeded = base.depth == Depth::Succeeded;
            exercise.valid_calls.push(ValidCall {
                call: base.call.clone(),
                succeeded,
                events: behaviour.notable_events(),
            });
        }
    }
    exercise
}
