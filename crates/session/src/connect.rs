//! Finds out how a server that has just started speaks: on stdio, or over HTTP on a port that it opens.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use mcpgate_model::{Event, Gap, Observed};
use mcpgate_protocol::{Client, Error as ClientError, Handshake, Notice, Options};
use mcpgate_sandbox::{Batch, Exit, Jail};
use tokio::io::DuplexStream;
use tokio::time::Instant;

use crate::endpoint::{Endpoint, dialable};
use crate::http::{Callers, HttpServer, Keyring};

const USUAL_PATHS: [&str; 5] = ["/mcp", "/sse", "/", "/mcp/sse", "/api/mcp"];
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A port that did not speak MCP is asked again after this, in case the server was not ready.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// After a refusal on one transport, how long the other still gets.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) enum Refusal {
    NoJail(Gap),
    Exited(Exit),
    TimedOut { listens: Option<SocketAddr> },
    Unauthorized,
    Broke(String),
    NoTools,
}

/// A start that failed, with what might explain it.
pub(crate) struct Refused {
    pub(crate) refusal: Refusal,
    pub(crate) log: String,
    pub(crate) events: Vec<Observed>,
}

pub struct Connection {
    pub(crate) client: Client,
    pub(crate) handshake: Handshake,
    pub endpoint: Option<Endpoint>,
    /// Over HTTP, the callers whose client this is, and whose it might be.
    pub callers: Option<Callers>,
    /// The stdio client of an HTTP server. It keeps reading, so that the server's prints never block.
    _idle: Option<Client>,
}

pub(crate) struct Connector<'a> {
    pub(crate) jail: &'a mut Jail,
    /// Collects what happens meanwhile.
    pub(crate) seen: &'a mut Batch,
    /// Takes the first lines that a server which does not answer wrote on standard output.
    pub(crate) printed: &'a mut Vec<String>,
    pub(crate) options: Options,
    pub(crate) timeout: Duration,
    /// From `--url`.
    pub(crate) endpoint: Option<&'a Endpoint>,
    /// Tried before the usual ones.
    pub(crate) path: Option<&'a str>,
    /// On a restart, the callers who got in before.
    pub(crate) callers: Option<&'a Callers>,
    pub(crate) keyring: &'a dyn Fn() -> Keyring,
}

impl Connector<'_> {
    pub(crate) async fn connect(mut self, stdio: DuplexStream) -> Result<Connection, Refusal> {
        let (reader, writer) = tokio::io::split(stdio);
        let mut on_stdio = Client::over_stream(reader, writer, self.options.clone());
        let timeout = self.timeout;
        let mut deadline = Instant::now() + timeout;
        let mut refusal = None;
        let over_http = {
            let mut handshake = pin!(on_stdio.connect(timeout));
            let mut over_http = pin!(self.over_http());
            let (mut hears_stdio, mut hears_http) = (true, true);
            loop {
                let refused = tokio::select! {
                    biased;
                    result = &mut handshake, if hears_stdio => match result {
                        Ok(handshake) => break Err(Some(handshake)),
                        Err(error) => {
                            hears_stdio = false;
                            (error != ClientError::Timeout).then(|| Refusal::Broke(error.to_string()))
                        }
                    },
                    result = &mut over_http, if hears_http => match result {
                        Ok(connection) => break Ok(connection),
                        Err(exited @ Refusal::Exited(_)) => {
                            refusal = Some(exited);
                            break Err(None);
                        }
                        Err(refused) => {
                            hears_http = false;
                            Some(refused)
                        }
                    },
                    () = tokio::time::sleep_until(deadline) => break Err(None),
                };
                if refused.is_some() {
                    (refusal, deadline) =
                        (refusal.or(refused), deadline.min(Instant::now() + GRACE));
                }
            }
        };
        match over_http {
            Ok(connection) => Ok(Connection { _idle: Some(on_stdio), ..connection }),
            Err(Some(handshake)) => Ok(Connection {
                client: on_stdio,
                handshake,
                endpoint: None,
                callers: None,
                _idle: None,
            }),
            Err(None) => {
                for notice in on_stdio.take_notices() {
                    if let Notice::Noise(line) = notice {
                        self.printed.push(line);
                    }
                }
                Err(refusal.unwrap_or(Refusal::TimedOut { listens: self.listening().pop() }))
            }
        }
    }

    fn listening(&self) -> Vec<SocketAddr> {
        let listens = self.seen.events.iter().filter_map(|observed| match observed.event {
            Event::Listen { address } => Some(dialable(address)),
            _ => None,
        });
        listens.collect()
    }

    /// Watches for the server to listen, or to die.
    async fn over_http(&mut self) -> Result<Connection, Refusal> {
        let (mut ports_asked, mut next_round) = (0, Instant::now());
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let exit = self.jail.exit();
            self.seen.append(
                self.jail.drain().await.map_err(|error| Refusal::Broke(error.to_string()))?,
            );
            if let Some(exit) = exit {
                return Err(Refusal::Exited(exit));
            }
            let ports = self.listening();
            // Some releases of the Python SDK stop reading after an unknown method, yet live on.
            let log = self.jail.log();
            if ports.is_empty() && log.contains("Traceback") && log.contains("server/discover") {
                return Err(Refusal::Broke(
                    "it fell over the request for its protocol version".into(),
                ));
            }
            if ports.len() == ports_asked && Instant::now() < next_round {
                continue;
            }
            let mut is_guarded = false;
            for endpoint in self.candidates(&ports, &log) {
                match self.try_endpoint(endpoint).await {
                    Ok(connection) => return Ok(connection),
                    Err(error) => is_guarded |= matches!(error, ClientError::Unauthorized { .. }),
                }
            }
            if is_guarded {
                return Err(Refusal::Unauthorized);
            }
            (ports_asked, next_round) = (ports.len(), Instant::now() + RETRY_INTERVAL);
        }
    }

    fn candidates(&self, ports: &[SocketAddr], log: &str) -> Vec<Endpoint> {
        let mut endpoints = Vec::new();
        for &address in ports.iter().filter(|address| {
            self.endpoint.is_none_or(|given| given.address.port() == address.port())
        }) {
            let port = format!(":{}", address.port());
            let logged =
                log.split(&port).skip(1).filter(|rest| rest.starts_with('/')).filter_map(|rest| {
                    rest.split(|letter: char| {
                        !letter.is_ascii_alphanumeric() && !"/_-".contains(letter)
                    })
                    .next()
                });
            let given =
                self.endpoint.map(|given| given.path.as_str()).filter(|path| !path.is_empty());
            let guessed = self
                .path
                .into_iter()
                .chain(logged.take(4))
                .chain(USUAL_PATHS)
                .filter(|_| given.is_none());
            for endpoint in
                given.into_iter().chain(guessed).map(|path| Endpoint { address, path: path.into() })
            {
                if !endpoints.contains(&endpoint) {
                    endpoints.push(endpoint);
                }
            }
        }
        endpoints
    }

    async fn try_endpoint(&self, endpoint: Endpoint) -> Result<Connection, ClientError> {
        let http_server =
            HttpServer::new(self.jail, endpoint.address, &endpoint.path, self.options.clone());
        let (client, handshake, callers) = match self.callers {
            Some(callers) => callers.reconnect(http_server).await?,
            None => Box::pin(Callers::connect(http_server, (self.keyring)())).await?,
        };
        let (endpoint, callers) = (Some(endpoint), Some(callers));
        Ok(Connection { client, handshake, endpoint, callers, _idle: None })
    }
}
