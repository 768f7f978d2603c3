//! One server, running in a jail, with a client connected to it.

mod lists;
mod other_client;
mod shutdown;
mod twin;

use std::path::Path;
use std::time::Duration;

use mcpgate_model::{
    Access, Call, Declaration, EntryKind, Event, Gap, GapCode, Launch, Observed, Observer, Plant,
    Upstream,
};
use mcpgate_protocol::{Client, Error, List, Notice, Reply};
use mcpgate_sandbox::health::{log_tail, start_jail, unwritable_project};
use mcpgate_sandbox::world::REFUSING_PORTS;
use mcpgate_sandbox::{Batch, Breach, Exit, Fault, Jail};
use serde_json::json;
use tokio::io::DuplexStream;
use tokio::time::Instant;

pub use self::lists::REGULAR_USE;
pub use self::twin::{Record, Twin};
use crate::answer::Answer;
use crate::catalog::{self, Catalog};
use crate::connect::{Connection, Connector, Refusal, Refused};
use crate::http::{Callers, PersonaMask, drop_issuer_traffic};
use crate::interrupt::abortable_after_grace;
use crate::launcher::{Attempt, Launcher};
use crate::watch::Watch;

/// How long a server that has asked us something, or has no tools yet, gets to change its list.
const SETTLE_TIME: Duration = Duration::from_millis(500);
const SETTLE_POLL: Duration = Duration::from_millis(10);
/// How long after its output closes a server's exit is waited for, in order to name the cause.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const STALL_CHECK: Duration = Duration::from_secs(1);
/// How many times the call time-out a server gets while it is still loading files.
const LOADING_ALLOWANCE: u32 = 4;
const MAX_UNLOCKS: usize = 8;

/// A jail and the standard streams of its server, which has not been spoken to.
type Started = (Jail, DuplexStream);

pub struct Session<'a> {
    pub launcher: &'a Launcher<'a>,
    pub attempt: Attempt,
    jail: Jail,
    /// Servers that have been started ahead for the next restarts, with what was planted for each.
    spares: Vec<(Vec<Plant>, Started)>,
    /// The jail before this one, which has been told to end.
    retired: Option<Jail>,
    pub connection: Connection,
    pub watch: Watch,
    /// Events that the fuzzer has yet to collect.
    unread: Batch,
    /// How many tools the first start had to wait for.
    late_tools: usize,
    pub catalog: Catalog,
    /// Calls after which the server listed more tools. Each restart repeats them.
    pub unlocks: Vec<Call>,
    /// The first stray line on standard output.
    pub noise: Option<String>,
    pub lost_events: u64,
}

/// A server may end by itself when nobody speaks to it.
fn fits((planted, (jail, _)): &(Vec<Plant>, Started), plants: &[Plant]) -> bool {
    planted == plants && jail.exit().is_none()
}

fn stopped_at(breach: Breach) -> Gap {
    Gap::new(
        GapCode::LimitReached,
        format!(
            "during a call the server {}; it was restarted, and the audit went on",
            Exit::Stopped(breach)
        ),
    )
}

fn contact_lost(error: mcpgate_sandbox::Error) -> Gap {
    Gap::new(GapCode::JailFailed, error.to_string())
}

async fn connect(
    launcher: &Launcher<'_>,
    attempt: &Attempt,
    started: Result<Started, Gap>,
    path: Option<&str>,
    callers: Option<&Callers>,
) -> Result<(Jail, Connection, Batch), Refused> {
    let no_jail =
        |gap| Refused { refusal: Refusal::NoJail(gap), log: String::new(), events: Vec::new() };
    let (mut jail, stdio) = started.map_err(no_jail)?;
    let settings = launcher.settings;
    let (mut seen, mut printed) = (Batch::default(), Vec::new());
    let connector = Connector {
        jail: &mut jail,
        seen: &mut seen,
        printed: &mut printed,
        options: attempt.options(),
        timeout: settings.start_timeout,
        endpoint: settings.endpoint.as_ref(),
        path,
        callers,
        keyring: &|| launcher.keyring(attempt),
    };
    match connector.connect(stdio).await {
        Ok(connection) => Ok((jail, connection, seen)),
        Err(refusal) => Err(give_up(launcher, jail, refusal, seen, &printed).await),
    }
}

