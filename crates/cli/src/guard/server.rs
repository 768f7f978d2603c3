//! Starts and stops a stdio server.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use clap::Args;
use mcpgate_audit::Confine;
use mcpgate_guard::Policy;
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
    /// Its own files, which the jail shows read-only [default: the current folder]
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
            protected: policy.files(),
            secret_variables: policy.secret_variables().map(str::to_owned).collect(),
        };
        let (server, pipes) = Jailed::start(&request).await?;
        Ok((Self::Jailed(server), pipes))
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
        for name in policy.secret_variables() {
            command.env_remove(name);
        }
        let mut child =
            command.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("the server has no pipes")?;
        Ok((Self(child), (Box::new(pipes.0), Box::new(pipes.1))))
    }

    async fn stop(mut self) -> Result<(), String> {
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
