//! Lets several servers be audited at once.

use std::thread;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Progress, Server, UsageError};
use tokio::sync::mpsc;

use crate::server;
use crate::settings::Settings;

/// That of the main thread, for which the stages were written.
const STACK_BYTES: usize = 8 << 20;

/// On a thread of its own. Reading one server's source would otherwise stop the clock that another's
/// calls are timed by.
pub(crate) async fn audit(
    settings: &Settings,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let (settings, (sender, mut activities)) = (settings.clone(), mpsc::unbounded_channel());
    let failed =
        |error: std::io::Error| UsageError(format!("an audit could not be started: {error}"));
    let work = move || {
        let rules =
            Rules::with(&settings.rule_texts).map_err(|error| UsageError(error.to_string()))?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let progress = |activity: &str| _ = sender.send(activity.to_owned());
        runtime.block_on(Box::pin(server::audit(&settings, &rules, &progress)))
    };
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map_err(failed)?;
    while let Some(activity) = activities.recv().await {
        progress(&activity);
    }
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
