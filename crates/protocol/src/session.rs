//! Requests and their responses, in whichever era was agreed.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::refusal::{MODERN_VERSION, Refusal};
use crate::router::{Outcome, Outgoing, Router};
use crate::{Era, Error, excerpt, http};

/// Far from a server's own ids, so that its log of our answer is never taken for its answer.
const FIRST_ID: u64 = 100_000;

/// A response's `result`, or its `error`.
pub(crate) type Response = Result<Value, Refusal>;

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (code, message) = (refusal.code(), excerpt(&refusal.message()));
        match http::status_of(&refusal) {
            Some(status) => Self::Http { status, body: format!("{message} (error {code})") },
            None => Self::Rpc { code, message },
        }
    }
}

/// A request that was sent. Dropping it abandons the request.
pub(crate) struct Pending {
    id: u64,
    outcome: oneshot::Receiver<Outcome>,
    settled: Option<oneshot::Sender<()>>,
}

impl Pending {
    /// Safe to cancel and call again, until it has returned.
    pub(crate) async fn response(&mut self) -> Result<Response, Error> {
        let mut message = (&mut self.outcome).await.map_err(|_| Error::Closed)??;
        if let Some(settled) = self.settled.take() {
            let _ = settled.send(());
        }
        Ok(match message["error"].take() {
            Value::Null => Ok(message["result"].take()),
            error => Err(Refusal(error)),
        })
    }
}

pub(crate) struct Session {
    pub(crate) router: Arc<Router>,
    pub(crate) era: Era,
    next_id: u64,
}

impl Session {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        Self { era: router.options.era.unwrap_or(Era::Legacy), router, next_id: FIRST_ID }
    }

    pub(crate) fn client_info(&self) -> Value {
        json!({ "name": self.router.options.client_name, "version": env!("CARGO_PKG_VERSION") })
    }

    /// `tool` is the definition of the tool that is called, or null.
    fn envelope(&mut self, era: Era, method: &str, mut params: Value, tool: &Value) -> Outgoing {
        self.next_id += 1;
        let mut headers = Vec::new();
        if era == Era::Modern {
            headers = http::mirror(method, &params, tool);
            let mut extensions = self.router.options.extensions.clone();
            extensions.insert("io.modelcontextprotocol/tasks".into(), json!({}));
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN_VERSION,
                "io.modelcontextprotocol/clientInfo": self.client_info(),
                "io.modelcontextprotocol/clientCapabilities": {
                    "roots": {},
                    "sampling": {},
                    "elicitation": { "form": {}, "url": {} },
                    "extensions": extensions,
                },
            });
        }
        let message =
            json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params });
        Outgoing { message, headers, settled: None }
    }

    pub(crate) fn send(
        &mut self,
        era: Era,
        method: &str,
        params: Value,
        tool: &Value,
    ) -> Result<Pending, Error> {
        let outgoing = self.envelope(era, method, params, tool);
        let outcome = self.router.expect(self.next_id)?;
        let (settled, watcher) = oneshot::channel();
        self.router.post(Outgoing { settled: Some(watcher), ..outgoing });
        Ok(Pending { id: self.next_id, outcome, settled: Some(settled) })
    }

    /// Sends a request whose response does not matter.
    pub(crate) fn send_and_forget(&mut self, method: &str, params: Value) {
        let outgoing = self.envelope(self.era, method, params, &Value::Null);
        self.router.post(outgoing);
    }

    /// Sends a request, and cancels it if the deadline passes.
    pub(crate) async fn request(
        &mut self,
        method: &str,
        params: Value,
        tool: &Value,
        deadline: Instant,
    ) -> Result<Response, Error> {
        let mut pending = self.send(self.era, method, params, tool)?;
        timeout_at(deadline, pending.response()).await.unwrap_or_else(|_| {
            let method = "notifications/cancelled";
            let params = json!({ "requestId": pending.id, "reason": "timed out" });
            self.router.post(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
            Err(Error::Timeout)
        })
    }
}
