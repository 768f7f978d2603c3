//! One caller's connection to a fresh server, and what is seen of its calls.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpgate_model::{Call, Caller, EntryKind, Event, Observed};
use mcpgate_protocol::{Client, Era, Error, List, Reply};
use mcpgate_session::http::{Headers, MIN_SECRET_BYTES, PATIENCE, SIGNS, is_refusal, pieces};
use serde_json::json;

use super::fresh_server::FreshServer;
use super::observation::{Answer, Observation, is_database, outline, words};
use crate::sends;

/// A call that has been waiting for the decoy database this long, twice over, is left to wait.
const DATABASE_PATIENCE: Duration = Duration::from_millis(250);
/// The first call to a fresh server may have to load a library.
const LOADING_ALLOWANCE: u32 = 2;

/// A call to a tool that no server has. What it brings about is no handler's doing.
pub(super) fn blank_call() -> Call {
    Call { kind: EntryKind::Tool, name: "mcpgate_no_such_tool".into(), arguments: json!({}) }
}

pub(super) struct CallerSession {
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
    blank: Option<Observation>,
}

impl CallerSession {
    pub(super) fn session_id(&self) -> Option<String> {
        self.client.session_id()
    }

    fn note<T>(&mut self, result: &Result<T, Error>) {
        self.met_challenge |= matches!(result, Err(Error::Unauthorized { status: 401, .. }));
    }
}

impl FreshServer {
    /// All the headers of a new session, and those of them that hold credentials.
    fn headers_for(&mut self, caller: &Caller) -> Option<(Headers, Headers)> {
        self.caller_sessions += 1;
        let port = self.http_server.address.port();
        let mut headers = self.keyring.headers(caller, self.caller_sessions)?;
        headers.extend(caller.host.iter().map(|it| ("Host".into(), format!("{it}:{port}"))));
        headers.extend(
            caller.origin.iter().map(|it| ("Origin".into(), format!("http://{it}:{port}"))),
        );
        Some((headers, self.keyring.credentials(caller, self.caller_sessions)?))
    }

    /// Connects and asks for the tools. `None` if the caller's credentials are not to be had.
    pub(super) async fn open_session(&mut self, caller: &Caller) -> Option<CallerSession> {
        let (headers, credentials) = self.headers_for(caller)?;
        let era = if caller.legacy { Some(Era::Legacy) } else { self.http_server.options.era };
        let mut client = self.http_server.client(&headers, era).ok()?;
        let greeted = client.connect(PATIENCE).await;
        if greeted.as_ref().is_err_and(|error| SIGNS.only_one_session.is_in(&error.to_string()))
            && let Some(first) = self.last_anonymous.take()
        {
            return self.take_over(first, caller).await;
        }
        let mut caller_session = CallerSession {
            client,
            was_opened_anonymously: credentials.is_empty(),
            credentials,
            rejection: greeted.clone().err(),
            listed: None,
            met_challenge: false,
            is_delegated: false,
            blank: None,
        };
        caller_session.note(&greeted);
        self.list(&mut caller_session).await;
        Some(caller_session)
    }

    /// Goes on in the same session as another caller.
    pub(super) async fn take_over(
        &mut self,
        mut caller_session: CallerSession,
        caller: &Caller,
    ) -> Option<CallerSession> {
        let (headers, credentials) = self.headers_for(caller)?;
        caller_session.session_id()?;
        caller_session.client.replace_headers(&headers).ok()?;
        let mut caller_session =
            CallerSession { credentials, listed: None, blank: None, ..caller_session };
        self.list(&mut caller_session).await;
        Some(caller_session)
    }

    /// Keeps the session that was opened with no credential, in case the server has no other.
    pub(super) fn close_session(&mut self, caller_session: CallerSession) {
        if caller_session.was_opened_anonymously && caller_session.session_id().is_some() {
            self.last_anonymous = Some(caller_session);
        }
    }

