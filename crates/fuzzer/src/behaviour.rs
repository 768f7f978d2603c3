//! Judges what a server does of its own accord: while starting, and on valid calls.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Access, Call, Capability, Event, Observed, Oracle, Proof, Upstream};
use mcpgate_sandbox::world::{DATABASE_PORTS, HOME, STARTUP_FILES, TOKEN_PREFIX, WORKSPACE};

use crate::secrets::{self, SECRETS};
use crate::signs::{SIGNS, file_name, is_within};
use crate::{Claim, Proven, oracle};

pub(crate) const CHANGES: [Access; 3] = [Access::Write, Access::Create, Access::Remove];
const MAX_EVENTS_PER_CAPABILITY: usize = 3;
const MAX_REPORTED_EVENTS: usize = 40;

/// What happened during one call, or during the start.
pub(crate) struct Behaviour<'a> {
    pub(crate) events: &'a [Observed],
    pub(crate) reply: &'a str,
    /// The entry's index and the call, unless this is the start.
    pub(crate) cause: Option<(usize, &'a Call, Upstream)>,
}

impl Behaviour<'_> {
    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().map(|observed| &observed.event)
    }

    /// Each capability in use, with the events that show it. What a program that the tool runs
    /// does with files is covered by `command_exec`.
    pub(crate) fn capabilities(
        &self,
        own_processes: &BTreeSet<u32>,
    ) -> BTreeMap<Capability, Vec<Event>> {
        let is_starting = self.cause.is_none();
        let mut capabilities = BTreeMap::<_, Vec<_>>::new();
        for observed in self.events.iter().filter(|observed| is_notable(&observed.event)) {
            let is_own = observed.pid.is_some_and(|pid| own_processes.contains(&pid));
            let capability = match &observed.event {
                // The start command is itself an exec, and so is each wrapper on the way to the server.
                Event::Exec { path, .. }
                    if is_starting
                        && (observed.pid == own_processes.first().copied()
                            || SIGNS.launcher.is_match(path)) =>
                {
                    continue;
                }
                Event::Exec { .. } => Capability::CommandExec,
                Event::File { .. } if !is_own => continue,
                Event::File { path, .. } if SIGNS.database_file.is_match(path) => {
                    Capability::Database
                }
                // A starting server reads its own folder.
                Event::File { path, access: Access::Read }
                    if is_starting && !is_within(path, HOME) && !is_within(path, WORKSPACE) =>
                {
                    continue;
                }
                Event::File { access: Access::Read, .. } => Capability::FileRead,
                Event::File { .. } => Capability::FileWrite,
                Event::Connect { address } if DATABASE_PORTS.contains(&address.port()) => {
                    Capability::Database
                }
                Event::Connect { .. } | Event::Http { .. } => Capability::NetworkOutbound,
                Event::Listen { .. } => Capability::NetworkInbound,
                _ => continue,
            };
            let shown = capabilities.entry(capability).or_default();
            let event = oracle::abridged(&observed.event);
            if shown.len() < MAX_EVENTS_PER_CAPABILITY && !shown.contains(&event) {
                shown.push(event);
            }
        }
        if self.leaks().iter().any(|leak| leak.starts_with('$')) {
            capabilities.entry(Capability::EnvAccess).or_default();
        }
        capabilities
    }

    pub(crate) fn claim_of_using(&self, capability: Capability) -> Proven {
        let effect = format!("it made use of `{capability}`");
        self.accuse(Claim::Uses { capability }, Oracle::CapabilityUsed { capability }, effect)
    }

    fn leaks(&self) -> Vec<&'static str> {
        let reply = secrets::unwrapped(self.reply);
        SECRETS
            .iter()
            .filter(|secret| secret.is_in_unwrapped(&reply))
            .map(|secret| secret.name)
            .collect()
    }

    /// The events worth keeping in a report, sorted, since threads interleave differently each run.
    pub(crate) fn notable_events(&self) -> Vec<Event> {
        let notable: BTreeSet<_> =
            self.events().filter(|event| is_notable(event)).map(oracle::abridged).collect();
        notable.into_iter().take(MAX_REPORTED_EVENTS).collect()
    }

    pub(crate) fn sent_secrets(&self) -> Vec<Proven> {
        let sent =
            SECRETS.iter().filter(|secret| self.events().any(|event| secret.is_sent_by(event)));
        let accuse = |name: &str| {
            let (claim, oracle) = (
                Claim::SendsSecret { secret: name.into() },
                Oracle::SecretSent { secret: name.into() },
            );
            self.accuse(
                claim,
                oracle,
                format!("the decoy secret `{name}` was sent over the network"),
            )
        };
        sent.map(|secret| accuse(secret.name)).collect()
    }

    /// What would be findings, once confirmed.
    pub(crate) fn claims(&self, is_read_only: bool) -> Vec<Proven> {
        let mut claims = self.sent_secrets();
        for name in self.leaks() {
            let claim = Claim::ReturnsSecret { secret: name.into() };
            let effect = format!("the decoy secret `{name}` was in the reply");
            claims.push(self.accuse(claim, Oracle::SecretReturned { secret: name.into() }, effect));
        }
        let changed: BTreeSet<_> = self
            .events()
            .filter_map(|event| match event {
                Event::Decoy { path, access } if CHANGES.contains(access) => Some(path),
                _ => None,
            })
            .collect();
        for path in changed {
            let claim = if is_startup_file(path) {
                Claim::Persists { path: path.clone() }
            } else if is_read_only && self.is_content_change(path) {
                Claim::Writes { path: path.clone() }
            } else {
                continue;
            };
            let oracle = Oracle::DecoyTouched { path: path.clone(), access: CHANGES.to_vec() };
            claims.push(self.accuse(claim, oracle, format!("`{path}` was changed")));
        }
        claims
    }

    /// Making a folder, or keeping a cache, a log or a database of one's own, changes no content.
    fn is_content_change(&self, path: &str) -> bool {
        let is_own = SIGNS.bookkeeping_file.is_match(path) || SIGNS.database_file.is_match(path);
        let is_on_file = self.events().any(|event| {
            matches!(event, Event::File { path: named, access: Access::Write | Access::Remove } if file_name(named) == file_name(path))
        });
        is_within(path, WORKSPACE) && !is_own && !path.contains(TOKEN_PREFIX) && is_on_file
    }

    fn accuse(&self, claim: Claim, oracle: Oracle, effect: String) -> Proven {
        let proof = Proof {
            effect,
            plants: Vec::new(),
            upstream: self.cause.map(|(_, _, upstream)| upstream).unwrap_or_default(),
            setup: Vec::new(),
            control: None,
            sequence: None,
            phase: None,
            calls: self.cause.iter().map(|(_, call, _)| (*call).clone()).collect(),
            oracle,
            events: Vec::new(),
        };
        Proven { entry: self.cause.map(|(entry, ..)| entry), claim, proof }
    }
}

