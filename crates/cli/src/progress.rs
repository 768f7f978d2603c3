//! Shows on standard error what a long command is doing: a spinner on a terminal, and lines in a log.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mcpgate_model::Progress;
use mcpgate_reporter::plain;

use crate::console::note;

/// The longest that a log stays silent.
const PAUSE: Duration = Duration::from_secs(20);
/// These are done for each tool in turn, and together are one stage.
const REPEATED: [&str; 5] = ["calling", "exploring", "probing", "confirming", "scoring"];

/// Chooses the lines of a log.
struct Log {
    activity: String,
    /// Servers that are audited side by side take turns.
    stages: BTreeSet<String>,
    last_line: Instant,
}

impl Log {
    /// Whether it starts a stage.
    fn begin(&mut self, activity: &str) -> bool {
        let repeated = REPEATED.iter().filter_map(|verb| activity.find(verb)).min();
        let stage = activity[..repeated.unwrap_or(activity.len())].to_owned();
        self.activity = activity.to_owned();
        self.stages.insert(stage)
    }

    fn write(&mut self, start: Instant) {
        self.last_line = Instant::now();
        note(&format!("[{:>3} s] {}", start.elapsed().as_secs(), self.activity));
    }
}

pub(crate) fn with_progress<T>(work: impl AsyncFnOnce(Progress<'_>) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the system can run an event loop");
    let one_line = |activity: &str| format!("{:.200}", plain(activity).replace('\n', " ").trim());
    if io::stderr().is_terminal() {
        let spinner = spinner();
        let done = runtime.block_on(work(&|activity| spinner.set_message(one_line(activity))));
        spinner.finish_and_clear();
        return done;
    }
    let start = Instant::now();
    let log = RefCell::new(Log {
        activity: "starting".into(),
        stages: ["starting".into()].into(),
        last_line: start,
    });
    let show = |activity: &str| {
        let mut log = log.borrow_mut();
        if log.begin(&one_line(activity)) {
            log.write(start);
        }
    };
    let repeat = async {
        loop {
            let due = log.borrow().last_line + PAUSE;
            tokio::time::sleep_until(due.into()).await;
            if log.borrow().last_line.elapsed() >= PAUSE {
                log.borrow_mut().write(start);
            }
        }
    };
    runtime.block_on(async {
        tokio::select! {
            done = Box::pin(work(&show)) => done,
            never = repeat => never,
        }
    })
}

fn spinner() -> ProgressBar {
    let bar = ProgressBar::new_spinner();
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
    bar.set_style(style.unwrap_or(bar.style()));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_has_a_line_for_each_stage_and_not_for_each_tool() {
        let mut log = Log {
            activity: String::new(),
            stages: ["starting".into()].into(),
            last_line: Instant::now(),
        };
        let all = [
            "a: starting the server",
            "a: calling x",
            "a: probing x",
            "a: calling y",
            "b: calling x",
            "a: probing y",
        ];
        assert_eq!(
            all.map(|activity| log.begin(activity)),
            [true, true, false, false, true, false]
        );
    }
}
