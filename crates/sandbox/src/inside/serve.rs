//! Init at work: it carries the server's streams, and obeys the caller's orders.

use std::collections::HashMap;
use std::fs::File;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;

use super::disks::Disks;
use super::mounts::Built;
use super::{SELF_TEST_PATH, server, watchdog};
use crate::channel::{CONTROL, FIRST_ACCEPTED, Frame, LOG, Notice, Order, Ready, STDIO};
use crate::decoy::{Files, Listeners, Responders};
use crate::jail::lock;
use crate::observe::Recorder;
use crate::streams::Outbox;
use crate::{Batch, Breach, Exit, Limits, Spec, Watch};

/// Far more than any server logs in an audit.
const MAX_LOG_BYTES: u64 = 256 << 20;
/// How long a dead server's last words are waited for, when a child of it keeps the log open.
const LAST_WORDS: Duration = Duration::from_millis(100);

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Where the caller's bytes go, by stream.
type Streams = Arc<Mutex<HashMap<u32, UnboundedSender<Vec<u8>>>>>;

pub(super) fn serve(
    link: UnixStream,
    spec: Spec,
    built: Built,
    listeners: Option<Listeners>,
    piped: Vec<std::net::TcpListener>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let recorder = Recorder::default();
        let serve = |it| Responders::serve(it, recorder.clone(), spec.replies.clone());
        let responders = listeners.map(serve).transpose().context("starting the decoy network")?;
        responders.iter().for_each(|it| spec.plants.iter().for_each(|plant| it.plant(plant)));
        responders.iter().for_each(|it| it.set_upstream(spec.upstream));
        let mut files = Files::new(recorder.clone())?;
        files.plant_missing(&spec.plants).context("planting the decoys")?;
        File::open(SELF_TEST_PATH)?;
        let (exits, exit_queue) = mpsc::unbounded_channel();
        let pipes = server::start(&spec, recorder.clone(), exits.clone())?;

        link.set_nonblocking(true)?;
        let (orders, notices) = tokio::net::UnixStream::from_std(link)?.into_split();
        let (outbox, _writer) = Outbox::new(notices);
        let observer = if let Watch::With(observer) = spec.watch { Some(observer) } else { None };
        let ready = Ready { observer, hindrance: built.hindrance, ..Ready::default() };
        outbox.send(&Notice::Ready(ready)).await?;

        tokio::spawn(
            outbox.clone().forward(STDIO, pipe::Receiver::from_owned_fd(pipes.output.into())?),
        );
        let log = pipe::Receiver::from_owned_fd(pipes.log.into())?;
        let log = tokio::spawn(forward_log(log, outbox.clone(), exits));
        let disks = Arc::new(built.disks);
        tokio::spawn(report_exit(exit_queue, log, outbox.clone(), spec.limits, disks.clone()));
        let (input, queue) = mpsc::unbounded_channel();
        tokio::spawn(deliver(queue, pipe::Sender::from_owned_fd(pipes.input)?));

        let streams = Streams::new(HashMap::from([(STDIO, input)]).into());
        for listener in piped {
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            tokio::spawn(accept(listener.try_into()?, port, streams.clone(), outbox.clone()));
        }
        let mut quick_check = watchdog::QuickCheck::default();
        let mut orders = BufReader::new(orders);
        while let Ok(frame) = Frame::read_async(&mut orders).await {
            if frame.stream != CONTROL {
                if frame.payload.is_empty() {
                    lock(&streams).remove(&frame.stream);
                } else if let Some(stream) = lock(&streams).get(&frame.stream) {
                    let _ = stream.send(frame.payload);
                }
                continue;
            }
            match frame.message()? {
                // The server may have put something in the way, and the probe then proves nothing.
                Order::Plant(plant) => {
                    let _ = files.plant(&plant);
                    responders.iter().for_each(|it| it.plant(&plant));
                }
                Order::Upstream(upstream) => {
                    responders.iter().for_each(|it| it.set_upstream(upstream))
                }
                Order::Fault(fault) => responders.iter().for_each(|it| it.set_fault(fault.clone())),
                Order::LookInto(path) => _ = files.look_into(path),
                Order::Dial { stream, address } => {
                    let (sender, queue) = mpsc::unbounded_channel();
                    lock(&streams).insert(stream, sender);
                    tokio::spawn(dial(stream, address, queue, outbox.clone()));
                }
                Order::Drain => {
                    let is_alone = test_kill_process_group(Pid::INIT).is_err();
                    files.collect();
                    let batch = Batch {
                        is_alone,
                        breach: quick_check.breach(spec.limits, &disks),
                        ..recorder.take()
                    };
                    outbox.send(&Notice::Drained(batch)).await?;
                }
                Order::CloseInput => _ = lock(&streams).remove(&STDIO),
                Order::Terminate => _ = kill_process_group(Pid::INIT, Signal::TERM),
                Order::Start(_) | Order::Proceed { .. } => bail!("the jail is already running"),
            }
        }
        Ok(())
    })
}

