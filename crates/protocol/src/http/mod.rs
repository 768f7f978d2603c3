//! The HTTP transports: Streamable HTTP in both eras, and the SSE transport that came before it.

mod events;
mod lines;
mod mirror;
mod page;
mod pool;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use events::Events;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};
use pool::Pool;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::refusal::Refusal;
use crate::router::{METHOD_NOT_FOUND, Outcome, Outgoing, Router};
use crate::{Dialer, Error, excerpt};
pub use lines::EventLines;
pub use mirror::mirror;
pub use page::{Page, fetch};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
/// Added to a JSON-RPC error that came with a failed response. The error's code may steer the
/// negotiation, but if it ends there, the status is what a person needs to hear.
const STATUS: &str = "mcpgate/httpStatus";
const EVENT_STREAM: &str = "text/event-stream";
/// How long the queue waits for a step that only keeps messages in order.
const ORDERING_WAIT: Duration = Duration::from_millis(500);
/// How long a response may go on after its answer. Reading it to its end frees the connection.
const DRAIN: Duration = Duration::from_secs(1);
const RESUME_PAUSE: Duration = Duration::from_millis(50);
/// A server that asks faster than it takes our answers is made to wait.
const MAX_EXCHANGES: usize = 64;

pub(crate) struct Transport {
    pool: Pool,
    path: Uri,
    router: Arc<Router>,
    session: OnceLock<HeaderValue>,
    /// Where a server on the SSE transport takes messages.
    sse_endpoint: OnceLock<Uri>,
}

impl Transport {
    pub(crate) fn new(dialer: Dialer, url: &str, router: Arc<Router>) -> Result<Self, Error> {
        let (pool, path) = Pool::new(dialer, url, &router.options.headers)?;
        Ok(Self { pool, path, router, session: OnceLock::new(), sse_endpoint: OnceLock::new() })
    }

    /// `Mcp-Session-Id` or, on the SSE transport, the URL that stands for the session.
    pub(crate) fn session_id(&self) -> Option<String> {
        let header = self.session.get().map(|id| String::from_utf8_lossy(id.as_bytes()).into());
        header.or_else(|| self.sse_endpoint.get().map(Uri::to_string))
    }

    pub(crate) fn replace_headers(&self, headers: &[(String, String)]) -> Result<(), Error> {
        self.pool.replace_headers(headers)
    }

    pub(crate) async fn run(self: Arc<Self>, mut outgoing: mpsc::Receiver<Outgoing>) {
        let transport = self;
        let mut exchanges = JoinSet::new();
        while let Some(next) = outgoing.recv().await {
            while exchanges.try_join_next().is_some() {}
            if exchanges.len() >= MAX_EXCHANGES {
                exchanges.join_next().await;
            }
            match next.message["method"].as_str() {
                Some("initialize") => drop(exchanges.spawn(transport.clone().initialize(next))),
                // Requests that overtake this one are refused. A server may ask for roots as soon
                // as it arrives, so the stream for that is opened first.
                Some("notifications/initialized") => {
                    if transport.sse_endpoint.get().is_none() {
                        let (opened, is_open) = oneshot::channel();
                        exchanges.spawn(transport.clone().listen(opened));
                        let _ = timeout(ORDERING_WAIT, is_open).await;
                    }
                    let (delivered, is_delivered) = oneshot::channel::<()>();
                    let delivery = transport.clone().deliver(next);
                    exchanges.spawn(async move {
                        delivery.await;
                        drop(delivered);
                    });
                    let _ = timeout(ORDERING_WAIT, is_delivered).await;
                }
                // A modern request is cancelled by closing its response.
                Some("notifications/cancelled")
                    if transport.router.legacy_version.get().is_none() => {}
                _ => drop(exchanges.spawn(transport.clone().deliver(next))),
            }
        }
    }

    async fn deliver(self: Arc<Self>, mut outgoing: Outgoing) {
        let settled = outgoing.settled.take();
        let abandoned = async {
            match settled {
                Some(settled) => {
                    if settled.await.is_ok() {
                        sleep(DRAIN).await;
                    }
                }
                None => std::future::pending().await,
            }
        };
        let exchange = async {
            let response = self.post(&outgoing).await?;
            if response.status() == StatusCode::NOT_FOUND && self.session.get().is_some() {
                return self.session_lost(response, &outgoing).await;
            }
            self.read(response, request_id(&outgoing)).await
        };
        tokio::select! {
            ended = exchange => ended.unwrap_or_else(|error| self.report(&outgoing, Err(error))),
            () = abandoned => {}
        }
    }