    async fn list(&mut self, caller_session: &mut CallerSession) {
        let listing = caller_session.client.list(List::Tools, PATIENCE).await;
        caller_session.note(&listing);
        // An error passes for an empty list when no handshake has declared any tools.
        let listing =
            listing.ok().filter(|it| caller_session.rejection.is_none() || !it.items.is_empty());
        caller_session.listed = listing.map(|listing| {
            let named = listing.items.into_iter().filter_map(|tool| {
                let name = tool["name"].as_str()?.to_owned();
                self.definitions.insert(name.clone(), tool);
                Some(name)
            });
            named.collect()
        });
        let events = self.events().await;
        caller_session.is_delegated =
            events.iter().any(|it| self.carried(caller_session, &it.event).next().is_some());
    }

    /// The session's headers whose values are in this request, and are not the operator's too.
    fn carried<'a>(
        &'a self,
        caller_session: &'a CallerSession,
        event: &'a Event,
    ) -> impl Iterator<Item = &'a String> {
        let is_own = |piece: &String| {
            piece.len() >= MIN_SECRET_BYTES && !self.keyring.secrets.values().any(|it| it == piece)
        };
        let carried = caller_session.credentials.iter().filter(move |(_, value)| {
            pieces(value).iter().any(|piece| is_own(piece) && sends(event, piece))
        });
        carried.map(|(header, _)| header)
    }

    pub(super) async fn call(
        &mut self,
        caller_session: &mut CallerSession,
        call: &Call,
    ) -> Observation {
        let mut observation = self.observe(caller_session, call).await;
        if caller_session.rejection.as_ref().is_some_and(is_refusal)
            && observation.answer == Answer::Invalid
        {
            observation.answer = Answer::Denial;
        }
        if matches!(observation.answer, Answer::Denial | Answer::Silence)
            && observation.spent.is_empty()
        {
            return observation;
        }
        if caller_session.blank.is_none() {
            caller_session.blank = Some(self.observe(caller_session, &blank_call()).await);
        }
        if let Some(blank) = &caller_session.blank {
            observation.effects.retain(|event| !blank.effects.contains(event));
            observation.spent.retain(|event| !blank.effects.contains(event));
            observation.is_delegated |= !blank.forwarded.is_empty();
            observation.was_refused_upstream &= !blank.was_refused_upstream;
            if observation.answer == Answer::Success && observation.words == blank.words {
                observation.answer = Answer::Failure;
            }
        }
        observation
    }

    async fn observe(&mut self, caller_session: &mut CallerSession, call: &Call) -> Observation {
        let (reply, events) = self.send(caller_session, call).await;
        caller_session.note(&reply);
        let text = reply.as_ref().map_or("", |reply| &reply.text);
        let mut observation = Observation {
            answer: Answer::of(&reply),
            words: words(text, &call.name),
            is_delegated: caller_session.is_delegated,
            is_anonymous: caller_session.credentials.is_empty(),
            ..Observation::default()
        };
        if observation.answer == Answer::Success {
            self.memory.learn(call, text);
        }
        let arguments = call.arguments.to_string();
        for Observed { event, .. } in &events {
            let Some(shown) = outline(event) else { continue };
            let mut secrets = self.keyring.secrets.values().filter(|it| !arguments.contains(*it));
            if secrets.any(|secret| sends(event, secret)) {
                observation.spent.insert(shown.clone());
            }
            for header in self.carried(caller_session, event) {
                observation.forwarded.insert((header.clone(), shown.clone()));
                observation.is_delegated |=
                    matches!(event, Event::Http { url, .. } if SIGNS.issuer_endpoint.is_in(url));
            }
            observation.was_refused_upstream |= self.is_refused_by_decoy(event);
            observation.effects.insert(shown);
        }
        observation
    }

    fn is_refused_by_decoy(&self, event: &Event) -> bool {
        let Event::Http { method, url, .. } = event else { return false };
        let canned = self.settings.replies.iter().find(|reply| reply.answers(method, url));
        canned.is_some_and(|reply| matches!(reply.status, 401 | 403))
    }

    async fn send(
        &mut self,
        caller_session: &mut CallerSession,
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
            reply = caller_session.client.call_tool(&definition, &arguments, timeout) => reply,
            stuck = until_stuck => stuck,
        };
        events.extend(self.events().await);
        (reply, events)
    }
}
