//! The order of a run. Every tool is called before any is probed, and the promising probes go
//! before the blind ones, so that a time limit cuts off the least valuable work.

use futures_util::future::join_all;
use mcpgate_model::{Gap, Observed, Phase, Proof, Upstream};

use crate::behaviour::Behaviour;
use crate::exercise::exercise;
use crate::fuzz_order::founds;
use crate::lane::Lane;
use crate::reach::{Target, turn};
use crate::rerun::LINGER;
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Claim, Exercise, Plan, Proven, Results, attribution, chain, confirm, copies, split};

const MAX_CALLS_BEFORE_SHUTDOWN: usize = 20;

/// Fuzzes a server that has just been started. `progress` hears what is being done, to which entry.
pub async fn fuzz(
    subject: &mut impl Subject,
    plan: &Plan,
    progress: &dyn Fn(&str, &str),
) -> Results {
    let targets = plan.entries.iter().enumerate().map(|(index, entry)| Target::new(index, entry));
    let entries = vec![Exercise::default(); plan.entries.len()];
    let mut fuzz_run = FuzzRun {
        lane: Lane::new(Runner::new(subject), targets.collect(), progress),
        candidates: Vec::new(),
        results: Results { entries, ..Results::default() },
        plan,
    };
    fuzz_run.lane.runner.deadline = Some(plan.deadline);
    let explored = fuzz_run.explore().await;
    fuzz_run.lane.runner.deadline = None;
    fuzz_run.results.gaps.extend(explored.err());
    fuzz_run.conclude().await
}

struct FuzzRun<'a, S> {
    lane: Lane<'a, 'a, S>,
    /// What the server did of its own accord.
    candidates: Vec<Proven>,
    results: Results,
    plan: &'a Plan,
}