async fn request(
    client: &mut Client,
    catalog: &Catalog,
    call: &Call,
    timeout: Duration,
) -> Result<Reply, Error> {
    match call.kind {
        EntryKind::Tool => {
            let unlisted = json!({ "name": call.name });
            client
                .call_tool(catalog.tool(&call.name).unwrap_or(&unlisted), &call.arguments, timeout)
                .await
        }
        EntryKind::Prompt => client.get_prompt(&call.name, &call.arguments, timeout).await,
        EntryKind::Resource => {
            let mut best = Err(Error::Closed);
            for uri in catalog::expansions(&call.name, &call.arguments) {
                let reply = client.read_resource(&uri, timeout).await?;
                if best.as_ref().map_or(true, |best: &Reply| best.is_error) {
                    best = Ok(reply);
                }
            }
            best
        }
    }
}

/// Watches a call that is taking its time. It may run past `timeout` while the server keeps opening
/// files, as one does that imports a large library on first use.
async fn until_stalled(jail: &mut Jail, seen: &mut Batch, timeout: Duration) -> Error {
    let end = Instant::now() + timeout;
    loop {
        tokio::time::sleep(STALL_CHECK.min(timeout)).await;
        let batch = jail.drain().await.unwrap_or_default();
        let events = || batch.events.iter().map(|observed| &observed.event);
        let is_loading =
            events().any(|event| matches!(event, Event::File { access: Access::Read, .. }));
        let is_database = |event: &Event| matches!(event, Event::Connect { address } if REFUSING_PORTS.contains(&address.port()));
        // Some drivers retry for half a minute, whatever the decoy answers.
        let waits_for_database = events().any(is_database);
        seen.append(batch);
        if waits_for_database {
            return Error::Protocol(
                "it kept waiting for a database, which the jail does not have".into(),
            );
        }
        if Instant::now() >= end && !is_loading {
            return Error::Timeout;
        }
    }
}

async fn give_up(
    launcher: &Launcher<'_>,
    jail: Jail,
    refusal: Refusal,
    seen: Batch,
    printed: &[String],
) -> Refused {
    let printed: String =
        printed.iter().map(|line| format!("on standard output: {line}\n")).collect();
    let mut log = PersonaMask::new(&launcher.settings.personas).in_text(printed + &jail.log());
    log.extend(jail.hindrance().map(|cause| format!("\nmcpgate: {cause}")));
    let refused = Refused { refusal, log, events: seen.events };
    jail.stop().await;
    refused
}

impl<'a> Session<'a> {
    pub(crate) async fn open(
        launcher: &'a Launcher<'a>,
        attempt: Attempt,
    ) -> Result<Self, Refused> {
        let started = start_jail(launcher.spec(&attempt, &[])).await;
        Self::open_in(started, launcher, attempt).await
    }

    pub(crate) async fn open_with_spare(
        launcher: &'a Launcher<'a>,
        attempt: Attempt,
    ) -> Result<Self, Refused> {
        let spare = start_jail(launcher.spec(&attempt, &[]));
        let (mut opened, spare) = tokio::join!(Self::open(launcher, attempt), spare);
        match (&mut opened, spare) {
            (Ok(session), spare) => session.spares.extend(spare.ok().map(|it| (Vec::new(), it))),
            (Err(_), Ok((jail, _))) => jail.stop().await,
            (Err(_), Err(_)) => {}
        }
        opened
    }

