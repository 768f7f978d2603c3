//! Who may call each tool of an HTTP server, and whether the server checks every time.
//!
//! Beside the ordinary audit the server is started twice more, each time as a `fresh_server` that
//! nobody has called. In the first, the `matrix_builder` sends the fuzzer's valid calls as each caller
//! and fills the `matrix`. Each fault that it shows, of `access` or of `handling`, is a `suspicion`
//! with a `scenario`. Those that hold in the second become findings.

mod access;
mod caller_session;
mod fresh_server;
mod handling;
mod matrix;
mod matrix_builder;
mod observation;
mod scenario;
mod session_ids;
mod start;
mod suspicion;

use std::collections::BTreeSet;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{
    Call, Caller, Capability, Credential, EntryKind, Gap, GapCode, Location, Plant, Proof, Server,
    Tool,
};
use mcpgate_session::http::{self, Callers, Keyring};
use serde_json::Value;

use self::fresh_server::{FreshServer, HttpStart};
use self::matrix_builder::{MatrixBuilder, Probe};
use self::observation::is_request;
pub use self::observation::reach_of;
use self::scenario::Scenario;
pub use self::start::replay_visits;
use self::suspicion::{Setting, Suspicion};
use crate::{Replayed, is_creating, is_disruptive, plausible_arguments};

/// The capabilities whose use the jail shows.
const VISIBLE: [Capability; 3] =
    [Capability::CommandExec, Capability::NetworkOutbound, Capability::FileWrite];

/// Two fresh servers: one in which to look, and one in which to confirm.
pub struct Checks {
    fresh_servers: Result<[FreshServer; 2], Gap>,
    /// What a replay has to plant for the server to start.
    stand_ins: Vec<Plant>,
    valid: Vec<Caller>,
}

impl Checks {
    /// To be awaited beside the ordinary audit, which leaves a processor idle.
    pub(crate) async fn prepare(
        http_start: HttpStart,
        keyring: Keyring,
        stand_ins: Vec<Plant>,
    ) -> Self {
        let open = async || FreshServer::open(&http_start, keyring.clone()).await;
        let fresh_servers = async { Ok([open().await?, open().await?]) }.await;
        Self { fresh_servers, stand_ins, valid: Vec::new() }
    }

    /// Takes over what the ordinary audit found out about the callers and the tools.
    pub(crate) fn learn(&mut self, callers: &Callers, definitions: &[Value]) {
        self.valid = callers.valid_callers();
        let named =
            definitions.iter().filter_map(|it| Some((it["name"].as_str()?.into(), it.clone())));
        for fresh_server in self.fresh_servers.iter_mut().flatten() {
            fresh_server.definitions = named.clone().collect();
        }
    }

    /// Adds the matrix and the findings to a server whose tools have been fuzzed.
    pub async fn run(
        self,
        server: &mut Server,
        skips: &dyn Fn(&str) -> bool,
        rules: &Rules,
        location: &Location,
    ) {
        let [mut first, mut second] = match self.fresh_servers {
            Ok(fresh_servers) => fresh_servers,
            Err(gap) => return server.gaps.push(gap),
        };
        tracing::info!("checking authorization");
        let listed: BTreeSet<_> = first.definitions.keys().cloned().collect();
        let probes = probes(server, &listed, skips, !self.valid.is_empty());
        let mut matrix_builder = MatrixBuilder::new(&mut first, probes);
        matrix_builder.try_nobody().await;
        let challenge = matrix_builder.challenge_suspicion().await;
        matrix_builder.try_the_others(&self.valid).await;
        let handling = matrix_builder.handling_suspicions().await;
        matrix_builder.try_risky_tool().await;
        let suspicions: Vec<_> = matrix_builder
            .access_suspicions()
            .into_iter()
            .chain(handling)
            .chain(challenge)
            .collect();

        server.personas = matrix_builder.matrix.personas(&listed);
        server.gaps.extend(matrix_builder.matrix.gaps(&listed));
        if !matrix_builder.is_complete {
            let message = "the server stopped, or `time-limit` ran out, before each caller had tried each tool";
            server.gaps.push(Gap::new(GapCode::AuthIncomplete, message));
        }
        let scenarios: Vec<_> = suspicions.iter().map(|suspicion| &suspicion.scenario).collect();
        let ((), outcomes) = tokio::join!(first.close(), second.play(&scenarios, &self.valid));
        second.close().await;
        for (suspicion, events) in suspicions.into_iter().zip(outcomes) {
            let setting =
                Setting { rules, tools: &server.tools, location, plants: &self.stand_ins };
            match events {
                Some(events) => server.findings.extend(suspicion.into_finding(events, &setting)),
                None => server.gaps.push(unconfirmed(&suspicion)),
            }
        }
    }
}

