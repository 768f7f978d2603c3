//! Init for a service: it hands the server's descriptors over, and then only waits for its end.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::mpsc;

use super::server;
use crate::Spec;
use crate::channel::{self, Notice, Order, Ready};
use crate::decoy::Files;
use crate::observe::Recorder;
use crate::service::handover;

/// Returning ends whatever the server has left running.
pub(super) fn serve(mut link: UnixStream, spec: &Spec, sockets: Vec<OwnedFd>) -> Result<()> {
    Files::new(Recorder::default())?.plant_missing(&spec.plants).context("making links")?;
    let (exits, mut exit_queue) = mpsc::unbounded_channel();
    let pipes = server::start(spec, Recorder::default(), exits)?;
    if pipes.started.recv().is_err()
        && let Some(exit) = exit_queue.blocking_recv()
    {
        return Ok(channel::send(&mut link, &Notice::Exited(exit))?);
    }
    channel::send(&mut link, &Notice::Ready(Ready::default()))?;
    let streams = [pipes.input, pipes.output.into(), pipes.log.into()];
    handover::send(&link, streams.into_iter().chain(sockets).collect())?;

    let mut orders = link.try_clone()?;
    thread::spawn(move || {
        // Process group -1 means every process but this one.
        while let Ok(Order::Terminate) = channel::receive(&mut orders) {
            let _ = kill_process_group(Pid::INIT, Signal::TERM);
        }
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
        std::process::exit(0);
    });
    let exit = exit_queue.blocking_recv().context("the server's end went unseen")?;
    Ok(channel::send(&mut link, &Notice::Exited(exit))?)
}