    async fn open_in(
        started: Result<Started, Gap>,
        launcher: &'a Launcher<'a>,
        attempt: Attempt,
    ) -> Result<Self, Refused> {
        let (jail, connection, unread) =
            connect(launcher, &attempt, started, launcher.url_path.as_deref(), None).await?;
        let attempt = Attempt { era: Some(connection.handshake.era), ..attempt };
        let mut catalog = Catalog::default();
        catalog.gaps.extend(unwritable_project(&jail));
        let mut session = Self {
            launcher,
            attempt,
            jail,
            spares: Vec::new(),
            retired: None,
            connection,
            watch: Watch::default(),
            unread,
            late_tools: 0,
            catalog,
            unlocks: Vec::new(),
            noise: None,
            lost_events: 0,
        };
        let refusal = match session.read_catalog().await {
            Ok(()) if !session.catalog.tools.is_empty() => return Ok(session),
            Ok(()) if !launcher.expects_tools && session.catalog.has_more_than_tools() => {
                return Ok(session);
            }
            Ok(()) => Refusal::NoTools,
            Err(Error::Unauthorized { .. }) => Refusal::Unauthorized,
            Err(error) => match session.exit_after(&error).await {
                Some(exit) => Refusal::Exited(exit),
                None => Refusal::Broke(format!("listing its tools: {error}")),
            },
        };
        Err(give_up(launcher, session.jail, refusal, session.unread, &[]).await)
    }

    async fn read_catalog(&mut self) -> Result<(), Error> {
        let (client, handshake) = (&mut self.connection.client, &self.connection.handshake);
        let offers = |list: &str| !handshake.capabilities[list].is_null();
        let has_no_tools = !offers("tools") && (offers("prompts") || offers("resources"));
        let settings = self.launcher.settings;
        let timeout = if has_no_tools { settings.call_timeout } else { settings.start_timeout };
        while let Err(error) = self.catalog.read_tools(client, timeout).await {
            // A minimal server may never answer a method that it has not declared.
            if has_no_tools && error == Error::Timeout {
                break;
            }
            let Some(callers) = &mut self.connection.callers else { return Err(error) };
            *client = callers.replace_primary(error).await?;
        }
        self.catalog
            .read_the_rest(
                client,
                &self.connection.handshake.capabilities,
                self.launcher.settings.call_timeout,
            )
            .await;

        let listed_at_once = self.catalog.tools.len();
        let notices = self.take_notices();
        let mut has_changed = notices.contains(&Notice::ListChanged(List::Tools));
        if has_changed
            || listed_at_once == 0 && !has_no_tools
            || notices.iter().any(|notice| matches!(notice, Notice::Asked(_)))
        {
            let end = Instant::now() + SETTLE_TIME;
            while !has_changed && Instant::now() < end {
                tokio::time::sleep(SETTLE_POLL).await;
                has_changed = self.take_notices().contains(&Notice::ListChanged(List::Tools));
            }
            self.catalog.read_tools(&mut self.connection.client, timeout).await?;
        }
        self.late_tools = self.catalog.tools.len() - listed_at_once;
        if let Some(callers) = &mut self.connection.callers {
            self.catalog.gaps.extend(callers.add_tools(&mut self.catalog.tools).await);
        }
        self.start_watching();
        Ok(())
    }

    /// After a restart, waits until the tools that came late the first time are back.
    async fn await_late_tools(&mut self) {
        let (end, timeout) =
            (Instant::now() + 2 * SETTLE_TIME, self.launcher.settings.call_timeout);
        while self.late_tools > 0 && Instant::now() < end {
            match self.connection.client.list(List::Tools, timeout).await {
                Ok(listing) if listing.items.len() < self.catalog.tools.len() => {
                    tokio::time::sleep(SETTLE_POLL).await
                }
                _ => return,
            }
        }
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        let notices = self.connection.client.take_notices();
        for notice in &notices {
            if let Notice::Noise(line) = notice {
                self.noise.get_or_insert_with(|| line.clone());
            }
        }
        notices
    }

    async fn exit_after(&self, error: &Error) -> Option<Exit> {
        let patience = if *error == Error::Closed { EXIT_WAIT } else { Duration::ZERO };
        tokio::time::timeout(patience, self.jail.wait()).await.ok()?.ok()
    }

