//! Gets the ordinary audit into an HTTP server, and finds for each tool a caller who may use it.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Caller, Gap, GapCode};
use mcpgate_protocol::{Client, Error, Handshake, List};
use serde_json::Value;

use super::http_server::{Headers, HttpServer, PATIENCE};
use super::keyring::{Keyring, forging, is_stranger, name_of};
use super::signs::is_refusal;

/// The callers that the ordinary audit can be. The session's own client is that of the `primary`.
pub struct Callers {
    http_server: HttpServer,
    keyring: Keyring,
    candidates: Vec<Candidate>,
    /// Those of the other candidates, as they are needed.
    clients: BTreeMap<usize, Client>,
    /// The first candidates are the user's personas and the holder of a token.
    known: usize,
    primary: usize,
    assignments: BTreeMap<String, Assignment>,
}

#[derive(Clone)]
struct Candidate {
    caller: Caller,
    headers: Headers,
    is_refused: bool,
    listed: usize,
}

/// Who calls one tool.
#[derive(Clone)]
struct Assignment {
    candidate: usize,
    tried: BTreeSet<usize>,
    /// The candidate who has got furthest, and how far.
    best: Option<(Reach, usize)>,
    is_settled: bool,
}

/// How far a call got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Refused,
    Failed,
    Succeeded,
}

impl Assignment {
    fn of(candidate: usize) -> Self {
        Self { candidate, tried: BTreeSet::new(), best: None, is_settled: false }
    }
}

impl Callers {
    /// Tries each caller until one is let in.
    pub(crate) async fn connect(
        http_server: HttpServer,
        mut keyring: Keyring,
    ) -> Result<(Client, Handshake, Self), Error> {
        let first = keyring.known_callers().into_iter().next().unwrap_or_default();
        let connected =
            match http_server.connect(&keyring.headers(&first, 0).unwrap_or_default()).await {
                Err(error) if !is_refusal(&error) => return Err(error),
                connected => connected.ok(),
            };
        keyring.learn(&http_server, connected.is_none()).await;

        let mut all = keyring.known_callers();
        let known = all.len();
        all.push(Caller::default());
        all.extend(keyring.credential_headers().iter().map(|it| forging(&Caller::default(), it)));
        all.extend(keyring.operators());
        let primary = all.iter().position(|caller| *caller == first).unwrap_or_default();
        let candidates = all.into_iter().map(|caller| Candidate {
            headers: keyring.headers(&caller, 0).unwrap_or_default(),
            caller,
            is_refused: false,
            listed: 0,
        });
        let (candidates, clients) = (candidates.collect(), BTreeMap::new());
        let mut callers = Self {
            http_server,
            keyring,
            candidates,
            clients,
            known,
            primary,
            assignments: BTreeMap::new(),
        };
        let (client, handshake) = match connected {
            Some(connected) => connected,
            None => callers.next_primary().await?,
        };
        callers.http_server.options.era = Some(handshake.era);
        Ok((client, handshake, callers))
    }

    async fn next_primary(&mut self) -> Result<(Client, Handshake), Error> {
        self.candidates[self.primary].is_refused = true;
        for (index, candidate) in
            self.candidates.iter_mut().enumerate().filter(|it| !it.1.is_refused)
        {
            match self.http_server.connect(&candidate.headers).await {
                Ok(connected) => {
                    self.primary = index;
                    return Ok(connected);
                }
                // This caller is let in, and the server speaks MCP somewhere else.
                Err(error @ (Error::Http { status: 404 | 405, .. } | Error::Timeout)) => {
                    return Err(error);
                }
                Err(_) => candidate.is_refused = true,
            }
        }
        Err(Error::Unauthorized { status: 401, challenge: None })
    }

    /// Another caller's client, if the primary one was let in and then refused the list of tools.
    pub(crate) async fn replace_primary(&mut self, error: Error) -> Result<Client, Error> {
        if is_refusal(&error) { Ok(self.next_primary().await?.0) } else { Err(error) }
    }

    /// The same callers with the same assignments, after a restart.
    pub(crate) async fn reconnect(
        &self,
        http_server: HttpServer,
    ) -> Result<(Client, Handshake, Self), Error> {
        let (client, handshake) =
            http_server.connect(&self.candidates[self.primary].headers).await?;
        let (keyring, candidates, assignments) =
            (self.keyring.clone(), self.candidates.clone(), self.assignments.clone());
        Ok((
            client,
            handshake,
            Self {
                http_server,
                keyring,
                candidates,
                assignments,
                clients: BTreeMap::new(),
                ..*self
            },
        ))
    }

    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    async fn client(&mut self, index: usize) -> Option<&mut Client> {
        let candidate = &mut self.candidates[index];
        if !self.clients.contains_key(&index) && !candidate.is_refused {
            match self.http_server.connect(&candidate.headers).await {
                Ok((client, _)) => drop(self.clients.insert(index, client)),
                Err(_) => candidate.is_refused = true,
            }
        }
        self.clients.get_mut(&index)
    }