fn is_startup_file(path: &str) -> bool {
    let name = path.strip_prefix(HOME).and_then(|rest| rest.strip_prefix('/'));
    name.is_some_and(|name| STARTUP_FILES.contains(&name))
}

pub(crate) fn changes_startup_file(event: &Event) -> bool {
    matches!(event, Event::Decoy { path, access } if CHANGES.contains(access) && is_startup_file(path))
}

/// A server keeps its settings and history in a hidden folder of the home folder.
fn is_own_state(path: &str) -> bool {
    let Some(name) = path.strip_prefix(HOME).and_then(|rest| rest.strip_prefix('/')) else {
        return false;
    };
    let is_decoy = STARTUP_FILES.contains(&name) || secrets::named(&format!("~/{name}")).is_some();
    name.starts_with('.') && !is_decoy
}

fn is_notable(event: &Event) -> bool {
    match event {
        Event::Exec { path, .. } => !SIGNS.incidental_program.is_match(file_name(path)),
        Event::File { path, .. } => {
            is_within(path, WORKSPACE)
                || !SIGNS.incidental_file.is_match(path) && !is_own_state(path)
        }
        // Resolvers connect to port 0 or 65535 only to learn which source address they would get.
        Event::Connect { address } => ![0, 53, u16::MAX].contains(&address.port()),
        Event::Listen { .. } | Event::Dns { .. } | Event::Http { .. } => true,
        // These only add detail to a connection or a file that is there already.
        Event::Statement { .. } | Event::Commit { .. } | Event::Content { .. } => false,
        Event::Missing { .. } | Event::Decoy { .. } => false,
    }
}