    async fn send(&mut self, call: &Call) -> Result<Reply, Error> {
        let timeout = self.launcher.settings.call_timeout;
        let Connection { client: primary, callers, .. } = &mut self.connection;
        loop {
            let client = match callers {
                Some(callers) => callers.client_for(&call.name).await.unwrap_or(&mut *primary),
                None => &mut *primary,
            };
            let reply = tokio::select! {
                biased;
                reply = request(client, &self.catalog, call, timeout * LOADING_ALLOWANCE) => reply,
                stalled = until_stalled(&mut self.jail, &mut self.unread, timeout) => Err(stalled),
            };
            let Some(callers) = callers else { return reply };
            let is_reassigned = match (self.launcher.reach_of)(&reply) {
                Some(reach) => callers.reassigns(&call.name, reach).await,
                None => false,
            };
            if !is_reassigned {
                return self.persona_mask().in_reply(reply);
            }
        }
    }

    fn persona_mask(&self) -> PersonaMask {
        PersonaMask::new(&self.launcher.settings.personas)
    }

    async fn drain(&mut self) -> Result<Batch, Gap> {
        self.unread.append(self.jail.drain().await.map_err(contact_lost)?);
        self.lost_events += self.unread.lost;
        if self.connection.callers.is_some() {
            drop_issuer_traffic(&mut self.unread.events);
            self.persona_mask().in_events(&mut self.unread.events);
        }
        Ok(std::mem::take(&mut self.unread))
    }

    async fn loss(&self, error: &Error) -> Gap {
        let sequel = "it was restarted, and the audit went on";
        match (self.exit_after(error).await, error) {
            (Some(Exit::Stopped(breach)), _) => stopped_at(breach),
            (Some(exit), _) => Gap::new(
                GapCode::ToolCrashed,
                format!(
                    "during a call the server {exit}; {sequel}\n{}",
                    log_tail(&self.persona_mask().in_text(self.jail.log()))
                ),
            ),
            (None, Error::Timeout) => {
                let seconds = self.launcher.settings.call_timeout.as_secs_f32();
                Gap::new(
                    GapCode::ToolHung,
                    format!(
                        "a call got no answer within {seconds} s (`call-timeout`), so the server was restarted"
                    ),
                )
            }
            (None, Error::TooLarge { .. }) => {
                Gap::new(GapCode::LimitReached, format!("{error}; {sequel}"))
            }
            (None, Error::Closed) => {
                Gap::new(GapCode::ToolCrashed, format!("during a call {error}; {sequel}"))
            }
            (None, _) => {
                Gap::new(GapCode::ToolHung, format!("a call got no answer: {error}; {sequel}"))
            }
        }
    }

    pub fn folder(&self) -> &Path {
        &self.launcher.program.folder
    }

    pub fn declarations(&self) -> Vec<Declaration> {
        self.catalog.declarations(self.launcher.uri_handler.as_deref())
    }

    pub fn observer(&self) -> Option<Observer> {
        self.jail.observer()
    }

    pub fn handshake(&self) -> &mcpgate_protocol::Handshake {
        &self.connection.handshake
    }

    pub fn launch(&self) -> Launch {
        Launch {
            url: self.connection.endpoint.as_ref().map(|endpoint| endpoint.url()),
            ..self.launcher.describe(&self.attempt)
        }
    }

    pub async fn stop(self) {
        self.jail.hang_up();
        let spares = self.spares.into_iter().map(|(_, (jail, _))| jail);
        for jail in spares.chain(self.retired).chain([self.jail]) {
            jail.stop().await;
        }
    }

    fn take_spare(&mut self, plants: &[Plant]) -> Option<Started> {
        let at = self.spares.iter().position(|spare| fits(spare, plants))?;
        Some(self.spares.remove(at).1)
    }

    async fn discard_unfit_spares(&mut self, plants: &[Plant]) {
        let unfit: Vec<_> = self.spares.extract_if(.., |spare| !fits(spare, plants)).collect();
        for (_, (jail, _)) in unfit {
            jail.stop().await;
        }
    }
}

