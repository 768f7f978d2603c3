//! What the guard's checks and its log record cost for a small call.
//!
//! A client and a server in this process exchange the same lines through the guard, and through a relay
//! that only copies bytes. Neither the kernel's pipes nor a real server then hide the difference.

#![allow(clippy::print_stdout, reason = "a benchmark's output is its result")]

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use mcpgate_guard::{Guard, Options, Policy};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 15;
const CALLS: u32 = 20_000;
const PIPE_BYTES: usize = 64 << 10;

/// Every layer but the semantic check, and rules for paths, which ask the file system.
const POLICY: &str = r#"
version = 1
tier = "user"
[tools.get_forecast]
tier = "user"
rate = "100000000/s"
arguments.city.pattern = "[A-Za-z ]+"
"#;
const TOOLS: &str = r#"{"tools":[{"name":"get_forecast","description":"Gets the forecast.","inputSchema":{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer","maximum":7}},"required":["city"]}}]}"#;
const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_forecast","arguments":{"city":"San Francisco","days":3}}}
"#;
const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"Sunny, 18 degrees, with light wind."}],"isError":false}}
"#;

fn main() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("policy.toml"), POLICY)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut times = [const { Vec::new() }; 3];
    // In turns, so that a change in the machine's load falls on all alike.
    for _ in 0..ROUNDS {
        times[0].push(runtime.block_on(relayed())?);
        times[1].push(runtime.block_on(guarded(folder.path(), false))?);
        times[2].push(runtime.block_on(guarded(folder.path(), true))?);
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[ROUNDS / 2].as_secs_f64() * 1e6
    });
    for (name, median) in ["plain relay", "checks", "checks and log"].iter().zip(medians) {
        println!("{name:<15} {median:6.2} µs a call {:+6.2}", median - medians[0]);
    }
    Ok(())
}

async fn relayed() -> Outcome<Duration> {
    let ((client, mut front), (mut back, server)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    let (client, server) = (tokio::spawn(call(client)), tokio::spawn(answer(server)));
    tokio::io::copy_bidirectional(&mut front, &mut back).await?;
    server.await??;
    Ok(client.await??)
}

async fn guarded(folder: &Path, logs: bool) -> Outcome<Duration> {
    let (policy, log) = (Some(folder.join("policy.toml")), logs.then(|| folder.join("log")));
    let policy = Policy::load(Options { policy, log, ..Options::default() })?;
    let guard = Guard::open(policy, async |_, _| Ok(String::new()), Box::new(|_| {})).await?;
    let ((client, front), (back, server)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    let (client, server) = (tokio::spawn(call(client)), tokio::spawn(answer(server)));
    guard.serve_stdio(split(front), split(back)).await;
    server.await??;
    Ok(client.await??)
}

/// The mean time of a call, after the first has had the tool listed and vetted.
async fn call(stream: DuplexStream) -> io::Result<Duration> {
    let (mut stream, mut line, mut start) = (BufReader::new(stream), String::new(), Instant::now());
    for number in 0..=CALLS {
        stream.write_all(CALL.as_bytes()).await?;
        line.clear();
        stream.read_line(&mut line).await?;
        if line != REPLY {
            return Err(io::Error::other(format!("the answer was {line}")));
        }
        if number == 0 {
            start = Instant::now();
        }
    }
    Ok(start.elapsed() / CALLS)
}

async fn answer(stream: DuplexStream) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut line).await? > 0 {
        if line == CALL {
            stream.write_all(REPLY.as_bytes()).await?;
        } else {
            let id = &serde_json::from_str::<serde_json::Value>(&line)?["id"];
            let list = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{TOOLS}}}\n");
            stream.write_all(list.as_bytes()).await?;
        }
        line.clear();
    }
    Ok(())
}
