//! One caller's connection to the server in a lobby, and what is seen of its calls.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpgate_fuzzer::sends;
use mcpgate_model::{Call, Caller, EntryKind, Event, Observed};
use mcpgate_protocol::{Client, Era, Error, List, Reply};
use serde_json::json;

use super::door::{Headers, PATIENCE};
use super::keyring::MIN_SECRET_BYTES;
use super::lobby::Lobby;
use super::personas::pieces;
use super::sighting::{Answer, Sighting, is_database, outline, words};
use super::signs::{SIGNS, is_refusal};

/// A call that has been waiting for the decoy database this long, twice over, is left to wait.
const DATABASE_PATIENCE: Duration = Duration::from_millis(250);
/// The first call to a fresh server may have to load a library.
const LOADING_ALLOWANCE: u32 = 2;

/// A call to a tool that no server has. What it brings about is no handler's doing.
pub(super) fn blank_call() -> Call {
    Call { kind: EntryKind::Tool, name: "mcpgate_no_such_tool".into(), arguments: json!({}) }
}

pub(super) struct Guest {
    client: Client,
    /// The headers that hold its credentials.
    credentials: Headers,
    /// Why its handshake failed. It calls all the same: a server may guard nothing but that.
    pub(super) rejection: Option<Error>,
    /// `None` when it was given no list.
    pub(super) listed: Option<BTreeSet<String>>,
    pub(super) met_challenge: bool,
    was_opened_anonymously: bool,
    is_delegated: bool,
    blank: Option<Sighting>,
}

impl Guest {
    pub(super) fn session_id(&self) -> Option<String> {
        self.client.session_id()
    }

    fn note<T>(&mut self, result: &Result<T, Error>) {
        self.met_challenge |= matches!(result, Err(Error::Unauthorized { status: 401, .. }));
    }
}

impl Lobby {
    /// All the headers of a new guest, and those of them that hold credentials.
    fn outfit(&mut self, caller: &Caller) -> Option<(Headers, Headers)> {
        self.guests += 1;
        let port = self.door.address.port();
        let mut headers = self.keyring.headers(caller, self.guests)?;
        headers.extend(caller.host.iter().map(|it| ("Host".into(), format!("{it}:{port}"))));
        headers.extend(
            caller.origin.iter().map(|it| ("Origin".into(), format!("http://{it}:{port}"))),
        );
        Some((headers, self.keyring.credentials(caller, self.guests)?))
    }

    /// Connects and asks for the tools. `None` if the caller's credentials are not to be had.
    pub(super) async fn admit(&mut self, caller: &Caller) -> Option<Guest> {
        let (headers, credentials) = self.outfit(caller)?;
        let era = if caller.legacy { Some(Era::Legacy) } else { self.door.options.era };
        let mut client = self.door.client(&headers, era).ok()?;
        let greeted = client.connect(PATIENCE).await;
        if greeted.as_ref().is_err_and(|error| SIGNS.only_one_session.is_in(&error.to_string()))
            && let Some(first) = self.last_anonymous.take()
        {
            return self.take_over(first, caller).await;
        }
        let mut guest = Guest {
            client,
            was_opened_anonymously: credentials.is_empty(),
            credentials,
            rejection: greeted.clone().err(),
            listed: None,
            met_challenge: false,
            is_delegated: false,
            blank: None,
        };
        guest.note(&greeted);
        self.list(&mut guest).await;
        Some(guest)
    }

    /// Goes on in the guest's session as another caller.
    pub(super) async fn take_over(&mut self, mut guest: Guest, caller: &Caller) -> Option<Guest> {
        let (headers, credentials) = self.outfit(caller)?;
        guest.session_id()?;
        guest.client.replace_headers(&headers).ok()?;
        let mut guest = Guest { credentials, listed: None, blank: None, ..guest };
        self.list(&mut guest).await;
        Some(guest)
    }

    /// Keeps the session that was opened with no credential, in case the server has no other.
    pub(super) fn dismiss(&mut self, guest: Guest) {
        if guest.was_opened_anonymously && guest.session_id().is_some() {
            self.last_anonymous = Some(guest);
        }
    }

    async fn list(&mut self, guest: &mut Guest) {
        let listing = guest.client.list(List::Tools, PATIENCE).await;
        guest.note(&listing);
        // An error passes for an empty list when no handshake has declared any tools.
        let listing = listing.ok().filter(|it| guest.rejection.is_none() || !it.items.is_empty());
        guest.listed = listing.map(|listing| {
            let named = listing.items.into_iter().filter_map(|tool| {
                let name = tool["name"].as_str()?.to_owned();
                self.definitions.insert(name.clone(), tool);
                Some(name)
            });
            named.collect()
        });
        let events = self.events().await;
        guest.is_delegated =
            events.iter().any(|it| self.carried(guest, &it.event).next().is_some());
    }

