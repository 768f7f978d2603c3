//! Finds values that one tool keeps and another hands to a sink. The source names some such pairs,
//! and a word that turns up during another tool's call shows the rest.

use mcpgate_model::{
    Call, EntryKind, Event, Flaw, Gap, ProbeMark, Sequence, Structure, ToolCall, Upstream,
};

use crate::fuzz_order::Turn;
use crate::reach::{Depth, Target, turn};
use crate::runner::Runner;
use crate::sighting::Sighting;
use crate::structure;
use crate::subject::Subject;
use crate::trace::{Trace, Traces};

/// Of one tool's parameters that were seen to go nowhere.
const MAX_PARAMETERS: usize = 4;
const MAX_SEQUENCES: usize = 24;

/// Each with the position of the tool that keeps the value.
pub(crate) async fn sequences<S: Subject>(
    runner: &mut Runner<'_, S>,
    targets: &[Target<'_>],
    traces: &Traces,
) -> Result<Vec<(usize, Sequence)>, Gap> {
    let mut pairs = Vec::new();
    for (writer, target) in targets.iter().enumerate() {
        for (parameter, flaw, reader) in &target.entry.stored {
            let slots = target.slots.iter().filter(|it| crate::same_parameter(parameter, &it.name));
            let reader = targets.iter().position(|it| it.entry.declaration.name == *reader);
            pairs
                .extend(slots.filter_map(|slot| Some((writer, slot.name.clone(), reader?, *flaw))));
        }
    }
    pairs.extend(traced(runner, targets, traces).await?);
    let mut seen = std::collections::BTreeSet::new();
    pairs.retain(|(writer, parameter, _, flaw)| seen.insert((*writer, parameter.clone(), *flaw)));
    let sequence = |(writer, parameter, reader, flaw): (usize, String, usize, Flaw)| {
        let step =
            |call: &Call| ToolCall { tool: call.name.clone(), arguments: call.arguments.clone() };
        let steps = vec![step(valid_call(&targets[writer])?), step(valid_call(&targets[reader])?)];
        Some((writer, Sequence { steps, probe: ProbeMark { step: 1, parameter, flaw } }))
    };
    Ok(pairs.into_iter().filter_map(sequence).take(MAX_SEQUENCES).collect())
}

fn valid_call<'a>(target: &'a Target) -> Option<&'a Call> {
    let base = target.bases.iter().find(|it| it.upstream == Upstream::Succeeds)?;
    (base.call.kind == EntryKind::Tool && !base.outcome.is_lost() && !target.is_spent())
        .then_some(&base.call)
}

/// In each round, every tool that may keep something is given one word, and then every tool that
/// does something is called once. So the cost is the sum of the two kinds, and not their product.
async fn traced<S: Subject>(
    runner: &mut Runner<'_, S>,
    targets: &[Target<'_>],
    traces: &Traces,
) -> Result<Vec<(usize, String, usize, Flaw)>, Gap> {
    let acts = |target: &Target| {
        let is_sink =
            |it: &String| it.starts_with("exec") || it.starts_with("file") || it == "network sql";
        turn(target) != Turn::Destroys
            && target.bases.first().is_some_and(|it| it.effects.iter().any(is_sink))
    };
    let readers = targets.iter().enumerate().filter(|(_, target)| acts(target));
    let readers: Vec<_> =
        readers.filter_map(|(at, target)| Some((at, valid_call(target)?))).collect();
    let mut pairs = Vec::new();
    for round in 0..MAX_PARAMETERS {
        let mut words = Vec::new();
        for (writer, target) in targets.iter().enumerate() {
            let may_keep = target.depth() == Depth::Succeeded
                && !matches!(turn(target), Turn::Lists | Turn::Destroys)
                && target.entry.declaration.read_only != Some(true)
                && target.bases[0].effects.iter().all(|it| it.starts_with("file"))
                && readers.iter().any(|(reader, _)| *reader != writer);
            let is_unused = |trace: &&Trace| {
                let sighting = trace.sighting(runner);
                trace.slot.is_free_text()
                    && !sighting.is_at_sink()
                    && !sighting.in_request
                    && !sighting.is_bound
            };
            let Some(trace) = traces
                .get(&target.index)
                .into_iter()
                .flatten()
                .filter(is_unused)
                .nth(round)
                .filter(|_| may_keep)
            else {
                continue;
            };
            let token = runner.token(&[&target.entry.declaration.name, &trace.slot.name, "stored"]);
            let call = target.call(trace.arguments_with(&trace.tracers(&token)[0]));
            runner.send_traced(&call).await?;
            words.push((writer, &trace.slot.name, token));
        }
        for (reader, call) in readers.iter().filter(|_| !words.is_empty()) {
            let outcome = runner.send(call, Upstream::Succeeds).await?;
            for (writer, parameter, token) in words.iter().filter(|it| it.0 != *reader) {
                let flaw = outcome.events().filter_map(|event| flaw_at(event, token)).min();
                pairs.extend(flaw.map(|flaw| (*writer, (*parameter).clone(), *reader, flaw)));
            }
        }
    }
    Ok(pairs)
}

fn flaw_at(event: &Event, token: &str) -> Option<Flaw> {
    let sighting = Sighting::of(event, token);
    let is_in_sql = structure::holds(Structure::Sql, event, token);
    let flaws = [
        (sighting.in_command, Flaw::Shell),
        (sighting.leads_argument, Flaw::Argument),
        (is_in_sql, Flaw::Sql),
        (sighting.folder.is_some(), Flaw::Path),
    ];
    flaws.into_iter().find_map(|(is_seen, flaw)| is_seen.then_some(flaw))
}
