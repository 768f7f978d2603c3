//! Sends calls, keeps the server alive, and files each event under the token that it mentions.

mod handover;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use mcpgate_model::{
    Access, Call, Event, Gap, GapCode, Observed, Plant, Sequence, TOKEN_LETTERS, Upstream,
    tokens_in,
};
use mcpgate_sandbox::Fault;
use mcpgate_sandbox::world::{self, TOKEN_PREFIX, WORKSPACE, missing_ports, missing_programs};

pub(crate) use self::handover::Learned;
use crate::behaviour::changes_startup_file;
use crate::events::texts;
use crate::memory::Memory;
use crate::outgoing::{Moment, Outgoing};
use crate::replies::{Endpoint, Replies, Reply};
use crate::secrets::{SECRETS, asks_for_secret};
use crate::signs::{SIGNS, is_within, words};
use crate::subject::{Outcome, Subject};

const MAX_EVENTS_PER_TOKEN: usize = 64;
const MAX_STAND_INS: usize = 32;
const MAX_FILES_READ: usize = 4;
const MAX_QUOTED_CHARS: usize = 300;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Runner<'a, S> {
    subject: &'a mut S,
    pub(crate) memory: Memory,
    /// Programs and files that the server missed. Every later jail has them from the start.
    pub(crate) stand_ins: Vec<Plant>,
    pub(crate) replies: Replies,
    /// Valid calls that are repeated after a crash, to get the server's state back.
    pub(crate) setup: Vec<Call>,
    /// The processes that were there before any call: the server, as opposed to what it runs.
    pub(crate) own_processes: BTreeSet<u32>,
    /// The first call during which each secret was sent. A leak can follow any call, probes too.
    pub(crate) leaks: BTreeMap<&'static str, (Call, Upstream, Vec<Observed>)>,
    /// Each different change to a start-up file, whenever it came.
    pub(crate) startup_file_changes: Vec<Observed>,
    pub(crate) outgoing: Outgoing,
    /// The files of installed packages that have been opened.
    pub(crate) loaded: BTreeSet<String>,
    /// `python` when the server was seen to load it, else `javascript`.
    pub(crate) language: &'static str,
    /// Whether a program has been seen to start with a token after that token's call was answered.
    pub(crate) acts_late: bool,
    /// While there is one, each call is sent in place of its marked step.
    pub(crate) sequence: Option<Sequence>,
    /// The first thing that went wrong when the sequence was last sent.
    pub(crate) stumble: Option<String>,
    /// While there is one, no call is sent after it, or once the subject is interrupted.
    pub(crate) deadline: Option<Instant>,
    /// Programs that the server looked for while starting, and did without.
    missed_at_start: BTreeSet<String>,
    /// Those on which the server has listened. A decoy there would keep it from starting again.
    own_ports: BTreeSet<u16>,
    is_down: bool,
    upstream: Upstream,
    mentions: HashMap<String, Vec<Event>>,
}

impl<'a, S: Subject> Runner<'a, S> {
    pub(crate) fn new(subject: &'a mut S) -> Self {
        Self {
            subject,
            memory: Memory::default(),
            stand_ins: Vec::new(),
            replies: Replies::default(),
            setup: Vec::new(),
            own_processes: BTreeSet::new(),
            leaks: BTreeMap::new(),
            startup_file_changes: Vec::new(),
            outgoing: Outgoing::default(),
            loaded: BTreeSet::new(),
            language: "javascript",
            acts_late: false,
            sequence: None,
            stumble: None,
            deadline: None,
            missed_at_start: BTreeSet::new(),
            own_ports: BTreeSet::new(),
            is_down: false,
            upstream: Upstream::Succeeds,
            mentions: HashMap::new(),
        }
    }

    /// What the server did while starting.
    pub(crate) async fn startup_events(&mut self) -> Result<Vec<Observed>, Gap> {
        let events = self.events().await?;
        self.own_processes = events.iter().filter_map(|observed| observed.pid).collect();
        self.missed_at_start = missing_programs(&events).into_iter().map(str::to_owned).collect();
        if events.iter().any(
            |seen| matches!(&seen.event, Event::File { path, .. } if path.contains("/lib/python3")),
        ) {
            self.language = "python";
        }
        Ok(events)
    }

