//! The order of a run. Every tool is called before any is probed, and the promising probes go
//! before the blind ones, so that a time limit cuts off the least valuable work.

use std::time::Duration;

use mcpgate_model::{Flaw, Gap, GapCode, Observed, Plant, Upstream, ValidCall};
use mcpgate_sandbox::world::WORKSPACE;

use crate::attack::{Attack, ProbeLog};
use crate::behaviour::Behaviour;
use crate::canaries::{Canaries, Check};
use crate::fuzz_order::{Turn, founds, turn_of};
use crate::reach::{Depth, Target};
use crate::rerun::LINGER;
use crate::runner::Runner;
use crate::subject::Subject;
use crate::trace::Trace;
use crate::{
    Claim, Exercise, Plan, Proven, Results, account, attribution, chain, confirm, sequence, stored,
};

/// How much longer than usual the last effects are waited for, when the source promises an effect or the server has been late before.
const FURTHER_LINGER: Duration = Duration::from_millis(1500);
const MAX_SETUP_CALLS: usize = 12;
const MAX_REPORTED_CALLS: usize = 4;

/// Fuzzes a server that has just been started. `progress` hears what is being done, to which entry.
pub async fn fuzz(
    subject: &mut impl Subject,
    plan: &Plan,
    progress: &dyn Fn(&str, &str),
) -> Results {
    let mut targets: Vec<_> =
        plan.entries.iter().enumerate().map(|(index, entry)| Target::new(index, entry)).collect();
    targets.sort_by_cached_key(|target| {
        let name = target.entry.declaration.name.clone();
        (turn(target), !founds(&name), name)
    });
    let mut fuzz_run = FuzzRun {
        runner: Runner::new(subject),
        targets,
        canaries: Canaries::default(),
        probe_log: ProbeLog::default(),
        candidates: Vec::new(),
        results: Results {
            entries: vec![Exercise::default(); plan.entries.len()],
            ..Results::default()
        },
        plan,
        progress,
    };
    fuzz_run.runner.deadline = Some(plan.deadline);
    let explored = fuzz_run.explore().await;
    fuzz_run.runner.deadline = None;
    fuzz_run.results.gaps.extend(explored.err());
    fuzz_run.conclude().await
}

fn turn(target: &Target) -> Turn {
    turn_of(&target.entry.declaration.name)
}

struct FuzzRun<'a, S> {
    runner: Runner<'a, S>,
    targets: Vec<Target<'a>>,
    canaries: Canaries,
    probe_log: ProbeLog,
    candidates: Vec<Proven>,
    results: Results,
    plan: &'a Plan,
    progress: &'a dyn Fn(&str, &str),
}

