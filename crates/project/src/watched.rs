//! Keeps what the target's code did during an install. That has to be told even when the install
//! then fails, or when its result comes from the cache.

use std::cell::RefCell;
use std::collections::BTreeSet;

use mcpgate_model::{Event, InstallScript, ScriptRun};
use mcpgate_sandbox::Batch;

/// A script that sends more than this has some of its events counted as lost.
const MAX_BYTES: usize = 16 << 20;

tokio::task_local! {
    static RUNS: RefCell<Vec<ScriptRun>>;
}

/// Also gives the install scripts that `work` ran.
pub async fn watching<T>(work: impl Future<Output = T>) -> (T, Vec<ScriptRun>) {
    RUNS.scope(RefCell::default(), async { (Box::pin(work).await, RUNS.with(RefCell::take)) }).await
}

pub(crate) fn note(runs: impl IntoIterator<Item = ScriptRun>) {
    let _ = RUNS.try_with(|all| all.borrow_mut().extend(runs));
}

/// What one script has done so far.
#[derive(Default)]
pub(crate) struct Log {
    events: BTreeSet<Event>,
    bytes: usize,
    lost: u64,
}

impl Log {
    /// The decoys tell of all that is judged. A compiler's thousands of files would only crowd that out.
    pub(crate) fn add(&mut self, batch: Batch) {
        self.lost += batch.lost;
        for event in batch.events.into_iter().map(|observed| observed.event) {
            let is_routine =
                matches!(event, Event::File { .. } | Event::Missing { .. } | Event::Exec { .. });
            if is_routine || self.events.contains(&event) {
                continue;
            }
            self.bytes += format!("{event:?}").len();
            match self.bytes > MAX_BYTES {
                true => self.lost += 1,
                false => _ = self.events.insert(event),
            }
        }
    }

    pub(crate) fn of(self, script: InstallScript) -> ScriptRun {
        ScriptRun { script, events: self.events.into_iter().collect(), lost: self.lost }
    }
}