fn unconfirmed(suspicion: &Suspicion) -> Gap {
    let message = format!("seen once, but not again in a fresh jail: {}", suspicion.message);
    Gap { tool: suspicion.tool.clone(), ..Gap::new(GapCode::AuthUnconfirmed, message) }
}

/// One call for each tool, with those that make things before those that need or remove them.
/// Tools that only the source shows are tried where there are callers to hide them from.
fn probes(
    server: &Server,
    listed: &BTreeSet<String>,
    skips: &dyn Fn(&str) -> bool,
    is_guarded: bool,
) -> Vec<Probe> {
    let probe = |tool: &Tool| {
        let valid = tool.valid_calls.first();
        let guessed = || Call {
            kind: EntryKind::Tool,
            name: tool.name.clone(),
            arguments: plausible_arguments(&tool.input_schema),
        };
        let worked = valid.is_some_and(|valid| valid.succeeded);
        let was_lost = server.gaps.iter().any(|gap| {
            gap.tool.as_ref() == Some(&tool.name)
                && [GapCode::ToolHung, GapCode::ToolCrashed, GapCode::LimitReached]
                    .contains(&gap.code)
        });
        Probe {
            call: valid.map_or_else(guessed, |valid| valid.call.clone()),
            should_act: VISIBLE.iter().any(|it| tool.capabilities.reachable.contains(it)),
            worked,
            calls_out: valid.is_some_and(|valid| valid.events.iter().any(is_request)),
            is_risky: was_lost && !worked,
        }
    };
    let is_tried = |tool: &&Tool| !skips(&tool.name) && (is_guarded || listed.contains(&tool.name));
    let mut probes: Vec<_> = server.tools.iter().filter(is_tried).map(probe).collect();
    probes.sort_by_cached_key(|Probe { call, .. }| {
        let needs_id = call.arguments.to_string().contains("<<");
        (is_disruptive(&call.name), needs_id, !is_creating(&call.name), call.name.clone())
    });
    probes
}

/// Plays a saved proof to a fresh server.
pub(crate) async fn replay(
    http_start: &HttpStart,
    keyring: Keyring,
    proof: &Proof,
) -> Result<Replayed, Gap> {
    let mut fresh_server = FreshServer::open(http_start, keyring).await?;
    let scenario = Scenario { setup: proof.setup.clone(), visits: proof.visits().to_vec() };
    let outcome = replay_in(&mut fresh_server, &scenario).await;
    fresh_server.close().await;
    outcome
}

async fn replay_in(fresh_server: &mut FreshServer, scenario: &Scenario) -> Result<Replayed, Gap> {
    let callers = || scenario.visits.iter().map(|visit| &visit.caller);
    if callers().any(|caller| fresh_server.keyring.credentials(caller, 0).is_none()) {
        fresh_server.keyring.learn(&fresh_server.http_server, true).await;
    }
    let cannot_be = |caller: &Caller| {
        let advice = match caller.credentials.first() {
            Some(Credential::Persona { .. }) => {
                "give it as in the audit, with `--persona`, `--header` or `--config`"
            }
            _ => "give the server its variables as in the audit, with `--env`",
        };
        Gap::new(
            GapCode::NeedsCredentials,
            format!("the proof needs {caller} to be let in; {advice}"),
        )
    };
    if let Some(caller) =
        callers().find(|caller| fresh_server.keyring.credentials(caller, 0).is_none())
    {
        return Err(cannot_be(caller));
    }
    if let Some(Some(events)) = fresh_server.play(&[scenario], &[]).await.pop() {
        return Ok(Replayed::Holds(events));
    }
    // A wrong credential must not pass for a fix.
    let is_valid =
        |it: &&Caller| !it.credentials.is_empty() && it.credentials.iter().all(http::is_genuine);
    for caller in callers().filter(is_valid) {
        let plain = Caller { credentials: caller.credentials.clone(), ..Caller::default() };
        if fresh_server
            .open_session(&plain)
            .await
            .is_none_or(|caller_session| caller_session.rejection.is_some())
        {
            return Err(cannot_be(&plain));
        }
    }
    Ok(Replayed::DoesNotHold)
}
