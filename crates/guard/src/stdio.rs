//! The gateway between two streams of lines.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use crate::caller::Caller;
use crate::gateway::{Asked, Catalog, Inbound, Lister, Outbound, own_id};
use crate::log::Record;
use crate::refusal::{Reason, Refusal};
use crate::wire::{Ends, Line, Lines, Message, Unreadable};
use crate::{Guard, locked};

/// Messages that wait for a check, or for a server that has stopped reading.
const QUEUE: usize = 64;
const MAX_IN_FLIGHT: usize = 100_000;
/// How long a client that has closed its output is still sent the answers that it is owed.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
/// Servers that log on standard output would otherwise have every line repeated.
const MAX_NOISE_LINES: usize = 20;

/// Which side went first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Client,
    Server,
}

struct Relay<'a, C, S> {
    guard: &'a Guard,
    caller: Caller,
    catalog: Catalog,
    client: Output<C>,
    server: Output<S>,
    /// For the server, from those who must not wait for it to read.
    aside: mpsc::Sender<Message>,
    in_flight: Mutex<HashMap<Value, Asked>>,
    one_answered: Notify,
    /// The guard's own request. There is one at a time, since requests are judged in order.
    own: Mutex<Option<(Value, oneshot::Sender<Value>)>>,
}

struct Output<W> {
    writer: tokio::sync::Mutex<W>,
    has_broken: Notify,
}

impl<W: AsyncWrite + Unpin> Output<W> {
    fn new(writer: W) -> Self {
        Self { writer: writer.into(), has_broken: Notify::new() }
    }

    async fn send(&self, message: impl Into<Message>) {
        let (line, mut writer) = (message.into().into_line(), self.writer.lock().await);
        if writer.write_all(&line).await.is_err() || writer.flush().await.is_err() {
            self.has_broken.notify_one();
        }
    }
}

impl Guard {
    /// Relays until either side goes. Each pair is what that side writes and what it reads.
    pub async fn serve_stdio(
        &self,
        client: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        server: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    ) -> Ended {
        let (aside, mut set_aside) = mpsc::channel(QUEUE);
        let relay = Relay {
            guard: self,
            caller: Caller::anonymous(self.policy.tier),
            catalog: Catalog::default(),
            client: Output::new(client.1),
            server: Output::new(server.1),
            aside,
            in_flight: Mutex::default(),
            one_answered: Notify::new(),
            own: Mutex::default(),
        };
        let passing_aside = async {
            while let Some(message) = set_aside.recv().await {
                relay.server.send(message).await;
            }
        };
        let limit = self.policy.max_message_bytes;
        // Each is polled only when it is woken itself.
        let mut parts = FuturesUnordered::from_iter([
            relay.hear_client(Lines::new(client.0, limit)).map(|()| Ended::Client).boxed_local(),
            relay.hear_server(Lines::new(server.0, limit)).map(|()| Ended::Server).boxed_local(),
            relay.client.has_broken.notified().map(|()| Ended::Client).boxed_local(),
            passing_aside.map(|()| Ended::Server).boxed_local(),
        ]);
        // A server that was not started cannot be admitted later.
        parts.extend(
            self.admits_server().then(|| self.upkeep().map(|()| Ended::Client).boxed_local()),
        );
        let ended = parts.next().await.unwrap_or(Ended::Client);
        drop(parts);
        if ended == Ended::Server {
            let gone = Reason::ServerUnavailable.because("the server has gone");
            let _ = timeout(LAST_ANSWERS, relay.fail_in_flight(&gone)).await;
        }
        ended
    }
}

