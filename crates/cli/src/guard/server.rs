//! Starts and stops a stdio server.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use clap::Args;
use mcpgate_guard::Policy;
use mcpgate_harden::confined::Confine;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::jail::Jailed;
use super::streams::{Reader, Writer};

/// For each step of a stop. Clients give the guard itself two seconds for each.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "A stdio server")]
pub(super) struct Arguments {
    /// Run it in the jail, under this profile.json from `mcpgate harden`
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Your folder that the profile's {workspace} stands for
    #[arg(long, value_name = "DIR", requires = "profile")]
    workspace: Option<PathBuf>,
    /// Its own files, which the jail shows read-only [default: the policy's attested
    /// code, else the current folder]
    #[arg(long, value_name = "DIR", requires = "profile")]
    project: Option<PathBuf>,
    /// The command that starts it [default: the profile's]
    #[arg(last = true)]
    command: Vec<String>,
}

impl Arguments {
    pub(super) fn is_given(&self) -> bool {
        !self.command.is_empty() || self.profile.is_some()
    }
}

pub(super) enum Server {
    Plain(Plain),
    Jailed(Jailed),
}

impl Server {
    /// Also returns its output and its input.
    pub(super) async fn start(
        arguments: &Arguments,
        policy: &Policy,
    ) -> Result<(Self, (Reader, Writer)), String> {
        let Some(profile) = &arguments.profile else {
            let (server, pipes) = Plain::start(&arguments.command, policy)?;
            return Ok((Self::Plain(server), pipes));
        };
        let request = Confine {
            profile: profile.clone(),
            command: arguments.command.clone(),
            workspace: arguments.workspace.clone(),
            project: arguments.project.clone(),
            attested: policy.code(),
            protected: policy.files(),
            secret_variables: policy.secret_variables().map(str::to_owned).collect(),
        };
        let (server, pipes) = Jailed::start(&request).await?;
        Ok((Self::Jailed(server), pipes))
    }

    /// A child of the server's may keep its output open, so the end of that is not enough to go by.
    pub(super) async fn ended(&mut self) {
        match self {
            Self::Plain(server) => drop(server.0.wait().await),
            Self::Jailed(server) => server.ended().await,
        }
        tokio::time::sleep(PATIENCE).await;
    }

    /// Its input has to be closed by now. An error completes "the server ...".
    pub(super) async fn stop(self) -> Result<(), String> {
        match self {
            Self::Plain(server) => server.stop().await,
            Self::Jailed(server) => server.stop(PATIENCE).await,
        }
    }
}

pub(super) struct Plain(Child);

impl Plain {
    fn start(command: &[String], policy: &Policy) -> Result<(Self, (Reader, Writer)), String> {
        let [program, words @ ..] = command else {
            return Err("give the server's command after `--`".into());
        };
        let mut command = Command::new(program);
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        // So that stopping a wrapper, such as npx, stops the real server too.
        #[cfg(unix)]
        command.process_group(0);
        for name in policy.secret_variables() {
            command.env_remove(name);
        }
        let mut child =
            command.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("the server has no pipes")?;
        Ok((Self(child), (Box::new(pipes.0), Box::new(pipes.1))))
    }

    async fn stop(mut self) -> Result<(), String> {
        for is_last in [false, true] {
            if timeout(PATIENCE, self.0.wait()).await.is_err() {
                self.end_group(is_last);
            }
        }
        match self.0.wait().await {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("ended with {status}")),
            Err(error) => Err(format!("was lost: {error}")),
        }
    }

    #[cfg(unix)]
    fn end_group(&mut self, by_force: bool) {
        use rustix::process::{Pid, Signal, kill_process_group};

        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, if by_force { Signal::KILL } else { Signal::TERM });
        }
    }

    #[cfg(not(unix))]
    fn end_group(&mut self, _: bool) {
        let _ = self.0.start_kill();
    }
}