    /// After a call, a 404 within a session is a server that has gone. For a list it is the answer.
    async fn session_lost(
        &self,
        response: Response<Incoming>,
        outgoing: &Outgoing,
    ) -> Result<(), Error> {
        if !outgoing.message["method"].as_str().is_some_and(|method| method.ends_with("/list")) {
            return Err(Error::Closed);
        }
        let outcome = self.refusal(response).await?;
        if outcome["error"]["code"] != METHOD_NOT_FOUND {
            return Err(Refusal(outcome["error"].clone()).into());
        }
        self.report(outgoing, Ok(outcome));
        Ok(())
    }

    /// `initialize` is where a session starts, and where a server shows that it knows only SSE.
    async fn initialize(self: Arc<Self>, outgoing: Outgoing) {
        if let Err(error) = self.try_initialize(&outgoing).await {
            self.report(&outgoing, Err(error));
        }
    }

    async fn try_initialize(&self, outgoing: &Outgoing) -> Result<(), Error> {
        let response = self.post(outgoing).await?;
        let refused = if matches!(response.status().as_u16(), 400 | 404 | 405) {
            self.refusal(response).await
        } else {
            if let Some(session) = response.headers().get(SESSION) {
                let _ = self.session.set(session.clone());
            }
            match self.read(response, request_id(outgoing)).await {
                Err(error @ Error::Http { status: 405, .. }) => Err(error),
                done => return done,
            }
        };
        let is_modern = |message: &Value| Refusal(message["error"].clone()).is_modern();
        if !refused.as_ref().is_ok_and(is_modern)
            && let Some(mut events) = self.open_sse().await?
        {
            let greeting =
                async { self.read(self.post(outgoing).await?, request_id(outgoing)).await };
            let replies = async {
                let end = self.relay(&mut events).await;
                self.router.fail(end.err().unwrap_or(Error::Closed));
                Ok(())
            };
            return tokio::try_join!(greeting, replies).map(drop);
        }
        self.report(outgoing, refused);
        Ok(())
    }

    /// `None` when the server does not speak the SSE transport either.
    async fn open_sse(&self) -> Result<Option<Events>, Error> {
        let Some(mut events) = self.get(None).await? else { return Ok(None) };
        let first = events.next(&self.router).await?.filter(|event| event.name == "endpoint");
        let endpoint = first.and_then(|event| {
            pool::resolve(&self.path, String::from_utf8_lossy(&event.data).trim())
        });
        Ok(endpoint.and_then(|endpoint| self.sse_endpoint.set(endpoint).ok()).map(|()| events))
    }

    /// The optional stream on which a legacy server speaks unasked.
    async fn listen(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let events = self.get(None).await;
        drop(opened);
        if let Ok(Some(mut events)) = events
            && let Err(error @ Error::TooLarge { .. }) = self.relay(&mut events).await
        {
            self.router.fail(error);
        }
    }

    fn report(&self, outgoing: &Outgoing, outcome: Outcome) {
        if let Some(id) = request_id(outgoing) {
            self.router.settle(id, outcome);
        }
    }

    fn headers(&self, accept: &'static str) -> HeaderMap {
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
        if let Some(version) = self.router.legacy_version.get() {
            headers.insert(VERSION, HeaderValue::from_static(version));
        }
        if let Some(session) = self.session.get() {
            headers.insert(SESSION, session.clone());
        }
        headers
    }

