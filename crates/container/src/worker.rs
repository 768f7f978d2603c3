//! The side in the container: reads one order, does its job, and answers. Each message is one line
//! of JSON.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use mcpgate_model::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const WORKER_VERB: &str = "__container-worker";

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) version: String,
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) aliases: Vec<(PathBuf, PathBuf)>,
    /// Without one, the worker tries a jail.
    pub(crate) job: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message<T> {
    Progress(String),
    Answer(T),
    Failed(String),
}

pub(crate) type Answer = Result<Value, Box<dyn std::error::Error>>;

pub(crate) async fn serve<J: DeserializeOwned>(work: impl AsyncFnOnce(J, Progress<'_>) -> Answer) {
    send(
        &answer(work)
            .await
            .map_or_else(|cause| Message::Failed(cause.to_string()), Message::Answer),
    );
}

async fn answer<J: DeserializeOwned>(work: impl AsyncFnOnce(J, Progress<'_>) -> Answer) -> Answer {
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
    mcpgate_sandbox::worker::become_worker(order.aliases);
    #[cfg(target_os = "linux")]
    mcpgate_sandbox::settle_in_container(&order.read_only)?;

    let progress = |activity: &str| send(&Message::Progress(activity.to_owned()));
    match order.job {
        Some(job) => work(serde_json::from_value(job)?, &progress).await,
        None => Ok(serde_json::to_value(mcpgate_sandbox::health::best_observer().await)?),
    }
}

/// A failure means that the client has gone, and this process is about to.
fn send(message: &Message<Value>) {
    let mut output = io::stdout().lock();
    let _ = serde_json::to_writer(&mut output, message);
    let _ = output.write_all(b"\n").and_then(|()| output.flush());
}
