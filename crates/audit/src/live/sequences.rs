//! The second pass: each of the settings' call sequences is probed, in a jail of its own.

use std::time::Instant;

use mcpgate_fuzzer::probe_sequence;
use mcpgate_fuzzer::run::Run;
use mcpgate_model::{Declaration, EntryKind, Gap, GapCode, Progress, Sequence};
use mcpgate_session::running::Session;

use super::rounds::{Knowledge, entry};
use crate::sequences::stopped_by;

pub(crate) async fn probe_sequences(
    session: &mut Session<'_>,
    sequences: &[Sequence],
    known: Knowledge<'_>,
    progress: Progress<'_>,
) -> Run {
    let deadline = Instant::now() + session.launcher.settings.time_limit(sequences.len());
    let mut run = Run { folder: session.folder().to_owned(), ..Run::default() };
    for (position, sequence) in sequences.iter().enumerate() {
        progress(&format!("probing sequence {} of {}", position + 1, sequences.len()));
        let ready = match Instant::now() < deadline {
            true => marked_tool(session, sequence, position > 0).await,
            false => Err(Gap::new(GapCode::TimeLimit, "time ran out; raise `time-limit`")),
        };
        let gap = match ready {
            Ok(declaration) => {
                let listed = session.declarations();
                let entry = entry(&declaration, &listed, known);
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
) -> Result<Declaration, Gap> {
    let find = |session: &Session<'_>| {
        let (name, listed) = (&sequence.marked()?.tool, session.declarations());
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
    find(session).ok_or_else(|| Gap::new(GapCode::NotListed, "the server does not list its tool"))
}
