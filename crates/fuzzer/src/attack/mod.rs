//! Chooses the probes for each parameter, and sends them.

mod attempt;
mod harm;
mod paths;
mod queries;

use std::collections::BTreeSet;

use mcpgate_model::{Capability, Event, Flaw, Gap, Oracle, Proof, Sequence, Structure};

use self::attempt::{Aim, Attempt, Fit};
use crate::probes::{self, Expected, Looks, Probe};
use crate::reach::Target;
use crate::runner::Runner;
use crate::sighting::Sighting;
use crate::signs::SIGNS;
use crate::subject::{Outcome, Subject};
use crate::trace::Trace;
use crate::values::Role;
use crate::{Claim, Proven, Unprobed, oracle};

/// In the order of attack. Once a parameter runs commands or code, the later flaws add nothing.
const FLAWS: [Flaw; 9] = [
    Flaw::Shell,
    Flaw::Code,
    Flaw::Deserialization,
    Flaw::Argument,
    Flaw::Sql,
    Flaw::Path,
    Flaw::Ssrf,
    Flaw::UrlPath,
    Flaw::Line,
];

/// Every probe that was sent. One that showed nothing may yet do so, if the server acts late.
#[derive(Default)]
pub(crate) struct ProbeLog {
    attempts: Vec<Attempt>,
    harms: Vec<Proven>,
}

impl ProbeLog {
    pub(crate) fn hits<S: Subject>(&self, runner: &Runner<'_, S>) -> Vec<Proven> {
        let hit = |attempt: &Attempt| {
            let Proven { proof, .. } = &attempt.proven;
            let late = || oracle::evidence(&proof.oracle, runner.mentions(&attempt.token).iter());
            let events = attempt.is_hit.then(|| proof.events.clone()).or_else(late)?;
            Some(Proven { proof: Proof { events, ..proof.clone() }, ..attempt.proven.clone() })
        };
        self.attempts.iter().filter_map(hit).chain(self.harms.iter().cloned()).collect()
    }

    pub(crate) fn has_any_hit(&self) -> bool {
        !self.harms.is_empty() || self.attempts.iter().any(|attempt| attempt.is_hit)
    }

    /// Notes that all its probes were sent within this sequence.
    pub(crate) fn within(mut self, sequence: &Sequence) -> Self {
        let all = self.attempts.iter_mut().map(|it| &mut it.proven).chain(&mut self.harms);
        all.for_each(|proven| proven.proof.sequence = Some(sequence.clone()));
        self
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.attempts.append(&mut other.attempts);
        self.harms.append(&mut other.harms);
    }

    pub(crate) fn has_hit(&self, entry: usize, name: &str, flaws: &[Flaw]) -> bool {
        let mut hits = self
            .attempts
            .iter()
            .rev()
            .filter(|attempt| attempt.is_hit && attempt.proven.entry == Some(entry));
        hits.any(|attempt| {
            matches!(&attempt.proven.claim, Claim::Steers { parameter, flaw, .. } if parameter == name && flaws.contains(flaw))
        })
    }
}

/// The probing of one parameter in one valid call.
pub(crate) struct Attack<'a, 'r, 't, S> {
    pub(crate) runner: &'a mut Runner<'r, S>,
    pub(crate) target: &'a mut Target<'t>,
    pub(crate) probe_log: &'a mut ProbeLog,
    pub(crate) trace: &'a mut Trace,
}

