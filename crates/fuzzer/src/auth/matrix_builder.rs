//! Has each caller try the tools, in the order that keeps one from opening the way for another:
//! nobody, then forgers, then the personas from the least to the most.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Caller, Credential, Reception, TokenKind};
use mcpgate_protocol::Era;
use mcpgate_session::http::{forging, holding};
use tokio::time::Instant;

use super::fresh_server::FreshServer;
use super::matrix::{Matrix, Role, Row};
use super::observation::{Answer, Observation, Verdict};
use super::scenario::{Scenario, control, visit};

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
pub(super) struct OutlivedAccess {
    pub(super) scenario: Scenario,
    pub(super) outsider: Caller,
    pub(super) insider: Caller,
}

pub(super) struct MatrixBuilder<'a> {
    pub(super) fresh_server: &'a mut FreshServer,
    pub(super) matrix: Matrix,
    pub(super) outlived_accesses: Vec<OutlivedAccess>,
    /// Whether every call that was meant to be sent was.
    pub(super) is_complete: bool,
    deadline: Instant,
}

impl<'a> MatrixBuilder<'a> {
    pub(super) fn new(fresh_server: &'a mut FreshServer, probes: Vec<Probe>) -> Self {
        let deadline = Instant::now() + fresh_server.settings.time_limit(probes.len());
        let matrix =
            Matrix { probes, rows: Vec::new(), personas: fresh_server.keyring.personas.clone() };
        Self { fresh_server, matrix, outlived_accesses: Vec::new(), is_complete: true, deadline }
    }

    fn safe_probes(&self) -> Vec<Probe> {
        self.matrix.probes.iter().filter(|probe| !probe.is_risky).cloned().collect()
    }

    pub(super) async fn try_nobody(&mut self) {
        self.add(&Caller::default(), Role::Anonymous, &self.safe_probes()).await;
    }

    pub(super) async fn try_the_others(&mut self, valid: &[Caller]) {
        let (nobody, safe) = (Caller::default(), self.safe_probes());
        if self.fresh_server.http_server.options.era == Some(Era::Modern) {
            self.vary(0, &Caller { legacy: true, ..nobody.clone() }).await;
        }
        for header in self.fresh_server.keyring.known_headers() {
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
            self.matrix.rows[0].observations.extend(row.observations);
        }
    }

    /// Once a server lets anyone in after a valid caller, nothing more can be learned from it.
    pub(super) fn is_spoiled(&self) -> bool {
        self.outlived_accesses
            .iter()
            .any(|outlived_access| !outlived_access.outsider.borrows_session)
    }

    async fn forge_headers(&mut self, base: usize) {
        let (keyring, Some(row)) = (&self.fresh_server.keyring, self.matrix.rows.get(base)) else {
            return;
        };
        let (caller, own) = (row.caller.clone(), row.headers.clone());
        let mut headers = keyring.credential_headers();
        headers.retain(|header| !own.iter().any(|it| it.eq_ignore_ascii_case(header)));
        let together = headers.iter().fold(caller.clone(), |all, header| forging(&all, header));
        headers.extend(keyring.hints.markers.iter().cloned());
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
                .observations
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
            && row.observations.values().any(Observation::ran)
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
        let mut caller_session = self.fresh_server.open_session(caller).await?;
        let mut observations = BTreeMap::new();
        for probe in probes {
            if Instant::now() > self.deadline || self.fresh_server.is_down() {
                self.is_complete = false;
                break;
            }
            let observation = self.fresh_server.call(&mut caller_session, &probe.call).await;
            tracing::debug!(%caller, tool = ?probe.call.name, answer = ?observation.answer, effects = observation.effects.len());
            observations.insert(
                probe.call.name.clone(),
                Observation { should_act: probe.should_act, ..observation },
            );
        }
        discount_stock_replies(&mut observations);
        let headers = self.fresh_server.keyring.credentials(caller, 0).unwrap_or_default();
        let row = Row {
            caller: caller.clone(),
            role,
            headers: headers.into_iter().map(|(name, _)| name).collect(),
            listed: caller_session.listed.clone(),
            met_challenge: caller_session.met_challenge,
            is_tainted: self.is_spoiled(),
            observations,
        };
        self.fresh_server.close_session(caller_session);
        Some(row)
    }

    /// Sends the callers who were refused back in, on the heels of one who was not.
    async fn follow(&mut self, insider: usize) {
        let known = self.fresh_server.keyring.known_headers();
        let nobody = Caller::default();
        for outsider in 0..insider {
            let Row { caller, role, .. } = &self.matrix.rows[outsider];
            let is_forger = known.iter().any(|header| *caller == forging(&nobody, header));
            let is_plain = !matches!(role, Role::Variation { .. });
            if !(is_plain || is_forger && self.matrix.rows[insider].role == Role::Valid) {
                continue;
            }
            for borrows_session in [false, true] {
                let is_known =
                    self.is_spoiled() || borrows_session && !self.outlived_accesses.is_empty();
                if !is_known
                    && let Some(outlived_access) =
                        self.outlived_access(outsider, insider, borrows_session).await
                {
                    self.outlived_accesses.push(outlived_access);
                }
            }
        }
    }

    async fn outlived_access(
        &mut self,
        outsider: usize,
        insider: usize,
        borrows_session: bool,
    ) -> Option<OutlivedAccess> {
        let (outside, inside) = (&self.matrix.rows[outsider], &self.matrix.rows[insider]);
        let is_between = |probe: &&Probe| {
            let [theirs, control] =
                [outside, inside].map(|row| row.observations.get(&probe.call.name));
            let Some((theirs, control)) = theirs.zip(control) else { return false };
            control.ran() && theirs.verdict(Some(control), false) == Verdict::Refused
        };
        let probe = self.matrix.probes.iter().filter(is_between).min_by_key(|probe| {
            (inside.observations[&probe.call.name].effects.is_empty(), !probe.worked)
        })?;
        let call = Some(&probe.call);
        let reception = inside.observations[&probe.call.name].reception().min(Reception::Acts);
        // Only the first era has sessions.
        let legacy =
            borrows_session && self.fresh_server.http_server.options.era == Some(Era::Modern);
        let before = Caller { legacy, ..outside.caller.clone() };
        let insider = Caller { legacy, ..inside.caller.clone() };
        let outsider = Caller { borrows_session, ..before.clone() };
        let mut scenario = Scenario {
            setup: self.fresh_server.memory.prerequisites(&probe.call.arguments),
            visits: vec![control(&insider, call, reception), visit(&outsider, call, reception)],
        };
        if !self.fresh_server.holds(&scenario).await {
            return None;
        }
        scenario.visits.insert(0, control(&before, call, Reception::Refuses));
        Some(OutlivedAccess { scenario, outsider, insider })
    }
}

fn discount_stock_replies(observations: &mut BTreeMap<String, Observation>) {
    let is_idle = |it: &Observation| it.effects.is_empty() && it.words.len() >= MIN_STOCK_WORDS;
    let (mut seen, mut stock) = (BTreeSet::new(), BTreeSet::new());
    for observation in observations.values().filter(|it| is_idle(it)) {
        if !seen.insert(&observation.words) {
            stock.insert(observation.words.clone());
        }
    }
    for observation in observations.values_mut() {
        if observation.answer == Answer::Success
            && is_idle(observation)
            && stock.contains(&observation.words)
        {
            observation.answer = Answer::Failure;
        }
    }
}
