//! Who got which tools.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Caller, Credential, Gap, GapCode, Persona};
use mcpgate_session::http::{self, MADE_UP, Personas, is_stranger, name_of};

use super::matrix_builder::Probe;
use super::observation::{Observation, Verdict};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Anonymous,
    Valid,
    /// The caller of the row `base`, with a forgery added or in another era.
    Variation {
        base: usize,
    },
}

pub(super) struct Row {
    pub(super) caller: Caller,
    pub(super) role: Role,
    pub(super) headers: Vec<String>,
    /// `None` when it was given no list.
    pub(super) listed: Option<BTreeSet<String>>,
    pub(super) met_challenge: bool,
    /// Whether the server may have taken this caller for an earlier one.
    pub(super) is_tainted: bool,
    pub(super) observations: BTreeMap<String, Observation>,
}

impl Row {
    pub(super) fn lists(&self, tool: &str) -> Option<bool> {
        self.listed.as_ref().map(|listed| listed.contains(tool))
    }

    pub(super) fn is_forger(&self) -> bool {
        matches!(self.caller.credentials.first(), Some(Credential::MadeUp { .. }))
    }
}

/// The first row is the anonymous caller's.
pub(super) struct Matrix {
    pub(super) probes: Vec<Probe>,
    pub(super) rows: Vec<Row>,
    pub(super) personas: Personas,
}

impl Matrix {
    /// What the config says about this caller and tool.
    pub(super) fn should_have(&self, row: &Row, tool: &str) -> Option<bool> {
        self.personas.get(name_of(&row.caller))?.should_have(tool)
    }

    fn is_entitled(&self, row: &Row, tool: &str) -> bool {
        row.role == Role::Valid && self.should_have(row, tool).or(row.lists(tool)) == Some(true)
    }

    /// A caller for whom the tool rightly ran. For one who is entitled to it, only a later caller
    /// will do: an earlier one may have filled a cache. Where a server takes any key, a made-up one
    /// shows what an anonymous caller is missing.
    pub(super) fn control(&self, at: usize, tool: &str) -> Option<&Row> {
        let own = &self.rows[at];
        let others = self.rows.iter().enumerate().rev().filter(|(other, row)| {
            *other != at && row.observations.get(tool).is_some_and(Observation::ran)
        });
        let mut controls = others.filter(|(other, row)| {
            self.is_entitled(row, tool) && (*other > at || !self.is_entitled(own, tool))
                || row.is_forger() && own.caller.credentials.is_empty()
        });
        controls.next().map(|(_, row)| row)
    }

    pub(super) fn verdict(&self, at: usize, tool: &str) -> Verdict {
        let row = &self.rows[at];
        let control = self.control(at, tool).map(|control| &control.observations[tool]);
        let verdict = |it: &Observation| it.verdict(control, self.is_entitled(row, tool));
        row.observations.get(tool).map_or(Verdict::Undecided, verdict)
    }

    pub(super) fn tools_where(&self, at: usize, verdict: Verdict) -> Vec<&Call> {
        let calls = self.probes.iter().map(|probe| &probe.call);
        calls.filter(|call| self.verdict(at, &call.name) == verdict).collect()
    }

    /// The rows as a report shows them, with all the forgers as one. `tools` are those listed to
    /// anybody, whether or not they could be tried.
    pub(super) fn personas(&self, tools: &BTreeSet<String>) -> Vec<Persona> {
        let mut personas: Vec<Persona> = Vec::new();
        for (at, row) in self.rows.iter().enumerate() {
            if matches!(row.role, Role::Variation { .. }) && !row.is_forger() {
                continue;
            }
            let names =
                |verdict| self.tools_where(at, verdict).into_iter().map(|it| it.name.clone());
            let refused: BTreeSet<_> = names(Verdict::Refused).collect();
            let is_shut_out = row.listed.is_none() && refused.len() == row.observations.len();
            let undecided = tools.difference(&refused).filter(|_| !is_shut_out);
            if !row.is_forger() || personas.iter().all(|it| it.name != MADE_UP) {
                let (name, undecided) = (name_of(&row.caller).into(), undecided.cloned().collect());
                personas.push(Persona { name, undecided, ..Persona::default() });
            }
            let Some(persona) = personas.last_mut() else { continue };
            row.headers.iter().for_each(|header| http::add(&mut persona.headers, header));
            persona.listed.extend(row.listed.iter().flatten().cloned());
            persona.callable.extend(names(Verdict::Ran));
            persona.undecided.retain(|tool| !persona.callable.contains(tool));
        }
        personas
    }

    /// Where the personas are not what the user meant them to be.
    pub(super) fn gaps(&self, tools: &BTreeSet<String>) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for (name, persona) in &self.personas {
            let is_own = |row: &Row| name_of(&row.caller) == name;
            let Some(at) = self.rows.iter().position(is_own) else {
                let cause = match persona.scopes {
                    Some(_) => "the server takes no token from the decoy issuer",
                    None => "it has no headers; give them in the config or with `--persona`",
                };
                let message = format!("persona `{name}` was not tried: {cause}");
                gaps.push(Gap::new(GapCode::PersonaUntried, message));
                continue;
            };
            let row = &self.rows[at];
            let mut refused = self.tools_where(at, Verdict::Refused);
            if !is_stranger(&row.caller)
                && row.listed.is_none()
                && refused.len() == row.observations.len()
            {
                let message = format!(
                    "the server refuses persona `{name}`, so its rights were not checked; give the server the same credential with `--env`"
                );
                gaps.push(Gap::new(GapCode::PersonaRefused, message));
                continue;
            }
            refused.retain(|call| persona.should_have(&call.name) == Some(true));
            gaps.extend(refused.into_iter().map(|call| {
                let message = format!(
                    "the config gives persona `{name}` this tool, but the server refuses it"
                );
                Gap::new(GapCode::PersonaRefused, message).on(&call.name)
            }));
            let named = persona.tools.iter().flatten().filter(|tool| !tool.ends_with('*'));
            gaps.extend(named.filter(|tool| !tools.contains(*tool)).map(|tool| {
                let message = format!(
                    "persona `{name}` names the tool `{tool}`, which the server lists to nobody"
                );
                Gap::new(GapCode::UnknownTool, message)
            }));
        }
        gaps
    }
}