async fn forward_log(log: pipe::Receiver, outbox: Outbox, exits: UnboundedSender<Exit>) {
    let mut limited = log.take(MAX_LOG_BYTES);
    outbox.forward(LOG, &mut limited).await;
    if limited.limit() == 0 {
        let _ = exits.send(Exit::Stopped(Breach::Output { bytes: MAX_LOG_BYTES }));
    }
}

async fn report_exit(
    mut exits: UnboundedReceiver<Exit>,
    log: JoinHandle<()>,
    outbox: Outbox,
    limits: Limits,
    disks: Arc<Disks>,
) {
    let exit = tokio::select! {
        Some(exit) = exits.recv() => watchdog::breach(limits, &disks).map_or(exit, Exit::Stopped),
        breach = watchdog::until_breach(limits, &disks) => Exit::Stopped(breach),
    };
    if matches!(exit, Exit::Stopped(_)) {
        // Process group -1 means every process but this one.
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
    }
    let _ = tokio::time::timeout(LAST_WORDS, log).await;
    let _ = outbox.send(&Notice::Exited(exit)).await;
}

/// A queue for each stream keeps a server that does not read from holding up the channel.
async fn deliver(mut queue: UnboundedReceiver<Vec<u8>>, mut writer: impl AsyncWrite + Unpin) {
    while let Some(bytes) = queue.recv().await
        && writer.write_all(&bytes).await.is_ok()
    {}
}

async fn dial(stream: u32, address: SocketAddr, queue: UnboundedReceiver<Vec<u8>>, outbox: Outbox) {
    let connection = TcpStream::connect(address).await;
    let _ = outbox.send(&Notice::Dialed { stream, connected: connection.is_ok() }).await;
    if let Ok(connection) = connection {
        carry(stream, connection, queue, outbox).await;
    }
}

async fn accept(listener: TcpListener, port: u16, streams: Streams, outbox: Outbox) {
    static NEXT: AtomicU32 = AtomicU32::new(FIRST_ACCEPTED);
    loop {
        let Ok((connection, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let stream = NEXT.fetch_add(1, Ordering::Relaxed);
        let (sender, queue) = mpsc::unbounded_channel();
        lock(&streams).insert(stream, sender);
        let _ = outbox.send(&Notice::Accepted { stream, port }).await;
        tokio::spawn(carry(stream, connection, queue, outbox.clone()));
    }
}

async fn carry(
    stream: u32,
    connection: TcpStream,
    queue: UnboundedReceiver<Vec<u8>>,
    outbox: Outbox,
) {
    let _ = connection.set_nodelay(true);
    let (reader, writer) = connection.into_split();
    tokio::spawn(deliver(queue, writer));
    outbox.forward(stream, reader).await;
}
