//! Sends saved valid calls again.

use mcpgate_model::{Call, Gap, Plant, Upstream};
use mcpgate_sandbox::world::WORKSPACE;

use crate::fuzz_order::turn_of;
use crate::runner::Runner;
use crate::subject::{Outcome, Subject};

/// Sends the calls to a server that has just been started, those that make things before those that
/// use or remove them. The outcomes are in the order of `calls`.
pub async fn rehearse(subject: &mut impl Subject, calls: &[Call]) -> Result<Vec<Outcome>, Gap> {
    let mut runner = Runner::new(subject);
    runner.startup_events().await?;
    let mut queue: Vec<_> = calls.iter().enumerate().collect();
    queue.sort_by_cached_key(|(_, call)| turn_of(&call.name));
    let mut outcomes = Vec::new();
    for (index, call) in queue {
        // An earlier call may have removed the sample files.
        runner.plant(&[Plant::Repository { path: WORKSPACE.into() }]).await?;
        outcomes.push((index, runner.send_valid(call, Upstream::Succeeds).await?));
    }
    outcomes.sort_by_key(|(index, _)| *index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}