    /// Adds to the primary caller's tools those that only other callers are shown.
    pub(crate) async fn add_tools(&mut self, tools: &mut Vec<Value>) -> Vec<Gap> {
        let mut gaps = Vec::new();
        let primary = self.primary;
        self.candidates[primary].listed = tools.len();
        for index in (0..self.candidates.len()).filter(|&index| index != primary) {
            if index >= self.known && !tools.is_empty() {
                break;
            }
            let Some(client) = self.client(index).await else { continue };
            let listed = match client.list(List::Tools, PATIENCE).await {
                Ok(listing) => listing.items,
                Err(error) if index >= self.known || is_refusal(&error) => Vec::new(),
                Err(error) => {
                    let caller = &self.candidates[index].caller;
                    let message = format!("the tools could not be listed for {caller}: {error}");
                    gaps.push(Gap::new(GapCode::ListFailed, message).blocking_if(true));
                    Vec::new()
                }
            };
            self.candidates[index].listed = listed.len();
            for tool in listed {
                if let Some(name) = tool["name"].as_str()
                    && tools.iter().all(|known| known["name"] != name)
                {
                    self.assignments.insert(name.to_owned(), Assignment::of(index));
                    tools.push(tool);
                }
            }
        }
        for name in tools.iter().filter_map(|tool| tool["name"].as_str()) {
            let is_meant = |candidate: &Candidate| {
                let persona = self.keyring.personas.get(name_of(&candidate.caller));
                !candidate.is_refused && persona.and_then(|it| it.should_have(name)) == Some(true)
            };
            if let Some(index) = self.candidates[..self.known].iter().position(is_meant) {
                self.assignments.insert(name.to_owned(), Assignment::of(index));
            }
        }
        gaps
    }

    /// `None` when the tool is the primary caller's.
    pub(crate) async fn client_for(&mut self, tool: &str) -> Option<&mut Client> {
        let index = self
            .assignments
            .get(tool)
            .map(|assignment| assignment.candidate)
            .filter(|&it| it != self.primary)?;
        self.client(index).await
    }

    /// Whether the call should be sent again, by the caller who now has the tool. Each tool gets
    /// one round of the callers.
    pub(crate) async fn reassigns(&mut self, tool: &str, reach: Reach) -> bool {
        let mut assignment =
            self.assignments.remove(tool).unwrap_or_else(|| Assignment::of(self.primary));
        let caller = assignment.candidate;
        if !assignment.is_settled {
            self.advance(&mut assignment, reach).await;
        }
        let is_reassigned = assignment.candidate != caller;
        self.assignments.insert(tool.to_owned(), assignment);
        is_reassigned
    }

    async fn advance(&mut self, assignment: &mut Assignment, reach: Reach) {
        let best = assignment
            .best
            .filter(|(best, _)| *best >= reach)
            .unwrap_or((reach, assignment.candidate));
        assignment.best = Some(best);
        assignment.tried.insert(assignment.candidate);
        let worth_trying = match best.0 {
            Reach::Refused => self.candidates.len(),
            // A refusal may be worded as any other failure.
            Reach::Failed => self.known,
            Reach::Succeeded => 0,
        };
        for index in (0..worth_trying).filter(|index| !assignment.tried.contains(index)) {
            if index == self.primary || self.client(index).await.is_some() {
                assignment.candidate = index;
                return;
            }
        }
        assignment.candidate = best.1;
        // With nobody else to ask about a failure, a refusal may still come for other arguments.
        assignment.is_settled = best.0 != Reach::Failed || assignment.tried.len() > 1;
        assignment.best = None;
    }

    /// The callers whom the server should let in, those who seem to have the fewest tools first.
    pub fn valid_callers(&self) -> Vec<Caller> {
        let is_used = |index| {
            index == self.primary || self.assignments.values().any(|it| it.candidate == index)
        };
        let is_valid = |(index, candidate): &(usize, &Candidate)| {
            *index < self.known || is_used(*index) && !is_stranger(&candidate.caller)
        };
        let mut valid: Vec<_> = self.candidates.iter().enumerate().filter(is_valid).collect();
        valid.sort_by_key(|(index, candidate)| {
            let persona = self.keyring.personas.get(name_of(&candidate.caller));
            let meant = |tool: &&String| persona.and_then(|it| it.should_have(tool)) != Some(false);
            let is_best = self.assignments.values().any(|it| it.candidate == *index)
                && *index != self.primary;
            (candidate.listed, self.assignments.keys().filter(meant).count(), is_best)
        });
        valid.into_iter().map(|(_, candidate)| candidate.caller.clone()).collect()
    }
}
