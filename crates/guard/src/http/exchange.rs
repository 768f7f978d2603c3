//! One request to the server, and its answer on the way back.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{ACCEPT, ALLOW, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use jiff::Timestamp;
use mcpgate_protocol::{is_event_stream, read_body};
use serde_json::Value;

use super::events::{Event, Events};
use super::front::Front;
use super::{JSON, READ_TIMEOUT, Reply, SESSION, VERSION, reply};
use crate::caller::Caller;
use crate::gateway::{Asked, Catalog, Lister, Outbound};
use crate::log::Record;
use crate::refusal::{Reason, Refusal};
use crate::wire::Message;

pub(super) const PARAMETER_PREFIX: &str = "mcp-param-";

/// No other header reaches the server, so no credential or cookie does, whatever it is called.
pub(super) fn is_passed_on(name: &HeaderName) -> bool {
    let name = name.as_str();
    ["accept", "last-event-id", "mcp-method", "mcp-name", "traceparent", SESSION, VERSION]
        .contains(&name)
        || name.starts_with(PARAMETER_PREFIX)
}

pub(super) struct Exchange {
    pub(super) front: Arc<Front>,
    pub(super) caller: Caller,
    pub(super) catalog: Arc<Catalog>,
    /// Those that are passed on.
    pub(super) headers: HeaderMap,
    /// Null unless the client sent a request.
    pub(super) id: Value,
    pub(super) asked: Option<Asked>,
}

