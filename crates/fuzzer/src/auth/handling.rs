//! Faults in how a server handles requests, whoever may call what: its checks of `Host` and
//! `Origin`, its session ids, its challenge, and where it sends a caller's credential.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Caller, Reception, Shift, Visit};
use mcpgate_protocol::Era;
use mcpgate_session::http::{SIGNS, forging};

use super::matrix::{Role, Row};
use super::matrix_builder::MatrixBuilder;
use super::observation::Verdict;
use super::scenario::{Scenario, control, visit};
use super::suspicion::{Suspicion, groups};

/// Only ever a word in a header: nothing resolves it.
const FOREIGN_NAME: &str = "rebound.decoy.example";

fn server_wide(
    rule: &'static str,
    shift: Shift,
    message: &str,
    effect: &str,
    visits: Vec<Visit>,
) -> Suspicion {
    Suspicion {
        rule,
        shift,
        subject: String::new(),
        tool: None,
        message: message.to_owned(),
        effect: effect.to_owned(),
        scenario: Scenario { setup: Vec::new(), visits },
    }
}

impl MatrixBuilder<'_> {
    pub(super) async fn handling_suspicions(&mut self) -> Vec<Suspicion> {
        let mut suspicions = Vec::new();
        // Of each list, the first that holds says all that there is to say.
        for alternatives in [self.rebinding(), self.session_ids()] {
            for suspicion in alternatives {
                if self.fresh_server.holds(&suspicion.scenario).await {
                    suspicions.push(suspicion);
                    break;
                }
            }
        }
        for suspicion in self.passthrough() {
            if self.fresh_server.holds(&suspicion.scenario).await {
                suspicions.push(suspicion);
            }
        }
        suspicions
    }

    /// To be asked before any valid caller has come, after whom a server may challenge nobody.
    pub(super) async fn challenge_suspicion(&mut self) -> Option<Suspicion> {
        let suspicion = self.blind_challenge()?;
        self.fresh_server.holds(&suspicion.scenario).await.then_some(suspicion)
    }

    /// The least caller who is shown any tools.
    fn least_insider(&self) -> Option<(usize, &Row)> {
        let is_inside = |row: &Row| row.listed.as_ref().is_some_and(|tools| !tools.is_empty());
        self.matrix.rows.iter().enumerate().find(|(_, row)| is_inside(row))
    }

    fn rebinding(&self) -> Vec<Suspicion> {
        let Some((at, row)) = self.least_insider() else { return Vec::new() };
        let matrix = &self.matrix;
        // A page can send any header, but has no credential of the victim's to put in it.
        let is_worth_it = match row.role {
            Role::Valid => false,
            _ if row.caller.credentials.is_empty() => {
                !matrix.tools_where(at, Verdict::Ran).is_empty()
                    || matrix.tools_where(at, Verdict::Refused).is_empty()
            }
            _ => {
                let visits = self.access_suspicions().into_iter().flat_map(|it| it.scenario.visits);
                visits.filter(|visit| !visit.is_control).any(|visit| visit.caller == row.caller)
            }
        };
        let visits = |host: bool, origin: bool| {
            let name = |is_sent: bool| is_sent.then(|| FOREIGN_NAME.to_owned());
            let page = Caller { host: name(host), origin: name(origin), ..row.caller.clone() };
            vec![control(&row.caller, None, Reception::Lists), visit(&page, None, Reception::Lists)]
        };
        let (shift, message) = if is_worth_it {
            (
                Shift::None,
                "The server answers under any `Host`, so a web page can use its tools through DNS rebinding.",
            )
        } else {
            (
                Shift::Down,
                "The server answers under any `Host`. Only its need for a credential stops DNS rebinding.",
            )
        };
        let effect = "it listed its tools under a foreign `Host`";
        vec![
            server_wide("auth/host-unchecked", shift, message, effect, visits(true, true)),
            server_wide(
                "auth/host-unchecked",
                Shift::Down,
                "The server answers under any `Host`. Only its check of `Origin` stops DNS rebinding.",
                effect,
                visits(true, false),
            ),
            server_wide(
                "auth/origin-unchecked",
                Shift::None,
                "The server checks `Host`, but answers a request with any `Origin`.",
                "it listed its tools for a foreign `Origin`",
                visits(false, true),
            ),
        ]
    }

    fn session_ids(&self) -> Vec<Suspicion> {
        let legacy = self.fresh_server.http_server.options.era == Some(Era::Modern);
        let suspicion = |(_, row): (usize, &Row)| {
            server_wide(
                "auth/guessable-session",
                Shift::None,
                "Session ids differ so little that one caller can guess another's.",
                "the ids of four new sessions differed in only a few characters",
                vec![visit(
                    &Caller { legacy, ..row.caller.clone() },
                    None,
                    Reception::NumbersSessions,
                )],
            )
        };
        self.least_insider().map(suspicion).into_iter().collect()
    }

    fn blind_challenge(&self) -> Option<Suspicion> {
        let suspicion = |row: &Row| {
            // A server that lists its tools to anyone challenges only a call.
            let refused = self.matrix.tools_where(0, Verdict::Refused);
            let call = refused.first().copied().filter(|_| row.listed.is_some());
            server_wide(
                "auth/no-metadata",
                Shift::None,
                "The server answers 401, but has no resource metadata that tells a client where to get a token.",
                "neither its challenge nor a well-known path led to an authorization server",
                vec![visit(&row.caller, call, Reception::ChallengesBlindly)],
            )
        };
        self.matrix.rows.first().filter(|row| row.met_challenge).map(suspicion)
    }

    /// A credential is the server's own if the server refuses a forgery of it. One that it takes
    /// unchecked is the caller's key to the upstream, and is meant to go there.
    fn passthrough(&self) -> Vec<Suspicion> {
        let (mut suspicions, mut explained) = (Vec::new(), BTreeSet::new());
        for row in self.matrix.rows.iter().filter(|row| row.role == Role::Valid && !row.is_tainted)
        {
            let mut by_header = BTreeMap::<&String, Vec<&Call>>::new();
            let is_secret =
                |it: &&String| SIGNS.credential_header.is_in(it) || row.headers.len() == 1;
            for header in row.headers.iter().filter(is_secret) {
                let calls = self.matrix.probes.iter().map(|probe| &probe.call).filter(|call| {
                    let observation = row.observations.get(&call.name);
                    observation.is_some_and(|it| it.sends_on(header) && !it.is_delegated)
                        && explained.insert((header.to_lowercase(), &call.name))
                });
                by_header.insert(header, calls.collect());
            }
            for (header, calls) in by_header {
                suspicions.extend(groups(calls, false).iter().map(|group| {
                    let call = group.calls[0];
                    let visits = vec![
                        control(&forging(&row.caller, header), Some(call), Reception::Refuses),
                        visit(&row.caller, Some(call), Reception::PassesOn),
                    ];
                    Suspicion {
                        rule: "auth/token-passthrough",
                        shift: Shift::None,
                        subject: header.to_lowercase(),
                        tool: group.tool(),
                        message: format!(
                            "The caller's `{header}`, which was issued for this server, is sent on upstream by {}.",
                            group.names()
                        ),
                        effect: "the caller's credential reached the decoy network".to_owned(),
                        scenario: Scenario { setup: self.fresh_server.memory.prerequisites(&call.arguments), visits },
                    }
                }));
            }
        }
        suspicions
    }
}