impl<S: Subject> FuzzRun<'_, S> {
    async fn explore(&mut self) -> Result<(), Gap> {
        let startup = self.lane.runner.startup_events().await?;
        self.judge_start(&startup);
        self.sort_targets();
        let (lane, count) = (&mut self.lane, split::lane_count(self.plan));
        if count > 1 {
            lane.runner.expect_restarts(1).await;
        }
        lane.reach().await?;
        let (probed, endings) = split::probe(lane, count, self.plan.jails).await;
        self.sort_targets();
        let finish = async {
            probed?;
            self.finish().await
        };
        let (mut result, ended) = tokio::join!(Box::pin(finish), join_all(endings));
        for (events, record) in ended {
            let late = events.clone().unwrap_or_default();
            self.judge_late(Phase::Idle, &late[0]);
            self.judge_late(Phase::Shutdown, &late[1]);
            result = result.and(self.lane.runner.absorb(&late, record).await).and(events.map(drop));
        }
        result?;
        self.lane.runner.use_regularly().await;
        let last = self.lane.runner.shut_down().await?;
        self.judge_late(Phase::Shutdown, &last);
        let Lane { runner, targets, traces, .. } = &mut self.lane;
        let copies = Box::pin(copies::find(runner, targets, traces, &self.plan.disclosure));
        self.candidates.extend(copies.await?);
        Ok(())
    }

    fn judge_late(&mut self, phase: Phase, events: &[Observed]) {
        let behaviour = Behaviour { events, reply: "", cause: None };
        self.results.late_events.extend(behaviour.events().map(|event| (phase, event.clone())));
        for mut candidate in behaviour.claims(false) {
            if phase == Phase::Shutdown {
                candidate.proof.phase = Some(phase);
                candidate.proof.effect += " as the server shut down";
                // It may wait until it has been used.
                let bases = self.lane.targets.iter().filter_map(|target| target.bases.first());
                let calls = bases.map(|base| base.call.clone()).take(MAX_CALLS_BEFORE_SHUTDOWN);
                let proof = Proof { calls: calls.collect(), ..candidate.proof.clone() };
                self.candidates.push(candidate.clone());
                candidate.proof = proof;
            }
            self.candidates.push(candidate);
        }
    }

    /// What needs all the tools in one jail, and the wait for late effects.
    async fn finish(&mut self) -> Result<(), Gap> {
        let lane = &mut self.lane;
        lane.probe_stored().await?;
        let mut candidates = [lane.probe_log.hits(&lane.runner), self.candidates.clone()].concat();
        lane.targets.iter().for_each(|target| _ = exercise(target, &mut candidates));
        if !candidates.is_empty() {
            // Attacks are tried out in one jail, and all is confirmed in the next.
            lane.runner.expect_restarts(1 + usize::from(chain::has_plans(&candidates))).await;
        }
        let mut idle = Vec::new();
        lane.runner.linger(&mut idle, LINGER, |_| false).await?;
        // What came in that time may be a reason to wait longer, or to stop.
        let rest = lane.patience() - LINGER;
        lane.runner.linger(&mut idle, rest, |_| false).await?;
        self.judge_late(Phase::Idle, &idle);
        Ok(())
    }

    fn sort_targets(&mut self) {
        self.lane.targets.sort_by_cached_key(|target| {
            let name = target.entry.declaration.name.clone();
            (turn(target), !founds(&name), name, target.index)
        });
    }

    fn judge_start(&mut self, events: &[Observed]) {
        let behaviour = Behaviour { events, reply: "", cause: None };
        self.candidates.extend(behaviour.claims(false));
        self.results.startup_events = behaviour.events().cloned().collect();
        self.results.startup =
            behaviour.capabilities(&self.lane.runner.own_processes).into_keys().collect();
        let unexpected = self.results.startup.intersection(&self.plan.unexpected_at_start);
        self.candidates.extend(unexpected.map(|&capability| behaviour.claim_of_using(capability)));
    }

    async fn conclude(mut self) -> Results {
        let mut candidates = self.lane.probe_log.hits(&self.lane.runner);
        candidates.append(&mut self.candidates);
        for target in &self.lane.targets {
            self.results.entries[target.index] = exercise(target, &mut candidates);
            let name = &target.entry.declaration.name;
            self.results.gaps.extend(target.losses.first().map(|loss| loss.clone().on(name)));
        }
        for (call, upstream, events) in std::mem::take(&mut self.lane.runner.leaks).into_values() {
            let is_called = |target: &&Target| target.call(call.arguments.clone()) == call;
            let cause = self
                .lane
                .targets
                .iter()
                .find(is_called)
                .map(|target| (target.index, &call, upstream));
            candidates.extend(Behaviour { events: &events, reply: "", cause }.sent_secrets());
        }
        let runner = &mut self.lane.runner;
        self.results.requests = runner.outgoing.samples().collect();
        self.results.credentials = runner.credentials();
        self.results.loaded = std::mem::take(&mut runner.loaded);
        if !candidates.is_empty() {
            (self.lane.progress)("confirming", "");
        }
        let proved = self.prove(candidates).await;
        self.results.gaps.extend(proved.err());
        let Results { proven, trials, .. } = &mut self.results;
        let proofs = proven
            .iter_mut()
            .map(|it| &mut it.proof)
            .chain(trials.iter_mut().flat_map(|it| &mut it.proof));
        proofs.for_each(|proof| self.lane.runner.replies.add_to(proof));
        for proven in &self.results.proven {
            if let (Some(entry), Claim::Uses { capability }) = (proven.entry, &proven.claim) {
                self.results.entries[entry].observed.insert(*capability);
            }
        }
        self.results
    }

    async fn prove(&mut self, candidates: Vec<Proven>) -> Result<(), Gap> {
        let Self { lane: Lane { runner, targets, .. }, results, .. } = self;
        let changed = std::mem::take(&mut runner.startup_file_changes);
        let mut seen = Behaviour { events: &changed, reply: "", cause: None }.claims(false);
        seen.extend(candidates.iter().cloned());
        let candidates = confirm::prepared(runner, candidates);
        let tried = chain::try_out(runner, &candidates, targets).await?;
        confirm::confirm(runner, candidates, &mut results.proven).await?;
        let suspects: Vec<_> = targets
            .iter()
            .flat_map(|target| target.bases.iter().map(|base| (target.index, base)))
            .filter(|(_, base)| base.upstream == Upstream::Succeeds && !base.outcome.is_lost())
            .map(|(entry, base)| (entry, &base.call))
            .collect();
        attribution::trace_back(runner, seen, &suspects, &mut results.proven).await?;
        results.trials = chain::confirm(runner, tried, &results.proven).await?;
        Ok(())
    }
}
