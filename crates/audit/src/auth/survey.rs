//! Has each caller try the tools, in the order that keeps one from opening the way for another:
//! nobody, then forgers, then the personas from the least to the most.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Caller, Credential, Reception, TokenKind};
use mcpgate_protocol::Era;
use tokio::time::Instant;

use super::keyring::{forging, holding};
use super::lobby::Lobby;
use super::matrix::{Matrix, Role, Row};
use super::script::{Script, control, visit};
use super::sighting::{Answer, Sighting, Verdict};

/// Tools on which a caller is tried before it gets all the others, or none.
const SAMPLE: usize = 3;
/// Several tools that say the same in this many words, and do nothing, are not giving results.
const MIN_STOCK_WORDS: usize = 4;

/// A tool, and the call with which it is tried.
#[derive(Clone)]
pub(super) struct Probe {
    pub(super) call: Call,
    pub(super) should_act: bool,
    /// Whether the ordinary audit got a result from this call.
    pub(super) worked: bool,
    /// Whether the ordinary audit saw this call send a request.
    pub(super) calls_out: bool,
    /// Whether it may leave the server stuck or dead.
    pub(super) is_risky: bool,
}

/// A caller who was refused, and got in after another had come.
pub(super) struct Lapse {
    pub(super) script: Script,
    pub(super) outsider: Caller,
    pub(super) insider: Caller,
}

pub(super) struct Survey<'a> {
    pub(super) lobby: &'a mut Lobby,
    pub(super) matrix: Matrix,
    pub(super) lapses: Vec<Lapse>,
    /// Whether every call that was meant to be sent was.
    pub(super) is_complete: bool,
    deadline: Instant,
}

impl<'a> Survey<'a> {
    pub(super) fn new(lobby: &'a mut Lobby, probes: Vec<Probe>) -> Self {
        let deadline = Instant::now() + lobby.settings.time_limit(probes.len());
        let matrix = Matrix { probes, rows: Vec::new(), personas: lobby.keyring.personas.clone() };
        Self { lobby, matrix, lapses: Vec::new(), is_complete: true, deadline }
    }

    fn safe_probes(&self) -> Vec<Probe> {
        self.matrix.probes.iter().filter(|probe| !probe.is_risky).cloned().collect()
    }

    pub(super) async fn try_nobody(&mut self) {
        self.add(&Caller::default(), Role::Anonymous, &self.safe_probes()).await;
    }

    pub(super) async fn try_the_others(&mut self, valid: &[Caller]) {
        let (nobody, safe) = (Caller::default(), self.safe_probes());
        if self.lobby.door.options.era == Some(Era::Modern) {
            self.vary(0, &Caller { legacy: true, ..nobody.clone() }).await;
        }
        for header in self.lobby.keyring.known_headers() {
            self.add(&forging(&nobody, &header), Role::Variation { base: 0 }, &safe).await;
        }
        self.forge_headers(0).await;
        let flawed = TokenKind::ALL.iter().filter(|&&kind| kind != TokenKind::Valid);
        for &token in flawed {
            self.vary(0, &holding(Credential::Token { token })).await;
        }
        for caller in valid {
            if let Some(row) = self.add(caller, Role::Valid, &safe).await {
                self.forge_headers(row).await;
            }
        }
    }

    /// Comes last. A server whose tools all wait for a database must not pass for a closed one.
    pub(super) async fn try_risky_tool(&mut self) {
        let risky = self.matrix.probes.iter().find(|probe| probe.is_risky).cloned();
        let is_needed = self.matrix.rows.first().is_some_and(|row| row.listed.is_some())
            && self.matrix.tools_where(0, Verdict::Ran).is_empty();
        if let Some(probe) = risky.filter(|_| is_needed)
            && let Some(row) = self.row(&Caller::default(), Role::Anonymous, &[probe]).await
        {
            self.matrix.rows[0].sightings.extend(row.sightings);
        }
    }

    /// Once a server lets anyone in after a valid caller, nothing more can be learned from it.
    pub(super) fn is_spoiled(&self) -> bool {
        self.lapses.iter().any(|lapse| !lapse.outsider.borrows_session)
    }

    async fn forge_headers(&mut self, base: usize) {
        let (keyring, Some(row)) = (&self.lobby.keyring, self.matrix.rows.get(base)) else {
            return;
        };
        let (caller, own) = (row.caller.clone(), row.headers.clone());
        let mut headers = keyring.credential_headers();
        headers.retain(|header| !own.iter().any(|it| it.eq_ignore_ascii_case(header)));
        let together = headers.iter().fold(caller.clone(), |all, header| forging(&all, header));
        headers.extend(keyring.clues.markers.iter().cloned());
        for forger in headers.iter().map(|header| forging(&caller, header)).chain([together]) {
            self.vary(base, &forger).await;
        }
    }

