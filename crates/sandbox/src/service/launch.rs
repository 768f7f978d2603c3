//! Starts a service's jail, and attends it to its end.

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::{KILLED, OnRefusal, Service, Step, Streams, handover, relay};
use crate::channel::{self, Frame, Notice, Order};
use crate::jail::{in_time, supervisor};
use crate::{Error, Exit, Spec};

pub(super) async fn launch(spec: Spec, on_refusal: OnRefusal) -> Result<(Service, Streams), Error> {
    let (link, far_end) = UnixStream::pair()?;
    let far_end = OwnedFd::from(far_end);
    let supervisor = supervisor()?.stdin(far_end.try_clone()?).stdout(far_end).spawn()?;
    let destinations = spec.destinations.clone();
    let (link, descriptors) = in_time(tokio::task::spawn_blocking(|| describe(link, spec)))
        .await?
        .map_err(io::Error::other)??;

    let mut descriptors = descriptors.into_iter();
    let mut next = || descriptors.next().ok_or(io::Error::from(io::ErrorKind::UnexpectedEof));
    let (input, output, log) = (UnixStream::from(next()?), next()?, next()?);
    let streams = Streams {
        input: Box::new(asynchronous(input.try_clone()?)?.into_split().1),
        output: Box::new(pipe::Receiver::from_owned_fd(output)?),
        log: log.into(),
    };
    let relays = relay::start(descriptors, destinations, on_refusal)?;
    let running = Running { supervisor, link: asynchronous(link)?, input, relays };
    let ((steps, step_queue), (ended, exit)) = (mpsc::unbounded_channel(), watch::channel(None));
    tokio::spawn(async move { ended.send(Some(running.attend(step_queue).await)) });
    Ok((Service { steps, exit }, streams))
}

fn describe(mut link: UnixStream, spec: Spec) -> Result<(UnixStream, Vec<OwnedFd>), Error> {
    // A supervisor that fails early has left the cause to be read.
    let _ = channel::send(&mut link, &Order::Start(Box::new(spec)));
    match channel::receive(&mut link)? {
        Notice::Ready(_) => Ok(handover::receive(&link).map(|descriptors| (link, descriptors))?),
        Notice::Failed(cause) => Err(Error::Failed(cause)),
        Notice::Exited(exit) => Err(Error::NotStarted(exit)),
        other => Err(Error::Failed(format!("the jail said {other:?} out of turn"))),
    }
}

fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    socket.try_into()
}

struct Running {
    supervisor: Child,
    link: tokio::net::UnixStream,
    input: UnixStream,
    relays: JoinSet<()>,
}

impl Running {
    async fn attend(mut self, mut steps: mpsc::UnboundedReceiver<Step>) -> Exit {
        let (mut notices, mut orders) = self.link.split();
        let obey = async {
            loop {
                match steps.recv().await {
                    Some(Step::CloseInput) => _ = self.input.shutdown(Shutdown::Write),
                    Some(Step::Terminate) => {
                        orders.write_all(&Frame::control(&Order::Terminate)?.to_bytes()).await?;
                    }
                    Some(Step::Kill) | None => return io::Result::Ok(()),
                }
            }
        };
        let exit = tokio::select! {
            biased;
            frame = Frame::read_async(&mut notices) => match frame.and_then(|it| it.message()) {
                Ok(Notice::Exited(exit)) => exit,
                _ => KILLED,
            },
            _ = obey => KILLED,
        };
        drop((self.link, self.relays));
        if in_time(self.supervisor.wait()).await.is_err() {
            let _ = self.supervisor.kill().await;
        }
        exit
    }
}
