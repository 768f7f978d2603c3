//! A server that has just been started, and that nobody has called yet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use mcpgate_model::{Event, Gap, GapCode, Observed};
use mcpgate_protocol::Options;
use mcpgate_sandbox::health::{log_tail, start_jail};
use mcpgate_sandbox::{Jail, Spec};
use mcpgate_session::endpoint::{Endpoint, dialable};
use mcpgate_session::http::{HttpServer, Keyring, PersonaMask, drop_issuer_traffic};
use mcpgate_session::settings::RunSettings;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::caller_session::CallerSession;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A server that was given a port from here on has asked for any free one.
const FIRST_FREE_PORT: u16 = 32768;
/// How long the usual port is waited for once the server listens on another.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct FreshServer {
    jail: Jail,
    /// Once events are lost, a tool that ran looks like one that did not.
    is_unobserved: bool,
    pub(super) http_server: HttpServer,
    pub(super) keyring: Keyring,
    pub(super) settings: RunSettings,
    /// Where it listens, if that is beyond loopback.
    pub(super) exposure: Option<SocketAddr>,
    /// Every tool that has been listed, since some say which headers a call must have.
    pub(super) definitions: BTreeMap<String, Value>,
    pub(super) memory: crate::Memory,
    /// How many sessions there have been.
    pub(super) caller_sessions: usize,
    /// The last session with no credential, for a server that has only one session.
    pub(super) last_anonymous: Option<CallerSession>,
    /// Reads its standard output, so that its prints never block.
    _stdio: JoinSet<()>,
}

/// How to start a server again.
#[derive(Clone)]
pub(crate) struct HttpStart {
    pub(crate) spec: Spec,
    pub(crate) endpoint: Endpoint,
    pub(crate) options: Options,
    pub(crate) settings: RunSettings,
}

impl FreshServer {
    pub(super) async fn open(http_start: &HttpStart, keyring: Keyring) -> Result<Self, Gap> {
        let (mut jail, mut stdio) = start_jail(http_start.spec.clone()).await?;
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            let _ = tokio::io::copy(&mut stdio, &mut tokio::io::sink()).await;
            std::future::pending().await
        });
        let Some((http_server, bound)) = find_http_server(&mut jail, http_start).await else {
            let log = log_tail(&PersonaMask::new(&keyring.personas).in_text(jail.log()));
            jail.stop().await;
            let message =
                "the server did not start listening, so its authorization was not checked";
            return Err(Gap::new(GapCode::StartFailed, format!("{message}; {log}")));
        };
        Ok(Self {
            jail,
            is_unobserved: false,
            http_server,
            keyring,
            settings: http_start.settings.clone(),
            exposure: bound.into_iter().find(|address| !address.ip().to_canonical().is_loopback()),
            definitions: BTreeMap::new(),
            memory: crate::Memory::default(),
            caller_sessions: 0,
            last_anonymous: None,
            _stdio: reader,
        })
    }

    /// What has happened since this was last asked.
    pub(super) async fn events(&mut self) -> Vec<Observed> {
        let batch = self.jail.drain().await;
        self.is_unobserved |= !batch.as_ref().is_ok_and(|batch| batch.lost == 0);
        let mut events = batch.map(|batch| batch.events).unwrap_or_default();
        drop_issuer_traffic(&mut events);
        events
    }

    pub(super) fn is_down(&self) -> bool {
        self.jail.exit().is_some() || self.is_unobserved
    }

    pub(super) async fn close(self) {
        self.jail.stop().await;
    }
}

/// Also says to which addresses the server's port is bound.
async fn find_http_server(
    jail: &mut Jail,
    http_start: &HttpStart,
) -> Option<(HttpServer, BTreeSet<SocketAddr>)> {
    let Endpoint { address: usual, path } = &http_start.endpoint;
    // It starts beside the ordinary audit, and shares the processors with it.
    let end = Instant::now() + 2 * http_start.settings.start_timeout;
    let (mut bound, mut grace_end) = (BTreeSet::new(), None);
    while Instant::now() < end && jail.exit().is_none() {
        sleep(POLL_INTERVAL).await;
        for observed in jail.drain().await.ok()?.events {
            if let Event::Listen { address } = observed.event {
                bound.insert(address);
                grace_end.get_or_insert(Instant::now() + GRACE);
            }
        }
        let takes_any =
            usual.port() >= FIRST_FREE_PORT || grace_end.is_some_and(|it| it < Instant::now());
        for address in bound.iter().copied().map(dialable) {
            let http_server = HttpServer::new(jail, address, path, http_start.options.clone());
            let is_http_server = if address.port() == usual.port() {
                jail.dialer().dial(address).await.is_ok()
            } else {
                takes_any
                    && http_server.page(path, None).await.is_some_and(|page| page.status != 404)
            };
            if is_http_server {
                bound.retain(|it| it.port() == address.port());
                return Some((http_server, bound));
            }
        }
    }
    None
}
