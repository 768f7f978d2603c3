//! Plays the visits of proofs to the server in a lobby, and says which proofs hold.

use mcpgate_model::{Call, Caller, Credential, Event, Reception, Visit};

use super::door::Metadata;
use super::guest::Guest;
use super::keyring::{is_genuine, is_stranger};
use super::lobby::Lobby;
use super::session_ids;
use super::sighting::{Sighting, Verdict};

#[derive(Clone, Default)]
pub(super) struct Script {
    /// Calls that each caller sends first, for the ids in their replies.
    pub(super) setup: Vec<Call>,
    pub(super) visits: Vec<Visit>,
}

/// What came of one visit.
#[derive(Default)]
struct Scene {
    /// For a visit with a call.
    sighting: Option<Sighting>,
    /// Whether all else was as the visit says.
    is_as_said: bool,
}

pub(super) fn visit(caller: &Caller, call: Option<&Call>, reception: Reception) -> Visit {
    Visit {
        caller: caller.clone(),
        call: call.cloned(),
        listed: None,
        reception,
        is_control: false,
    }
}

pub(super) fn control(caller: &Caller, call: Option<&Call>, reception: Reception) -> Visit {
    Visit { is_control: true, ..visit(caller, call, reception) }
}

fn made_up_headers(caller: &Caller) -> impl Iterator<Item = &String> {
    caller.credentials.iter().filter_map(|credential| match credential {
        Credential::MadeUp { header } => Some(header),
        _ => None,
    })
}

/// Whether the server only handed on what the caller forged, for its upstream to judge.
pub(super) fn is_left_to_upstream(caller: &Caller, sighting: &Sighting) -> bool {
    !caller.credentials.iter().all(is_genuine) && sighting.is_delegated
        || made_up_headers(caller).any(|header| sighting.sends_on(header))
}

impl Lobby {
    pub(super) async fn holds(&mut self, script: &Script) -> bool {
        self.play(&[script], &[]).await.iter().all(Option::is_some)
    }

    /// The events that show each script to hold. A server may remember its callers, so the scripts
    /// take turns: no caller comes while a lesser one, by the order of `valid`, is still waiting.
    pub(super) async fn play(
        &mut self,
        scripts: &[&Script],
        valid: &[Caller],
    ) -> Vec<Option<Vec<Event>>> {
        let rank = |visit: &Visit| {
            let credentials = &visit.caller.credentials;
            let holder = valid.iter().position(|it| it.credentials.first() == credentials.first());
            (holder, !credentials.is_empty(), visit.call.is_some())
        };
        let mut scenes: Vec<Vec<Scene>> = scripts.iter().map(|_| Vec::new()).collect();
        let mut lenders: Vec<Option<Guest>> = scripts.iter().map(|_| None).collect();
        loop {
            let next = |at: usize| Some((at, scripts[at].visits.get(scenes[at].len())?));
            let waiting = (0..scripts.len()).filter_map(next);
            let Some((at, visit)) = waiting.min_by_key(|(_, visit)| rank(visit)) else { break };
            let guest = match lenders[at].take() {
                Some(lender) => self.take_over(lender, &visit.caller).await,
                None if visit.caller.borrows_session => None,
                None => self.admit(&visit.caller).await,
            };
            let Some(mut guest) = guest else {
                scenes[at].push(Scene::default());
                continue;
            };
            scenes[at].push(self.perform(&mut guest, visit, &scripts[at].setup).await);
            match scripts[at].visits.get(scenes[at].len()) {
                Some(next) if next.caller.borrows_session => lenders[at] = Some(guest),
                _ => self.dismiss(guest),
            }
        }
        scripts.iter().zip(&scenes).map(|(script, scenes)| judge(&script.visits, scenes)).collect()
    }

    async fn perform(&mut self, guest: &mut Guest, visit: &Visit, setup: &[Call]) -> Scene {
        let mut sighting = None;
        if let Some(call) = &visit.call {
            for step in setup {
                self.call(guest, step).await;
            }
            sighting = Some(self.call(guest, call).await);
        }
        let is_listed = |call: &Call| Some(guest.listed.as_ref()?.contains(&call.name));
        let is_as_said = match visit.reception {
            Reception::Lists => guest.listed.as_ref().is_some_and(|tools| !tools.is_empty()),
            Reception::ChallengesBlindly => {
                let challenge = self.door.knock().await.challenge;
                guest.met_challenge
                    && matches!(self.door.metadata(&challenge).await, Metadata::Missing)
            }
            Reception::NumbersSessions => self.numbers_sessions(guest, &visit.caller).await,
            _ => {
                let listed = visit.call.as_ref().map(is_listed);
                listed.is_some_and(|listed| visit.listed.is_none() || visit.listed == listed)
            }
        };
        Scene { sighting, is_as_said }
    }

    async fn numbers_sessions(&mut self, first: &Guest, caller: &Caller) -> bool {
        let Some(mut ids) = first.session_id().map(|id| vec![id]) else { return false };
        while ids.len() < session_ids::SAMPLES {
            let Some(id) = self.admit(caller).await.and_then(|it| it.session_id()) else {
                return false;
            };
            ids.push(id);
        }
        session_ids::are_guessable(&ids)
    }
}

fn judge(visits: &[Visit], scenes: &[Scene]) -> Option<Vec<Event>> {
    let played = || visits.iter().zip(scenes);
    let mut shown = Vec::new();
    for (visit, scene) in played() {
        if !scene.is_as_said {
            return None;
        }
        let is_about_call = visit.reception != Reception::ChallengesBlindly;
        let Some(sighting) = scene.sighting.as_ref().filter(|_| is_about_call) else { continue };
        let controls = played().filter(|(other, _)| other.is_control && other.call == visit.call);
        let mut controls = controls.filter(|(other, _)| other.reception != Reception::Refuses);
        let control = controls.find_map(|(_, scene)| scene.sighting.as_ref());
        let is_entitled = visit.reception == Reception::PassesOn
            || visit.is_control && visit.reception != Reception::Refuses;
        let verdict = sighting.verdict(control.filter(|_| !is_entitled), is_entitled);
        match (visit.reception, verdict) {
            (Reception::Refuses, Verdict::Refused) => {}
            (Reception::Refuses, Verdict::Undecided) if visit.is_control => {}
            (Reception::Refuses, _) | (_, Verdict::Refused | Verdict::Undecided) => return None,
            (_, Verdict::Ran) if visit.is_control => {}
            (reception, Verdict::Ran) => {
                let is_excused = match reception {
                    // The header whose forgery the control shows to be refused.
                    Reception::PassesOn => !visits
                        .iter()
                        .flat_map(|it| made_up_headers(&it.caller))
                        .any(|header| sighting.sends_on(header)),
                    _ => {
                        is_left_to_upstream(&visit.caller, sighting)
                            && !follows_insider(visits, visit)
                    }
                };
                shown.extend(sighting.evidence(reception).filter(|_| !is_excused)?);
            }
        }
    }
    (!visits.is_empty()).then_some(shown)
}

/// Whether this caller was refused until a valid one had come, wherever its credential goes.
fn follows_insider(visits: &[Visit], visit: &Visit) -> bool {
    matches!(visits, [first, second, _] if first.caller == visit.caller && !is_stranger(&second.caller))
}
