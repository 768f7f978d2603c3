//! The `guard` verb: a gateway in front of a server.

mod jail;
mod server;
mod streams;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use mcpgate_guard::{Ended, Guard, Mode, Options, Policy};
use mcpgate_project::digest;
use mcpgate_reporter::one_line;
use tokio::runtime::Builder;

use self::server::Server;
use crate::{Status, console};

const EXIT_CODES: &str = "Exit codes:
  0  the client went, or the guard was told to stop
  1  the server's attestation was rejected
  2  bad usage or policy, or the log or the server could not be opened
  3  the server failed";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    /// Tools, tiers, argument rules, credentials and the attestation to demand
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A tool to let through, or `*` for all; repeatable. Others are hidden and refused
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    allow: Vec<String>,
    /// Resources to let through, where `*` stands for any text; repeatable. Others are hidden and refused
    #[arg(long, value_name = "URI")]
    allow_resource: Vec<String>,
    /// A prompt to let through, or `*` for all; repeatable. Others are hidden and refused
    #[arg(long, value_name = "PROMPT", value_delimiter = ',')]
    allow_prompt: Vec<String>,
    /// Append each decision to this hash chain
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// enforce, or warn to log what enforce would refuse [default: enforce]
    #[arg(long)]
    mode: Option<Mode>,
    /// The tier of a client without credentials, as on stdio [default: the lowest]
    #[arg(long)]
    tier: Option<String>,
    /// The MCP endpoint of an HTTP server to stand in front of
    #[arg(long, value_name = "URL", help_heading = "An HTTP server")]
    upstream: Option<String>,
    /// Where to listen; a port alone is on loopback
    #[arg(long, value_name = "[ADDRESS:]PORT", help_heading = "An HTTP server")]
    listen: Option<String>,
    #[command(flatten)]
    server: server::Arguments,
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, String> {
    let Arguments {
        policy,
        allow,
        allow_resource,
        allow_prompt,
        log,
        mode,
        tier,
        upstream,
        listen,
        server,
    } = arguments;
    let options =
        Options { policy, allow, allow_resource, allow_prompt, log, mode, tier, listen, upstream };
    let policy = Policy::load(options).map_err(|error| error.to_string())?;
    let mut runtime = match (policy.is_for_http(), server.is_given()) {
        (true, false) => Builder::new_multi_thread(),
        (false, true) => Builder::new_current_thread(),
        _ => {
            return Err("give either the server's command after `--`, or `--upstream URL` and \
                        `--listen PORT` for an HTTP server"
                .into());
        }
    };
    let runtime = runtime.enable_all().build().map_err(|error| error.to_string())?;
    let status = runtime.block_on(serve(policy, &server));
    // A read of a terminal cannot be called off.
    runtime.shutdown_background();
    status
}

async fn serve(policy: Policy, server: &server::Arguments) -> Result<Status, String> {
    let stop = streams::stop_signal().map_err(|error| error.to_string())?;
    let digest = async |folder: &Path, attested: &str| {
        let digest = digest::code_digest(&folder.to_string_lossy(), attested, &|_| {}).await;
        digest.map_err(|error| error.to_string())
    };
    let guard = Guard::open(policy, digest, Box::new(notify)).await;
    let guard = Arc::new(guard.map_err(|error| error.to_string())?);
    let status = if guard.policy().is_for_http() {
        tokio::select! {
            Err(error) = guard.clone().serve_http() => Err(error.to_string()),
            () = stop => Ok(Status::Pass),
        }
    } else {
        serve_stdio(&guard, server, stop).await
    };
    guard.close();
    status
}

async fn serve_stdio(
    guard: &Guard,
    server: &server::Arguments,
    stop: impl Future<Output = ()>,
) -> Result<Status, String> {
    let relay = async |server| {
        tokio::select! {
            ended = guard.serve_stdio(streams::standard(), server) => ended,
            () = stop => Ended::Client,
        }
    };
    if !guard.admits_server() {
        // The server is never started, and the client is told why in answer to each request.
        let (silent, _other_end) = tokio::io::duplex(1);
        relay((
            Box::new(silent) as streams::Reader,
            Box::new(tokio::io::sink()) as streams::Writer,
        ))
        .await;
        return Ok(Status::Fail);
    }
    let (mut server, pipes) = Server::start(server, guard.policy()).await?;
    let ended = tokio::select! {
        ended = relay(pipes) => ended,
        () = server.ended() => Ended::Server,
    };
    let stopped = server.stop().await;
    if ended == Ended::Client {
        return Ok(Status::Pass);
    }
    notify(&format!(
        "the server {}",
        stopped.as_ref().err().map_or("ended by itself", String::as_str)
    ));
    Ok(if stopped.is_ok() { Status::Pass } else { Status::Incomplete })
}

fn notify(text: &str) {
    console::note(&format!("mcpgate guard: {}", one_line(text)));
}
