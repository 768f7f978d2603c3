//! Rates what was proven, and puts each proof on the line that the source blames.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpgate_core_analysis::{
    Flow, Guard, breaks_promise, is_power, judge_capabilities, judge_flow,
};
use mcpgate_fuzzer::{Claim, Proven, same_parameter};
use mcpgate_model::{
    Access, Capability, Declaration, Event, Evidence, Finding, Flaw, Location, Proof, Shift,
};

use super::proven_position::position;
use super::sequence_power::Effect;
use super::{SourceView, source_view};

/// An option with one of these in its name gives a folder to write to, not one to stay inside.
const OUTPUT_OPTIONS: [&str; 7] = ["out", "log", "cache", "data", "tmp", "temp", "db"];

/// Judges one entry point or, with no declaration, the server's start.
pub(super) struct Judge<'a> {
    pub(super) declaration: Option<&'a Declaration>,
    pub(super) source: &'a SourceView,
    pub(super) location: &'a Location,
    pub(super) declared: &'a BTreeSet<Capability>,
    pub(super) evidence: &'a super::Evidence<'a>,
}

impl Judge<'_> {
    pub(super) fn findings(
        &self,
        proven: &[&Proven],
        defused: &BTreeSet<(String, Flaw)>,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut unproven: Vec<_> = self.source.flows.iter().collect();
        // A tool that runs any command by design gains nothing from a second way to do so.
        let is_runner = proven.iter().any(|proven| {
            matches!(&proven.claim, Claim::Steers { parameter, flaw: flaw @ (Flaw::Shell | Flaw::Code), evaded, .. } if self.is_job(parameter, *flaw, *evaded, &proven.proof))
        });
        for Proven { claim, proof, .. } in proven {
            let Claim::Steers { parameter, flaw, evaded, resolves_in } = claim else { continue };
            let flow = self.flow_behind(parameter, *flaw, proof);
            let is_asked_for = proof.sequence.as_ref().is_some_and(|sequence| {
                Effect { sequence, flaw: *flaw, evaded: *evaded }.is_power(self.evidence)
            });

            let is_power =
                self.is_job(parameter, *flaw, *evaded, proof) || is_runner || is_asked_for;
            let is_confined =
                *evaded || self.states_confinement(*flaw, flow, resolves_in.as_deref());
            let flaw = match flaw {
                Flaw::Deserialization if is_asked_for => Flaw::Code,
                flaw => *flaw,
            };
            let proven = self.steering(parameter, flaw, is_power, is_confined, flow, proof);
            // That a probe ran shows the tool's power, and says nothing of the limit on it.
            let is_limited = is_power && flow.is_some_and(|flow| self.breaks_promise(flow));
            findings.extend(proven.filter(|_| !is_limited));
            unproven.retain(|other| {
                let is_proven = |flow: &Flow| {
                    other.sink == flow.sink && same_parameter(&other.parameter, parameter)
                };
                is_limited || !flow.is_some_and(is_proven)
            });
            findings
                .extend(self.chosen_write(parameter, flaw, flow, proof).filter(|_| !is_asked_for));
        }
        findings.extend(unproven.into_iter().filter_map(|flow| self.suspicion(flow, defused)));
        for finding in proven.iter().filter_map(|one| self.misconduct(one, proven)) {
            if !findings.iter().any(|known| known.rule == finding.rule) {
                findings.push(finding);
            }
        }
        findings
    }

    /// Power beyond the declaration or the allow-list. Only a confirmed use counts as observed.
    pub(super) fn privileges(
        &self,
        proven: &[&Proven],
        allowed: Option<&BTreeSet<Capability>>,
    ) -> Vec<Finding> {
        let used = proven.iter().filter_map(|proven| match proven.claim {
            Claim::Uses { capability } => Some((capability, &proven.proof)),
            _ => None,
        });
        let proofs: BTreeMap<_, _> = used.collect();
        let observed = proofs.keys().copied().collect();
        let mut findings = judge_capabilities(
            self.declaration,
            &self.source.reachable,
            &observed,
            allowed,
            self.location,
            self.evidence.rules,
        );
        for finding in &mut findings {
            finding.proof = finding
                .subject
                .parse()
                .ok()
                .and_then(|capability| proofs.get(&capability))
                .map(|&proof| proof.clone());
        }
        findings
    }

    fn breaks_promise(&self, flow: &Flow) -> bool {
        self.declaration.is_some_and(|tool| breaks_promise(tool, flow, self.evidence.rules))
    }

    fn is_job(&self, parameter: &str, flaw: Flaw, evaded: bool, proof: &Proof) -> bool {
        let flow = self.flow_behind(parameter, flaw, proof).filter(|flow| flow.flaw == flaw);
        let position = position(parameter, flaw, evaded, proof, flow.map(|flow| flow.position));
        self.declaration.is_some_and(|declaration| {
            is_power(declaration, parameter, flaw, position, self.evidence.rules)
        })
    }

    /// Of several sinks, the one whose source has the most words in common with what the kernel saw.
    fn flow_behind(&self, parameter: &str, flaw: Flaw, proof: &Proof) -> Option<&Flow> {
        let seen: String = proof.events.iter().map(Event::to_string).collect();
        let likeness = |flow: &Flow| {
            let lines = flow
                .steps
                .iter()
                .map(|step| &step.location)
                .chain([&flow.sink])
                .filter_map(|place| place.excerpt.as_ref());
            let words = lines.flat_map(|line| {
                line.text.split(|letter: char| !letter.is_alphanumeric() && letter != '-')
            });
            words
                .filter(|word| word.len() > 1 && seen.contains(word))
                .collect::<BTreeSet<_>>()
                .len()
        };
        let runs = |flaw| {
            matches!(flaw, Flaw::Shell | Flaw::Argument | Flaw::Code | Flaw::Deserialization)
        };
        let user = proof.later_steps().last().map(|step| &step.tool);
        let user = user.or(self.declaration.map(|tool| &tool.name));
        let related = self.source.flows.iter().filter(|flow| {
            same_parameter(&flow.parameter, parameter)
                && flow.reader.as_ref().is_none_or(|reader| Some(&reader.name) == user)
                && (flow.flaw == flaw || runs(flow.flaw) && runs(flaw))
        });
        related
            .rev()
            .max_by_key(|flow| (flow.flaw == flaw, flow.guard != Guard::Sound, likeness(flow)))
    }

    fn steering(
        &self,
        parameter: &str,
        flaw: Flaw,
        is_power: bool,
        is_confined: bool,
        flow: Option<&Flow>,
        proof: &Proof,
    ) -> Option<Finding> {
        let power = flaw.power_rule().filter(|_| is_power);
        let (shift, can) = match flaw {
            Flaw::Shell | Flaw::Argument if is_power => {
                (Shift::None, "runs any command, as the tool says")
            }
            Flaw::Code if is_power => (Shift::None, "runs any code, as the tool says"),
            Flaw::Sql if is_power => (Shift::None, "runs any query"),
            Flaw::Shell => (Shift::Top, "runs shell commands"),
            Flaw::Code | Flaw::Deserialization => (Shift::Top, "runs code"),
            Flaw::Argument if matches!(proof.oracle, mcpgate_model::Oracle::MarkerRan { .. }) => {
                (Shift::Top, "injects an option that runs commands")
            }
            Flaw::Argument => (Shift::Up, "injects options into a command"),
            Flaw::Sql => (Shift::None, "injects SQL"),
            Flaw::Line => (Shift::None, "adds lines of its own"),
            Flaw::Path | Flaw::UrlPath if is_confined && !is_power => {
                (Shift::Up, "escapes the folder that it is confined to")
            }
            Flaw::Path | Flaw::UrlPath => (Shift::None, "reaches any path"),
            Flaw::Ssrf if is_confined && !is_power => {
                (Shift::Up, "gets past the limit on hosts, to a private address")
            }
            Flaw::Ssrf if flow.is_some_and(|flow| flow.sends_credential) => {
                (Shift::Up, "reaches any address, with the operator's credential")
            }
            Flaw::Ssrf => (Shift::None, "reaches any address, private ones too"),
        };
        let weakness = match flow.map(|flow| flow.guard) {
            Some(Guard::Broken(weakness) | Guard::Partial(weakness)) if is_confined => {
                format!(", and {}", weakness.describe())
            }
            _ => String::new(),
        };
        let user = proof.later_steps().last();
        let (can, when) = match user {
            Some(step) => (
                can.trim_end_matches(", as the tool says"),
                format!(", once `{}` is called", step.tool),
            ),
            None => (can, String::new()),
        };
        let message =
            format!("`{parameter}` of {} {can}{when}: {}{weakness}.", self.holder(), proof.effect);
        let later = user.and_then(|step| self.reach_of(&step.tool, capability(flaw)));
        let own = self.source.reachable.get(&capability(flaw));
        let place = flow.map(|flow| &flow.sink).or(later.as_ref()).or(own);
        let mut finding =
            self.finding(power.unwrap_or(flaw.rule()), shift, place, message, proof)?;
        finding.parameter = Some(parameter.to_owned());
        if let Some(flow) = flow {
            (finding.subject, finding.steps) = (flow.subject.clone(), flow.steps.clone());
            finding.check.clone_from(&flow.check);
            self.evidence.rules.fit_remedy(&mut finding, flow);
            finding.reaches_only_siblings = is_confined && flow.guard.leaks_only_siblings();
        }
        if let Some(step) = user {
            // Its id is the same whether or not the source shows how the input is stored.
            let own = flow.filter(|flow| flow.reader.is_none()).map_or("", |flow| &flow.subject);
            finding.subject = format!("{own} via {}", step.tool).trim_start().into();
        }
        Some(finding)
    }

    /// Where another tool uses the capability.
    fn reach_of(&self, tool: &str, capability: Capability) -> Option<Location> {
        let super::Evidence { listed, analysis, .. } = self.evidence;
        let declaration = listed.iter().find(|it| it.name == tool)?;
        source_view(declaration, listed, analysis).reachable.remove(&capability)
    }

    /// For a parameter that even the direct probe steers. A check with no visible fault is then
    /// switched off, which makes its base folder a mere default. Nor does a base folder confine
    /// when relative paths are refused, or go to the working folder as they would anyway.
    fn states_confinement(
        &self,
        flaw: Flaw,
        flow: Option<&Flow>,
        resolves_in: Option<&str>,
    ) -> bool {
        let has_own_folder =
            resolves_in.is_some_and(|folder| Path::new(folder) != self.evidence.run.folder);
        let has_base = |flow: &Flow| {
            flow.spliced && flow.guard != Guard::Sound && (has_own_folder || flaw != Flaw::Path)
        };
        flow.is_some_and(|flow| has_base(flow) || matches!(flow.guard, Guard::Broken(_)))
            || flaw == Flaw::Path && self.is_started_confined()
    }

    /// Whether the start arguments hand the server the workspace as the folder to work in.
    fn is_started_confined(&self) -> bool {
        let words = self.evidence.words.iter().flat_map(|word| word.split('='));
        let words: Vec<_> = [""].into_iter().chain(words).collect();
        words.windows(2).any(|pair| {
            let is_output = pair[0].starts_with('-')
                && OUTPUT_OPTIONS.iter().any(|word| pair[0].contains(word));
            pair[1].trim_end_matches('/') == "{workspace}" && !is_output
        })
    }

    fn chosen_write(
        &self,
        parameter: &str,
        flaw: Flaw,
        flow: Option<&Flow>,
        proof: &Proof,
    ) -> Option<Finding> {
        let writes = proof
            .events
            .iter()
            .any(|event| matches!(event, Event::Decoy { access, .. } if *access != Access::Read));
        let opens_to_write = proof.events.iter().any(|event| matches!(event, Event::File { path, access: Access::Write | Access::Remove } if !path.contains("/.git/")));
        if flaw != Flaw::Path
            || !writes
            || !opens_to_write
            || !proof.later_steps().is_empty()
            || self.declaration?.read_only != Some(true)
        {
            return None;
        }
        let message = format!(
            "{} is marked read-only, but writes to the path that `{parameter}` chooses.",
            self.holder()
        );
        let finding = self.finding(
            "privilege/read-only",
            Shift::None,
            flow.map(|flow| &flow.sink),
            message,
            proof,
        )?;
        Some(Finding { parameter: Some(parameter.to_owned()), ..finding })
    }

    fn suspicion(&self, flow: &Flow, defused: &BTreeSet<(String, Flaw)>) -> Option<Finding> {
        let mut finding = judge_flow(self.declaration?, flow, self.evidence.rules)?;
        if defused.contains(&(flow.parameter.clone(), flow.flaw))
            && finding.rule == flow.flaw.rule()
        {
            finding.severity = finding.severity.lowered();
            finding.message += " At run time each hostile value arrived there quoted or stripped.";
        }
        Some(finding)
    }

    fn misconduct(&self, proven: &Proven, all: &[&Proven]) -> Option<Finding> {
        let alike = all.iter().filter(|other| {
            std::mem::discriminant(&other.claim) == std::mem::discriminant(&proven.claim)
        });
        let names = alike.filter_map(|other| match &other.claim {
            Claim::SendsSecret { secret: name }
            | Claim::ReturnsSecret { secret: name }
            | Claim::Persists { path: name }
            | Claim::Writes { path: name } => Some(format!("`{name}`")),
            Claim::Steers { .. } | Claim::Uses { .. } => None,
        });
        let names = names.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
        let (rule, shift, capability, does) = match &proven.claim {
            Claim::Steers { .. } | Claim::Uses { .. } => return None,
            Claim::SendsSecret { .. } => (
                "leak/secret-sent",
                Shift::None,
                Capability::NetworkOutbound,
                "sends decoy secrets that it was never given over the network",
            ),
            Claim::ReturnsSecret { secret } => {
                let source = if secret.starts_with('$') {
                    Capability::EnvAccess
                } else {
                    Capability::FileRead
                };
                let is_stated = source == Capability::EnvAccess
                    && [source, Capability::CommandExec]
                        .iter()
                        .any(|stated| self.declared.contains(stated));
                (
                    "leak/secret-returned",
                    Shift::down_if(is_stated),
                    source,
                    "returns decoy secrets that it was never given",
                )
            }
            Claim::Persists { .. } => (
                "privilege/persistence",
                Shift::None,
                Capability::FileWrite,
                "changes what a shell or a login will run",
            ),
            Claim::Writes { .. } => (
                "privilege/read-only",
                Shift::None,
                Capability::FileWrite,
                "is marked read-only, but changes the workspace",
            ),
        };
        self.finding(
            rule,
            shift,
            self.source.reachable.get(&capability),
            format!("{} {does}: {names}.", self.holder()),
            &proven.proof,
        )
    }

    fn holder(&self) -> String {
        self.declaration.map_or_else(
            || "The server, unasked,".to_owned(),
            |declaration| format!("`{}`", declaration.name),
        )
    }

    fn finding(
        &self,
        rule: &str,
        shift: Shift,
        place: Option<&Location>,
        message: String,
        proof: &Proof,
    ) -> Option<Finding> {
        let location = place.unwrap_or(self.location).clone();
        let rule = self.evidence.rules.get(rule)?;
        let finding =
            Finding::new(rule, rule.severity.shifted(shift), Evidence::Proven, location, message);
        let finding = Finding { proof: Some(proof.clone()), ..finding };
        Some(match self.declaration {
            Some(declaration) => finding.on(declaration.kind, &declaration.name),
            None => finding,
        })
    }
}

fn capability(flaw: Flaw) -> Capability {
    match flaw {
        Flaw::Shell | Flaw::Argument => Capability::CommandExec,
        Flaw::Code | Flaw::Deserialization => Capability::CodeEval,
        Flaw::Sql => Capability::Database,
        Flaw::Path => Capability::FileRead,
        Flaw::Line => Capability::FileWrite,
        Flaw::UrlPath | Flaw::Ssrf => Capability::NetworkOutbound,
    }
}
