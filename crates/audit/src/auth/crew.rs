//! Gets the ordinary audit into an HTTP server, and finds for each tool a caller who may use it.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::Caller;
use mcpgate_protocol::{Client, Error, Handshake, List, Reply};
use serde_json::Value;

use super::door::{Door, Headers, PATIENCE};
use super::keyring::{Keyring, forging, is_stranger, name_of};
use super::sighting::Answer;
use super::signs::is_refusal;

/// The callers that the ordinary audit can be. The session's own client is that of the `lead`.
pub(crate) struct Crew {
    door: Door,
    keyring: Keyring,
    members: Vec<Member>,
    /// Those of the other members, as they are needed.
    clients: BTreeMap<usize, Client>,
    /// The first members are the user's personas and the holder of a token.
    known: usize,
    lead: usize,
    turns: BTreeMap<String, Turn>,
}

#[derive(Clone)]
struct Member {
    caller: Caller,
    headers: Headers,
    is_shut_out: bool,
    listed: usize,
}

/// Who calls one tool.
#[derive(Clone)]
struct Turn {
    member: usize,
    tried: BTreeSet<usize>,
    /// The member who has got furthest, and how far.
    best: Option<(Reach, usize)>,
    is_settled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Refused,
    Failed,
    Succeeded,
}

impl Turn {
    fn of(member: usize) -> Self {
        Self { member, tried: BTreeSet::new(), best: None, is_settled: false }
    }
}

impl Crew {
    /// Tries each caller until one is let in.
    pub(crate) async fn enter(
        door: Door,
        mut keyring: Keyring,
    ) -> Result<(Client, Handshake, Self), Error> {
        let first = keyring.known_callers().into_iter().next().unwrap_or_default();
        let entered = match door.enter(&keyring.headers(&first, 0).unwrap_or_default()).await {
            Err(error) if !is_refusal(&error) => return Err(error),
            entered => entered.ok(),
        };
        keyring.learn(&door, entered.is_none()).await;

        let mut callers = keyring.known_callers();
        let known = callers.len();
        callers.push(Caller::default());
        callers
            .extend(keyring.credential_headers().iter().map(|it| forging(&Caller::default(), it)));
        callers.extend(keyring.operators());
        let lead = callers.iter().position(|caller| *caller == first).unwrap_or_default();
        let members = callers.into_iter().map(|caller| Member {
            headers: keyring.headers(&caller, 0).unwrap_or_default(),
            caller,
            is_shut_out: false,
            listed: 0,
        });
        let (members, clients) = (members.collect(), BTreeMap::new());
        let mut crew =
            Self { door, keyring, members, clients, known, lead, turns: BTreeMap::new() };
        let (client, handshake) = match entered {
            Some(entered) => entered,
            None => crew.next_lead().await?,
        };
        crew.door.options.era = Some(handshake.era);
        Ok((client, handshake, crew))
    }

    async fn next_lead(&mut self) -> Result<(Client, Handshake), Error> {
        self.members[self.lead].is_shut_out = true;
        for (index, member) in self.members.iter_mut().enumerate().filter(|it| !it.1.is_shut_out) {
            match self.door.enter(&member.headers).await {
                Ok(entered) => {
                    self.lead = index;
                    return Ok(entered);
                }
                // This caller is let in, and the server speaks MCP somewhere else.
                Err(error @ (Error::Http { status: 404 | 405, .. } | Error::Timeout)) => {
                    return Err(error);
                }
                Err(_) => member.is_shut_out = true,
            }
        }
        Err(Error::Unauthorized { status: 401, challenge: None })
    }

    /// Another caller's client, if the lead was let in and then refused the list of tools.
    pub(crate) async fn relieve_lead(&mut self, error: Error) -> Result<Client, Error> {
        if is_refusal(&error) { Ok(self.next_lead().await?.0) } else { Err(error) }
    }

    /// The same callers with the same turns, after a restart.
    pub(crate) async fn reenter(&self, door: Door) -> Result<(Client, Handshake, Self), Error> {
        let (client, handshake) = door.enter(&self.members[self.lead].headers).await?;
        let (keyring, members, turns) =
            (self.keyring.clone(), self.members.clone(), self.turns.clone());
        Ok((
            client,
            handshake,
            Self { door, keyring, members, turns, clients: BTreeMap::new(), ..*self },
        ))
    }

