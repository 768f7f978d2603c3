//! The caller's handle on a jail.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpgate_model::{Observer, Plant, Upstream};
use tokio::io::{AsyncWriteExt, BufReader, DuplexStream, WriteHalf};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use crate::channel::{CONTROL, FIRST_DIALED, Frame, LOG, Notice, Order, Ready, STDIO};
use crate::streams::Outbox;
use crate::{Batch, Exit, Fault, Hindrance, SUPERVISOR_VERB, Spec};

const LOG_TAIL_BYTES: usize = 16 << 10;
const STREAM_BUFFER_BYTES: usize = 256 << 10;
/// A stream whose reader has stopped is closed after this, since it holds up the whole channel.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the jail's own processes get to answer. Only a machine in trouble takes this long.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    /// The jail of a service was built, but its command does not run.
    #[error("the server {0}")]
    NotStarted(Exit),
    #[error("lost contact with the jail: {0}")]
    Channel(#[from] io::Error),
}

/// A running jail. Dropping it ends every process inside.
pub struct Jail {
    supervisor: Child,
    writer: JoinHandle<()>,
    dialer: Dialer,
    ready: Ready,
    batches: mpsc::UnboundedReceiver<Result<Batch, String>>,
    accepted: tokio::sync::Mutex<mpsc::UnboundedReceiver<(u16, DuplexStream)>>,
    /// Kept here so that a drain which is cancelled loses nothing: the next one returns it.
    drained: Batch,
    drains_due: usize,
    exit: watch::Receiver<Option<Exit>>,
}

/// Opens TCP connections inside the jail's network.
#[derive(Clone)]
pub struct Dialer {
    outbox: Outbox,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    dialed: AtomicU32,
    /// Streams that the reading task has yet to pick up.
    opened: Mutex<HashMap<u32, WriteHalf<DuplexStream>>>,
    dialing: Mutex<HashMap<u32, oneshot::Sender<bool>>>,
    log: Mutex<Vec<u8>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Jail {
    /// Builds the jail and starts its command. The stream is the command's standard input and output.
    pub async fn start(spec: Spec) -> Result<(Self, DuplexStream), Error> {
        let mut supervisor = supervisor()?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (Some(input), Some(output)) = (supervisor.stdin.take(), supervisor.stdout.take())
        else {
            return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
        };
        let (outbox, writer) = Outbox::new(input);
        let (batch_sender, batches) = mpsc::unbounded_channel();
        let (connections, accepted) = mpsc::unbounded_channel();
        let (exit_sender, exit) = watch::channel(None);
        let dialer = Dialer { outbox, shared: Arc::default() };
        let mut jail = Self {
            supervisor,
            writer,
            dialer,
            ready: Ready::default(),
            batches,
            accepted: accepted.into(),
            drained: Batch::default(),
            drains_due: 0,
            exit,
        };

        jail.dialer.outbox.send(&Order::Start(Box::new(spec))).await?;
        let mut output = BufReader::new(output);
        jail.ready = match in_time(Frame::read_async(&mut output)).await??.message()? {
            Notice::Ready(ready) => ready,
            Notice::Failed(cause) => return Err(Error::Failed(cause)),
            other => return Err(Error::Failed(format!("the jail said {other:?} out of turn"))),
        };
        let stdio = jail.dialer.open(STDIO);
        tokio::spawn(dispatch(output, jail.dialer(), batch_sender, connections, exit_sender));
        Ok((jail, stdio))
    }

    pub fn observer(&self) -> Option<Observer> {
        self.ready.observer
    }

    /// What keeps the command from changing its project freely.
    pub fn hindrance(&self) -> Option<Hindrance> {
        self.ready.hindrance
    }

    /// Without them, only rlimits and the watchdog limit its memory and processes.
    pub fn has_cgroup_limits(&self) -> bool {
        self.ready.has_cgroup_limits
    }

    pub fn dialer(&self) -> Dialer {
        self.dialer.clone()
    }

    /// The command's next connection to a piped port, with that port. Safe to cancel.
    pub async fn accept(&self) -> Option<(u16, DuplexStream)> {
        self.accepted.lock().await.recv().await
    }

    /// Takes effect before anything that is sent to the server afterwards.
    pub async fn plant(&self, plant: Plant) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::Plant(plant)).await?)
    }

    /// The next drain has the file's content, if a probe is in it.
    pub async fn look_into(&self, path: &str) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::LookInto(path.to_owned())).await?)
    }

    pub async fn set_upstream(&self, upstream: Upstream) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::Upstream(upstream)).await?)
    }

    pub async fn set_fault(&self, fault: Option<Fault>) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::Fault(fault)).await?)
    }

    pub async fn close_input(&self) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::CloseInput).await?)
    }

    /// Sends SIGTERM to each of its processes.
    pub async fn terminate(&self) -> Result<(), Error> {
        Ok(self.dialer.outbox.send(&Order::Terminate).await?)
    }

    /// Everything that happened since the last drain and before this one, so no caller need sleep.
    pub async fn drain(&mut self) -> Result<Batch, Error> {
        self.dialer.outbox.send(&Order::Drain).await?;
        self.drains_due += 1;
        while self.drains_due > 0 {
            let batch = in_time(self.batches.recv()).await?;
            self.drained.append(
                batch
                    .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?
                    .map_err(Error::Failed)?,
            );
            self.drains_due -= 1;
        }
        Ok(std::mem::take(&mut self.drained))
    }

    /// How the command ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.exit.borrow().clone()
    }

    pub async fn wait(&self) -> Result<Exit, Error> {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        Ok(ended.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?)
    }

    /// The end of the command's standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&lock(&self.dialer.shared.log)).into_owned()
    }

    /// Tells the jail to end.
    pub fn hang_up(&self) {
        self.writer.abort();
    }

    /// Ends the jail, and waits until nothing of it is left.
    pub async fn stop(mut self) {
        self.hang_up();
        if in_time(self.supervisor.wait()).await.is_err() {
            let _ = self.supervisor.kill().await;
        }
    }
}

