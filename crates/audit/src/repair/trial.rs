//! Runs a server with a patch in it, and compares that with how it ran without.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Instant;

use mcpgate_core_analysis::Analysis;
use mcpgate_fuzzer::replay::replay_for_any_client;
use mcpgate_fuzzer::{Outcome, Replayed, rehearse};
use mcpgate_model::{Call, Event, Failure, Gap, PatchedFile, Proof};
use mcpgate_project::patched::PatchedCopy;
use mcpgate_secrets::Redactor;
use mcpgate_session::launcher::Launcher;
use mcpgate_session::running::Session;

use crate::relaunch::Relaunch;
use crate::sequences::Variables;

pub(super) struct Bench<'a> {
    relaunch: &'a Relaunch,
    calls: &'a [Call],
    deadline: Instant,
    /// What each call gave, unless it got nowhere or changes by itself.
    expected: Vec<Option<Effect>>,
    /// Of the source with no patch, which is all that starting the server needs.
    analysis: OnceCell<Analysis>,
}

/// What a call did. A reply alone may be the same by luck, as "not found" is.
#[derive(PartialEq)]
struct Effect {
    has_failed: bool,
    reply: String,
    /// The programs that it ran and the URLs that it asked for.
    deeds: BTreeSet<Vec<String>>,
}

struct Round {
    effects: Vec<Option<Effect>>,
    held: Vec<bool>,
}

impl<'a> Bench<'a> {
    pub(super) async fn new(relaunch: &'a Relaunch, calls: &'a [Call]) -> Result<Self, Failure> {
        let deadline = Instant::now() + relaunch.settings.run.time_limit(calls.len());
        let (expected, analysis) = Default::default();
        let bench = Self { relaunch, calls, deadline, expected, analysis };
        let (first, second) =
            (bench.round(&[], calls, &[]).await?, bench.round(&[], calls, &[]).await?);
        let pairs = first.effects.into_iter().zip(second.effects);
        let expected = pairs.map(|(one, other)| one.filter(|it| Some(it) == other.as_ref()));
        Ok(Self { expected: expected.collect(), ..bench })
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// Whether each proof holds with no patch, as it has to for a trial to show anything.
    pub(super) async fn hold_unpatched(&self, proofs: &[&Proof]) -> bool {
        self.round(&[], &[], proofs).await.is_ok_and(|round| !round.held.contains(&false))
    }

    /// Whether the proof's tool has a call that would show a breakage.
    pub(super) fn can_judge(&self, proof: &Proof) -> bool {
        let is_checked = |probe: &Call| {
            let mut known = self.calls.iter().zip(&self.expected);
            known.any(|(call, effect)| call.name == probe.name && effect.is_some())
        };
        proof.calls.iter().all(is_checked)
    }

    /// Whether each proof still holds. None if the patch breaks the build, the start or a call.
    pub(super) async fn try_out(
        &self,
        files: &[PatchedFile],
        proofs: &[&Proof],
    ) -> Option<Vec<bool>> {
        let Ok(round) = self.round(files, self.calls, proofs).await else {
            tracing::debug!("with the patch, the server does not build or start");
            return None;
        };
        let is_kept = |(before, after): (&Option<Effect>, &Option<Effect>)| match (before, after) {
            (None, _) => true,
            (Some(_), None) => false,
            // What a shell did by itself, such as `echo`, may now be a program.
            (Some(old), Some(new)) => {
                (old.has_failed, &old.reply) == (new.has_failed, &new.reply)
                    && old.deeds.is_subset(&new.deeds)
            }
        };
        let broken = self.expected.iter().zip(&round.effects).position(|pair| !is_kept(pair));
        let name = broken.map(|position| &self.calls[position].name);
        tracing::debug!(broken_call = ?name, proofs_hold = ?round.held, "tried a patch");
        broken.is_none().then_some(round.held)
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.relaunch.masked(text, &self.analysis.get_or_init(Analysis::default).secrets)
    }

    async fn round(
        &self,
        files: &[PatchedFile],
        calls: &[Call],
        proofs: &[&Proof],
    ) -> Result<Round, Failure> {
        let copy = PatchedCopy::new(&self.relaunch.settings.setup, files)?;
        let mut relaunch = self.relaunch.clone();
        relaunch.settings.setup = copy.setup.clone();
        let work = async |launcher: Launcher<'_>, _: &Redactor| {
            let program = copy.shown_in(launcher.program);
            let mut launcher = launcher;
            launcher.program = &program;
            let mut session = launcher.start().await.map_err(|failure| failure.gap)?;
            let folder = program.folder.to_string_lossy();
            let done = Box::pin(self.exercise(&mut session, calls, proofs, &folder)).await;
            session.stop().await;
            let (effects, held) = done?;
            Ok(Round { effects, held })
        };
        Ok(Box::pin(relaunch.run(&self.analysis, &|_| {}, work)).await??)
    }

    async fn exercise(
        &self,
        session: &mut Session<'_>,
        calls: &[Call],
        proofs: &[&Proof],
        folder: &str,
    ) -> Result<(Vec<Option<Effect>>, Vec<bool>), Gap> {
        let outcomes = rehearse(session, calls).await?;
        let (variables, mut held) = (Variables::given(&self.relaunch.settings), Vec::new());
        for proof in proofs {
            session.restart(&[]).await?;
            let replayed = replay_for_any_client(session, &variables.in_proof(proof)).await?;
            held.push(matches!(replayed, Replayed::Holds(_)));
        }
        Ok((outcomes.iter().map(|outcome| effect(outcome, folder)).collect(), held))
    }
}

/// A copy has its own `folder`, which is no difference.
fn effect(outcome: &Outcome, folder: &str) -> Option<Effect> {
    let words = |text: &str| mcpgate_model::steady_words(&text.replace(folder, ""));
    let deed = |event: &Event| match event {
        Event::Exec { argv, .. } if argv.get(1).is_none_or(|it| it != "-c") => {
            Some(words(&argv.join(" ")))
        }
        Event::Http { url, .. } => Some(words(url)),
        _ => None,
    };
    let deeds = outcome.events.iter().filter_map(|seen| deed(&seen.event)).collect();
    let effect = Effect {
        has_failed: outcome.failed(),
        reply: steady(&outcome.text().replace(folder, "")),
        deeds,
    };
    (!outcome.is_lost() && (!effect.has_failed || !effect.deeds.is_empty())).then_some(effect)
}

/// Times, sizes and ids count as the same. Every other sign counts, since a program may print a `--`
/// that it was given.
fn steady(reply: &str) -> String {
    regex::regex!(r"\w*\d[\w.:+-]*").replace_all(reply, "0").into_owned()
}

#[cfg(test)]
mod tests {
    use super::steady;

    #[test]
    fn replies_differ_by_their_signs_but_not_by_their_numbers() {
        assert_eq!(steady("saved a1f3 in 0.25 s"), steady("saved 77be in 3 s"));
        assert_ne!(steady("-- sample"), steady("sample"));
    }
}