    pub(crate) fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    async fn client(&mut self, index: usize) -> Option<&mut Client> {
        let member = &mut self.members[index];
        if !self.clients.contains_key(&index) && !member.is_shut_out {
            match self.door.enter(&member.headers).await {
                Ok((client, _)) => drop(self.clients.insert(index, client)),
                Err(_) => member.is_shut_out = true,
            }
        }
        self.clients.get_mut(&index)
    }

    /// Adds to the lead's tools those that only other callers are shown.
    pub(crate) async fn add_tools(&mut self, tools: &mut Vec<Value>) {
        let lead = self.lead;
        self.members[lead].listed = tools.len();
        for index in (0..self.members.len()).filter(|&index| index != lead) {
            if index >= self.known && !tools.is_empty() {
                break;
            }
            let Some(client) = self.client(index).await else { continue };
            let listed = client.list(List::Tools, PATIENCE).await.unwrap_or_default().items;
            self.members[index].listed = listed.len();
            for tool in listed {
                if let Some(name) = tool["name"].as_str()
                    && tools.iter().all(|known| known["name"] != name)
                {
                    self.turns.insert(name.to_owned(), Turn::of(index));
                    tools.push(tool);
                }
            }
        }
        for name in tools.iter().filter_map(|tool| tool["name"].as_str()) {
            let is_meant = |member: &Member| {
                let persona = self.keyring.personas.get(name_of(&member.caller));
                !member.is_shut_out && persona.and_then(|it| it.should_have(name)) == Some(true)
            };
            if let Some(index) = self.members[..self.known].iter().position(is_meant) {
                self.turns.insert(name.to_owned(), Turn::of(index));
            }
        }
    }

    /// `None` when it is the lead's turn.
    pub(crate) async fn client_for(&mut self, tool: &str) -> Option<&mut Client> {
        let index = self.turns.get(tool).map(|turn| turn.member).filter(|&it| it != self.lead)?;
        self.client(index).await
    }

    /// Whether the call should be sent again, by the caller whose turn it now is. Each tool gets
    /// one round of the callers.
    pub(crate) async fn hands_over(&mut self, tool: &str, reply: &Result<Reply, Error>) -> bool {
        let reach = match Answer::of(reply) {
            Answer::Denial | Answer::Refusal => Reach::Refused,
            Answer::Failure | Answer::StaleState => Reach::Failed,
            Answer::Success => Reach::Succeeded,
            Answer::Invalid | Answer::Silence => return false,
        };
        let mut turn = self.turns.remove(tool).unwrap_or_else(|| Turn::of(self.lead));
        let caller = turn.member;
        if !turn.is_settled {
            self.advance(&mut turn, reach).await;
        }
        let is_handed_over = turn.member != caller;
        self.turns.insert(tool.to_owned(), turn);
        is_handed_over
    }

    async fn advance(&mut self, turn: &mut Turn, reach: Reach) {
        let best = turn.best.filter(|(best, _)| *best >= reach).unwrap_or((reach, turn.member));
        turn.best = Some(best);
        turn.tried.insert(turn.member);
        let worth_trying = match best.0 {
            Reach::Refused => self.members.len(),
            // A refusal may be worded as any other failure.
            Reach::Failed => self.known,
            Reach::Succeeded => 0,
        };
        for index in (0..worth_trying).filter(|index| !turn.tried.contains(index)) {
            if index == self.lead || self.client(index).await.is_some() {
                turn.member = index;
                return;
            }
        }
        turn.member = best.1;
        // With nobody else to ask about a failure, a refusal may still come for other arguments.
        turn.is_settled = best.0 != Reach::Failed || turn.tried.len() > 1;
        turn.best = None;
    }

    /// The callers whom the server should let in, those who seem to have the fewest tools first.
    pub(super) fn valid_callers(&self) -> Vec<Caller> {
        let is_used =
            |index| index == self.lead || self.turns.values().any(|it| it.member == index);
        let is_valid = |(index, member): &(usize, &Member)| {
            *index < self.known || is_used(*index) && !is_stranger(&member.caller)
        };
        let mut valid: Vec<_> = self.members.iter().enumerate().filter(is_valid).collect();
        valid.sort_by_key(|(index, member)| {
            let persona = self.keyring.personas.get(name_of(&member.caller));
            let meant = |tool: &&String| persona.and_then(|it| it.should_have(tool)) != Some(false);
            let is_best = self.turns.values().any(|it| it.member == *index) && *index != self.lead;
            (member.listed, self.turns.keys().filter(meant).count(), is_best)
        });
        valid.into_iter().map(|(_, member)| member.caller.clone()).collect()
    }
}
