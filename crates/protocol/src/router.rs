//! Takes what a transport reads: wakes the waiting request, answers the server, keeps notices.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::decode::decode;
use crate::{Error, List, Notice, Options, decoy, excerpt};

pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
const PARSE_ERROR: i64 = -32700;

const MAX_NOISE_LINES: usize = 5;
const MAX_NOTICES: usize = 64;
/// Messages that wait for a server which has stopped reading.
const OUTBOX_SIZE: usize = 256;
/// What the shortest line counts for, so that a flood of them ends as quickly as one of long lines.
const MIN_LINE_COST: usize = 256;

/// A message on its way to the server.
pub(crate) struct Outgoing {
    pub(crate) message: Value,
    /// For HTTP: the headers that mirror the message.
    pub(crate) headers: Vec<(String, String)>,
    /// For a request: gets a value once it is answered, and is dropped when nobody waits any more.
    pub(crate) settled: Option<oneshot::Receiver<()>>,
}

impl From<Value> for Outgoing {
    fn from(message: Value) -> Self {
        Self { message, headers: Vec::new(), settled: None }
    }
}

/// A whole response message, or why none will come.
pub(crate) type Outcome = Result<Value, Error>;

pub(crate) struct Router {
    pub(crate) options: Options,
    /// Set once a legacy version is agreed. HTTP repeats it in a header.
    pub(crate) legacy_version: OnceLock<&'static str>,
    outbox: mpsc::Sender<Outgoing>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<u64, oneshot::Sender<Outcome>>,
    failure: Option<Error>,
    notices: Vec<Notice>,
    noise_lines: usize,
    bytes_since_request: usize,
}

impl Router {
    pub(crate) fn new(options: Options) -> (Self, mpsc::Receiver<Outgoing>) {
        let (outbox, outgoing) = mpsc::channel(OUTBOX_SIZE);
        (
            Self { options, legacy_version: OnceLock::new(), outbox, state: Mutex::default() },
            outgoing,
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn too_large(&self) -> Error {
        Error::TooLarge { limit: self.options.max_message_bytes }
    }

    /// Starts to wait for the response to request `id`.
    pub(crate) fn expect(&self, id: u64) -> Result<oneshot::Receiver<Outcome>, Error> {
        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        let (sender, receiver) = oneshot::channel();
        state.waiting.retain(|_, waiter| !waiter.is_closed());
        state.waiting.insert(id, sender);
        state.bytes_since_request = 0;
        Ok(receiver)
    }

    pub(crate) fn is_waiting_for(&self, id: u64) -> bool {
        self.state().waiting.get(&id).is_some_and(|waiter| !waiter.is_closed())
    }

    /// An outcome that nobody waits for is dropped.
    pub(crate) fn settle(&self, id: u64, outcome: Outcome) {
        if let Some(waiter) = self.state().waiting.remove(&id) {
            let _ = waiter.send(outcome);
        }
    }

    /// Ends the connection: every request, now or later, gets the first such error.
    pub(crate) fn fail(&self, error: Error) {
        let mut state = self.state();
        let error = state.failure.get_or_insert(error).clone();
        for (_, waiter) in state.waiting.drain() {
            let _ = waiter.send(Err(error.clone()));
        }
    }

    /// Queues a message that needs no answer. A server that does not read loses it.
    pub(crate) fn post(&self, outgoing: impl Into<Outgoing>) {
        let _ = self.outbox.try_send(outgoing.into());
    }

    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.state().notices)
    }

    /// Counts output against the allowance between two requests: one full message, and as much
    /// again of anything else.
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), Error> {
        let mut state = self.state();
        state.bytes_since_request += bytes.max(MIN_LINE_COST);
        let is_flood = state.bytes_since_request / 2 > self.options.max_message_bytes;
        if is_flood { Err(self.too_large()) } else { Ok(()) }
    }

    /// Handles one line, event or body.
    pub(crate) fn receive(&self, bytes: &[u8]) -> Result<(), Error> {
        self.charge(bytes.len())?;
        let decoded = decode(bytes).ok_or_else(|| self.too_large())?;
        let noise = decoded.noise.trim();
        if !noise.is_empty() && self.state().noise_lines < MAX_NOISE_LINES {
            self.state().noise_lines += 1;
            self.notice(Notice::Noise(excerpt(noise)));
        }
        for message in decoded.messages {
            match (message["method"].as_str(), &message["id"]) {
                (Some(method), Value::Null) => self.notified(method),
                (Some(method), _) => self.asked(method, &message, noise.is_empty()),
                (None, _) => self.answered(message),
            }
        }
        Ok(())
    }

    /// Answers from decoys, and notes that the server asked.
    pub(crate) fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let result = decoy::answer(method, params, &self.options.roots)?;
        self.notice(Notice::Asked(method.to_owned()));
        Some(result)
    }

    fn asked(&self, method: &str, request: &Value, is_alone_on_line: bool) {
        let id = &request["id"];
        match self.answer(method, &request["params"]) {
            Some(result) => self.post(json!({ "jsonrpc": "2.0", "id": id, "result": result })),
            None if is_alone_on_line && !id.as_u64().is_some_and(|id| self.is_waiting_for(id)) => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
                self.post(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
            }
            // The server is logging our own request. It would log a refusal too, which would then
            // pass for its answer.
            None => {}
        }
    }

    fn notified(&self, method: &str) {
        let lists: &[List] = match method {
            "notifications/tools/list_changed" => &[List::Tools],
            "notifications/prompts/list_changed" => &[List::Prompts],
            "notifications/resources/list_changed" => &[List::Resources, List::ResourceTemplates],
            _ => &[],
        };
        for &list in lists {
            self.notice(Notice::ListChanged(list));
        }
    }

    fn answered(&self, response: Value) {
        let id = match &response["id"] {
            Value::String(id) => id.parse().ok(),
            // A request that could not be parsed has no id to echo. Other errors without one are
            // refusals of our notifications.
            Value::Null if response["error"]["code"] == PARSE_ERROR => {
                self.state().waiting.keys().max().copied()
            }
            id => id.as_f64().map(|id| id as u64),
        };
        if let Some(id) = id {
            self.settle(id, Ok(response));
        }
    }

    fn notice(&self, notice: Notice) {
        let notices = &mut self.state().notices;
        if notices.len() < MAX_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }
}
