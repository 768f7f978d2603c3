//! What the guard shows to the network: the open documents, and who may reach the MCP endpoint.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method, Request, StatusCode};
use mcpgate_model::address::is_loopback;
use mcpgate_model::{Unexpanded, expanded};
use mcpgate_protocol::Web;
use serde_json::{Value, json};
use url::Url;

use super::credentials::Credentials;
use super::sessions::Sessions;
use super::{Reply, reply};
use crate::Guard;
use crate::attestation::WELL_KNOWN;
use crate::log::Record;
use crate::policy::Rate;
use crate::refusal::{Reason, Refusal};

const METADATA: &str = "/.well-known/oauth-protected-resource";
/// Strangers must not fill the disk, which would refuse everybody's calls.
const STRANGERS_LOGGED: Rate = Rate { calls: 60, period: Duration::from_secs(60) };

pub(super) struct Front {
    pub(super) guard: Arc<Guard>,
    /// Where clients reach the guard.
    pub(super) url: Url,
    pub(super) upstream: Web,
    /// The guard's own credentials for the server.
    pub(super) upstream_headers: HeaderMap,
    pub(super) sessions: Sessions,
    credentials: Credentials,
    is_on_loopback: bool,
}

impl Front {
    pub(super) async fn new(guard: Arc<Guard>, address: SocketAddr) -> Result<Self, String> {
        let (policy, http) = (&guard.policy, &guard.policy.http);
        let upstream = http.upstream.as_ref().ok_or("name the server's URL, with `--upstream`")?;
        let upstream = Web::new(upstream).map_err(|error| format!("the upstream URL: {error}"))?;
        let own = || format!("http://{address}{}", upstream.url().path());
        let url = Url::parse(&http.url.clone().unwrap_or_else(own)).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("`http.url` is not an http(s) URL")?;
        let is_on_loopback = address.ip().is_loopback();
        if !is_on_loopback && !policy.issuers.is_empty() && http.url.is_none() {
            return Err(
                "issuers need `http.url`, the address at which clients reach the guard".into()
            );
        }
        let credentials = Credentials::new(&guard, url.as_str()).await?;
        if !is_on_loopback && credentials.is_open() && http.anonymous.is_none() {
            return Err(format!(
                "anyone who reaches {address} could call the tools; add an issuer or a service key \
                 to the policy, or set `anonymous = true` under `[http]`"
            ));
        }
        let upstream_headers =
            http.upstream_headers.iter().map(|(name, value)| header(name, value));
        let upstream_headers = upstream_headers.collect::<Result<_, _>>()?;
        let sessions = Sessions::default();
        Ok(Self { guard, url, upstream, upstream_headers, sessions, credentials, is_on_loopback })
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let path = request.uri().path().trim_end_matches('/');
        let own_path = self.url.path().trim_end_matches('/');
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if !self.is_own_host(request.headers()) {
            let refusal =
                Reason::ForeignOrigin.because("`Host` is neither loopback nor `http.url`");
            return self.turn_away(StatusCode::FORBIDDEN, refusal);
        }
        if is_read && path == WELL_KNOWN {
            return open(self.guard.admission.as_ref().and_then(|it| it.document()));
        }
        if is_read && path.strip_prefix(METADATA).is_some_and(|it| it.is_empty() || it == own_path)
        {
            return open(self.metadata().map(|it| it.to_string().into_bytes()));
        }
        if path != own_path {
            return open(None);
        }
        let origin = request.headers().get(header::ORIGIN).cloned();
        if origin.as_ref().is_some_and(|origin| !self.admits_origin(origin)) {
            let refusal = Reason::ForeignOrigin.because("`Origin` is not in `http.origins`");
            return self.turn_away(StatusCode::FORBIDDEN, refusal);
        }
        let mut reply = match *request.method() {
            Method::OPTIONS => preflight(request.headers()),
            _ => self.admit(request).await,
        };
        if let Some(origin) = origin {
            let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate");
            reply.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            reply.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
        reply.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        reply
    }

    async fn admit(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let refusal = match self.credentials.caller(request.headers(), &self.guard).await {
            Ok(caller) => return self.serve(request, caller).await,
            Err(refusal) => refusal,
        };
        let mut challenge = r#"Bearer realm="mcpgate""#.to_owned();
        if self.credentials.are_presented(request.headers()) {
            challenge += r#", error="invalid_token""#;
        }
        if !self.guard.policy.issuers.is_empty() {
            let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path());
            let path = path.trim_end_matches('/');
            challenge += &format!(r#", resource_metadata="{origin}{METADATA}{path}""#);
        }
        let mut reply = self.turn_away(StatusCode::UNAUTHORIZED, refusal);
        reply.headers_mut().extend(challenge.parse().ok().map(|it| (header::WWW_AUTHENTICATE, it)));
        reply
    }

    fn turn_away(&self, status: StatusCode, mut refusal: Refusal) -> Reply {
        if self.guard.limiter.take("strangers", STRANGERS_LOGGED, Instant::now()).is_ok() {
            refusal = self.guard.refuse(Record { on: "request", ..Record::default() }, refusal);
        }
        reply(status, refusal.response(&Value::Null).to_string())
    }

    /// A page whose name was pointed at loopback sends its own name.
    fn is_own_host(&self, headers: &HeaderMap) -> bool {
        let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        let host = host.as_ref().map_or("", Authority::host);
        !self.is_on_loopback
            || is_loopback(host)
            || self.url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host))
    }

    fn admits_origin(&self, origin: &HeaderValue) -> bool {
        let listed = self.guard.policy.http.origins.iter().filter_map(|it| Url::parse(it).ok());
        let mut origins = listed.chain([self.url.clone()]).map(|url| url.origin());
        origins.any(|it| it.is_tuple() && *origin == it.ascii_serialization())
    }

    /// RFC 9728.
    fn metadata(&self) -> Option<Value> {
        let policy = &self.guard.policy;
        let mut issuers: Vec<_> = policy.issuers.iter().map(|it| &it.issuer).collect();
        issuers.dedup();
        let declared = policy.tools.values().chain([&policy.resources, &policy.prompts]);
        let scopes: std::collections::BTreeSet<_> = declared.flat_map(|it| &it.scopes).collect();
        (!issuers.is_empty()).then(|| {
            json!({
                "resource": self.url.as_str(),
                "authorization_servers": issuers,
                "scopes_supported": scopes,
                "bearer_methods_supported": ["header"],
            })
        })
    }
}

/// A document that anyone may read.
fn open(document: Option<Vec<u8>>) -> Reply {
    let status = if document.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let mut reply = reply(status, document.unwrap_or_default());
    reply.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    reply
}

fn preflight(asked: &HeaderMap) -> Reply {
    let mut reply = reply(StatusCode::NO_CONTENT, "");
    let methods = HeaderValue::from_static("GET, POST, DELETE");
    reply.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    let names = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    reply.headers_mut().extend(names.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    reply
}

/// `${NAME}` in the value is read from the environment.
fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let invalid = || format!("the upstream header `{name}` has an invalid name or value");
    let text =
        expanded(value, |variable| std::env::var(variable).ok()).map_err(|error| match error {
            Unexpanded::Malformed => invalid(),
            Unexpanded::Unset(variable) => {
                format!("the upstream header `{name}` needs the variable {variable}")
            }
        })?;
    let mut value = HeaderValue::from_str(text.trim()).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|_| invalid())?, value))
}