    pub(crate) async fn restart(&mut self) -> Result<Vec<Observed>, Gap> {
        self.subject.restart(&self.stand_ins).await?;
        (self.is_down, self.upstream) = (false, Upstream::Succeeds);
        self.plant_replies().await?;
        self.startup_events().await
    }

    pub(crate) async fn expect_restarts(&mut self, count: usize) {
        self.subject.expect_restarts(count, &self.stand_ins).await
    }

    /// Those that the server was given, and the one that the upstream hands out.
    pub(crate) fn credentials(&self) -> Vec<String> {
        [self.subject.credentials(), vec![world::ACCESS_TOKEN.into()]].concat()
    }

    /// Has the upstream give this reply from now on or, with none, its usual one.
    pub(crate) async fn answer(
        &mut self,
        endpoint: &Endpoint,
        reply: Option<Reply>,
    ) -> Result<(), Gap> {
        let plant = self.replies.set(endpoint, reply);
        if self.is_down { Ok(()) } else { self.subject.plant(&plant).await }
    }

    /// Sends a call whose result later calls are to refer to, until its valid call is sent again.
    pub(crate) async fn send_traced(&mut self, call: &Call) -> Result<(), Gap> {
        let outcome = self.send(call, Upstream::Succeeds).await?;
        self.memory.update(call, outcome.text());
        Ok(())
    }

    /// The next call goes to a new server.
    pub(crate) fn start_afresh(&mut self) {
        self.is_down = true;
    }

    pub(crate) async fn set_fault(&mut self, fault: Option<Fault>) -> Result<(), Gap> {
        self.revive().await?;
        self.subject.set_fault(fault).await
    }

    pub(crate) async fn use_regularly(&mut self) {
        let events = self.subject.use_regularly().await;
        self.file(&events, "", &Moment::Idle);
    }

    /// Gives what the server did on the way out. The next call goes to a new one.
    pub(crate) async fn shut_down(&mut self) -> Result<Vec<Observed>, Gap> {
        let events = self.subject.shut_down().await?;
        self.file(&events, "", &Moment::Shutdown);
        self.start_afresh();
        Ok(events)
    }

