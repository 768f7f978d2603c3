//! Lets several servers be audited at once.

use std::num::NonZero;
use std::{fs, thread};

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Progress, Server, UsageError};
use tokio::sync::mpsc;

use crate::server;
use crate::settings::Settings;

/// An audit has up to three jails at a time, and few servers come near the limit of one.
const BYTES_PER_AUDIT: u64 = 3 << 30;
/// That of the main thread, for which the stages were written.
const STACK_BYTES: usize = 8 << 20;

/// How many audits the processors and the memory at hand can take.
pub(crate) fn capacity() -> usize {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let free =
        read("/proc/meminfo").split("MemAvailable:").nth(1).and_then(number).map(|it| it << 10);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let memory = limits.into_iter().filter_map(|path| number(&read(path))).chain(free).min();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    cores.min((memory.unwrap_or(0) / BYTES_PER_AUDIT) as usize).max(1)
}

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
