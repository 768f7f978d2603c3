//! Plays the visits of proofs to a fresh server, and says which proofs hold.

use mcpgate_model::{Call, Caller, Credential, Event, Reception, Visit};
use mcpgate_session::http::{Metadata, is_genuine, is_stranger};

use super::caller_session::CallerSession;
use super::fresh_server::FreshServer;
use super::observation::{Observation, Verdict};
use super::session_ids::{self, SAMPLES};

#[derive(Clone, Default)]
pub(super) struct Scenario {
    /// Calls that each caller sends first, for the ids in their replies.
    pub(super) setup: Vec<Call>,
    pub(super) visits: Vec<Visit>,
}

/// What came of one visit.
#[derive(Default)]
struct VisitResult {
    /// For a visit with a call.
    observation: Option<Observation>,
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
pub(super) fn is_left_to_upstream(caller: &Caller, observation: &Observation) -> bool {
    !caller.credentials.iter().all(is_genuine) && observation.is_delegated
        || made_up_headers(caller).any(|header| observation.sends_on(header))
}

impl FreshServer {
    pub(super) async fn holds(&mut self, scenario: &Scenario) -> bool {
        self.play(&[scenario], &[]).await.iter().all(Option::is_some)
    }

    /// The events that show each scenario to hold. A server may remember its callers, so the scenarios
    /// take turns: no caller comes while a lesser one, by the order of `valid`, is still waiting.
    pub(super) async fn play(
        &mut self,
        scenarios: &[&Scenario],
        valid: &[Caller],
    ) -> Vec<Option<Vec<Event>>> {
        let rank = |visit: &Visit| {
            let credentials = &visit.caller.credentials;
            let holder = valid.iter().position(|it| it.credentials.first() == credentials.first());
            (holder, !credentials.is_empty(), visit.call.is_some())
        };
        let mut visit_results: Vec<Vec<VisitResult>> =
            scenarios.iter().map(|_| Vec::new()).collect();
        let mut lenders: Vec<Option<CallerSession>> = scenarios.iter().map(|_| None).collect();
        loop {
            let next = |at: usize| Some((at, scenarios[at].visits.get(visit_results[at].len())?));
            let waiting = (0..scenarios.len()).filter_map(next);
            let Some((at, visit)) = waiting.min_by_key(|(_, visit)| rank(visit)) else { break };
            let caller_session = match lenders[at].take() {
                Some(lender) => self.take_over(lender, &visit.caller).await,
                None if visit.caller.borrows_session => None,
                None => self.open_session(&visit.caller).await,
            };
            let Some(mut caller_session) = caller_session else {
                visit_results[at].push(VisitResult::default());
                continue;
            };
            visit_results[at]
                .push(self.perform(&mut caller_session, visit, &scenarios[at].setup).await);
            match scenarios[at].visits.get(visit_results[at].len()) {
                Some(next) if next.caller.borrows_session => lenders[at] = Some(caller_session),
                _ => self.close_session(caller_session),
            }
        }
        scenarios
            .iter()
            .zip(&visit_results)
            .map(|(scenario, visit_results)| judge(&scenario.visits, visit_results))
            .collect()
    }

    async fn perform(
        &mut self,
        caller_session: &mut CallerSession,
        visit: &Visit,
        setup: &[Call],
    ) -> VisitResult {
        let mut observation = None;
        if let Some(call) = &visit.call {
            for step in setup {
                self.call(caller_session, step).await;
            }
            observation = Some(self.call(caller_session, call).await);
        }
        let is_listed = |call: &Call| Some(caller_session.listed.as_ref()?.contains(&call.name));
        let is_as_said = match visit.reception {
            Reception::Lists => {
                caller_session.listed.as_ref().is_some_and(|tools| !tools.is_empty())
            }
            Reception::ChallengesBlindly => {
                let challenge = self.http_server.challenge().await.challenge;
                caller_session.met_challenge
                    && matches!(self.http_server.metadata(&challenge).await, Metadata::Missing)
            }
            Reception::NumbersSessions => {
                self.numbers_sessions(caller_session, &visit.caller).await
            }
            _ => {
                let listed = visit.call.as_ref().map(is_listed);
                listed.is_some_and(|listed| visit.listed.is_none() || visit.listed == listed)
            }
        };
        VisitResult { observation, is_as_said }
    }

    async fn numbers_sessions(&mut self, first: &CallerSession, caller: &Caller) -> bool {
        let Some(mut ids) = first.session_id().map(|id| vec![id]) else { return false };
        while ids.len() < SAMPLES {
            let Some(id) = self.open_session(caller).await.and_then(|it| it.session_id()) else {
                return false;
            };
            ids.push(id);
        }
        session_ids::are_guessable(&ids)
    }
}

fn judge(visits: &[Visit], visit_results: &[VisitResult]) -> Option<Vec<Event>> {
    let played = || visits.iter().zip(visit_results);
    let mut shown = Vec::new();
    for (visit, visit_result) in played() {
        if !visit_result.is_as_said {
            return None;
        }
        let is_about_call = visit.reception != Reception::ChallengesBlindly;
        let Some(observation) = visit_result.observation.as_ref().filter(|_| is_about_call) else {
            continue;
        };
        let controls = played().filter(|(other, _)| other.is_control && other.call == visit.call);
        let mut controls = controls.filter(|(other, _)| other.reception != Reception::Refuses);
        let control = controls.find_map(|(_, visit_result)| visit_result.observation.as_ref());
        let is_entitled = visit.reception == Reception::PassesOn
            || visit.is_control && visit.reception != Reception::Refuses;
        let verdict = observation.verdict(control.filter(|_| !is_entitled), is_entitled);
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
                        .any(|header| observation.sends_on(header)),
                    _ => {
                        is_left_to_upstream(&visit.caller, observation)
                            && !follows_insider(visits, visit)
                    }
                };
                shown.extend(observation.evidence(reception).filter(|_| !is_excused)?);
            }
        }
    }
    (!visits.is_empty()).then_some(shown)
}

/// Whether this caller was refused until a valid one had come, wherever its credential goes.
fn follows_insider(visits: &[Visit], visit: &Visit) -> bool {
    matches!(visits, [first, second, _] if first.caller == visit.caller && !is_stranger(&second.caller))
}