    /// The guest's headers whose values are in this request, and are not the operator's too.
    fn carried<'a>(
        &'a self,
        guest: &'a Guest,
        event: &'a Event,
    ) -> impl Iterator<Item = &'a String> {
        let is_own = |piece: &String| {
            piece.len() >= MIN_SECRET_BYTES && !self.keyring.secrets.values().any(|it| it == piece)
        };
        let carried = guest.credentials.iter().filter(move |(_, value)| {
            pieces(value).iter().any(|piece| is_own(piece) && sends(event, piece))
        });
        carried.map(|(header, _)| header)
    }

    pub(super) async fn call(&mut self, guest: &mut Guest, call: &Call) -> Sighting {
        let mut sighting = self.observe(guest, call).await;
        if guest.rejection.as_ref().is_some_and(is_refusal) && sighting.answer == Answer::Invalid {
            sighting.answer = Answer::Denial;
        }
        if matches!(sighting.answer, Answer::Denial | Answer::Silence) && sighting.spent.is_empty()
        {
            return sighting;
        }
        if guest.blank.is_none() {
            guest.blank = Some(self.observe(guest, &blank_call()).await);
        }
        if let Some(blank) = &guest.blank {
            sighting.effects.retain(|event| !blank.effects.contains(event));
            sighting.spent.retain(|event| !blank.effects.contains(event));
            sighting.is_delegated |= !blank.forwarded.is_empty();
            sighting.was_refused_upstream &= !blank.was_refused_upstream;
            if sighting.answer == Answer::Success && sighting.words == blank.words {
                sighting.answer = Answer::Failure;
            }
        }
        sighting
    }

    async fn observe(&mut self, guest: &mut Guest, call: &Call) -> Sighting {
        let (reply, events) = self.send(guest, call).await;
        guest.note(&reply);
        let text = reply.as_ref().map_or("", |reply| &reply.text);
        let mut sighting = Sighting {
            answer: Answer::of(&reply),
            words: words(text, &call.name),
            is_delegated: guest.is_delegated,
            is_anonymous: guest.credentials.is_empty(),
            ..Sighting::default()
        };
        if sighting.answer == Answer::Success {
            self.memory.learn(call, text);
        }
        let arguments = call.arguments.to_string();
        for Observed { event, .. } in &events {
            let Some(shown) = outline(event) else { continue };
            let mut secrets = self.keyring.secrets.values().filter(|it| !arguments.contains(*it));
            if secrets.any(|secret| sends(event, secret)) {
                sighting.spent.insert(shown.clone());
            }
            for header in self.carried(guest, event) {
                sighting.forwarded.insert((header.clone(), shown.clone()));
                sighting.is_delegated |=
                    matches!(event, Event::Http { url, .. } if SIGNS.issuer_endpoint.is_in(url));
            }
            sighting.was_refused_upstream |= self.is_refused_by_decoy(event);
            sighting.effects.insert(shown);
        }
        sighting
    }

    fn is_refused_by_decoy(&self, event: &Event) -> bool {
        let Event::Http { method, url, .. } = event else { return false };
        let canned = self.settings.replies.iter().find(|reply| reply.answers(method, url));
        canned.is_some_and(|reply| matches!(reply.status, 401 | 403))
    }

    async fn send(
        &mut self,
        guest: &mut Guest,
        call: &Call,
    ) -> (Result<Reply, Error>, Vec<Observed>) {
        let definition = self.definitions.get(&call.name).cloned();
        let definition = definition.unwrap_or_else(|| json!({ "name": call.name }));
        let arguments = self.memory.resolve(&call.arguments);
        let timeout = self.settings.call_timeout * LOADING_ALLOWANCE;
        let mut events: Vec<Observed> = Vec::new();
        let until_stuck = async {
            loop {
                let is_waiting = events.iter().any(|observed| is_database(&observed.event));
                tokio::time::sleep(DATABASE_PATIENCE).await;
                if is_waiting {
                    break Err(Error::Timeout);
                }
                events.extend(self.events().await);
            }
        };
        let reply = tokio::select! {
            biased;
            reply = guest.client.call_tool(&definition, &arguments, timeout) => reply,
            stuck = until_stuck => stuck,
        };
        events.extend(self.events().await);
        (reply, events)
    }
}
