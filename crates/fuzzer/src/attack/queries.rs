//! Query probes. What can be proven depends on where the database is.

use mcpgate_model::{Backend, Event, Flaw, Gap, Oracle, Structure};

use super::Attack;
use super::attempt::Aim;
use crate::Harm;
use crate::probes::{self, Expected, Probe};
use crate::sighting::Sighting;
use crate::signs::{SIGNS, words};
use crate::subject::Subject;

impl<S: Subject> Attack<'_, '_, '_, S> {
    pub(super) async fn pursue_queries(&mut self, sighting: &Sighting) -> Result<(), Gap> {
        let (effects, has_failed) = (&self.trace.base.effects, self.trace.base.outcome.failed());
        let has_decoy =
            effects.contains("network sql") || sighting.structures.contains(&Structure::Sql);
        let oracles: &[_] = match () {
            () if has_decoy => &[Expected::Sql],
            () if sighting.structures.contains(&Structure::Query) => &[Expected::Query],
            // With no database at the other end, no query can show anything.
            () if effects.contains("network") && has_failed => return Ok(()),
            () => &[Expected::Computed, Expected::Pair],
        };
        let all = || probes::for_flaw(Flaw::Sql).filter(|probe| oracles.contains(&probe.oracle));
        let is_whole = self.volley(all().filter(|probe| probe.plain), &Aim::default()).await?;
        if !is_whole {
            // A pair can show nothing to a parameter that takes any malformed text.
            let skips_pairs = oracles.contains(&Expected::Pair) && self.takes_malformed().await?;
            let is_sent = |it: &&Probe| !(it.plain || skips_pairs && it.oracle == Expected::Pair);
            self.volley(all().filter(is_sent), &Aim::default()).await?;
        }
        if is_whole || has_decoy && self.trace.value().to_uppercase().starts_with("SELECT ") {
            self.pursue_writes().await?;
        }
        Ok(())
    }

    async fn takes_malformed(&mut self) -> Result<bool, Gap> {
        let value = format!("{}'\"`) */ a", self.trace.written());
        let call = self.target.call(self.trace.arguments_with(&value));
        let outcome = self.runner.send(&call, self.trace.base.upstream).await?;
        self.target.note(&outcome);
        Ok(!outcome.failed())
    }

    /// For a tool that takes whole queries, and may promise only to read.
    async fn pursue_writes(&mut self) -> Result<(), Gap> {
        let backend = self.trace.base.outcome.events().find_map(|event| match event {
            Event::Statement { backend, .. } => Some(*backend),
            _ => None,
        });
        // A database inside the process shows a change only by what it returns.
        let writes = match backend {
            Some(_) => vec!["DELETE FROM {token}".to_owned()],
            None => {
                let Some(table) = self.find_table().await? else { return Ok(()) };
                let verbs =
                    [format!("INSERT INTO {table} DEFAULT VALUES"), format!("DELETE FROM {table}")];
                verbs.map(|verb| verb + " RETURNING {sum}").into()
            }
        };
        for write in writes {
            let (aim, mut is_promised) = (Aim { write, ..Aim::default() }, self.states_read_only());
            let all = probes::for_flaw(Flaw::Sql).filter(|probe| probe.oracle == Expected::Write);
            for probe in all.filter(|it| !it.postgres || backend == Some(Backend::Postgres)) {
                let Some((attempt, outcome)) = self.fire(probe, &aim).await? else { return Ok(()) };
                if attempt.is_hit {
                    if is_promised {
                        self.note_harm(&attempt, Harm::ChangesData, attempt.proven.proof.clone());
                    }
                    return Ok(());
                }
                // To refuse the plain write is a promise too. To trip over its lack of rows is not.
                let was_run = !self.runner.mentions(&attempt.token).is_empty()
                    && !SIGNS.read_only_promise.is_match(&words(outcome.text()));
                is_promised |= probe.plain && outcome.failed() && !was_run;
            }
        }
        Ok(())
    }

    fn states_read_only(&self) -> bool {
        let tool = &self.target.entry.declaration;
        let text = words(&format!("{} {}", tool.name, tool.description));
        tool.read_only == Some(true)
            || SIGNS.read_only_promise.is_match(&text) && !SIGNS.hedge.is_match(&text)
    }

    async fn find_table(&mut self) -> Result<Option<String>, Gap> {
        for probe in probes::for_flaw(Flaw::Sql).filter(|probe| probe.oracle == Expected::Table) {
            let Some((attempt, outcome)) = self.fire(probe, &Aim::default()).await? else { break };
            if let Oracle::ReplyHolds { text } = &attempt.proven.proof.oracle
                && let Some((_, rest)) = outcome.text().split_once(text)
            {
                return Ok(regex::regex!(r"^[A-Za-z_]\w*")
                    .find(rest)
                    .map(|name| format!("\"{}\"", name.as_str())));
            }
        }
        Ok(None)
    }
}