    async fn post(&self, outgoing: &Outgoing) -> Result<Response<Incoming>, Error> {
        let mut headers = self.headers("application/json, text/event-stream");
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(outgoing.headers.iter().filter_map(|(name, value)| {
            Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?))
        }));
        let path = self.sse_endpoint.get().unwrap_or(&self.path);
        let body = outgoing.message.to_string().into();
        authorized(self.pool.send(Method::POST, path, headers, body).await?)
    }

    async fn get(&self, last_event: Option<&str>) -> Result<Option<Events>, Error> {
        let mut headers = self.headers(EVENT_STREAM);
        if let Some(Ok(id)) = last_event.map(str::parse) {
            headers.insert("last-event-id", id);
        }
        let response = self.pool.send(Method::GET, &self.path, headers, Bytes::new()).await?;
        let response = authorized(response)?;
        let is_stream = response.status().is_success() && is_event_stream(&response);
        Ok(is_stream.then(|| Events::new(response.into_body())))
    }

    /// Hands a response's messages to the router. `id` is that of the request, if it was one.
    async fn read(&self, response: Response<Incoming>, id: Option<u64>) -> Result<(), Error> {
        let status = response.status();
        let is_unanswered = || id.is_some_and(|id| self.router.is_waiting_for(id));
        if !status.is_success() {
            let refusal = self.refusal(response).await;
            if let Some(id) = id {
                self.router.settle(id, refusal);
            }
            return Ok(());
        }
        if is_event_stream(&response) {
            let mut events = Events::new(response.into_body());
            self.relay(&mut events).await?;
            // A server may close the stream early and expect us to come back for the rest.
            while is_unanswered() {
                let last_id = events.last_id.take().ok_or(Error::Closed)?;
                sleep(RESUME_PAUSE).await;
                events = self.get(Some(&last_id)).await?.ok_or(Error::Closed)?;
                events.last_id = Some(last_id);
                self.relay(&mut events).await?;
            }
            return Ok(());
        }
        let body = self.body(response).await?;
        let comes_on_stream = status == StatusCode::ACCEPTED || self.sse_endpoint.get().is_some();
        // Bodies such as "Accepted" are no noise: only stdio reserves its output for messages.
        if is_unanswered() && body.windows(4).any(|word| word == b"\"id\"") {
            self.router.receive(&body)?;
        }
        if is_unanswered() && !comes_on_stream { Err(unexpected(status, &body)) } else { Ok(()) }
    }

    async fn relay(&self, events: &mut Events) -> Result<(), Error> {
        while let Some(event) = events.next(&self.router).await? {
            match event.name.as_str() {
                "" | "message" => self.router.receive(&event.data)?,
                // Some SSE servers open their stream for any method, where others answer 405.
                "endpoint" if self.sse_endpoint.get().is_none() => {
                    return Err(unexpected(StatusCode::METHOD_NOT_ALLOWED, &event.data));
                }
                _ => self.router.charge(event.data.len())?,
            }
        }
        Ok(())
    }

    /// The JSON-RPC error in a failed response. Servers often leave out or make up its id.
    async fn refusal(&self, response: Response<Incoming>) -> Outcome {
        let status = response.status();
        let body = self.body(response).await?;
        let decoded = crate::decode::decode(&body).ok_or_else(|| self.router.too_large())?;
        let error = decoded.messages.iter().map(|message| &message["error"]).next();
        match error.filter(|error| error["code"].is_i64()) {
            Some(error) => {
                let mut outcome = json!({ "error": error });
                outcome["error"][STATUS] = status.as_u16().into();
                Ok(outcome)
            }
            None => Err(unexpected(status, &body)),
        }
    }

    async fn body(&self, response: Response<Incoming>) -> Result<Bytes, Error> {
        let body = Limited::new(response.into_body(), self.router.options.max_message_bytes);
        match body.collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => Err(self.router.too_large()),
            Err(_) => Err(Error::Closed),
        }
    }
}

/// `None` for a notification, and for our answer to the server's request.
fn request_id(outgoing: &Outgoing) -> Option<u64> {
    outgoing.message.get("method").and(outgoing.message["id"].as_u64())
}

pub(crate) fn status_of(refusal: &Refusal) -> Option<u16> {
    refusal.0[STATUS].as_u64()?.try_into().ok()
}

fn authorized(response: Response<Incoming>) -> Result<Response<Incoming>, Error> {
    let status @ (401 | 403) = response.status().as_u16() else { return Ok(response) };
    let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
    Err(Error::Unauthorized { status, challenge: challenge.map(excerpt) })
}

pub fn is_event_stream(response: &Response<Incoming>) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

fn unexpected(status: StatusCode, body: &[u8]) -> Error {
    Error::Http { status: status.as_u16(), body: excerpt(String::from_utf8_lossy(body).trim()) }
}
