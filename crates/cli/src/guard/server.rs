//! Starts and stops a stdio server.

use std::process::Stdio;
use std::time::Duration;

use clap::Args;
use mcpgate_guard::Policy;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::streams::{Reader, Writer};

/// For each step of a stop. Clients give the guard itself two seconds for each.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "A stdio server")]
pub(super) struct Arguments {
    /// The command that starts it
    #[arg(last = true)]
    command: Vec<String>,
}

impl Arguments {
    pub(super) fn is_given(&self) -> bool {
        !self.command.is_empty()
    }
}

pub(super) struct Server(Child);

impl Server {
    /// Also returns its output and its input.
    pub(super) async fn start(
        arguments: &Arguments,
        policy: &Policy,
    ) -> Result<(Self, (Reader, Writer)), String> {
        let [program, words @ ..] = &arguments.command[..] else {
            return Err("give the server's command after `--`".into());
        };
        let mut command = Command::new(program);
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        for name in policy.secret_variables() {
            command.env_remove(name);
        }
        let mut child =
            command.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("the server has no pipes")?;
        Ok((Self(child), (Box::new(pipes.0), Box::new(pipes.1))))
    }

    /// Its input has to be closed by now. An error completes "the server ...".
    pub(super) async fn stop(mut self) -> Result<(), String> {
        if timeout(PATIENCE, self.0.wait()).await.is_err() {
            self.terminate();
            if timeout(PATIENCE, self.0.wait()).await.is_err() {
                let _ = self.0.start_kill();
            }
        }
        match self.0.wait().await {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("ended with {status}")),
            Err(error) => Err(format!("was lost: {error}")),
        }
    }

    fn terminate(&self) {
        #[cfg(unix)]
        if let Some(pid) =
            self.0.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
        {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        }
    }
}
