//! Who may call each tool of an HTTP server, and whether the server checks every time.
//!
//! The `crew` gets the ordinary audit in, with the user's `personas` or with credentials from the
//! `keyring`. Meanwhile the server is started twice more, each time in a `lobby` where nobody has
//! called it. In the first, a `survey` sends the fuzzer's valid calls as each caller and fills the
//! `matrix`. Each fault that it shows, of `access` or of `handling`, is a `charge` with a `script`.
//! The scripts that hold in the second lobby become findings, and `replay` plays them again.

mod access;
mod charge;
mod clues;
mod crew;
mod door;
mod guest;
mod handling;
mod keyring;
mod lobby;
mod matrix;
mod personas;
mod script;
mod session_ids;
mod sighting;
mod signs;
mod survey;
mod traffic;

use std::collections::BTreeSet;

use mcpgate_core_analysis::Rules;
use mcpgate_fuzzer::{Replayed, is_creating, is_disruptive, plausible_arguments};
use mcpgate_model::{
    Call, Caller, Capability, Credential, EntryKind, Gap, Location, Plant, Proof, Server, Tool,
};
use serde_json::Value;

use self::charge::Setting;
pub(crate) use self::clues::SourceClues;
pub(crate) use self::crew::Crew;
pub(crate) use self::door::Door;
pub(crate) use self::keyring::Keyring;
use self::lobby::Lobby;
pub(crate) use self::lobby::Recipe;
pub(crate) use self::personas::{Personas, persona_secrets, personas};
use self::script::Script;
use self::sighting::is_request;
use self::survey::{Probe, Survey};
pub(crate) use self::traffic::{Echoes, drop_issuer_traffic};
use crate::settings::Settings;

/// The capabilities whose use the jail shows.
const VISIBLE: [Capability; 3] =
    [Capability::CommandExec, Capability::NetworkOutbound, Capability::FileWrite];

/// Two fresh servers: one in which to look, and one in which to confirm.
pub(crate) struct Checks {
    lobbies: Result<[Lobby; 2], Gap>,
    /// What a replay has to plant for the server to start.
    stand_ins: Vec<Plant>,
    valid: Vec<Caller>,
}

impl Checks {
    /// To be awaited beside the ordinary audit, which leaves a processor idle.
    pub(crate) async fn prepare(recipe: Recipe, keyring: Keyring, stand_ins: Vec<Plant>) -> Self {
        let open = async || Lobby::open(&recipe, keyring.clone()).await;
        let lobbies = async { Ok([open().await?, open().await?]) }.await;
        Self { lobbies, stand_ins, valid: Vec::new() }
    }

    /// Takes over what the ordinary audit found out about the callers and the tools.
    pub(crate) fn learn(&mut self, crew: &Crew, definitions: &[Value]) {
        self.valid = crew.valid_callers();
        let named =
            definitions.iter().filter_map(|it| Some((it["name"].as_str()?.into(), it.clone())));
        for lobby in self.lobbies.iter_mut().flatten() {
            lobby.definitions = named.clone().collect();
        }
    }

    /// Adds the matrix and the findings to a server whose tools have been fuzzed.
    pub(crate) async fn run(self, server: &mut Server, rules: &Rules, location: &Location) {
        let [mut first, mut second] = match self.lobbies {
            Ok(lobbies) => lobbies,
            Err(gap) => return server.gaps.push(gap),
        };
        tracing::info!("checking authorization");
        let listed: BTreeSet<_> = first.definitions.keys().cloned().collect();
        let probes = probes(server, &listed, &first.settings, !self.valid.is_empty());
        let mut survey = Survey::new(&mut first, probes);
        survey.try_nobody().await;
        let challenge = survey.challenge_charge().await;
        survey.try_the_others(&self.valid).await;
        let handling = survey.handling_charges().await;
        survey.try_risky_tool().await;
        let charges: Vec<_> =
            survey.access_charges().into_iter().chain(handling).chain(challenge).collect();

        server.personas = survey.matrix.personas(&listed);
        server.gaps.extend(survey.matrix.gaps(&listed));
        if !survey.is_complete {
            let message = "the server stopped, or `time-limit` ran out, before each caller had tried each tool";
            server.gaps.push(Gap::blocking("auth-incomplete", message));
        }
        let scripts: Vec<_> = charges.iter().map(|charge| &charge.script).collect();
        let ((), outcomes) = tokio::join!(first.close(), second.play(&scripts, &self.valid));
        second.close().await;
        for (charge, events) in charges.into_iter().zip(outcomes) {
            let setting =
                Setting { rules, tools: &server.tools, location, plants: &self.stand_ins };
            match events {
                Some(events) => server.findings.extend(charge.into_finding(events, &setting)),
                None => server.gaps.push(unconfirmed(&charge)),
            }
        }
    }
}