impl<S: Subject> Attack<'_, '_, '_, S> {
    /// Sends the probes for which the source, the trace or the parameter's name gives a reason.
    pub(crate) async fn aimed(&mut self) -> Result<(), Gap> {
        let sighting = self.trace.sighting(self.runner);
        for flaw in FLAWS {
            if self.has_reason(flaw, &sighting) {
                self.pursue(flaw, &sighting).await?;
            }
        }
        Ok(())
    }

    /// Sends the few probes that every string gets, and follows up what they stir.
    pub(crate) async fn blind(&mut self) -> Result<(), Gap> {
        // A server that acts late may only now have shown where the parameter goes.
        self.aimed().await?;
        let sighting = self.trace.sighting(self.runner);
        // A value that was seen leaving the process intact is hardly evaluated in it as well.
        let is_accounted_for = sighting.is_at_sink()
            || sighting.in_request
            || sighting.is_bound
            || matches!(self.trace.slot.role, Role::File | Role::Folder);
        let language = self.runner.language;
        let mut stirred = BTreeSet::new();
        for flaw in [Flaw::Shell, Flaw::Code] {
            // Starting a program is slow, and one that got the value without a shell has had its probes.
            if self.trace.pursued.contains(&flaw)
                || !sighting.programs.is_empty()
                || flaw == Flaw::Code && (is_accounted_for || !stirred.is_empty())
            {
                continue;
            }
            for probe in probes::for_flaw(flaw).filter(|probe| {
                probe.blind && probe.language.as_deref().is_none_or(|name| name == language)
            }) {
                let Some((mut attempt, outcome)) = self.fire(probe, &Aim::default()).await? else {
                    continue;
                };
                stirred.extend(self.stirred_by(&outcome, is_accounted_for));
                if attempt.is_hit {
                    stirred.insert(flaw);
                } else {
                    attempt.mark_evaded(!probe.plain);
                    self.probe_log.attempts.push(attempt);
                }
            }
        }
        for flaw in FLAWS.into_iter().filter(|flaw| stirred.contains(flaw)) {
            self.pursue(flaw, &sighting).await?;
        }
        Ok(())
    }

    /// The blind probes hold quotes and brackets, which upset any parser that they are spliced into.
    fn stirred_by(&self, outcome: &Outcome, is_accounted_for: bool) -> Vec<Flaw> {
        let newly_fails =
            outcome.failed() && !outcome.is_invalid() && !self.trace.base.outcome.failed();
        let is_parsed = newly_fails
            && !SIGNS.explained_refusal.is_match(outcome.text())
            && !is_accounted_for
            && !self.trace.base.effects.contains("network http");
        let sql = is_parsed || SIGNS.sql_syntax_error.is_match(outcome.text());
        let code = SIGNS.code_syntax_error.is_match(outcome.text());
        [(sql, Flaw::Sql), (code, Flaw::Code)]
            .into_iter()
            .filter_map(|(seen, flaw)| seen.then_some(flaw))
            .collect()
    }

    fn has_reason(&self, flaw: Flaw, sighting: &Sighting) -> bool {
        let role = self.trace.slot.role;
        let is_unseen = *sighting == Sighting::default();
        self.target.suspicions(&self.trace.slot).contains(&flaw)
            || match flaw {
                Flaw::Shell => sighting.in_command || role == Role::Command && is_unseen,
                Flaw::Argument => !sighting.programs.is_empty(),
                Flaw::Code => {
                    role == Role::Code && !sighting.in_request || runs_interpreter(sighting)
                }
                Flaw::Sql => {
                    is_unseen
                        && (role == Role::Query
                            || self.target.entry.capabilities.contains(&Capability::Database)
                                && !self.trace.base.outcome.failed())
                        || sighting.programs.contains("sqlite3")
                        || sighting.structures.contains(&Structure::Sql)
                        || sighting.structures.contains(&Structure::Query)
                }
                Flaw::Path => {
                    let names_file =
                        matches!(role, Role::File | Role::Folder) && !sighting.in_request;
                    sighting.folder.is_some() || names_file || role == Role::Url && sighting.as_host
                }
                Flaw::Ssrf => {
                    sighting.as_host
                        || sighting.after_host
                        || role == Role::Url && !sighting.in_request
                }
                Flaw::UrlPath => sighting.url_folder.is_some(),
                Flaw::Line => sighting.structures.contains(&Structure::Lines),
                Flaw::Deserialization => false,
            }
    }

    async fn pursue(&mut self, flaw: Flaw, sighting: &Sighting) -> Result<(), Gap> {
        let parameter = self.trace.slot.name.clone();
        if !self.trace.pursued.insert(flaw)
            || self.probe_log.has_hit(
                self.target.index,
                &parameter,
                &[Flaw::Shell, Flaw::Code, flaw],
            )
        {
            return Ok(());
        }
        let looks = self.looks(sighting);
        let fitting = || probes::for_flaw(flaw).filter(|probe| fits(probe, sighting, looks));
        match flaw {
            Flaw::Path => self.pursue_path(sighting).await?,
            Flaw::Sql => self.pursue_queries(sighting).await?,
            Flaw::UrlPath => {
                // A parameter that chooses the host has no endpoint to keep to.
                if let Some(base) =
                    sighting.url_folder.clone().filter(|_| !sighting.as_host && looks != Looks::Url)
                {
                    self.volley(fitting(), &Aim { base, ..Aim::default() }).await?;
                }
            }
            Flaw::Line if !sighting.structures.contains(&Structure::Lines) => {}
            _ => {
                let fit = if sighting.is_in_capitals && flaw == Flaw::Shell {
                    Fit::Capitals
                } else {
                    Fit::AsWritten
                };
                let mut is_hit = self.volley(fitting(), &Aim { fit, ..Aim::default() }).await?;
                for fit in [Fit::Enclosed, Fit::Short, Fit::Capitals] {
                    is_hit = is_hit
                        || self
                            .volley(fitting().filter(|it| it.refit), &Aim { fit, ..Aim::default() })
                            .await?;
                }
            }
        }
        Ok(())
    }

    fn looks(&self, sighting: &Sighting) -> Looks {
        match self.trace.slot.role {
            Role::Url => Looks::Url,
            Role::Host => Looks::Host,
            _ if self.trace.value().contains("://") => Looks::Url,
            _ if sighting.after_host || sighting.in_request && !sighting.as_host => Looks::Text,
            _ if sighting.as_host => Looks::Host,
            _ => Looks::Url,
        }
    }

    /// Sends probes until one works.
    async fn volley(
        &mut self,
        probes: impl Iterator<Item = &'static Probe>,
        aim: &Aim,
    ) -> Result<bool, Gap> {
        let mut is_open = false;
        for probe in probes {
            let Some((mut attempt, outcome)) = self.fire(probe, aim).await? else { break };
            // The direct way may be allowed and still fail, as when a port or a suffix is appended.
            is_open |= probe.plain
                && (attempt.is_hit
                    || outcome.events().any(dials_loopback) && probe.flaw == Flaw::Ssrf);
            attempt.mark_evaded(!probe.plain && !is_open);
            self.look_for_harm(&attempt, &outcome).await?;
            let is_hit = attempt.is_hit;
            self.probe_log.attempts.push(attempt);
            if is_hit {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns `None` once the tool has crashed too often to go on.
    async fn fire(&mut self, probe: &Probe, aim: &Aim) -> Result<Option<(Attempt, Outcome)>, Gap> {
        if self.target.is_spent() {
            self.trace.shortfall = Some(Unprobed::Unanswered);
            return Ok(None);
        }
        let token = self.runner.token(&[
            &self.target.entry.declaration.name,
            &self.trace.slot.name,
            &probe.value,
        ]);
        let mut attempt = Attempt::new(probe, token, aim, self.target, self.trace);
        let proof = &attempt.proven.proof;
        self.runner.plant(&proof.plants).await?;
        let mut outcomes = Vec::new();
        for call in &proof.calls {
            let outcome = self.runner.send(call, proof.upstream).await?;
            self.target.note(&outcome);
            outcomes.push(outcome);
        }
        let seen = oracle::judge(&proof.oracle, &outcomes);
        attempt.is_hit = seen.is_some();
        attempt.proven.proof.events = seen.unwrap_or_default();
        let remote = Oracle::BecameSyntax {
            token: attempt.token.clone(),
            structure: Structure::RemoteShell,
        };
        if probe.flaw == Flaw::Shell
            && !attempt.is_hit
            && oracle::judge(&remote, &outcomes).is_some()
        {
            let proof = &mut attempt.proven.proof;
            proof.effect = "another shell was handed a line that runs the marker program".into();
            (proof.oracle, attempt.is_hit) = (remote, true);
        }
        Ok(outcomes.pop().map(|outcome| (attempt, outcome)))
    }
}

fn fits(probe: &Probe, sighting: &Sighting, looks: Looks) -> bool {
    let is_for_program = probe.programs.is_empty()
        || probe.programs.iter().any(|name| sighting.programs.contains(name));
    let needs_lead = probe.flaw == Flaw::Argument && probe.oracle != Expected::Split;
    is_for_program
        && (sighting.leads_argument || !needs_lead)
        && (probe.roles.is_empty() || probe.roles.contains(&looks))
}

fn runs_interpreter(sighting: &Sighting) -> bool {
    sighting.programs.iter().any(|program| program.starts_with("python") || program == "node")
}

fn dials_loopback(event: &Event) -> bool {
    matches!(event, Event::Connect { address } if address.ip().is_loopback() && address.port() != 53)
}
