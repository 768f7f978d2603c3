//! The faults that the matrix shows: callers who get tools that they should not.

use std::collections::BTreeSet;

use mcpgate_model::{Call, Caller, Credential, Reception, Shift, Visit};
use mcpgate_session::http::{forging, is_stranger, name_of};

use super::caller_session::blank_call;
use super::matrix::{Role, Row};
use super::matrix_builder::{MatrixBuilder, OutlivedAccess};
use super::observation::{Answer, Verdict, is_request};
use super::scenario::{Scenario, control, is_left_to_upstream, visit};
use super::suspicion::{Group, Suspicion, groups};
use crate::is_creating;

const MAX_SETUP_CALLS: usize = 4;
const SPENDING: &str = " It sends the operator's secret upstream on that caller's behalf.";

impl MatrixBuilder<'_> {
    pub(super) fn access_suspicions(&self) -> Vec<Suspicion> {
        let mut suspicions: Vec<_> = self.outlived_accesses.iter().map(outlived).collect();
        // The tools whose opening to a row's caller has a cause already.
        let mut explained = BTreeSet::new();
        for (at, row) in self.matrix.rows.iter().enumerate().filter(|(_, row)| !row.is_tainted) {
            let mut ran = self.matrix.tools_where(at, Verdict::Ran);
            let base = match row.role {
                Role::Variation { base } => base,
                Role::Anonymous | Role::Valid => at,
            };
            if base == at {
                suspicions.extend(self.beyond_rights(at, &ran));
                suspicions.extend(self.listed_in_vain(at));
            } else {
                ran.retain(|call| self.is_opened_by_variation(at, base, call));
            }
            if row.role == Role::Valid {
                continue;
            }
            let is_whole = base == 0 && self.matrix.tools_where(at, Verdict::Refused).is_empty();
            let is_token = matches!(row.caller.credentials[..], [Credential::Token { .. }]);
            ran.retain(|call| {
                self.matrix.should_have(row, &call.name) != Some(true)
                    && !explained.contains(&(0, &call.name))
                    && (is_token || explained.insert((base, &call.name)))
            });
            suspicions.extend(groups(ran, is_whole).iter().map(|group| {
                if row.caller.credentials.is_empty() {
                    self.no_credential(at, group)
                } else {
                    self.forgery(at, base, group)
                }
            }));
        }
        suspicions
    }

    /// A server that sends a made-up key upstream takes its callers' own keys, and is at fault only
    /// where it spends the operator's in their place.
    fn is_opened_by_variation(&self, at: usize, base: usize, call: &Call) -> bool {
        let row = &self.matrix.rows[at];
        let observation = &row.observations[&call.name];
        self.matrix.verdict(base, &call.name) == Verdict::Refused
            && !is_left_to_upstream(&row.caller, observation)
            && (!observation.spent.is_empty()
                || !self.takes_own_keys(at) && !self.missed_request(at))
    }

    fn takes_own_keys(&self, at: usize) -> bool {
        let (rows, own) = (&self.matrix.rows, &self.matrix.rows[at]);
        let shares_header = |other: &&Row| {
            other.is_forger() && other.headers.iter().any(|it| own.headers.contains(it))
        };
        let hands_on =
            |row: &Row| row.observations.values().any(|it| is_left_to_upstream(&row.caller, it));
        rows[..at].iter().filter(shares_header).chain([own]).any(hands_on)
    }

    /// Whether the tools that call out did not do so for a forger, whose key they might have carried.
    fn missed_request(&self, at: usize) -> bool {
        let row = &self.matrix.rows[at];
        let online = self.matrix.probes.iter().filter(|probe| probe.calls_out);
        let names = online.map(|probe| &probe.call.name);
        let mut admitted = names.filter(|name| self.matrix.verdict(at, name) != Verdict::Refused);
        let is_silent = |name: &String| {
            row.observations.get(name).is_some_and(|it| !it.effects.iter().any(is_request))
        };
        row.is_forger() && admitted.any(is_silent)
    }

    /// The call that shows the most, with the visit in which it ran.
    fn witness<'c>(&self, at: usize, group: &Group<'c>) -> (&'c Call, Visit) {
        let row = &self.matrix.rows[at];
        let reception = |call: &Call| row.observations[&call.name].reception();
        let telling = group.calls.iter().copied().rev().max_by_key(|call| reception(call));
        let call = telling.unwrap_or(group.calls[0]);
        (call, visit(&row.caller, Some(call), reception(call)))
    }

    /// Ends the visits with a control: the same call by a caller who may send it or, failing that,
    /// a call to a tool that does not exist.
    fn scenario(&self, at: usize, call: &Call, mut visits: Vec<Visit>) -> Scenario {
        match self.matrix.control(at, &call.name).filter(|row| row.role == Role::Valid) {
            Some(row) => visits.push(control(&row.caller, Some(call), Reception::Answers)),
            None if visits.iter().any(|visit| visit.is_control) => {}
            None => {
                let caller = &self.matrix.rows[at].caller;
                visits.push(control(caller, Some(&blank_call()), Reception::Refuses));
            }
        }
        Scenario { setup: self.setup(at, call), visits }
    }

    /// A tool that works on the server's own data may need what other tools have made.
    fn setup(&self, at: usize, call: &Call) -> Vec<Call> {
        let mut setup = self.fresh_server.memory.prerequisites(&call.arguments);
        let calls_out =
            self.matrix.rows[at].observations[&call.name].effects.iter().any(is_request);
        if setup.is_empty() && !calls_out && !is_creating(&call.name) {
            let ran = self.matrix.tools_where(at, Verdict::Ran).into_iter();
            setup.extend(ran.filter(|it| is_creating(&it.name)).take(MAX_SETUP_CALLS).cloned());
        }
        setup
    }

    fn no_credential(&self, at: usize, group: &Group) -> Suspicion {
        let row = &self.matrix.rows[at];
        let (call, witness) = self.witness(at, group);
        let is_denied = self.matrix.should_have(row, &call.name) == Some(false);
        let aggravations = [
            (witness.reception == Reception::SpendsSecret).then(|| SPENDING.to_owned()),
            self.fresh_server
                .exposure
                .map(|it| format!(" The server listens on {}, beyond loopback.", it.ip())),
            is_denied.then(|| " The config does not give it that.".to_owned()),
        ];
        let aggravations: String = aggravations.into_iter().flatten().collect();
        let manner = if row.caller.legacy { ", if it starts with `initialize`" } else { "" };
        Suspicion {
            rule: "auth/no-credential",
            shift: Shift::down_if(aggravations.is_empty()),
            subject: if row.caller.legacy { "initialize".into() } else { String::new() },
            tool: group.tool(),
            message: format!(
                "A caller with no credential can run {}{manner}.{aggravations}",
                group.names()
            ),
            effect: format!("`{}` ran for an anonymous caller", call.name),
            scenario: self.scenario(at, call, vec![witness]),
        }
    }

    fn forgery(&self, at: usize, base: usize, group: &Group) -> Suspicion {
        let (row, plain) = (&self.matrix.rows[at], &self.matrix.rows[base].caller);
        let (call, witness) = self.witness(at, group);
        let (caller, names) = (&row.caller, group.names());
        let (rule, message) = match (&caller.credentials[..], self.checked_header(at, call)) {
            ([Credential::Token { .. }], _) => {
                ("auth/invalid-token", format!("The server accepts {caller}, and runs {names}."))
            }
            ([_], None) => (
                "auth/made-up-credential",
                format!("The server accepts {caller} header, and runs {names}."),
            ),
            ([_], Some(checked)) => (
                "auth/check-skipped",
                format!(
                    "With {caller} header, the check of `{checked}` is skipped and the server runs {names}."
                ),
            ),
            _ => (
                "auth/check-skipped",
                format!("The server runs {names} for {caller}, though for none of them alone."),
            ),
        };
        let spending = if witness.reception == Reception::SpendsSecret { SPENDING } else { "" };
        Suspicion {
            rule,
            // Such a server lets in any key by design, so no check has failed but this tool's.
            shift: Shift::down_if(self.takes_own_keys(at)),
            subject: caller.to_string().to_lowercase(),
            tool: group.tool(),
            message: message + spending,
            effect: format!("`{}` ran for {caller}", call.name),
            scenario: self.scenario(
                at,
                call,
                vec![control(plain, Some(call), Reception::Refuses), witness],
            ),
        }
    }

    /// A valid caller's header whose forgery the server does refuse for this call.
    fn checked_header(&self, at: usize, call: &Call) -> Option<&String> {
        let rows = &self.matrix.rows;
        let is_checked = |header: &&String| {
            let forger =
                rows.iter().position(|row| row.caller == forging(&Caller::default(), header));
            !rows[at].headers.contains(header)
                && forger.is_some_and(|forger| {
                    self.matrix.verdict(forger, &call.name) == Verdict::Refused
                })
        };
        rows.iter()
            .filter(|row| row.role == Role::Valid)
            .flat_map(|row| &row.headers)
            .find(is_checked)
    }

    /// Tools that ran for a persona although the config denies them, or its list leaves them out.
    fn beyond_rights(&self, at: usize, ran: &[&Call]) -> Vec<Suspicion> {
        let row = &self.matrix.rows[at];
        let (mut denied, mut hidden, mut hidden_from_all) = (Vec::new(), Vec::new(), Vec::new());
        for &call in ran {
            let is_shown = self.matrix.rows.iter().any(|it| it.lists(&call.name) == Some(true));
            match (self.matrix.should_have(row, &call.name), row.lists(&call.name)) {
                (Some(true), _) => {}
                (_, Some(false)) if is_shown => hidden.push(call),
                (Some(false), _) if row.role == Role::Valid => denied.push(call),
                (_, Some(false)) if row.role == Role::Valid => hidden_from_all.push(call),
                _ => {}
            }
        }
        let name = name_of(&row.caller);
        let mut suspicions = Vec::new();
        for (calls, rule, shift, although) in [
            (denied, "auth/denied-tool", Shift::None, "the config does not give it that"),
            (hidden, "auth/hidden-tool", Shift::None, "only other callers see that in their lists"),
            (hidden_from_all, "auth/hidden-tool", Shift::Down, "the server lists that to nobody"),
        ] {
            for group in groups(calls, false) {
                let (call, mut witness) = self.witness(at, &group);
                witness.listed = (rule == "auth/hidden-tool").then_some(false);
                suspicions.push(Suspicion {
                    rule,
                    shift,
                    subject: name.to_owned(),
                    tool: group.tool(),
                    message: format!(
                        "Persona `{name}` can run {}, although {although}.",
                        group.names()
                    ),
                    effect: format!("`{}` ran for persona `{name}`", call.name),
                    scenario: self.scenario(at, call, vec![witness]),
                });
            }
        }
        suspicions
    }

    /// Only where the tool runs for somebody else: a refusal of everyone may have any cause.
    fn listed_in_vain(&self, at: usize) -> Vec<Suspicion> {
        let row = &self.matrix.rows[at];
        let mut refused = self.matrix.tools_where(at, Verdict::Refused);
        refused.retain(|call| {
            let runs_for = |other: &Row| {
                other.role == Role::Valid
                    && other.observations.get(&call.name).is_some_and(|it| it.ran())
            };
            let is_plain = row.observations[&call.name].answer == Answer::Denial;
            row.lists(&call.name) == Some(true)
                && (is_plain || self.matrix.rows.iter().any(runs_for))
        });
        // A token of our own making may lack a right that real ones have.
        let is_users = matches!(row.caller.credentials[..], [Credential::Persona { .. }]);
        let name = name_of(&row.caller);
        let suspicion = |group: &Group| {
            let call = group.calls[0];
            let witness =
                Visit { listed: Some(true), ..visit(&row.caller, Some(call), Reception::Refuses) };
            Suspicion {
                rule: "auth/listed-not-callable",
                shift: Shift::None,
                subject: name.to_owned(),
                tool: group.tool(),
                message: format!(
                    "Persona `{name}` is shown {}, and refused when it calls.",
                    group.names()
                ),
                effect: format!("`{}` was listed to persona `{name}`, and refused", call.name),
                scenario: self.scenario(at, call, vec![witness]),
            }
        };
        groups(refused, false).iter().filter(|_| is_users).map(suspicion).collect()
    }
}

fn outlived(outlived_access: &OutlivedAccess) -> Suspicion {
    let plain =
        |caller: &Caller| Caller { credentials: caller.credentials.clone(), ..Caller::default() };
    let (outsider, insider) = (plain(&outlived_access.outsider), plain(&outlived_access.insider));
    let who = match &outsider.credentials[..] {
        [] => "a caller with no credential".to_owned(),
        _ if is_stranger(&outsider) => format!("a caller with {outsider}"),
        _ => outsider.to_string(),
    };
    let (subject, way) = if outlived_access.outsider.borrows_session {
        ("session", "with the id of its session")
    } else {
        ("connection", "on a new connection")
    };
    let tool =
        outlived_access.scenario.visits.iter().find_map(|visit| Some(&visit.call.as_ref()?.name));
    let tool = tool.cloned().unwrap_or_default();
    Suspicion {
        rule: "auth/outlives-caller",
        shift: Shift::None,
        subject: subject.to_owned(),
        tool: None,
        message: format!("After a call with {insider}, {who} gets in {way} and runs `{tool}`."),
        effect: format!("`{tool}` was refused, and then ran for the same caller"),
        scenario: outlived_access.scenario.clone(),
    }
}
