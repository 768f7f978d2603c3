//! A tool that changes settings can switch others off, and their probes would then be refused for
//! the wrong reason. Calls that worked before show whether it has.

use mcpgate_model::{Call, Gap, Plant, Upstream};
use mcpgate_sandbox::world::WORKSPACE;

use crate::reach::{Base, Depth};
use crate::runner::Runner;
use crate::subject::Subject;

/// How many calls a quick check makes.
const FEW: usize = 3;

#[derive(Clone, Copy)]
pub(crate) enum Check {
    Quick,
    Whole,
}

/// The likeliest to fail come first.
#[derive(Default)]
pub(crate) struct Canaries(Vec<(Call, Upstream)>);

impl Canaries {
    /// Keeps the calls that work a second time.
    pub(crate) async fn among<S: Subject>(
        runner: &mut Runner<'_, S>,
        bases: Vec<&Base>,
    ) -> Result<Self, Gap> {
        restore_samples(runner).await?;
        let mut calls = Vec::new();
        for base in bases.into_iter().filter(|base| base.depth == Depth::Succeeded) {
            if !runner.send(&base.call, base.upstream).await?.failed() {
                calls.push((base.call.clone(), base.upstream));
            }
        }
        calls.sort_by_key(|(call, _)| !call.arguments.to_string().contains(WORKSPACE));
        Ok(Self(calls))
    }

    /// Whether they still work. If not, the server is started afresh.
    pub(crate) async fn survive<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        check: Check,
    ) -> Result<bool, Gap> {
        let count = match check {
            Check::Quick => self.0.len().min(FEW),
            Check::Whole => self.0.len(),
        };
        if count > 0 {
            restore_samples(runner).await?;
        }
        for at in 0..count {
            let (call, upstream) = &self.0[at];
            if runner.send(call, *upstream).await?.failed() {
                runner.start_afresh();
                // One that a restart does not revive would fail every later check.
                if runner.send(call, *upstream).await?.failed() {
                    self.0.remove(at);
                } else {
                    self.0[..=at].rotate_right(1);
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

async fn restore_samples<S: Subject>(runner: &mut Runner<'_, S>) -> Result<(), Gap> {
    runner.plant(&[Plant::Repository { path: WORKSPACE.into() }]).await
}