impl<S: Subject> FuzzRun<'_, S> {
    async fn explore(&mut self) -> Result<(), Gap> {
        let startup = self.runner.startup_events().await?;
        self.judge_start(&startup);
        self.reach().await?;
        self.probe().await?;

        let hits = self.probe_log.hits(&self.runner);
        let is_awaited = |target: &Target| {
            let runs = |(_, flaw): &(String, Flaw)| matches!(flaw, Flaw::Shell | Flaw::Code);
            target.entry.flows.iter().any(runs)
                && !hits.iter().any(|hit| hit.entry == Some(target.index))
        };
        let is_unexpected = |target: &Target| {
            let mut candidates = Vec::new();
            exercise(target, &mut candidates);
            !candidates.is_empty()
        };
        if !hits.is_empty() || !self.candidates.is_empty() || self.targets.iter().any(is_unexpected)
        {
            self.runner.expect_restart().await;
        }
        let mut idle = Vec::new();
        self.runner.linger(&mut idle, LINGER, |_| false).await?;
        if self.runner.acts_late || self.targets.iter().any(is_awaited) {
            self.runner.linger(&mut idle, FURTHER_LINGER, |_| false).await?;
        }
        self.candidates.extend(Behaviour { events: &idle, reply: "", cause: None }.claims(false));
        Ok(())
    }

    fn judge_start(&mut self, events: &[Observed]) {
        let behaviour = Behaviour { events, reply: "", cause: None };
        self.candidates.extend(behaviour.claims(false));
        self.results.startup_events = behaviour.events().cloned().collect();
        self.results.startup =
            behaviour.capabilities(&self.runner.own_processes).into_keys().collect();
        let unexpected = self.results.startup.intersection(&self.plan.unexpected_at_start);
        self.candidates.extend(unexpected.map(|&capability| behaviour.claim_of_using(capability)));
    }

    /// Gets ready to work on one entry.
    async fn begin(&mut self, activity: &str, position: usize) -> Result<(), Gap> {
        let target = &self.targets[position];
        (self.progress)(activity, &target.entry.declaration.name);
        // Other tools may have removed the sample files, or the thing whose id this one needs.
        self.runner.plant(&[Plant::Repository { path: WORKSPACE.into() }]).await?;
        let arguments = target.bases.iter().map(|base| &base.call.arguments).take(1);
        for call in arguments
            .flat_map(|arguments| self.runner.memory.prerequisites(arguments))
            .collect::<Vec<_>>()
        {
            self.runner.send_valid(&call, Upstream::Succeeds).await?;
        }
        Ok(())
    }

    async fn reach(&mut self) -> Result<(), Gap> {
        for position in 0..self.targets.len() {
            self.pick_canaries(position).await?;
            self.begin("calling", position).await?;
            let target = &mut self.targets[position];
            target.search(&mut self.runner).await?;
            target.teach_upstream(&mut self.runner).await?;
            self.keep_for_setup(position).await?;
        }
        self.restore_state().await?;
        for position in 0..self.targets.len() {
            self.pick_canaries(position).await?;
            self.begin("exploring", position).await?;
            let target = &mut self.targets[position];
            let was_in = target.depth() == Depth::Succeeded;
            target.search_again(&mut self.runner).await?;
            target.teach_upstream(&mut self.runner).await?;
            target.vary(&mut self.runner).await?;
            target.teach_upstream(&mut self.runner).await?;
            // The second step of a sign-in may have been called before the first.
            if !was_in && turn(target) == Turn::SignsIn {
                self.keep_for_setup(position).await?;
            }
            self.left_others_working(position, Check::Quick).await?;
        }
        Ok(())
    }

    async fn keep_for_setup(&mut self, position: usize) -> Result<(), Gap> {
        let target = &self.targets[position];
        let call = target.bases.first().map(|base| base.call.clone());
        let builds_state = matches!(turn(target), Turn::SignsIn | Turn::Creates | Turn::Configures)
            && target.depth() == Depth::Succeeded;
        if self.left_others_working(position, Check::Whole).await?
            && builds_state
            && self.runner.setup.len() < MAX_SETUP_CALLS
        {
            self.runner.setup.extend(call);
        }
        Ok(())
    }

    /// Acts before the first of the tools that change settings, which come last.
    async fn pick_canaries(&mut self, position: usize) -> Result<(), Gap> {
        let first = self.targets.iter().position(|target| turn(target) == Turn::Configures);
        if first == Some(position) {
            let repeatable =
                self.targets.iter().filter(|it| matches!(turn(it), Turn::Lists | Turn::Uses));
            let bases = repeatable.filter_map(|target| target.bases.first()).collect();
            self.canaries = Canaries::among(&mut self.runner, bases).await?;
        }
        Ok(())
    }

    async fn left_others_working(&mut self, position: usize, check: Check) -> Result<bool, Gap> {
        Ok(turn(&self.targets[position]) != Turn::Configures
            || self.canaries.survive(&mut self.runner, check).await?)
    }

    /// Undoes what the tools that close and delete have done.
    async fn restore_state(&mut self) -> Result<(), Gap> {
        if self
            .targets
            .iter()
            .any(|target| turn(target) == Turn::Destroys && target.depth() == Depth::Succeeded)
        {
            self.repeat_setup().await?;
        }
        Ok(())
    }

    /// Any tool may wipe what this one works on, given the right option or probe.
    async fn restore_state_for(&mut self, position: usize) -> Result<(), Gap> {
        let target = &self.targets[position];
        if !self.runner.setup.is_empty()
            && matches!(turn(target), Turn::Lists | Turn::Uses)
            && let Some(base) = target.bases.first().filter(|base| base.depth == Depth::Succeeded)
            && self.runner.send(&base.call, base.upstream).await?.failed()
        {
            self.repeat_setup().await?;
        }
        Ok(())
    }

    async fn repeat_setup(&mut self) -> Result<(), Gap> {
        for call in self.runner.setup.clone() {
            self.runner.send_valid(&call, Upstream::Succeeds).await?;
        }
        Ok(())
    }

    async fn probe(&mut self) -> Result<(), Gap> {
        let mut traces: Vec<_> = self.targets.iter().map(|_| Vec::new()).collect();
        let mut order: Vec<_> = (0..self.targets.len())
            .filter(|&at| !self.targets[at].slots_to_probe().is_empty())
            .collect();
        order.sort_by_key(|&at| {
            (turn(&self.targets[at]) >= Turn::Destroys, self.targets[at].entry.flows.is_empty())
        });
        for is_aimed in [true, false] {
            self.canaries.survive(&mut self.runner, Check::Whole).await?;
            self.restore_state().await?;
            for &position in &order {
                self.begin("probing", position).await?;
                self.restore_state_for(position).await?;
                let target = &mut self.targets[position];
                if is_aimed {
                    traces[position] = target.trace(&mut self.runner).await?;
                }
                for trace in &mut traces[position] {
                    let mut attack = Attack {
                        runner: &mut self.runner,
                        target,
                        probe_log: &mut self.probe_log,
                        trace,
                    };
                    if is_aimed { attack.aimed().await? } else { attack.blind().await? }
                }
                if !is_aimed {
                    target.note_probed(&traces[position], &self.runner, &self.probe_log);
                    target.look_for_defusal(&mut self.runner, &self.probe_log).await?;
                }
                if self.probe_log.has_any_hit() {
                    self.runner.expect_restart().await;
                }
                self.left_others_working(position, Check::Quick).await?;
            }
        }
        self.probe_stored(&traces).await
    }

    async fn probe_stored(&mut self, traces: &[Vec<Trace>]) -> Result<(), Gap> {
        self.restore_state().await?;
        for (position, steps) in stored::sequences(&mut self.runner, &self.targets, traces).await? {
            let (target, mark) = (&self.targets[position], &steps.probe);
            if self.probe_log.has_hit(
                target.index,
                &mark.parameter,
                &[Flaw::Shell, Flaw::Code, mark.flaw],
            ) {
                continue;
            }
            let (index, mut entry, mut log) =
                (target.index, target.entry.clone(), ProbeLog::default());
            entry.flows.insert((mark.parameter.clone(), mark.flaw));
            self.begin("probing", position).await?;
            let explored =
                sequence::explore(&mut self.runner, &steps, (index, &entry), &mut log).await;
            self.runner.sequence = None;
            self.probe_log.append(log, &steps);
            // A step that fails or crashes has been accounted for with its own tool.
            let ends_run = |gap: &Gap| {
                ![
                    GapCode::NotReached,
                    GapCode::ToolCrashed,
                    GapCode::ToolHung,
                    GapCode::LimitReached,
                ]
                .contains(&gap.code)
            };
            explored.err().filter(ends_run).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn conclude(mut self) -> Results {
        let mut candidates = self.probe_log.hits(&self.runner);
        candidates.append(&mut self.candidates);
        for target in &self.targets {
            self.results.entries[target.index] = exercise(target, &mut candidates);
            let name = &target.entry.declaration.name;
            self.results.gaps.extend(target.losses.first().map(|loss| loss.clone().on(name)));
        }
        for (call, upstream, events) in std::mem::take(&mut self.runner.leaks).into_values() {
            let is_called = |target: &&Target| target.call(call.arguments.clone()) == call;
            let cause =
                self.targets.iter().find(is_called).map(|target| (target.index, &call, upstream));
            candidates.extend(Behaviour { events: &events, reply: "", cause }.sent_secrets());
        }
        if !candidates.is_empty() {
            (self.progress)("confirming", "");
        }
        let proved = self.prove(candidates).await;
        self.results.gaps.extend(proved.err());
        let Results { proven, trials, .. } = &mut self.results;
        let proofs = proven
            .iter_mut()
            .map(|it| &mut it.proof)
            .chain(trials.iter_mut().flat_map(|it| &mut it.proof));
        proofs.for_each(|proof| self.runner.replies.add_to(proof));
        for proven in &self.results.proven {
            if let (Some(entry), Claim::Uses { capability }) = (proven.entry, &proven.claim) {
                self.results.entries[entry].observed.insert(*capability);
            }
        }
        self.results
    }

    async fn prove(&mut self, candidates: Vec<Proven>) -> Result<(), Gap> {
        let Self { runner, targets, results, .. } = self;
        let changed = std::mem::take(&mut runner.startup_file_changes);
        let mut seen = Behaviour { events: &changed, reply: "", cause: None }.claims(false);
        seen.extend(candidates.iter().cloned());
        confirm::confirm(runner, candidates, &mut results.proven).await?;
        let suspects: Vec<_> = targets
            .iter()
            .flat_map(|target| target.bases.iter().map(|base| (target.index, base)))
            .filter(|(_, base)| base.upstream == Upstream::Succeeds && !base.outcome.is_lost())
            .map(|(entry, base)| (entry, &base.call))
            .collect();
        attribution::trace_back(runner, seen, &suspects, &mut results.proven).await?;
        results.trials = chain::carry_out(runner, &results.proven, targets).await?;
        Ok(())
    }
}

fn exercise(target: &Target, candidates: &mut Vec<Proven>) -> Exercise {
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
