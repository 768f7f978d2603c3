//! Judges what an install script did, as the start of a server is judged.

use mcpgate_model::{Event, Observed, Phase, Proof, ScriptRun};

use crate::behaviour::Behaviour;
use crate::{Proven, oracle};

/// The script had its jail to itself, so no second run is needed to tell whose doing this is.
pub fn judge(run: &ScriptRun) -> Vec<Proven> {
    let observed = |event: &Event| Observed { pid: None, event: event.clone() };
    let events: Vec<_> = run.events.iter().map(observed).collect();
    let mut claims = Behaviour { events: &events, reply: "", cause: None }.claims(false);
    for Proven { proof, .. } in &mut claims {
        proof.phase = Some(Phase::Install);
        proof.events = shown_by(proof, std::slice::from_ref(run)).unwrap_or_default();
    }
    claims
}

/// What shows the proof's effect, if one of the scripts had it.
pub fn shown_by(proof: &Proof, runs: &[ScriptRun]) -> Option<Vec<Event>> {
    runs.iter().find_map(|run| oracle::evidence(&proof.oracle, run.events.iter()))
}