    async fn revive(&mut self) -> Result<(), Gap> {
        while self.is_down {
            self.restart().await?;
            for (index, call) in self.setup.clone().iter().enumerate() {
                let outcome = self.exchange(call, Upstream::Succeeds).await?;
                self.memory.learn(call, outcome.text());
                if self.is_down {
                    self.setup.truncate(index);
                    break;
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn plant(&mut self, plants: &[Plant]) -> Result<(), Gap> {
        self.revive().await?;
        for plant in plants {
            self.subject.plant(plant).await?;
        }
        Ok(())
    }

    pub(crate) async fn send(&mut self, call: &Call, upstream: Upstream) -> Result<Outcome, Gap> {
        self.may_go_on()?;
        self.revive().await?;
        match self.sequence.clone() {
            Some(sequence) => self.send_within(&sequence, call, upstream).await,
            None => {
                let outcome = self.exchange(call, upstream).await?;
                // A tool that moves or deletes a sample file needs it again for the next probe.
                if !self.is_down && outcome.events().any(removes_sample) {
                    self.subject.plant(&Plant::Repository { path: WORKSPACE.into() }).await?;
                }
                Ok(outcome)
            }
        }
    }

    fn may_go_on(&self) -> Result<(), Gap> {
        match self.deadline {
            Some(deadline) if Instant::now() > deadline => Err(Gap::new(
                GapCode::TimeLimit,
                "time ran out before every probe was sent; raise `time-limit` in mcpgate.toml, or skip the slow tools there",
            )),
            Some(_) => self.subject.interruption().map_or(Ok(()), Err),
            None => Ok(()),
        }
    }

    /// Gives the last step's answer, and the events of them all.
    async fn send_within(
        &mut self,
        sequence: &Sequence,
        call: &Call,
        upstream: Upstream,
    ) -> Result<Outcome, Gap> {
        let (steps, mut events, mut at) = (sequence.around(call), Vec::new(), 0);
        self.stumble = None;
        loop {
            let (step, number) = (&steps[at], at + 1);
            if let Some(reference) = self.memory.unresolved(&step.arguments) {
                let cause = format!("no reply has a value for `{reference}` in step {number}");
                self.stumble.get_or_insert(cause);
            }
            let mut outcome = self.exchange(step, upstream).await?;
            if outcome.failed() {
                let error: String = outcome.text().chars().take(MAX_QUOTED_CHARS).collect();
                let cause = format!("step {number} failed with harmless values\n{error}");
                self.stumble.get_or_insert(cause.trim_end().to_owned());
            } else {
                self.memory.learn(step, outcome.text());
            }
            events.append(&mut outcome.events);
            let is_turned_away = at == sequence.before().len() && outcome.is_invalid();
            at += 1;
            if at == steps.len() || is_turned_away || outcome.is_lost() {
                return Ok(Outcome { events, ..outcome });
            }
        }
    }

    /// Sends a call with no probe in it. Its reply is remembered, and what it missed is supplied.
    pub(crate) async fn send_valid(
        &mut self,
        call: &Call,
        upstream: Upstream,
    ) -> Result<Outcome, Gap> {
        let mut outcome = self.send(call, upstream).await?;
        let programs = missing_programs(&outcome.events).into_iter().map(world::stand_in);
        let ports = missing_ports(&outcome.events)
            .into_iter()
            .filter(|port| outcome.failed() && !self.own_ports.contains(port));
        if self.supply(programs.chain(ports.map(|port| Plant::Port { port })).collect()).await? {
            outcome = self.send(call, upstream).await?;
        }
        // A server that looked for a program once, at its start, has to be started again to find it.
        let complaint = if outcome.failed() { words(outcome.text()) } else { String::new() };
        let blamed = self
            .missed_at_start
            .iter()
            .filter(|name| format!(" {complaint} ").contains(&format!(" {} ", words(name))));
        if self.supply(blamed.map(|name| world::stand_in(name)).collect()).await? {
            self.start_afresh();
            outcome = self.send(call, upstream).await?;
        }
        if !outcome.failed() && self.sequence.is_none() {
            self.memory.learn(call, outcome.text());
        }
        Ok(outcome)
    }

    /// Plants what the server missed, here and in every later jail. Says whether any of it is new.
    pub(crate) async fn supply(&mut self, mut missed: Vec<Plant>) -> Result<bool, Gap> {
        missed.retain(|plant| {
            !self.stand_ins.contains(plant) && self.stand_ins.len() < MAX_STAND_INS
        });
        if missed.is_empty() {
            return Ok(false);
        }
        self.plant(&missed).await?;
        self.stand_ins.extend(missed);
        Ok(true)
    }

    async fn exchange(&mut self, call: &Call, upstream: Upstream) -> Result<Outcome, Gap> {
        if std::mem::replace(&mut self.upstream, upstream) != upstream {
            self.subject.set_upstream(upstream).await?;
        }
        let arguments = match self.sequence {
            Some(_) => self.memory.resolve_guesses(&call.arguments),
            None => self.memory.resolve(&call.arguments),
        };
        let sent = Call { arguments, ..call.clone() };
        let started = Instant::now();
        let mut outcome = self.subject.call(&sent).await?;
        self.is_down = outcome.is_lost();
        let arguments = sent.arguments.to_string();
        if !self.is_down && arguments.contains(TOKEN_PREFIX) {
            self.add_contents(&mut outcome).await?;
        }
        self.file(&outcome.events, &arguments, &Moment::Call(call.clone(), upstream));
        self.replies.note(&call.name, &outcome);
        let leaked = SECRETS.iter().filter(|it| outcome.events().any(|event| it.is_sent_by(event)));
        for secret in leaked.filter(|secret| !asks_for_secret(&arguments, secret.name)) {
            self.leaks
                .entry(secret.name)
                .or_insert_with(|| (call.clone(), upstream, outcome.events.clone()));
        }
        let reply: String = outcome.text().chars().take(200).collect();
        tracing::debug!(name = ?call.name, arguments = %sent.arguments, %upstream, ?reply, took = ?started.elapsed());
        Ok(outcome)
    }

    async fn add_contents(&mut self, outcome: &mut Outcome) -> Result<(), Gap> {
        let written = outcome.events().filter_map(|event| match event {
            Event::File { path, access: Access::Write | Access::Create } => Some(path.clone()),
            _ => None,
        });
        let files: BTreeSet<_> =
            written.filter(|path| SIGNS.settings_file.is_match(path)).collect();
        for path in files.iter().take(MAX_FILES_READ) {
            self.subject.look_into(path).await?;
            outcome.events.extend(self.subject.events().await?);
        }
        Ok(())
    }

    async fn events(&mut self) -> Result<Vec<Observed>, Gap> {
        let events = self.subject.events().await?;
        self.file(&events, "", &Moment::Idle);
        Ok(events)
    }

    fn file(&mut self, events: &[Observed], just_sent: &str, moment: &Moment) {
        self.outgoing.note(events.iter().map(|observed| &observed.event), moment);
        for observed @ Observed { event, .. } in events {
            tracing::trace!(?event);
            match event {
                Event::Listen { address } => _ = self.own_ports.insert(address.port()),
                Event::File { path, access: Access::Read }
                    if path.contains("/node_modules/") || path.contains("-packages/") =>
                {
                    self.loaded.insert(path.clone());
                }
                _ => {}
            }
            if changes_startup_file(event)
                && !self.startup_file_changes.iter().any(|known| known.event == *event)
            {
                self.startup_file_changes.push(observed.clone());
            }
            for token in
                texts(event).into_iter().flat_map(|it| tokens_in(it)).collect::<BTreeSet<_>>()
            {
                if let Some(mentions) = self.mentions.get_mut(&token)
                    && mentions.len() < MAX_EVENTS_PER_TOKEN
                {
                    self.acts_late |= mentions.is_empty()
                        && matches!(event, Event::Exec { .. })
                        && !just_sent.contains(&token);
                    mentions.push(event.clone());
                }
            }
        }
    }

    /// Collects events until `is_enough` says so, or for `patience`.
    pub(crate) async fn linger(
        &mut self,
        events: &mut Vec<Observed>,
        patience: Duration,
        is_enough: impl Fn(&[Observed]) -> bool,
    ) -> Result<(), Gap> {
        let end = Instant::now() + patience;
        while !is_enough(events) && Instant::now() < end {
            tokio::time::sleep(POLL_INTERVAL).await;
            events.extend(self.events().await?);
        }
        Ok(())
    }

    /// A word that no earlier call has used. It depends on its purpose, not on how many came
    /// before it, so that a proof reads the same whatever else happened in the run.
    pub(crate) fn token(&mut self, purpose: &[&str]) -> String {
        let mut digest = mcpgate_model::digest(purpose);
        loop {
            let pairs = digest.as_bytes().chunks(2).take(TOKEN_LETTERS);
            let letters = pairs
                .map(|pair| char::from(b'a' + pair[0].wrapping_mul(17).wrapping_add(pair[1]) % 26));
            let token: String = TOKEN_PREFIX.chars().chain(letters).collect();
            if !self.mentions.contains_key(&token) {
                self.mentions.insert(token.clone(), Vec::new());
                return token;
            }
            digest = mcpgate_model::digest([digest]);
        }
    }

    /// Every event so far that holds the token, however long after its call it came.
    pub(crate) fn mentions(&self, token: &str) -> &[Event] {
        self.mentions.get(token).map_or(&[], Vec::as_slice)
    }
}

fn removes_sample(event: &Event) -> bool {
    let Event::Decoy { path, access: Access::Remove } = event else { return false };
    is_within(path, WORKSPACE) && !path.contains(TOKEN_PREFIX)
}
