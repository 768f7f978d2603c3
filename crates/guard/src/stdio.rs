//! The gateway between two streams of lines.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use crate::caller::Caller;
use crate::gateway::{Asked, Catalog, Inbound, Lister, Outbound, own_id};
use crate::log::Record;
use crate::refusal::{Reason, Refusal};
use crate::wire::{Ends, Line, Lines, Message};
use crate::{Guard, locked};

/// Messages that wait for a check, or for a side that has stopped reading.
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

struct Relay<'a> {
    guard: &'a Guard,
    caller: Caller,
    catalog: Catalog,
    to_client: mpsc::Sender<Message>,
    to_server: mpsc::Sender<Message>,
    in_flight: Mutex<HashMap<Value, Asked>>,
    all_answered: Notify,
    /// The guard's own request. There is one at a time, since requests are judged in order.
    own: Mutex<Option<(Value, oneshot::Sender<Value>)>>,
}

impl Guard {
    /// Relays until either side goes. Each pair is what that side writes and what it reads.
    pub async fn serve_stdio(
        &self,
        client: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        server: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    ) -> Ended {
        let (to_client, for_client) = mpsc::channel(QUEUE);
        let (to_server, for_server) = mpsc::channel(QUEUE);
        let relay = Relay {
            guard: self,
            caller: Caller::anonymous(self.policy.tier),
            catalog: Catalog::default(),
            to_client,
            to_server,
            in_flight: Mutex::default(),
            all_answered: Notify::new(),
            own: Mutex::default(),
        };
        let (limit, client_has_gone) = (self.policy.max_message_bytes, Notify::new());
        let relaying = async move {
            tokio::select! {
                biased;
                () = relay.hear_client(Lines::new(client.0, limit)) => Ended::Client,
                () = relay.hear_server(Lines::new(server.0, limit)) => {
                    relay.fail_in_flight(&Reason::ServerUnavailable.because("the server has gone")).await;
                    Ended::Server
                }
            }
        };
        let mut writing = pin!(async {
            tokio::join!(biased; write_lines(for_server, server.1), async {
                write_lines(for_client, client.1).await;
                client_has_gone.notify_one();
            })
        });
        let ended = tokio::select! {
                    biased;
                    ended = relaying => ended,
                    _ = &mut writing => return Ended::Client,
                    () = client_has_gone.notified() => Ended::Client,
                    // A server that was not started cannot be admitted later.
        () = self.upkeep(), if self.admits_server() => Ended::Client,
                };
        // With the relay gone, each writer ends once its queue is empty.
        let _ = timeout(LAST_ANSWERS, writing).await;
        ended
    }
}

async fn write_lines(mut messages: mpsc::Receiver<Message>, mut writer: impl AsyncWrite + Unpin) {
    while let Some(message) = messages.recv().await {
        if writer.write_all(&message.into_line()).await.is_err() || writer.flush().await.is_err() {
            return;
        }
    }
    let _ = writer.shutdown().await;
}

impl Relay<'_> {
    /// Requests keep their order. An answer to the server overtakes them, as a check may be waiting
    /// for a server that is waiting for it.
    async fn hear_client(&self, mut lines: Lines<impl AsyncRead + Unpin>) {
        let (queue, mut queued) = mpsc::channel(QUEUE);
        let reading = async move {
            while let Some(line) = lines.next().await {
                let Some(message) = self.read_client(line).await else { continue };
                let next = if message.method().is_some() { &queue } else { &self.to_server };
                let _ = next.send(message).await;
            }
        };
        let judging = async {
            while let Some(message) = queued.recv().await {
                self.judge(message).await;
            }
        };
        tokio::join!(biased; reading, judging);
        let answers = async {
            while !locked(&self.in_flight).is_empty() {
                self.all_answered.notified().await;
            }
        };
        let _ = timeout(LAST_ANSWERS, answers).await;
    }

    async fn read_client(&self, line: Line) -> Option<Message> {
        let (id, refusal) = match line {
            Line::Whole(text) => match Message::from_client(text) {
                Ok(message) => return Some(message),
                Err(unreadable) => (unreadable.id, unreadable.refusal),
            },
            Line::TooLong(ends) => {
                (ends.request_id().unwrap_or_default(), self.guard.too_large("the message"))
            }
        };
        self.refuse("request", &id, refusal).await;
        None
    }

    async fn refuse(&self, on: &'static str, id: &Value, refusal: Refusal) {
        let record = Record { on, caller: &self.caller.name, id: Some(id), ..Record::default() };
        let _ = self.to_client.send(self.guard.refuse(record, refusal).response(id).into()).await;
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
                let _ = self.to_server.send(message).await;
                return;
            }
            Inbound::Refuse(_) if id.is_null() => return,
            Inbound::Refuse(refusal) => refusal.response(id),
            Inbound::Answer(answer) => answer,
        };
        let _ = self.to_client.send(answer.into()).await;
    }

    fn answered(&self, id: &Value) -> Option<Asked> {
        let mut in_flight = locked(&self.in_flight);
        let asked = in_flight.remove(id);
        if in_flight.is_empty() {
            self.all_answered.notify_waiters();
        }
        asked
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
            Outbound::Pass(message) => drop(self.to_client.send(message).await),
            // Waiting could block both sides, if the server writes without reading.
            Outbound::Return(message) => drop(self.to_server.try_send(message)),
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
                drop(self.to_server.try_send(refusal.response(&id).into()))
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
            let _ = self.to_client.send(refusal.response(id).into()).await;
        }
    }
}

impl Lister for Relay<'_> {
    async fn ask(&self, request: Value) -> Result<Value, String> {
        let (waiter, response) = oneshot::channel();
        *locked(&self.own) = Some((request["id"].clone(), waiter));
        let _ = self.to_server.send(request.into()).await;
        response.await.map_err(|_| "its answer is too large, or it has gone".into())
    }
}