impl<C: AsyncWrite + Unpin, S: AsyncWrite + Unpin> Relay<'_, C, S> {
    /// Messages keep their order. But an answer to the server overtakes a check, which may be waiting
    /// for a server that is waiting for it.
    async fn hear_client(&self, mut lines: Lines<impl AsyncRead + Unpin>) {
        let (mut waiting, mut is_open) = (VecDeque::new(), true);
        loop {
            let next = match waiting.pop_front() {
                None if is_open => lines.next().await.map(|line| self.read_client(line)),
                next => next,
            };
            let Some(next) = next else { break };
            let mut handling = pin!(self.handle(next));
            loop {
                let line = tokio::select! {
                    biased;
                    () = &mut handling => break,
                    line = lines.next(), if is_open && waiting.len() < QUEUE => line,
                };
                match line.map(|line| self.read_client(line)) {
                    Some(Ok(answer)) if answer.method().is_none() => {
                        waiting.extend(
                            self.aside.try_send(answer).err().map(|full| Ok(full.into_inner())),
                        );
                    }
                    Some(other) => waiting.push_back(other),
                    None => is_open = false,
                }
            }
        }
        let answers = async {
            while !locked(&self.in_flight).values().all(Asked::is_standing) {
                self.one_answered.notified().await;
            }
            // The last of them may still be on its way out.
            drop(self.client.writer.lock().await);
        };
        if timeout(LAST_ANSWERS, answers).await.is_err() {
            let late = Reason::ServerUnavailable.because("the client's input has ended");
            let _ = timeout(LAST_ANSWERS, self.fail_in_flight(&late)).await;
        }
    }

    fn read_client(&self, line: Line) -> Result<Message, Box<Unreadable>> {
        match line {
            Line::Whole(text) => Message::from_client(text),
            Line::TooLong(ends) => {
                let id = ends.request_id().unwrap_or_default();
                Err(Unreadable { id, refusal: self.guard.too_large("the message") }.into())
            }
        }
    }

    async fn handle(&self, read: Result<Message, Box<Unreadable>>) {
        match read {
            Ok(answer) if answer.method().is_none() => self.server.send(answer).await,
            Ok(message) => self.judge(message).await,
            Err(unreadable) => self.refuse("request", &unreadable.id, unreadable.refusal).await,
        }
    }

    async fn refuse(&self, on: &'static str, id: &Value, refusal: Refusal) {
        let record = Record { on, caller: &self.caller.name, id: Some(id), ..Record::default() };
        self.client.send(self.guard.refuse(record, refusal).response(id)).await;
    }

    async fn judge(&self, message: Message) {
        let id = message.id();
        if locked(&self.in_flight).len() >= MAX_IN_FLIGHT && !id.is_null() {
            let refusal = Reason::Rate.because("too many requests wait for an answer");
            return self.refuse("request", id, refusal).await;
        }
        let answer = match self.guard.inbound(&message, &self.caller, &self.catalog, self).await {
            Inbound::Pass(asked) => {
                if !id.is_null() {
                    locked(&self.in_flight).insert(id.clone(), asked);
                } else if message.method() == Some("notifications/cancelled") {
                    self.answered(&message.params()["requestId"]);
                }
                self.server.send(message).await;
                return;
            }
            Inbound::Refuse(_) if id.is_null() => return,
            Inbound::Refuse(refusal) => refusal.response(id),
            Inbound::Answer(answer) => answer,
        };
        self.client.send(answer).await;
    }

    fn answered(&self, id: &Value) -> Option<Asked> {
        self.one_answered.notify_waiters();
        locked(&self.in_flight).remove(id)
    }

    async fn hear_server(&self, mut lines: Lines<impl AsyncRead + Unpin>) {
        let mut noise_lines = 0;
        while let Some(line) = lines.next().await {
            let (messages, noise) = match line {
                Line::Whole(text) => Message::from_server(text),
                Line::TooLong(ends) => {
                    self.refuse_long_reply(&ends).await;
                    continue;
                }
            };
            if !noise.trim().is_empty() && noise_lines < MAX_NOISE_LINES {
                noise_lines += 1;
                self.guard.notify(&format!("the server wrote what is not JSON-RPC: {noise}"));
            }
            for message in messages {
                self.deliver(message).await;
            }
        }
    }

    async fn deliver(&self, message: Message) {
        let is_response = message.method().is_none();
        if is_response && own_id(message.id()) {
            if let Some((_, waiter)) = locked(&self.own).take_if(|(id, _)| id == message.id()) {
                let _ = waiter.send(message.value().clone());
            }
            return;
        }
        let asked = is_response.then(|| self.answered(message.id())).flatten();
        match self.guard.outbound(message, asked.as_ref(), &self.caller, &self.catalog) {
            Outbound::Pass(message) => self.client.send(message).await,
            // Waiting could block both sides, if the server writes without reading.
            Outbound::Return(message) => drop(self.aside.try_send(message)),
            Outbound::Drop => {}
        }
    }

    async fn refuse_long_reply(&self, ends: &Ends) {
        let refusal = self.guard.too_large("the server's message");
        match ends.id() {
            Some(id) if !ends.has_method() && !own_id(&id) => {
                self.answered(&id);
                return self.refuse("reply", &id, refusal).await;
            }
            Some(id) if ends.has_method() => {
                drop(self.aside.try_send(refusal.response(&id).into()))
            }
            Some(_) => drop(locked(&self.own).take()),
            None if ends.has_method() => {}
            // Nobody can tell whose answer it was, and so nobody is left waiting.
            None => self.fail_in_flight(&refusal).await,
        }
        self.guard.refuse(Record { on: "reply", ..Record::default() }, refusal);
    }

    async fn fail_in_flight(&self, refusal: &Refusal) {
        locked(&self.own).take();
        let waiting = std::mem::take(&mut *locked(&self.in_flight));
        for id in waiting.keys() {
            self.client.send(refusal.response(id)).await;
        }
    }
}

impl<C, S: AsyncWrite + Unpin> Lister for Relay<'_, C, S> {
    async fn ask(&self, request: Value) -> Result<Value, String> {
        let (waiter, response) = oneshot::channel();
        *locked(&self.own) = Some((request["id"].clone(), waiter));
        self.server.send(request).await;
        response.await.map_err(|_| "its answer is too large, or it has gone".into())
    }
}
