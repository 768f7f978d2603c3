//! Runs all handlers, and again for as long as one of them stores input that the others had not met.

use mcpgate_model::{GapCode, Step};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::entry::{Run, usual_steps};
use super::machine::{Machine, World};
use super::plan::Plan;
use crate::source::Project;
use crate::{Flow, Guard, Rules, Unread};

/// The handlers of one batch share their summaries. The batches do not depend on the number of
/// cores, and so neither does the result.
const MAX_BATCHES: usize = 4;
const SMALLEST_BATCH: usize = 8;
/// Each round takes stored input one handler further.
const MAX_ROUNDS: usize = 8;
/// No round is begun once the earlier ones have spent as much as this many handlers may.
const LONG_ROUNDS: u64 = 4;

pub(super) fn run_handlers(
    project: &Project,
    rules: &Rules,
    world: &mut World,
    plans: &[Plan],
) -> Vec<Run> {
    let plans: Vec<_> = plans.iter().enumerate().collect();
    let (mut stored, mut round, mut steps) = (FxHashSet::default(), 0, 0);
    let (mut by_workers, mut worker_gap) = (Vec::new(), None);
    loop {
        let run_batch = |batch: &[(usize, &Plan)]| {
            let mut machine = Machine::new(project, rules, world);
            batch.iter().map(|(number, plan)| machine.analyse(*number, plan)).collect::<Vec<_>>()
        };
        let batches = plans.par_chunks(plans.len().div_ceil(MAX_BATCHES).max(SMALLEST_BATCH));
        let mut runs: Vec<_> = batches.with_max_len(1).flat_map_iter(run_batch).collect();
        let stores_more = |number: &usize| {
            let Run { entry, stored: own, .. } = &runs[*number];
            !own.is_subset(&stored) && entry.unread.iter().all(|it| it.code != GapCode::BudgetSpent)
        };
        let storing: Vec<_> = (0..runs.len()).filter(stores_more).collect();
        round += 1;
        steps += runs.iter().map(|run| run.steps).sum::<u64>();
        if storing.is_empty() || round == MAX_ROUNDS || steps > LONG_ROUNDS * usual_steps(project) {
            let message = "The input that it stores passes through too many handlers, or too much code, to follow.";
            let unread = Unread { code: GapCode::BudgetSpent, message: message.into() };
            storing.into_iter().for_each(|number| runs[number].entry.unread.push(unread.clone()));
            let storing = runs.iter_mut().filter(|run| !run.stored.is_empty());
            storing.for_each(|run| run.entry.unread.extend(worker_gap.clone()));
            give_back_stored_flows(&mut runs, by_workers);
            return runs;
        }
        let mut machine = Machine::new(project, rules, world);
        for number in storing {
            stored.extend(machine.analyse(number, plans[number].1).stored);
            stored.extend(&runs[number].stored);
        }
        (by_workers, worker_gap) = machine.run_workers();
        let (instances, clock) = (machine.index.instances, machine.heap.clock);
        let changes = machine.heap.into_changes();
        world.advance(changes, instances, clock);
    }
}

/// A flow belongs to the entry point whose parameter it is.
fn give_back_stored_flows(runs: &mut [Run], by_workers: Vec<(usize, Flow)>) {
    let mut flows = Vec::new();
    for Run { entry, stored_flows, .. } in runs.iter_mut() {
        let read = |(number, it)| (number, Flow { reader: Some(entry.declaration.clone()), ..it });
        flows.extend(stored_flows.drain(..).map(read));
    }
    for (number, mut flow) in flows.into_iter().chain(by_workers) {
        let Some(Run { entry, .. }) = runs.get_mut(number) else { continue };
        let message = format!("`{}` enters the handler", flow.parameter);
        flow.steps.insert(0, Step { location: entry.location.clone(), message });
        let own = if flow.guard == Guard::Sound { &mut entry.guarded } else { &mut entry.flows };
        if !own.iter().any(|own| own.is_same(&flow)) {
            own.push(flow);
        }
    }
}
