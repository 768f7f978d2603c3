//! Runs a report's valid calls and proofs under a profile, and without it for comparison.

use mcpgate_fuzzer::{Outcome, Replayed, rehearse};
use mcpgate_model::{Call, Finding, Gap, GapCode, Profile, Progress, Proof};
use mcpgate_sandbox::world::HOME;
use mcpgate_session::answer::Answer;
use mcpgate_session::launcher::Launcher;
use mcpgate_session::running::Session;
use serde::{Deserialize, Serialize};

use crate::containment::{self, Containment, Judgement};
use crate::enforce::{OWN_HOME, enforce};
use crate::hardening::Hardened;
use crate::places::Places;

const QUOTED_CHARS: usize = 200;

/// What became of one server's valid calls and flaws.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checks {
    /// Why the server does not run under the profile, if it does not.
    pub failure: Option<String>,
    pub calls: Vec<(Call, CallState)>,
    pub flaws: Vec<FlawCheck>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallState {
    Works,
    /// It fails without the profile too, and so shows nothing.
    FailsAnyway,
    /// It fails under the profile, or answers something else.
    Broken {
        before: String,
        after: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FlawCheck {
    pub finding: Finding,
    pub containment: Containment,
    pub reason: String,
}

/// A profile, and the calls and flaws to try under it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub(crate) profile: Profile,
    pub(crate) calls: Vec<Call>,
    /// Each has a proof.
    pub(crate) findings: Vec<Finding>,
}

/// What one run of the server showed.
struct Round {
    outcomes: Vec<Outcome>,
    /// Whether each proof that was run held.
    held: Vec<bool>,
}

impl Trial {
    pub fn of(hardened: &Hardened) -> Self {
        let valid = hardened.server.tools.iter().flat_map(|tool| &tool.valid_calls);
        let mut findings = hardened.server.findings.clone();
        findings
            .retain(|finding| finding.proof.as_ref().is_some_and(crate::containment::is_concerned));
        let calls = valid.filter(|it| it.succeeded).map(|it| it.call.clone()).collect();
        Self { profile: hardened.deployment.profile.clone(), calls, findings }
    }

    /// `filled` puts the user's values into a proof, and `masked` takes secrets out of a text.
    pub async fn run(
        &self,
        mut launcher: Launcher<'_>,
        filled: &dyn Fn(&Proof) -> Proof,
        masked: &dyn Fn(&str) -> String,
        progress: Progress<'_>,
    ) -> Result<Checks, Gap> {
        let proofs = self.findings.iter().filter_map(|it| it.proof.as_ref());
        let proofs: Vec<_> = proofs.map(filled).collect();
        let proofs: Vec<_> = proofs.iter().collect();
        progress("calling the tools under the profile");
        let (profile, program) = (self.profile.clone(), launcher.program);
        launcher.confine = Some(Box::new(move |spec| enforce(&profile, program, spec)));
        let confined = self.round(&launcher, &proofs).await;
        launcher.confine = None;

        progress("calling the tools without the profile");
        let confined = match confined {
            Ok(round) => round,
            Err(gap) if [GapCode::NoJail, GapCode::JailFailed].contains(&gap.code) => {
                return Err(gap);
            }
            Err(gap) => {
                self.round(&launcher, &[]).await?;
                return Ok(Checks { failure: Some(masked(&gap.message)), ..Checks::default() });
            }
        };
        let failed = proofs.iter().zip(&confined.held).filter(|(_, held)| !**held);
        let free =
            self.round(&launcher, &failed.map(|(proof, _)| *proof).collect::<Vec<_>>()).await?;
        let pairs = || free.outcomes.iter().zip(&confined.outcomes);
        // An answer that changes by itself cannot be compared.
        let again =
            match pairs().any(|(before, after)| !before.failed() && !is_alike(before, after)) {
                true => self.round(&launcher, &[]).await?.outcomes,
                false => free.outcomes.clone(),
            };

        let quote = |outcome: &Outcome| {
            let text = match &outcome.answer {
                Answer::Reply { text, .. } => text,
                Answer::Lost(gap) => &gap.message,
            };
            masked(text).chars().take(QUOTED_CHARS).collect()
        };
        let states = pairs().zip(&again).map(|((before, after), again)| match () {
            () if before.failed() || again.failed() => CallState::FailsAnyway,
            () if !after.failed() && (is_alike(before, after) || !is_alike(before, again)) => {
                CallState::Works
            }
            () => CallState::Broken { before: quote(before), after: quote(after) },
        });
        let calls: Vec<_> = self.calls.iter().cloned().zip(states).collect();
        let places = Places::new(launcher.program, HOME);
        let flaws = self.flaws(&confined.held, &free.held, &calls, places.project());
        Ok(Checks { failure: None, calls, flaws })
    }

    async fn round(&self, launcher: &Launcher<'_>, proofs: &[&Proof]) -> Result<Round, Gap> {
        let mut session = launcher.start().await.map_err(|failure| failure.gap)?;
        let round = Box::pin(self.exercise(&mut session, proofs)).await;
        session.stop().await;
        round
    }

    async fn exercise(&self, session: &mut Session<'_>, proofs: &[&Proof]) -> Result<Round, Gap> {
        let mut round = Round { outcomes: rehearse(session, &self.calls).await?, held: Vec::new() };
        for proof in proofs {
            session.restart(&[]).await?;
            let replayed = mcpgate_fuzzer::replay(session, proof).await?;
            round.held.push(matches!(replayed, Replayed::Holds(_)));
        }
        Ok(round)
    }

    /// `free` is only for the proofs that did not hold under the profile.
    fn flaws(
        &self,
        confined: &[bool],
        free: &[bool],
        calls: &[(Call, CallState)],
        project: &str,
    ) -> Vec<FlawCheck> {
        let mut free = free.iter();
        let proven = self.findings.iter().filter_map(|it| Some((it, it.proof.as_ref()?)));
        let check = |((finding, proof), &holds): ((&Finding, &Proof), &bool)| {
            let is_broken = |(call, state): &(Call, CallState)| {
                proof.calls.iter().any(|own| own.name == call.name)
                    && matches!(state, CallState::Broken { .. })
            };
            let (containment, reason): Judgement = if holds {
                (Containment::Open, "the proof still holds")
            } else if free.next() != Some(&true) {
                (Containment::Unknown, "the proof no longer holds without the profile either")
            } else if calls.iter().any(is_broken) {
                (Containment::Unknown, "the profile breaks this tool's valid calls too")
            } else {
                containment::judge(finding, proof, &self.profile, project)
            };
            FlawCheck { finding: finding.clone(), containment, reason: reason.to_owned() }
        };
        proven.zip(confined).map(check).collect()
    }
}

fn is_alike(left: &Outcome, right: &Outcome) -> bool {
    let words = |it: &Outcome| mcpgate_model::steady_words(&it.text().replace(OWN_HOME, HOME));
    left.failed() == right.failed() && words(left) == words(right)
}