impl Exchange {
    pub(super) fn add_headers(&mut self, headers: impl Iterator<Item = (String, String)>) {
        self.headers.extend(headers.filter_map(|(name, value)| {
            Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?))
        }));
    }

    /// Clients show a request's error only when it comes with 200. `status` is for the rest.
    pub(super) fn refused(&self, refusal: &Refusal, status: StatusCode) -> Reply {
        let status = if self.id.is_null() { status } else { StatusCode::OK };
        reply(status, refusal.response(&self.id).to_string())
    }

    pub(super) async fn forward(self, method: Method, message: Option<Message>) -> Reply {
        let is_standing =
            method == Method::GET || self.asked.as_ref().is_some_and(Asked::is_standing);
        let is_end = method == Method::DELETE;
        let response = match self.send(method, self.headers.clone(), message).await {
            Ok(response) => response,
            Err(cause) => return self.refused(&self.unavailable(&cause), StatusCode::BAD_GATEWAY),
        };
        let (status, sessions) = (response.status(), &self.front.sessions);
        match (self.headers.get(SESSION), response.headers().get(SESSION)) {
            (None, Some(new)) if status.is_success() => sessions.start(new, &self.caller.name),
            (Some(old), _) if is_end && status.is_success() => sessions.end(old),
            _ => {}
        }
        let kept =
            [SESSION, VERSION].map(HeaderName::from_static).into_iter().chain([ALLOW, RETRY_AFTER]);
        let kept: Vec<_> = kept
            .filter_map(|name| Some((name.clone(), response.headers().get(name)?.clone())))
            .collect();
        let mut reply = if is_event_stream(&response) {
            let end = self.caller.expires().filter(|_| is_standing);
            self.relay_stream(response.into_body(), end)
        } else {
            self.relay_body(response).await
        };
        if reply.status() == StatusCode::OK {
            *reply.status_mut() = status;
        }
        reply.headers_mut().extend(kept);
        reply
    }

    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        message: Option<Message>,
    ) -> Result<Response<Incoming>, String> {
        headers.extend(self.front.upstream_headers.clone());
        headers.extend(message.is_some().then_some((CONTENT_TYPE, JSON)));
        let mut request = Request::new(message.map(Message::into_line).unwrap_or_default().into());
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        *request.uri_mut() = self.front.upstream.url().clone();
        let response =
            self.front.upstream.send(request).await.map_err(|error| error.to_string())?;
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        match response.status().as_u16() {
            // Passed on, it would send the client to log in, to no avail.
            status @ (401 | 403) => {
                Err(format!("it answers the guard with HTTP {status}; see `http.upstream-headers`"))
            }
            300..=399 => Err(format!("it redirects to {}; name that URL", location.unwrap_or("?"))),
            _ => Ok(response),
        }
    }

    /// Sends one of the guard's own messages in the client's session.
    async fn post(&self, message: Message) -> Result<Response<Incoming>, String> {
        let shared = self.headers.iter().filter(|(name, _)| *name == SESSION || *name == VERSION);
        let mut headers: HeaderMap = shared.map(|(name, it)| (name.clone(), it.clone())).collect();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(Ok(method)) = message.method().map(str::parse)
            && self.headers.contains_key("mcp-method")
        {
            headers.insert("mcp-method", method);
        }
        self.send(Method::POST, headers, Some(message)).await
    }

    fn unavailable(&self, cause: &str) -> Refusal {
        self.front.guard.notify(&format!("the server cannot be used: {cause}"));
        Reason::ServerUnavailable.because("the server cannot be used")
    }

    fn oversized(&self) -> Refusal {
        let record = Record { on: "reply", caller: &self.caller.name, ..Record::default() };
        let refusal = self.front.guard.too_large("the server's message");
        self.front.guard.refuse(Record { id: Some(&self.id), ..record }, refusal)
    }

    /// What the client may see of one body or event, each as a line.
    async fn screen(&self, text: Vec<u8>) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        for message in Message::from_server(text).0 {
            let is_answer = message.method().is_none() && *message.id() == self.id;
            let asked = self.asked.as_ref().filter(|_| is_answer);
            match self.front.guard.outbound(message, asked, &self.caller, &self.catalog) {
                Outbound::Pass(message) => lines.push(message.into_line()),
                Outbound::Return(answer) => {
                    drop(tokio::time::timeout(READ_TIMEOUT, self.post(answer)).await)
                }
                Outbound::Drop => {}
            }
        }
        lines
    }

    async fn relay_body(&self, response: Response<Incoming>) -> Reply {
        let status = response.status();
        let limited = http_body_util::Limited::new(response.into_body(), self.limit());
        let body = match limited.collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<http_body_util::LengthLimitError>() => {
                return self.refused(&self.oversized(), StatusCode::BAD_GATEWAY);
            }
            Err(error) => {
                return self
                    .refused(&self.unavailable(&error.to_string()), StatusCode::BAD_GATEWAY);
            }
        };
        match self.screen(body.into()).await.pop() {
            Some(line) => reply(StatusCode::OK, line),
            None if self.id.is_null() || status == StatusCode::ACCEPTED => {
                reply(StatusCode::OK, "")
            }
            None => {
                let detail = format!("the server answered with HTTP {status}, and no JSON-RPC");
                self.refused(&Reason::ServerUnavailable.because(detail), StatusCode::BAD_GATEWAY)
            }
        }
    }

    /// A client that goes drops the stream, and so the server's response, which cancels the request.
    fn relay_stream(self, body: Incoming, end: Option<Timestamp>) -> Reply {
        let events = Some(Events::new(body, self.limit()));
        let frames = futures_util::stream::unfold((self, events), async |(exchange, events)| {
            let mut events = events?;
            let (text, rest) = match events.next().await {
                Ok(mut event) => {
                    let lines = exchange.screen(std::mem::take(&mut event.as_mut()?.data)).await;
                    (event?.with(lines), Some(events))
                }
                Err(_) => {
                    let error = Message::from(exchange.oversized().response(&exchange.id));
                    (Event::default().with(vec![error.into_line()]), None)
                }
            };
            Some((Ok(Frame::data(Bytes::from(text))), (exchange, rest)))
        });
        let left =
            end.map(|end| end.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let frames = frames.take_until(tokio::time::sleep(left.unwrap_or(Duration::MAX)));
        let mut reply = Response::new(BodyExt::boxed_unsync(StreamBody::new(frames)));
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        reply.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        reply
    }

    fn limit(&self) -> usize {
        self.front.guard.policy.max_message_bytes
    }
}

impl Lister for Exchange {
    async fn ask(&self, request: Value) -> Result<Value, String> {
        let id = request["id"].clone();
        let response = self.post(request.into()).await?;
        let status = response.status();
        if let Some(session) = self.headers.get(SESSION).filter(|_| status == StatusCode::NOT_FOUND)
        {
            self.front.sessions.end(session);
        }
        let answer_in = |text| {
            let is_answer =
                |it: &Message| it.method().is_none() && (*it.id() == id || !status.is_success());
            Message::from_server(text).0.into_iter().find(is_answer).map(|it| it.value().clone())
        };
        let unanswered = || format!("HTTP {status}, and no answer");
        if !is_event_stream(&response) {
            let body = read_body(response.into_body(), self.limit()).await;
            return answer_in(body.map_err(|error| error.to_string())?.into())
                .ok_or_else(unanswered);
        }
        let mut events = Events::new(response.into_body(), self.limit());
        while let Some(event) = events.next().await.map_err(|error| error.to_string())? {
            if let Some(answer) = answer_in(event.data) {
                return Ok(answer);
            }
        }
        Err(unanswered())
    }
}
