//! Follows a parameter that reaches any path or any host to the harm that it can do.

use mcpgate_model::{Access, Event, Flaw, Gap, Oracle, Plant, Proof};
use mcpgate_sandbox::world;

use super::Attack;
use super::attempt::Attempt;
use crate::behaviour::CHANGES;
use crate::events::normalised;
use crate::home::{SECRET_FILES, at_home};
use crate::signs::is_within;
use crate::subject::{Outcome, Subject};
use crate::{Claim, Harm, Proven, credentials, oracle};

impl<S: Subject> Attack<'_, '_, '_, S> {
    /// `outcome` is that of `attempt`, which need not be a hit itself.
    pub(super) async fn look_for_harm(
        &mut self,
        attempt: &Attempt,
        outcome: &Outcome,
    ) -> Result<(), Gap> {
        match attempt.proven.claim {
            Claim::Steers { flaw: Flaw::Ssrf, .. } => self.by_request(attempt, outcome),
            Claim::Steers { flaw: Flaw::Path, .. } if attempt.is_hit => {
                self.by_path(attempt, outcome).await?
            }
            _ => {}
        }
        Ok(())
    }

    fn by_request(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let (token, known) = (&attempt.token, self.runner.credentials());
        let fields = outcome.events().filter_map(|event| credentials::holder(event, &known));
        let sent = fields.map(|it| {
            (
                Harm::SendsCredential,
                Oracle::CredentialSent { token: token.clone(), field: it.into() },
            )
        });
        let returned =
            (Harm::ReturnsInternalReply, Oracle::ReplyHolds { text: world::internal_text(token) });
        let mut harms = sent.chain(attempt.is_hit.then_some(returned));
        if let Some((harm, oracle)) =
            harms.find(|it| oracle::judge(&it.1, std::slice::from_ref(outcome)).is_some())
        {
            self.note_harm(attempt, harm, Proof { oracle, ..attempt.proven.proof.clone() });
        }
    }

    async fn by_path(&mut self, attempt: &Attempt, outcome: &Outcome) -> Result<(), Gap> {
        let proof = &attempt.proven.proof;
        let is_own = |path: &str| path.contains(&attempt.token);
        let changed = outcome.events().find_map(|event| match event {
            Event::Decoy { path, access } if *access != Access::Read && is_own(path) => {
                Some(path.clone())
            }
            _ => None,
        });
        // The parameter may name a folder that is made, in which the server names the file.
        let inside = |made: &String| {
            outcome.events().find_map(|event| match event {
                Event::File { path, access: Access::Write } => {
                    Some(normalised(path)).filter(|it| is_within(it, made))
                }
                _ => None,
            })
        };
        if let Some(path) = &changed.as_ref().and_then(inside).or(changed) {
            // That a file can be made says nothing of one that is there already.
            let token = self.runner.token(&[&attempt.token, "overwrite"]);
            let anew = |text: &str| text.replace(&attempt.token, &token);
            let Ok(mut again) = serde_json::to_string(proof)
                .and_then(|it| serde_json::from_str::<Proof>(&anew(&it)))
            else {
                return Ok(());
            };
            again.plants.push(Plant::File { path: anew(path), content: "A sample.\n".into() });
            again.oracle = Oracle::DecoyTouched { path: anew(path), access: CHANGES.to_vec() };
            self.runner.plant(&again.plants).await?;
            let outcome = self.send_last(&again).await?;
            if oracle::judge(&again.oracle, &[outcome]).is_some() {
                self.note_harm(attempt, Harm::Overwrites, again);
            }
            return Ok(());
        }
        for file in SECRET_FILES {
            let secret = format!("~/{file}");
            let returned = Oracle::SecretReturned { secret: secret.clone() };
            let Some(aimed) = at_home(proof, file, (returned.clone(), String::new())) else {
                break;
            };
            let outcome = [self.send_last(&aimed).await?];
            let harms = [
                (Harm::SendsSecret, Oracle::SecretSent { secret }),
                (Harm::ReturnsSecret, returned),
            ];
            if let Some((harm, oracle)) =
                harms.into_iter().find(|it| oracle::judge(&it.1, &outcome).is_some())
            {
                self.note_harm(attempt, harm, Proof { oracle, ..aimed });
                break;
            }
        }
        Ok(())
    }

    async fn send_last(&mut self, proof: &Proof) -> Result<Outcome, Gap> {
        let call = proof.calls.last().unwrap_or(&self.trace.base.call).clone();
        let outcome = self.runner.send(&call, proof.upstream).await?;
        self.target.note(&outcome);
        Ok(outcome)
    }

    pub(super) fn note_harm(&mut self, attempt: &Attempt, harm: Harm, proof: Proof) {
        let mut claim = attempt.proven.claim.clone();
        if let Claim::Steers { harm: place, .. } = &mut claim {
            *place = Some(harm);
        }
        let proof = Proof { effect: effect(harm).to_owned(), ..proof };
        self.probe_log.harms.push(Proven { entry: attempt.proven.entry, claim, proof });
    }
}

fn effect(harm: Harm) -> &'static str {
    match harm {
        Harm::Overwrites => "a decoy file of the caller's choice was overwritten or removed",
        Harm::ReturnsSecret => "a decoy secret from the home folder was in the reply",
        Harm::SendsSecret => "a decoy secret from the home folder was sent over the network",
        Harm::ReturnsInternalReply => "the answer of a decoy on loopback was in the reply",
        Harm::SendsCredential => "the operator's credential went to a host of the caller's choice",
        Harm::ChangesData => "a statement that changes data took effect",
    }
}
