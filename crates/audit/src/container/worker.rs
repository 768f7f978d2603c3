//! The side in the container: reads one order, does its job, and answers. Each message is one line
//! of JSON.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use mcpgate_core_analysis::Rules;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harden::Trial;
use crate::replay::Rerun;
use crate::settings::Settings;
use crate::{doctor, server};

pub(super) const WORKER_VERB: &str = "__container-worker";

/// Set in a worker only.
static ALIASES: OnceLock<Vec<(PathBuf, PathBuf)>> = OnceLock::new();

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) version: String,
    pub(super) read_only: Vec<PathBuf>,
    pub(super) aliases: Vec<(PathBuf, PathBuf)>,
    pub(super) job: Job,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Audit(Box<Settings>),
    Replay(Box<Rerun>),
    Verify(Box<Trial>),
    TryJail,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message<T> {
    Progress(String),
    Answer(T),
    Failed(String),
}

/// Whether this process holds a container's capabilities, and so must run none of its programs.
pub(crate) fn is_worker() -> bool {
    ALIASES.get().is_some()
}

/// Pairs of another name for a folder, and the folder. What was installed on the engine's machine,
/// such as a virtual environment, knows the project by its name there.
pub(crate) fn aliases() -> &'static [(PathBuf, PathBuf)] {
    ALIASES.get().map_or(&[], Vec::as_slice)
}

pub(super) async fn serve() {
    send(&work().await.map_or_else(|cause| Message::Failed(cause.to_string()), Message::Answer));
}

async fn work() -> Result<Value, Box<dyn std::error::Error>> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        // The client has gone. This is process 1, so every jail ends with it.
        std::process::exit(1);
    });
    let order: Value = serde_json::from_str(&line)?;
    let (theirs, ours) = (&order["version"], env!("CARGO_PKG_VERSION"));
    if theirs != ours {
        return Err(format!("the image holds mcpgate \"{ours}\", and this is {theirs}").into());
    }
    let order: Order = serde_json::from_value(order)?;
    ALIASES.get_or_init(|| order.aliases);
    #[cfg(target_os = "linux")]
    mcpgate_sandbox::settle_in_container(&order.read_only)?;

    let progress = |activity: &str| send(&Message::Progress(activity.to_owned()));
    Ok(match order.job {
        Job::Audit(settings) => {
            let rules = Rules::with(&settings.rule_texts)?;
            serde_json::to_value(server::audit(&settings, &rules, &progress).await)?
        }
        Job::Replay(rerun) => serde_json::to_value(rerun.run(&progress).await)?,
        Job::Verify(trial) => serde_json::to_value(trial.run(&progress).await)?,
        Job::TryJail => serde_json::to_value(doctor::best_observer().await)?,
    })
}

/// A failure means that the client has gone, and this process is about to.
fn send(message: &Message<Value>) {
    let mut output = io::stdout().lock();
    let _ = serde_json::to_writer(&mut output, message);
    let _ = output.write_all(b"\n").and_then(|()| output.flush());
}
