//! Starts the jail's command, and reaps every process of the jail.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use mcpgate_model::Observer;
use rustix::process::{WaitOptions, wait};
use rustix::thread::CapabilitySet;
use tokio::sync::mpsc::UnboundedSender;

use super::confine;
use crate::observe::{Recorder, seccomp};
use crate::{Exit, Spec, Watch, sys};

/// Init's ends of the command's standard streams.
pub(super) struct Pipes {
    pub(super) input: OwnedFd,
    pub(super) output: PipeReader,
    pub(super) log: PipeReader,
    /// Hears once the command runs, and closes if it cannot.
    pub(super) started: mpsc::Receiver<()>,
}

pub(super) fn start(
    spec: &Spec,
    recorder: Recorder,
    exits: UnboundedSender<Exit>,
) -> Result<Pipes> {
    let (program, arguments) = spec.command.split_first().context("the command is empty")?;
    // A socket can be shut by one of its holders, so a service can be stopped while others write to it.
    let (stdin, input): (OwnedFd, OwnedFd) = match spec.is_service {
        true => UnixStream::pair().map(|(theirs, ours)| (theirs.into(), ours.into()))?,
        false => io::pipe().map(|(theirs, ours)| (theirs.into(), ours.into()))?,
    };
    let ((output, stdout), (log, stderr)) = (io::pipe()?, io::pipe()?);
    let stdout = if spec.speaks_on_stdio { stdout } else { stderr.try_clone()? };
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&spec.environment).current_dir(&spec.folder);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let mut ruleset = None;
    if let Some(confinement) = &spec.confinement {
        ruleset = Some(confine::files::ruleset(spec, confinement)?);
        let filter = confine::calls::filter(&confinement.system_calls);
        sys::filter_before_exec(&mut command, filter.context("compiling the system calls")?);
    }

    // A seccomp filter binds one thread and its descendants. With a thread of its own to start the
    // server, the rest of init goes unobserved and can answer the notifications.
    let is_observed_here = spec.watch == Watch::With(Observer::Seccomp);
    let ((prepared, preparation), (starting, started)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        let listener = super::ids::keep_only(CapabilitySet::empty())
            .and_then(|()| Ok(ruleset.iter().try_for_each(|it| sys::landlock_enter(it.as_fd()))?))
            .and_then(|()| is_observed_here.then(seccomp::install).transpose());
        let is_prepared = listener.is_ok();
        if prepared.send(listener).is_ok() && is_prepared {
            run(command, &starting, &exits);
        }
    });
    if let Some(listener) = preparation.recv()?.context("confining and observing the command")? {
        thread::spawn(move || seccomp::serve(&listener, &recorder));
    }
    Ok(Pipes { input, output, log, started })
}

fn run(mut command: Command, starting: &mpsc::Sender<()>, exits: &UnboundedSender<Exit>) {
    let spawned = command.spawn().map(|child| child.id());
    let program = command.get_program().to_string_lossy().into_owned();
    // It holds the server's ends of the pipes, which would keep them from closing.
    drop(command);
    let server = match spawned {
        Ok(server) => server,
        Err(error) => {
            let _ = exits.send(Exit::NotStarted(format!("{program}: {error}")));
            return;
        }
    };
    let _ = starting.send(());
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid.as_raw_nonzero().get() as u32 == server => {
                let signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
                let _ = exits.send(status.exit_status().map_or_else(signal, Exit::Code));
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return,
        }
    }
}
