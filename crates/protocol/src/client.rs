use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::router::{METHOD_NOT_FOUND, Router};
use crate::session::Session;
use crate::{Dialer, Error, Handshake, List, Listing, Notice, Options, Reply};
use crate::{handshake, http, stream, tasks};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 20_000;

/// One connection to one server. It must be made inside a tokio runtime. Dropping it closes the
/// server's input, or its HTTP connections.
pub struct Client {
    session: Session,
    /// What the server declared in the handshake.
    capabilities: Value,
    /// How long silence after the first request is waited out.
    patience: Duration,
    http: Option<Arc<http::Transport>>,
    /// Aborted on drop.
    _transport: JoinSet<()>,
}

impl Client {
    /// Speaks to a server's standard output and input.
    pub fn over_stream(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        options: Options,
    ) -> Self {
        let (router, outgoing) = Router::new(options);
        let router = Arc::new(router);
        let mut transport = JoinSet::new();
        transport.spawn(stream::read(reader, router.clone()));
        transport.spawn(stream::write(writer, outgoing, router.clone()));
        Self::new(router, handshake::PATIENCE, transport)
    }

    /// Speaks Streamable HTTP, or legacy SSE if the server knows nothing else. A dial that fails
    /// gives [`Error::Closed`].
    pub fn over_http(dialer: Dialer, url: &str, options: Options) -> Result<Self, Error> {
        let (router, outgoing) = Router::new(options);
        let router = Arc::new(router);
        let mut transport = JoinSet::new();
        let http = Arc::new(http::Transport::new(dialer, url, router.clone())?);
        transport.spawn(http.clone().run(outgoing));
        Ok(Self { http: Some(http), ..Self::new(router, handshake::HTTP_PATIENCE, transport) })
    }

    fn new(router: Arc<Router>, patience: Duration, transport: JoinSet<()>) -> Self {
        let session = Session::new(router);
        Self { session, capabilities: Value::Null, patience, http: None, _transport: transport }
    }

    /// What tells this client's session from others, if an HTTP server gave it one.
    pub fn session_id(&self) -> Option<String> {
        self.http.as_ref()?.session_id()
    }

    /// Goes on in the same session, on new connections, with these in place of
    /// [`Options::headers`].
    pub fn replace_headers(&mut self, headers: &[(String, String)]) -> Result<(), Error> {
        self.http.as_ref().map_or(Ok(()), |http| http.replace_headers(headers))
    }

    /// Agrees on a protocol version. Some old servers exit or hang on the probe for the modern
    /// era: after [`Error::Closed`] or [`Error::Timeout`], try a new process with the legacy era.
    pub async fn connect(&mut self, timeout: Duration) -> Result<Handshake, Error> {
        let connecting = handshake::connect(&mut self.session, self.patience.min(timeout / 2));
        let handshake =
            tokio::time::timeout(timeout, connecting).await.map_err(|_| Error::Timeout)??;
        self.capabilities = handshake.capabilities.clone();
        Ok(handshake)
    }

    /// Reads every page, all within `timeout`. A list that the server does not have is empty.
    pub async fn list(&mut self, list: List, timeout: Duration) -> Result<Listing, Error> {
        let (method, key, capability) = match list {
            List::Tools => ("tools/list", "tools", "tools"),
            List::Prompts => ("prompts/list", "prompts", "prompts"),
            List::Resources => ("resources/list", "resources", "resources"),
            List::ResourceTemplates => {
                ("resources/templates/list", "resourceTemplates", "resources")
            }
        };
        // A list is asked for even when undeclared, since a server can hide one that way.
        let is_declared = !self.capabilities[capability].is_null();
        let deadline = deadline(timeout);
        let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let (mut seen, mut names) = (HashSet::new(), HashSet::new());
        let mut params = json!({});
        for number in 0..MAX_PAGES {
            // An empty cursor means "go on", but many servers send one on their last page. Asked
            // for it, they refuse or start again.
            let may_be_over = params["cursor"] == "";
            let page = match self.session.request(method, params, &Value::Null, deadline).await? {
                Ok(page) => page,
                Err(_) if may_be_over => return Ok(Listing { items, truncated: false }),
                Err(_) if number > 0 => break,
                Err(refusal) if refusal.code() == METHOD_NOT_FOUND || !is_declared => {
                    return Ok(Listing::default());
                }
                Err(refusal) => return Err(refusal.into()),
            };
            let cursor = page["nextCursor"].clone();
            let is_new = cursors.insert(cursor.to_string());
            bytes += page.to_string().len();
            let fresh = page[key].as_array().into_iter().flatten();
            // A server that ignores the cursor sends the same page again.
            let fresh: Vec<_> = fresh.filter(|item| seen.insert(item.to_string())).collect();
            let is_repeat = !is_new && fresh.is_empty();
            let known_names = names.len();
            names.extend(fresh.iter().map(|item| format!("{} {}", item["name"], item["uri"])));
            items.extend(fresh.into_iter().cloned());
            if cursor.is_null() || may_be_over && !is_new && names.len() == known_names {
                return Ok(Listing { items, truncated: false });
            }
            let is_full = bytes > self.session.router.options.max_message_bytes;
            if is_repeat || is_full || items.len() > MAX_ITEMS {
                break;
            }
            params = json!({ "cursor": cursor });
        }
        Ok(Listing { items, truncated: true })
    }

    /// `tool` is the raw definition from [`Client::list`]. A JSON-RPC error is a [`Reply`] too.
    pub async fn call_tool(
        &mut self,
        tool: &Value,
        arguments: &Value,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let params = json!({ "name": tool["name"], "arguments": arguments });
        self.invoke("tools/call", params, tool, timeout).await
    }

    /// Prompts take only strings, so other values are sent as their JSON text.
    pub async fn get_prompt(
        &mut self,
        name: &str,
        arguments: &Value,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let mut params = json!({ "name": name, "arguments": {} });
        for (key, value) in arguments.as_object().into_iter().flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            params["arguments"][key] = text.into();
        }
        self.invoke("prompts/get", params, &Value::Null, timeout).await
    }

    pub async fn read_resource(&mut self, uri: &str, timeout: Duration) -> Result<Reply, Error> {
        self.invoke("resources/read", json!({ "uri": uri }), &Value::Null, timeout).await
    }

    /// What the server did besides answering since this was last called, without repeats.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.session.router.take_notices()
    }

    async fn invoke(
        &mut self,
        method: &str,
        params: Value,
        tool: &Value,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let response = tasks::complete(&mut self.session, method, params, tool, deadline(timeout));
        response.await.map(Reply::new)
    }
}

/// The clock overflows on a time-out that stands for "never".
fn deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()))
}
