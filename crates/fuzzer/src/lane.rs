//! The work on some of a server's entry points, in one jail.

use std::time::Duration;

use mcpgate_model::{Flaw, Gap, GapCode, Plant, Upstream};
use mcpgate_sandbox::world::WORKSPACE;

use crate::attack::{Attack, ProbeLog};
use crate::canaries::{Canaries, Check};
use crate::fuzz_order::Turn;
use crate::reach::{Depth, Target, turn};
use crate::rerun::LINGER;
use crate::runner::Runner;
use crate::subject::Subject;
use crate::trace::Traces;
use crate::{sequence, stored};

/// In place of the usual wait, when the source promises an effect that no call has shown, or the server has been late before.
const LONG_LINGER: Duration = Duration::from_secs(2);
const MAX_SETUP_CALLS: usize = 12;

pub(crate) struct Lane<'r, 'a, S> {
    pub(crate) runner: Runner<'r, S>,
    pub(crate) targets: Vec<Target<'a>>,
    pub(crate) traces: Traces,
    pub(crate) probe_log: ProbeLog,
    pub(crate) progress: &'a dyn Fn(&str, &str),
    /// Whether what it finds is confirmed by a restart of its own server.
    pub(crate) confirms: bool,
    canaries: Canaries,
}

impl<'r, 'a, S: Subject> Lane<'r, 'a, S> {
    pub(crate) fn new(
        runner: Runner<'r, S>,
        targets: Vec<Target<'a>>,
        progress: &'a dyn Fn(&str, &str),
    ) -> Self {
        let (traces, probe_log, canaries) = Default::default();
        Self { runner, targets, traces, probe_log, progress, confirms: true, canaries }
    }

    /// How long the effects of the last calls are waited for.
    pub(crate) fn patience(&self) -> Duration {
        let hits = self.probe_log.hits(&self.runner);
        let is_awaited = |target: &Target| {
            let runs = |(_, flaw): &(String, Flaw)| matches!(flaw, Flaw::Shell | Flaw::Code);
            target.entry.flows.iter().any(runs)
                && !target.runs_programs()
                && !hits.iter().any(|hit| hit.entry == Some(target.index))
        };
        let is_late = self.runner.acts_late || self.targets.iter().any(is_awaited);
        if is_late { LONG_LINGER } else { LINGER }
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

    pub(crate) async fn reach(&mut self) -> Result<(), Gap> {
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
            self.runner.repeat_setup().await?;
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
            self.runner.repeat_setup().await?;
        }
        Ok(())
    }

    /// Tries each tool's modes, and then its probes.
    pub(crate) async fn probe(&mut self) -> Result<(), Gap> {
        for position in 0..self.targets.len() {
            self.begin("exploring", position).await?;
            self.targets[position].vary(&mut self.runner).await?;
            self.targets[position].teach_upstream(&mut self.runner).await?;
            self.left_others_working(position, Check::Quick).await?;
        }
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
                let traces = self.traces.entry(target.index).or_default();
                if is_aimed {
                    *traces = target.trace(&mut self.runner).await?;
                }
                for trace in traces.iter_mut() {
                    let mut attack = Attack {
                        runner: &mut self.runner,
                        target,
                        probe_log: &mut self.probe_log,
                        trace,
                    };
                    if is_aimed { attack.aimed().await? } else { attack.blind().await? }
                }
                if !is_aimed {
                    target.note_probed(traces, &self.runner, &self.probe_log);
                    target.look_for_defusal(&mut self.runner, &self.probe_log).await?;
                }
                if self.confirms && self.probe_log.has_any_hit() {
                    self.runner.expect_restarts(1).await;
                }
                self.left_others_working(position, Check::Quick).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn probe_stored(&mut self) -> Result<(), Gap> {
        self.restore_state().await?;
        for (position, steps) in
            stored::sequences(&mut self.runner, &self.targets, &self.traces).await?
        {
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
            self.probe_log.append(log.within(&steps));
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
}