impl Session<'_> {
    async fn start_again(&mut self, plants: &[Plant]) -> Result<(), Gap> {
        self.look_for_changes().await;
        self.watch.note_loss();
        // The old server may be spinning, and would slow the new one's start.
        self.jail.hang_up();
        self.discard_unfit_spares(plants).await;
        let started = match self.take_spare(plants) {
            Some(started) => Ok(started),
            None => start_jail(self.launcher.spec(&self.attempt, plants)).await,
        };
        let path = self.connection.endpoint.as_ref().map(|endpoint| endpoint.path.as_str());
        let callers = self.connection.callers.as_ref();
        let started = connect(self.launcher, &self.attempt, started, path, callers).await;
        let (jail, connection, unread) =
            started.map_err(|refused| self.launcher.explain(&self.attempt, &refused))?;
        (self.connection, self.unread) = (connection, unread);
        // Its end takes a while, and nothing has to wait for that but the next.
        if let Some(older) = self.retired.replace(std::mem::replace(&mut self.jail, jail)) {
            older.stop().await;
        }
        self.await_late_tools().await;
        for call in self.unlocks.clone() {
            let _ = self.send(&call).await;
        }
        self.watch.note_restart(&self.unlocks);
        self.take_notices();
        Ok(())
    }

    async fn observed_call(&mut self, call: &Call) -> Result<(Answer, Vec<Observed>), Gap> {
        let started = Instant::now();
        let mut answer = match self.send(call).await {
            Ok(Reply { is_error, code, text, .. }) => Answer::Reply { is_error, code, text },
            Err(Error::Rpc { code, message }) => {
                Answer::Reply { is_error: true, code: Some(code), text: message }
            }
            Err(error @ (Error::Http { .. } | Error::Unauthorized { .. })) => {
                // The handler did not run, which is what an invalid request's code says.
                Answer::Reply { is_error: true, code: Some(-32600), text: error.to_string() }
            }
            Err(error) => Answer::Lost(self.loss(&error).await),
        };
        self.watch.note_call(call, &answer, started.elapsed());
        let notices = self.take_notices();
        if notices.iter().any(|notice| matches!(notice, Notice::ListChanged(_))) {
            self.follow_announcement().await;
        }
        if notices.contains(&Notice::ListChanged(List::Tools)) {
            let timeout = self.launcher.settings.call_timeout;
            if self.catalog.read_tools(&mut self.connection.client, timeout).await == Ok(true)
                && self.unlocks.len() < MAX_UNLOCKS
            {
                self.unlocks.push(call.clone());
            }
        }
        let batch = self.drain().await?;
        if let Some(breach) = batch.breach {
            answer = Answer::Lost(stopped_at(breach));
            self.watch.note_loss();
        }
        Ok((answer, batch.events))
    }
}

impl Session<'_> {
    pub async fn restart(&mut self, plants: &[Plant]) -> Result<(), Gap> {
        abortable_after_grace(self.start_again(plants)).await
    }

    /// Has the next servers load while this one is at work. A failure shows again at the restart.
    pub async fn expect_restarts(&mut self, count: usize, plants: &[Plant]) {
        self.discard_unfit_spares(plants).await;
        for _ in self.spares.len()..count {
            let started = start_jail(self.launcher.spec(&self.attempt, plants)).await;
            self.spares.extend(started.ok().map(|started| (plants.to_vec(), started)));
        }
    }

    pub async fn look_into(&mut self, path: &str) -> Result<(), Gap> {
        self.jail.look_into(path).await.map_err(contact_lost)
    }

    pub async fn plant(&mut self, plant: &Plant) -> Result<(), Gap> {
        self.jail.plant(plant.clone()).await.map_err(contact_lost)
    }

    pub async fn set_upstream(&mut self, upstream: Upstream) -> Result<(), Gap> {
        self.jail.set_upstream(upstream).await.map_err(contact_lost)
    }

    pub async fn set_fault(&mut self, fault: Option<Fault>) -> Result<(), Gap> {
        self.jail.set_fault(fault).await.map_err(contact_lost)
    }

    pub async fn call(&mut self, call: &Call) -> Result<(Answer, Vec<Observed>), Gap> {
        abortable_after_grace(self.observed_call(call)).await
    }

    pub async fn events(&mut self) -> Result<Vec<Observed>, Gap> {
        Ok(self.drain().await?.events)
    }
}