/// The supervisor is not killed: it sees the channel close, and cleans up.
impl Drop for Jail {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl Dialer {
    pub async fn dial(&self, address: SocketAddr) -> io::Result<DuplexStream> {
        let stream = FIRST_DIALED + self.shared.dialed.fetch_add(1, Ordering::Relaxed);
        let (sender, connected) = oneshot::channel();
        lock(&self.shared.dialing).insert(stream, sender);
        let connection = self.open(stream);
        self.outbox.send(&Order::Dial { stream, address }).await?;
        if connected.await == Ok(true) {
            return Ok(connection);
        }
        lock(&self.shared.opened).remove(&stream);
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    fn open(&self, stream: u32) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(STREAM_BUFFER_BYTES);
        let (reader, writer) = tokio::io::split(ours);
        lock(&self.shared.opened).insert(stream, writer);
        tokio::spawn(self.outbox.clone().forward(stream, reader));
        theirs
    }
}

pub(crate) fn supervisor() -> Result<Command, Error> {
    #[cfg(target_os = "linux")]
    crate::claim::claim_cgroups_if_asked();
    let mut command = this_program()?;
    command.arg(SUPERVISOR_VERB).env_clear().current_dir("/");
    command.envs(std::path::absolute(std::env::temp_dir()).map(|folder| ("TMPDIR", folder)));
    Ok(command)
}

#[cfg(target_os = "linux")]
fn this_program() -> Result<Command, Error> {
    Ok(crate::this_program()?.into())
}

#[cfg(not(target_os = "linux"))]
fn this_program() -> Result<Command, Error> {
    Err(Error::Failed(
        "the jail needs Linux; on this system, run servers with `--sandbox docker`".into(),
    ))
}

pub(crate) async fn in_time<T>(future: impl Future<Output = T>) -> io::Result<T> {
    Ok(tokio::time::timeout(HELPER_TIMEOUT, future).await?)
}

async fn dispatch(
    mut output: BufReader<ChildStdout>,
    dialer: Dialer,
    batches: mpsc::UnboundedSender<Result<Batch, String>>,
    connections: mpsc::UnboundedSender<(u16, DuplexStream)>,
    exit: watch::Sender<Option<Exit>>,
) {
    let (shared, mut streams) = (&dialer.shared, HashMap::new());
    while let Ok(frame) = Frame::read_async(&mut output).await {
        streams.extend(lock(&shared.opened).drain());
        match frame.stream {
            CONTROL => match frame.message() {
                Ok(Notice::Drained(batch)) => _ = batches.send(Ok(batch)),
                Ok(Notice::Failed(cause)) => _ = batches.send(Err(cause)),
                Ok(Notice::Exited(ended)) => _ = exit.send(Some(ended)),
                Ok(Notice::Dialed { stream, connected }) => {
                    let waiting = lock(&shared.dialing).remove(&stream);
                    let _ = waiting.map(|sender| sender.send(connected));
                }
                Ok(Notice::Accepted { stream, port }) => {
                    let _ = connections.send((port, dialer.open(stream)));
                }
                Ok(Notice::Unshared { .. } | Notice::Ready(_)) | Err(_) => break,
            },
            LOG => {
                let mut log = lock(&shared.log);
                log.extend(frame.payload);
                let excess = log.len().saturating_sub(LOG_TAIL_BYTES);
                log.drain(..excess);
            }
            stream => {
                let Some(writer) = streams.get_mut(&stream) else { continue };
                let written =
                    tokio::time::timeout(STALL_TIMEOUT, writer.write_all(&frame.payload)).await;
                if frame.payload.is_empty() || !matches!(written, Ok(Ok(()))) {
                    let _ = writer.shutdown().await;
                    streams.remove(&stream);
                }
            }
        }
    }
    lock(&shared.dialing).clear();
    streams.extend(lock(&shared.opened).drain());
    for writer in streams.values_mut() {
        let _ = writer.shutdown().await;
    }
}
