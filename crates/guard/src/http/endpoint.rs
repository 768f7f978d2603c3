//! A known caller's request to the MCP endpoint, up to the decision.

use std::sync::Arc;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use mcpgate_protocol::mirror;
use serde_json::Value;

use super::exchange::{Exchange, PARAMETER_PREFIX, is_passed_on};
use super::front::Front;
use super::{READ_TIMEOUT, Reply, SESSION, reply};
use crate::caller::Caller;
use crate::gateway::Inbound;
use crate::log::Record;
use crate::refusal::{Reason, Refusal};
use crate::wire::{Message, Unreadable};

/// How much more of an oversized body is read, so that its sender gets to see the answer.
const DRAINED_BYTES: usize = 64 << 20;

impl Front {
    pub(super) async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
        caller: Caller,
    ) -> Reply {
        let (head, body) = request.into_parts();
        let refuse = |status, id: &Value, refusal| {
            let record = Record { on: "request", caller: &caller.name, ..Record::default() };
            let refusal = self.guard.refuse(Record { id: Some(id), ..record }, refusal);
            reply(status, refusal.response(id).to_string())
        };
        let message = match head.method {
            Method::POST => match self.read_message(&head.headers, body).await {
                Ok(message) => Some(message),
                Err((status, bad)) => return refuse(status, &bad.id, bad.refusal),
            },
            Method::GET | Method::DELETE => None,
            _ => {
                let mut reply = reply(StatusCode::METHOD_NOT_ALLOWED, "");
                reply.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, POST, DELETE"));
                return reply;
            }
        };
        let request = message.as_ref().filter(|message| message.method().is_some());
        let id = request.map(Message::id).cloned().unwrap_or_default();
        // One value of each, so that the server cannot choose another than the guard did.
        let names = head.headers.keys().filter(|name| is_passed_on(name));
        let headers: HeaderMap =
            names.map(|name| (name.clone(), head.headers[name].clone())).collect();
        let Some(catalog) = self.sessions.catalog(headers.get(SESSION), &caller.name) else {
            return refuse(StatusCode::NOT_FOUND, &id, session_gone());
        };
        if let Some(Err(refusal)) = request.map(|request| check_headers(request, &headers)) {
            return refuse(StatusCode::BAD_REQUEST, &id, refusal);
        }
        if let (None, Err(refusal)) = (request, self.guard.check_admission(&caller)) {
            return reply(StatusCode::FORBIDDEN, refusal.response(&id).to_string());
        }
        let exchange = Exchange { front: self, caller, catalog, headers, id, asked: None };
        match message {
            Some(message) if message.method().is_some() => exchange.judge(message).await,
            message => exchange.forward(head.method, message).await,
        }
    }

    async fn read_message(
        &self,
        headers: &HeaderMap,
        mut body: Incoming,
    ) -> Result<Message, (StatusCode, Box<Unreadable>)> {
        let refused = |status, refusal| (status, Box::new(Unreadable { id: Value::Null, refusal }));
        // A page can post any other type to loopback without asking first.
        let kind =
            headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if !kind
            .split(';')
            .next()
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
        {
            let refusal = Reason::Malformed.because("`Content-Type` must be application/json");
            return Err(refused(StatusCode::UNSUPPORTED_MEDIA_TYPE, refusal));
        }
        let whole = Limited::new(&mut body, self.guard.policy.max_message_bytes).collect();
        match tokio::time::timeout(READ_TIMEOUT, whole).await {
            Ok(Ok(whole)) => Message::from_client(Bytes::into(whole.to_bytes()))
                .map_err(|unreadable| (StatusCode::BAD_REQUEST, unreadable)),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let mut rest = Limited::new(body, DRAINED_BYTES);
                let drain = async { while let Some(Ok(_)) = rest.frame().await {} };
                let _ = tokio::time::timeout(READ_TIMEOUT, drain).await;
                Err(refused(StatusCode::PAYLOAD_TOO_LARGE, self.guard.too_large("the message")))
            }
            _ => Err(refused(
                StatusCode::BAD_REQUEST,
                Reason::Malformed.because("the body broke off"),
            )),
        }
    }
}

/// Whatever routes by the headers has to see the request that was judged.
fn check_headers(request: &Message, headers: &HeaderMap) -> Result<(), Refusal> {
    let method = request.method().unwrap_or_default();
    let mirrored = mirror(method, request.params(), &Value::Null);
    for name in ["mcp-method", "mcp-name"] {
        let due = mirrored.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_bytes());
        if headers.get(name).is_some_and(|sent| Some(sent.as_bytes()) != due) {
            return Err(Reason::HeaderMismatch.because(format!("`{name}` differs from the body")));
        }
    }
    Ok(())
}

fn session_gone() -> Refusal {
    Reason::UnknownSession.because("the session has ended; start a new one")
}

impl Exchange {
    /// The guard's own listing may have found that the server has ended it.
    fn has_lost_session(&self) -> bool {
        self.front.sessions.catalog(self.headers.get(SESSION), &self.caller.name).is_none()
    }

    async fn judge(mut self, message: Message) -> Reply {
        let asked =
            match self.front.guard.inbound(&message, &self.caller, &self.catalog, &self).await {
                Inbound::Pass(asked) => asked,
                Inbound::Answer(answer) => return reply(StatusCode::OK, answer.to_string()),
                Inbound::Refuse(_) if self.has_lost_session() => {
                    return reply(
                        StatusCode::NOT_FOUND,
                        session_gone().response(&self.id).to_string(),
                    );
                }
                Inbound::Refuse(refusal) => return self.refused(&refusal, StatusCode::BAD_REQUEST),
            };
        // These repeat arguments, so they are written from the arguments that were judged.
        if !asked.definition().is_null() {
            let sent =
                self.headers.keys().filter(|name| name.as_str().starts_with(PARAMETER_PREFIX));
            for name in sent.cloned().collect::<Vec<_>>() {
                self.headers.remove(name);
            }
            if self.headers.contains_key("mcp-method") {
                let mirrored =
                    mirror("tools/call", message.params(), asked.definition()).into_iter();
                self.add_headers(mirrored.filter(|(name, _)| name.starts_with(PARAMETER_PREFIX)));
            }
        }
        self.asked = Some(asked);
        self.forward(Method::POST, Some(message)).await
    }
}
