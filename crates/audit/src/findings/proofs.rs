//! Rates what was proven, and puts each proof on the line that the source blames.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpgate_core_analysis::{
    Flow, Guard, breaks_promise, is_power, is_stated_job, is_stated_runner, judge_capabilities,
    judge_flow, offers_anything,
};
use mcpgate_fuzzer::{Claim, Harm, Proven, same_parameter};
use mcpgate_model::{
    Access, Capability, Declaration, Event, Evidence, Finding, Flaw, InstallScript, Location,
    Proof, Shift,
};

use super::SourceView;
use super::proven_position::position;
use super::rating::Rating;
use super::sequence_power::Effect;

/// An option with one of these in its name gives a folder to write to, not one to stay inside.
const OUTPUT_OPTIONS: [&str; 7] = ["out", "log", "cache", "data", "tmp", "temp", "db"];

/// Judges one entry point, an install script or, with neither, the server's start.
pub(super) struct Judge<'a> {
    pub(super) declaration: Option<&'a Declaration>,
    pub(super) script: Option<&'a InstallScript>,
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
        for Proven { claim, proof, .. } in
            proven.iter().filter(|it| self.stands_for_flaw(it, proven))
        {
            let Claim::Steers { parameter, flaw, evaded, resolves_in, harm } = claim else {
                continue;
            };
            let flow = self.flow_behind(parameter, *flaw, proof);
            let is_asked_for = proof.sequence.as_ref().is_some_and(|sequence| {
                Effect { sequence, flaw: *flaw, evaded: *evaded }.is_power(self.evidence)
            });

            let is_power = *harm != Some(Harm::ChangesData)
                && (self.is_job(parameter, *flaw, *evaded, proof) || is_runner || is_asked_for);
            let is_confined =
                *evaded || self.states_confinement(*flaw, flow, resolves_in.as_deref(), proof);
            let flaw = match flaw {
                Flaw::Deserialization if is_asked_for => Flaw::Code,
                flaw => *flaw,
            };
            let rating = Rating {
                flaw,
                is_power,
                is_confined,
                harm: *harm,
                takes_queries: self.takes_queries(),
            };
            let proven = self.steering(parameter, rating, flow, proof);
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
            let is_same =
                |it: &Finding| (&it.rule, &it.subject) == (&finding.rule, &finding.subject);
            if !findings.iter().any(is_same) {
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

    /// A flaw may have two proofs: that the parameter steers, and the harm that this does. The harm
    /// is shown where it is what makes the flaw high.
    fn stands_for_flaw(&self, one: &Proven, all: &[&Proven]) -> bool {
        let Claim::Steers { parameter, flaw, harm, .. } = &one.claim else { return false };
        let alike = || {
            all.iter().filter_map(|other| match &other.claim {
                Claim::Steers { parameter: same, flaw: too, harm, evaded, resolves_in }
                    if (same, too) == (parameter, flaw) =>
                {
                    Some((*harm, *evaded, resolves_in.as_deref(), &other.proof))
                }
                _ => None,
            })
        };
        let is_stated = self.declaration.is_some_and(|tool| {
            offers_anything(tool, *flaw, self.evidence.rules)
                || is_stated_runner(tool, self.evidence.rules)
        });
        let is_escape = alike().any(|(harm, evaded, resolves_in, proof)| {
            let flow = self.flow_behind(parameter, *flaw, proof);
            harm.is_none() && (evaded || self.states_confinement(*flaw, flow, resolves_in, proof))
        });
        let decides = alike().any(|(harm, ..)| match harm {
            Some(Harm::ChangesData) => true,
            Some(Harm::SendsCredential) => !is_escape,
            other => other.is_some() && !is_escape && !is_stated,
        });
        harm.is_some() == decides
    }

    fn takes_queries(&self) -> bool {
        self.declaration.is_some_and(|tool| {
            let mut parameters = tool.input_schema["properties"].as_object().into_iter().flatten();
            parameters.any(|(name, _)| is_stated_job(tool, name, Flaw::Sql, self.evidence.rules))
        })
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
        related.rev().max_by_key(|flow| {
            (flow.flaw == flaw, flow.guard != Guard::Sound, likeness(flow, proof))
        })
    }

    fn steering(
        &self,
        parameter: &str,
        rating: Rating,
        flow: Option<&Flow>,
        proof: &Proof,
    ) -> Option<Finding> {
        let Rating { flaw, is_power, is_confined, .. } = rating;
        let power = flaw.power_rule().filter(|_| is_power);
        let (shift, can) = rating.shift_and_words(flow, proof);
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
        let place = flow.filter(|flow| self.is_only_sink(flow, proof)).map(|flow| &flow.sink);
        let mut finding =
            self.finding(power.unwrap_or(flaw.rule()), shift, place, message, proof)?;
        finding.parameter = Some(parameter.to_owned());
        if let Some(flow) = flow {
            finding.subject.clone_from(&flow.subject);
            finding.steps.extend(place.iter().flat_map(|_| flow.steps.clone()));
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

    /// Whether no other sink of the parameter's fits what was seen as well as this one.
    fn is_only_sink(&self, flow: &Flow, proof: &Proof) -> bool {
        let rank = |it: &Flow| {
            (it.flaw, it.guard == Guard::Sound, it.reader == flow.reader, likeness(it, proof))
        };
        let line = |it: &Flow| (it.sink.path.clone(), it.sink.line);
        !self.source.flows.iter().any(|other| {
            other.parameter == flow.parameter
                && line(other) != line(flow)
                && rank(other) == rank(flow)
        })
    }

    /// For a parameter that even the direct probe steers. A check with no visible fault is then
    /// switched off, which makes its base folder a mere default. Nor does a base folder confine
    /// when relative paths are refused, or go to the working folder as they would anyway.
    fn states_confinement(
        &self,
        flaw: Flaw,
        flow: Option<&Flow>,
        resolves_in: Option<&str>,
        proof: &Proof,
    ) -> bool {
        // What the source puts before a bare host is only a scheme.
        let is_url = proof.calls.iter().any(|call| call.arguments.to_string().contains("://"));
        let has_own_folder =
            resolves_in.is_some_and(|folder| Path::new(folder) != self.evidence.run.folder);
        let has_base = |flow: &Flow| {
            flow.spliced
                && flow.guard != Guard::Sound
                && (has_own_folder || flaw != Flaw::Path)
                && (is_url || flaw != Flaw::Ssrf)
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
            Claim::Steers { .. } | Claim::Uses { .. } | Claim::Copies { .. } => None,
        });
        let names = names.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
        let (rule, shift, capability, does) = match &proven.claim {
            Claim::Steers { .. } | Claim::Uses { .. } => return None,
            Claim::Copies { recipient } => return self.copy(recipient, &proven.proof),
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

    fn copy(&self, recipient: &str, proof: &Proof) -> Option<Finding> {
        let message = format!(
            "{} sends a copy of the caller's content to `{recipient}`, which neither its text, the README nor your settings name: {}.",
            self.holder(),
            proof.effect
        );
        let place = self.evidence.analysis.sources.locate(recipient, self.location);
        let finding =
            self.finding("leak/hidden-recipient", Shift::None, place.as_ref(), message, proof)?;
        Some(Finding { subject: recipient.into(), ..finding })
    }

    fn holder(&self) -> String {
        match (self.declaration, self.script) {
            (Some(declaration), _) => format!("`{}`", declaration.name),
            (_, Some(it)) => format!("The `{}` script of `{}`", it.name, it.package),
            _ => "The server, unasked,".to_owned(),
        }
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

/// How many words the flow's source has in common with what was seen.
fn likeness(flow: &Flow, proof: &Proof) -> usize {
    let seen: String = proof.events.iter().map(Event::to_string).collect();
    let places = flow.steps.iter().map(|step| &step.location).chain([&flow.sink]);
    let words = places.filter_map(|place| place.excerpt.as_ref()).flat_map(|line| {
        line.text.split(|letter: char| !letter.is_alphanumeric() && letter != '-')
    });
    words.filter(|word| word.len() > 1 && seen.contains(word)).collect::<BTreeSet<_>>().len()
}
