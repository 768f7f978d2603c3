//! The second pass: each of the settings' call sequences is probed, in a jail of its own.

use std::time::Instant;

use mcpgate_core_analysis::{Analysis, Rules};
use mcpgate_fuzzer::{Exercise, Subject, probe_sequence};
use mcpgate_model::{Declaration, EntryKind, Gap, Sequence};

use super::{Run, Session, entry};
use crate::Progress;
use crate::sequences::stopped_by;
use crate::settings::Settings;

pub(crate) async fn probe_sequences(
    session: &mut Session<'_>,
    settings: &Settings,
    analysis: &Analysis,
    rules: &Rules,
    progress: Progress<'_>,
) -> Run {
    let deadline = Instant::now() + settings.time_limit(settings.sequences.len());
    let mut run = Run { folder: session.folder().to_owned(), ..Run::default() };
    for (position, sequence) in settings.sequences.iter().enumerate() {
        progress(&format!("probing sequence {} of {}", position + 1, settings.sequences.len()));
        let ready = match Instant::now() < deadline {
            true => marked_tool(session, sequence, position > 0, analysis).await,
            false => Err(Gap::blocking("time-limit", "time ran out; raise `time-limit`")),
        };
        let gap = match ready {
            Ok(declaration) => {
                let listed = session.catalog.declarations(analysis);
                let entry = entry(&declaration, &listed, analysis, settings, rules);
                let (proven, gap) = probe_sequence(session, sequence, entry, deadline).await;
                let index = run.index_of(declaration);
                for mut proven in proven {
                    proven.entry = Some(index);
                    proven.proof.setup.clone_from(&session.unlocks);
                    run.results.proven.push(proven);
                }
                gap
            }
            Err(gap) => Some(gap),
        };
        run.results.gaps.extend(gap.map(|gap| stopped_by(sequence, &gap)));
    }
    run
}

/// Leaves the server as if it had just been started.
async fn marked_tool(
    session: &mut Session<'_>,
    sequence: &Sequence,
    is_used: bool,
    analysis: &Analysis,
) -> Result<Declaration, Gap> {
    let find = |session: &Session<'_>| {
        let (name, listed) = (&sequence.marked()?.tool, session.catalog.declarations(analysis));
        listed.into_iter().find(|it| it.kind == EntryKind::Tool && it.name == *name)
    };
    if is_used {
        session.restart(&[]).await?;
    }
    if find(session).is_none() {
        // The earlier steps may be what unlocks it.
        for step in sequence.before() {
            session.call(&step.call()).await?;
        }
        session.restart(&[]).await?;
    }
    find(session).ok_or_else(|| Gap::advisory("not-listed", "the server does not list its tool"))
}

impl Run {
    fn index_of(&mut self, declaration: Declaration) -> usize {
        let known = self.declarations.iter().position(|known| known.name == declaration.name);
        known.unwrap_or_else(|| {
            self.declarations.push(declaration);
            self.results.entries.push(Exercise::default());
            self.declarations.len() - 1
        })
    }
}