fn unconfirmed(charge: &charge::Charge) -> Gap {
    let message = format!("seen once, but not again in a fresh jail: {}", charge.message);
    Gap { tool: charge.tool.clone(), ..Gap::advisory("auth-unconfirmed", message) }
}

/// One call for each tool, with those that make things before those that need or remove them.
/// Tools that only the source shows are tried where there are callers to hide them from.
fn probes(
    server: &Server,
    listed: &BTreeSet<String>,
    settings: &Settings,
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
                && ["tool-hung", "tool-crashed", "limit-reached"].contains(&gap.code.as_str())
        });
        Probe {
            call: valid.map_or_else(guessed, |valid| valid.call.clone()),
            should_act: VISIBLE.iter().any(|it| tool.capabilities.reachable.contains(it)),
            worked,
            calls_out: valid.is_some_and(|valid| valid.events.iter().any(is_request)),
            is_risky: was_lost && !worked,
        }
    };
    let is_tried =
        |tool: &&Tool| !settings.skips(&tool.name) && (is_guarded || listed.contains(&tool.name));
    let mut probes: Vec<_> = server.tools.iter().filter(is_tried).map(probe).collect();
    probes.sort_by_cached_key(|Probe { call, .. }| {
        let needs_id = call.arguments.to_string().contains("<<");
        (is_disruptive(&call.name), needs_id, !is_creating(&call.name), call.name.clone())
    });
    probes
}

/// Plays a saved proof to a fresh server.
pub(crate) async fn replay(
    recipe: &Recipe,
    keyring: Keyring,
    proof: &Proof,
) -> Result<Replayed, Gap> {
    let mut lobby = Lobby::open(recipe, keyring).await?;
    let script = Script { setup: proof.setup.clone(), visits: proof.visits().to_vec() };
    let outcome = replay_in(&mut lobby, &script).await;
    lobby.close().await;
    outcome
}

async fn replay_in(lobby: &mut Lobby, script: &Script) -> Result<Replayed, Gap> {
    let callers = || script.visits.iter().map(|visit| &visit.caller);
    if callers().any(|caller| lobby.keyring.credentials(caller, 0).is_none()) {
        lobby.keyring.learn(&lobby.door, true).await;
    }
    let cannot_be = |caller: &Caller| {
        let advice = match caller.credentials.first() {
            Some(Credential::Persona { .. }) => {
                "give it as in the audit, with `--persona`, `--header` or `--config`"
            }
            _ => "give the server its variables as in the audit, with `--env`",
        };
        Gap::blocking(
            "needs-credentials",
            format!("the proof needs {caller} to be let in; {advice}"),
        )
    };
    if let Some(caller) = callers().find(|caller| lobby.keyring.credentials(caller, 0).is_none()) {
        return Err(cannot_be(caller));
    }
    if let Some(Some(events)) = lobby.play(&[script], &[]).await.pop() {
        return Ok(Replayed::Holds(events));
    }
    // A wrong credential must not pass for a fix.
    let is_valid =
        |it: &&Caller| !it.credentials.is_empty() && it.credentials.iter().all(keyring::is_genuine);
    for caller in callers().filter(is_valid) {
        let plain = Caller { credentials: caller.credentials.clone(), ..Caller::default() };
        if lobby.admit(&plain).await.is_none_or(|guest| guest.rejection.is_some()) {
            return Err(cannot_be(&plain));
        }
    }
    Ok(Replayed::DoesNotHold)
}
