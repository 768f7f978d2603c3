//! What each observer adds to the same calls, unobserved.
//!
//! Arguments: a server's folder, a tool, its arguments as JSON, and the command that starts it.
//! `runtime.py observers` supplies them.

#![allow(clippy::print_stdout, reason = "a benchmark's output is its result")]

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use mcpgate_model::Observer;
use mcpgate_protocol::{Client, Options};
use mcpgate_sandbox::{Jail, Mount, Spec, Watch, world};
use serde_json::{Value, json};

const ROUNDS: usize = 9;
const WARM_UP_CALLS: usize = 500;
const TIMED_CALLS: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(30);

fn main() -> Result<ExitCode, Box<dyn Error>> {
    if let Some(code) = mcpgate_sandbox::run_helper() {
        return Ok(code);
    }
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [folder, tool, arguments, command @ ..] = &words[..] else {
        return Err("usage: FOLDER TOOL JSON COMMAND...".into());
    };
    let spec = Spec {
        command: command.to_vec(),
        folder: folder.into(),
        environment: world::environment(),
        mounts: vec![Mount::in_place(folder)],
        plants: world::plants(),
        speaks_on_stdio: true,
        ..Spec::default()
    };
    let (tool, arguments) = (json!({ "name": tool }), serde_json::from_str(arguments)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;

    // One jail at a time, since attached probes cost every process a little; and in turns, so that
    // a change in the machine's load falls on all three alike.
    let watches = [Watch::Nothing, Watch::With(Observer::Ebpf), Watch::With(Observer::Seccomp)];
    let mut times = watches.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (watch, times) in watches.iter().zip(&mut times) {
            let spec = Spec { watch: *watch, ..spec.clone() };
            times.extend(runtime.block_on(time_calls(spec, &tool, &arguments))?);
        }
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    for (name, median) in ["unobserved", "ebpf", "seccomp"].iter().zip(medians) {
        let added = (median.div_duration_f64(medians[0]) - 1.0) * 100.0;
        println!("{name:<10} {:>6} µs a call {added:+6.1}%", median.as_micros());
    }
    Ok(ExitCode::SUCCESS)
}

/// Each time includes collecting the call's events, as it does in an audit.
async fn time_calls(
    spec: Spec,
    tool: &Value,
    arguments: &Value,
) -> Result<Vec<Duration>, Box<dyn Error>> {
    let (mut jail, stdio) = Jail::start(spec).await?;
    let (reader, writer) = tokio::io::split(stdio);
    let mut client = Client::over_stream(reader, writer, Options::default());
    client.connect(TIMEOUT).await?;
    let mut times = Vec::new();
    for _ in 0..WARM_UP_CALLS + TIMED_CALLS {
        let start = Instant::now();
        let reply = client.call_tool(tool, arguments, TIMEOUT).await?;
        let lost = jail.drain().await?.lost;
        times.push(start.elapsed());
        if reply.is_error || lost > 0 {
            return Err(
                format!("{lost} events were lost, and the reply was: {}", reply.text).into()
            );
        }
    }
    jail.stop().await;
    Ok(times.split_off(WARM_UP_CALLS))
}
