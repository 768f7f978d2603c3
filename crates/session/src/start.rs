//! Gets a server to start: with dummy variables first, and then with whatever its log asks for.

use std::collections::{BTreeSet, VecDeque};

use mcpgate_model::{Gap, GapCode, Plant};
use mcpgate_project::dummies::{self, Dummies, Filling};
use mcpgate_protocol::Era;
use mcpgate_sandbox::{Exit, world};

use crate::arguments;
use crate::connect::{Refusal, Refused};
use crate::interrupt::abortable;
use crate::launcher::{Attempt, FailedStart, Launcher};
use crate::remedy;
use crate::rules::RULES;
use crate::running::Session;

/// Each costs a start of the server.
const MAX_ATTEMPTS: usize = 12;

pub struct StartFailure {
    pub gap: Gap,
    /// Whether other versions of its dependencies could cure it.
    pub may_be_dependency: bool,
}

impl From<Gap> for StartFailure {
    fn from(gap: Gap) -> Self {
        Self { gap, may_be_dependency: false }
    }
}

impl<'a> Launcher<'a> {
    pub async fn start(&'a self) -> Result<Session<'a>, StartFailure> {
        abortable(self.try_each_way()).await
    }

    async fn try_each_way(&'a self) -> Result<Session<'a>, StartFailure> {
        let filled = |filling| Attempt {
            dummies: self.unset(dummies::dummies(&self.variables, filling)),
            ..Attempt::default()
        };
        let mut queue = VecDeque::from([
            filled(Filling::Useful),
            filled(Filling::Required),
            Attempt::default(),
        ]);
        let (mut tried, mut failure, mut errors) = (Vec::new(), None, BTreeSet::new());
        while tried.len() < MAX_ATTEMPTS
            && let Some(attempt) = queue.pop_front()
        {
            if tried.contains(&attempt) {
                continue;
            }
            let opened = match self.starts_ahead && tried.is_empty() {
                true => Box::pin(Session::open_with_spare(self, attempt.clone())).await,
                false => Session::open(self, attempt.clone()).await,
            };
            let refused = match opened {
                Ok(session) => return Ok(session),
                Err(refused) => refused,
            };
            tracing::debug!(refusal = ?refused.refusal, log = ?refused.log, "the server did not start");
            // The first try is the likeliest, but one that got as far as the network shows the cause, and
            // so does one whose log leaves no doubt.
            let got_far = remedy::outside_need(&refused).is_some();
            let clarity = (got_far, remedy::is_certain(&refused));
            if failure.as_ref().is_none_or(|(_, earlier)| clarity > *earlier) {
                let gap = self.explain(&attempt, &refused);
                let hangs = matches!(refused.refusal, Refusal::TimedOut { listens: None });
                let may_be_dependency = hangs && !got_far
                    || gap.code == GapCode::StartFailed && remedy::may_be_dependency(&refused);
                failure = Some((StartFailure { gap, may_be_dependency }, clarity));
            }
            if !matches!(
                refused.refusal,
                Refusal::Exited(Exit::Code(_))
                    | Refusal::NoTools
                    | Refusal::Broke(_)
                    | Refusal::Unauthorized
            ) {
                break;
            }
            let mut ideas = self.ideas(&attempt, &refused);
            // A reply that only brings back an earlier error leads nowhere.
            if errors.insert(refused.log.clone()) {
                ideas.extend(self.with_other_replies(&attempt, &refused));
            }
            ideas.into_iter().rev().for_each(|idea| queue.push_front(idea));
            if matches!(refused.refusal, Refusal::Exited(_)) {
                queue.push_back(filled(Filling::All));
                if self.program.is_guessed && self.program.fallback.is_some() {
                    queue.push_back(Attempt { is_fallback: true, ..filled(Filling::Useful) });
                }
            }
            tried.push(attempt);
        }
        Err(failure.map_or_else(
            || Gap::new(GapCode::StartFailed, "the server was not started").into(),
            |(failure, _)| failure,
        ))
    }

    fn unset(&self, mut dummies: Dummies) -> Dummies {
        dummies.retain(|name, _| {
            !self.settings.variables.contains_key(name) && !self.program.runtimes.sets(name)
        });
        dummies::fit_database(&mut dummies, &self.sources);
        dummies
    }

    fn with_other_replies(&self, attempt: &Attempt, refused: &Refused) -> Vec<Attempt> {
        let (Refused { events, log, .. }, plants) = (refused, &attempt.stand_ins);
        let replies =
            (self.replies_for)(&FailedStart { events, log, plants, sources: &self.sources });
        let with =
            |reply| Attempt { stand_ins: [plants, &[reply][..]].concat(), ..attempt.clone() };
        replies.into_iter().map(with).collect()
    }

    fn ideas(&self, attempt: &Attempt, refused: &Refused) -> Vec<Attempt> {
        let mut ideas = Vec::new();
        let mut supplied = attempt.clone();
        for (name, value) in self.unset(dummies::named_in(&refused.log, &self.variables)) {
            supplied.dummies.entry(name).or_insert(value);
        }
        supplied.dummies.extend(self.unset(dummies::choices_in(&refused.log)));
        dummies::add_prefix_named_in(&refused.log, &mut supplied.dummies);
        supplied
            .stand_ins
            .extend(world::missing_programs(&refused.events).into_iter().map(world::stand_in));
        let ports = world::missing_ports(&refused.events).into_iter();
        supplied.stand_ins.extend(
            ports.map(|port| Plant::Port { port }).filter(|it| !attempt.stand_ins.contains(it)),
        );
        if supplied != *attempt {
            ideas.push(supplied);
        }
        if self.program.is_guessed {
            let completed = arguments::completed(&attempt.arguments, &refused.log);
            ideas.extend(completed.map(|arguments| Attempt { arguments, ..attempt.clone() }));
        }
        if self.program.is_guessed && attempt.arguments.is_empty() {
            let suggested = RULES.arguments.iter().filter(|row| row.log.is_match(&refused.log));
            let subcommands = arguments::subcommands(&refused.log).map(|word| vec![word.clone()]);
            let all = suggested.map(|row| row.words.clone()).chain(subcommands);
            ideas.extend(all.map(|arguments| Attempt { arguments, ..attempt.clone() }));
        }
        if matches!(refused.refusal, Refusal::NoTools) && attempt.extensions.is_empty() {
            ideas.push(Attempt { extensions: RULES.extensions.clone(), ..attempt.clone() });
        }
        // Some servers of the first era die on a first request that they do not know.
        let is_explained = RULES.remedy.iter().any(|remedy| remedy.log.is_match(&refused.log))
            && !refused.log.contains("discover");
        if attempt.era.is_none()
            && !is_explained
            && matches!(refused.refusal, Refusal::Exited(_) | Refusal::Broke(_))
        {
            ideas.push(Attempt { era: Some(Era::Legacy), ..attempt.clone() });
        }
        ideas
    }
}