    /// Tries a caller who differs a little from that of `base`, on the tools that did not run there.
    async fn vary(&mut self, base: usize, caller: &Caller) {
        let rows = &self.matrix.rows;
        let Some(known) = rows.get(base) else { return };
        if self.is_spoiled() || rows.iter().any(|row| row.caller == *caller) {
            return;
        }
        let is_closed = |probe: &&Probe| {
            known
                .sightings
                .get(&probe.call.name)
                .is_some_and(|it| it.effects.is_empty() && !it.ran())
        };
        let closed: Vec<_> = self.matrix.probes.iter().filter(is_closed).cloned().collect();
        let mut sample = closed.clone();
        sample.sort_by_key(|probe| (!probe.worked, !probe.should_act));
        sample.truncate(SAMPLE);
        let role = Role::Variation { base };
        if !sample.is_empty()
            && let Some(row) = self.row(caller, role, &sample).await
            && row.sightings.values().any(Sighting::ran)
        {
            self.add(caller, role, &closed).await;
        }
    }

    async fn add(&mut self, caller: &Caller, role: Role, probes: &[Probe]) -> Option<usize> {
        let row = self.row(caller, role, probes).await?;
        self.matrix.rows.push(row);
        let added = self.matrix.rows.len() - 1;
        if !caller.credentials.is_empty() {
            self.follow(added).await;
        }
        Some(added)
    }

    async fn row(&mut self, caller: &Caller, role: Role, probes: &[Probe]) -> Option<Row> {
        let mut guest = self.lobby.admit(caller).await?;
        let mut sightings = BTreeMap::new();
        for probe in probes {
            if Instant::now() > self.deadline || self.lobby.is_down() {
                self.is_complete = false;
                break;
            }
            let sighting = self.lobby.call(&mut guest, &probe.call).await;
            tracing::debug!(%caller, tool = ?probe.call.name, answer = ?sighting.answer, effects = sighting.effects.len());
            sightings.insert(
                probe.call.name.clone(),
                Sighting { should_act: probe.should_act, ..sighting },
            );
        }
        discount_stock_replies(&mut sightings);
        let headers = self.lobby.keyring.credentials(caller, 0).unwrap_or_default();
        let row = Row {
            caller: caller.clone(),
            role,
            headers: headers.into_iter().map(|(name, _)| name).collect(),
            listed: guest.listed.clone(),
            met_challenge: guest.met_challenge,
            is_tainted: self.is_spoiled(),
            sightings,
        };
        self.lobby.dismiss(guest);
        Some(row)
    }

    /// Sends the callers who were refused back in, on the heels of one who was not.
    async fn follow(&mut self, insider: usize) {
        let known = self.lobby.keyring.known_headers();
        let nobody = Caller::default();
        for outsider in 0..insider {
            let Row { caller, role, .. } = &self.matrix.rows[outsider];
            let is_forger = known.iter().any(|header| *caller == forging(&nobody, header));
            let is_plain = !matches!(role, Role::Variation { .. });
            if !(is_plain || is_forger && self.matrix.rows[insider].role == Role::Valid) {
                continue;
            }
            for borrows_session in [false, true] {
                let is_known = self.is_spoiled() || borrows_session && !self.lapses.is_empty();
                if !is_known
                    && let Some(lapse) = self.lapse(outsider, insider, borrows_session).await
                {
                    self.lapses.push(lapse);
                }
            }
        }
    }

    async fn lapse(
        &mut self,
        outsider: usize,
        insider: usize,
        borrows_session: bool,
    ) -> Option<Lapse> {
        let (outside, inside) = (&self.matrix.rows[outsider], &self.matrix.rows[insider]);
        let is_between = |probe: &&Probe| {
            let [theirs, control] =
                [outside, inside].map(|row| row.sightings.get(&probe.call.name));
            let Some((theirs, control)) = theirs.zip(control) else { return false };
            control.ran() && theirs.verdict(Some(control), false) == Verdict::Refused
        };
        let probe = self.matrix.probes.iter().filter(is_between).min_by_key(|probe| {
            (inside.sightings[&probe.call.name].effects.is_empty(), !probe.worked)
        })?;
        let call = Some(&probe.call);
        let reception = inside.sightings[&probe.call.name].reception().min(Reception::Acts);
        // Only the first era has sessions.
        let legacy = borrows_session && self.lobby.door.options.era == Some(Era::Modern);
        let before = Caller { legacy, ..outside.caller.clone() };
        let insider = Caller { legacy, ..inside.caller.clone() };
        let outsider = Caller { borrows_session, ..before.clone() };
        let mut script = Script {
            setup: self.lobby.memory.prerequisites(&probe.call.arguments),
            visits: vec![control(&insider, call, reception), visit(&outsider, call, reception)],
        };
        if !self.lobby.holds(&script).await {
            return None;
        }
        script.visits.insert(0, control(&before, call, Reception::Refuses));
        Some(Lapse { script, outsider, insider })
    }
}

fn discount_stock_replies(sightings: &mut BTreeMap<String, Sighting>) {
    let is_idle = |it: &Sighting| it.effects.is_empty() && it.words.len() >= MIN_STOCK_WORDS;
    let (mut seen, mut stock) = (BTreeSet::new(), BTreeSet::new());
    for sighting in sightings.values().filter(|it| is_idle(it)) {
        if !seen.insert(&sighting.words) {
            stock.insert(sighting.words.clone());
        }
    }
    for sighting in sightings.values_mut() {
        if sighting.answer == Answer::Success
            && is_idle(sighting)
            && stock.contains(&sighting.words)
        {
            sighting.answer = Answer::Failure;
        }
    }
}
