//! A server that has just been started, and that nobody has called yet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use mcpgate_model::{Event, Gap, Observed};
use mcpgate_protocol::Options;
use mcpgate_sandbox::{Jail, Spec};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::door::Door;
use super::guest::Guest;
use super::keyring::Keyring;
use super::traffic::drop_issuer_traffic;
use crate::live::{Endpoint, dialable, log_tail, start_jail};
use crate::settings::Settings;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A server that was given a port from here on has asked for any free one.
const FIRST_FREE_PORT: u16 = 32768;
/// How long the usual port is waited for once the server listens on another.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Lobby {
    jail: Jail,
    pub(super) door: Door,
    pub(super) keyring: Keyring,
    pub(super) settings: Settings,
    /// Where it listens, if that is beyond loopback.
    pub(super) exposure: Option<SocketAddr>,
    /// Every tool that has been listed, since some say which headers a call must have.
    pub(super) definitions: BTreeMap<String, Value>,
    pub(super) memory: mcpgate_fuzzer::Memory,
    /// How many guests there have been.
    pub(super) guests: usize,
    /// The last guest with no credential, for a server that has only one session.
    pub(super) last_anonymous: Option<Guest>,
    /// Reads its standard output, so that its prints never block.
    _stdio: JoinSet<()>,
}

/// How to start a server again.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub(crate) spec: Spec,
    pub(crate) endpoint: Endpoint,
    pub(crate) options: Options,
    pub(crate) settings: Settings,
}

impl Lobby {
    pub(super) async fn open(recipe: &Recipe, keyring: Keyring) -> Result<Self, Gap> {
        let (mut jail, mut stdio) = start_jail(recipe.spec.clone()).await?;
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            let _ = tokio::io::copy(&mut stdio, &mut tokio::io::sink()).await;
            std::future::pending().await
        });
        let Some((door, bound)) = find_door(&mut jail, recipe).await else {
            let log = log_tail(&super::Echoes::new(&keyring.personas).in_text(jail.log()));
            jail.stop().await;
            let message =
                "the server did not start listening, so its authorization was not checked";
            return Err(Gap::blocking("start-failed", format!("{message}; {log}")));
        };
        Ok(Self {
            jail,
            door,
            keyring,
            settings: recipe.settings.clone(),
            exposure: bound.into_iter().find(|address| !address.ip().to_canonical().is_loopback()),
            definitions: BTreeMap::new(),
            memory: mcpgate_fuzzer::Memory::default(),
            guests: 0,
            last_anonymous: None,
            _stdio: reader,
        })
    }

    /// What has happened since this was last asked.
    pub(super) async fn events(&mut self) -> Vec<Observed> {
        let mut events = self.jail.drain().await.unwrap_or_default().events;
        drop_issuer_traffic(&mut events);
        events
    }

    pub(super) fn is_down(&self) -> bool {
        self.jail.exit().is_some()
    }

    pub(super) async fn close(self) {
        self.jail.stop().await;
    }
}

/// Also says to which addresses the door's port is bound.
async fn find_door(jail: &mut Jail, recipe: &Recipe) -> Option<(Door, BTreeSet<SocketAddr>)> {
    let Endpoint { address: usual, path } = &recipe.endpoint;
    // It starts beside the ordinary audit, and shares the processors with it.
    let end = Instant::now() + 2 * recipe.settings.start_timeout;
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
            let door = Door::new(jail, address, path, recipe.options.clone());
            let is_door = if address.port() == usual.port() {
                jail.dialer().dial(address).await.is_ok()
            } else {
                takes_any && door.page(path, None).await.is_some_and(|page| page.status != 404)
            };
            if is_door {
                bound.retain(|it| it.port() == address.port());
                return Some((door, bound));
            }
        }
    }
    None
}
