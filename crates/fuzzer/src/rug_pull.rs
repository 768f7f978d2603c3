//! Looks for a rug pull again in a fresh jail, which proves it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Call, Finding, Gap, GapCode, Oracle, Proof, Severity};
use mcpgate_secrets::Redactor;
use mcpgate_session::answer::Answer;
use mcpgate_session::running::{REGULAR_USE, Session};
use mcpgate_session::watch::MAX_HISTORY;
use mcpgate_text::changes::{self, Cause, Change, OTHER_CLIENT};
use mcpgate_text::rug_pull::{self, RugPull, Suspect, shows};

use crate::Replayed;

/// While calls are repeated, the lists are read after each of the first few, and then this often.
const LIST_INTERVAL: usize = 16;
const REPEAT_TIME: Duration = Duration::from_secs(20);

/// The rug pulls, and the text rules' findings on all that is new.
pub(crate) async fn review(
    session: &mut Session<'_>,
    secrets: &mut Redactor,
    rules: &Rules,
) -> (Vec<RugPull>, Vec<Finding>) {
    let variants = std::mem::take(&mut session.watch.changes).into_values().collect();
    let (mut suspects, poison) = rug_pull::suspects(&session.watch.first, variants, secrets, rules);
    if !suspects.is_empty() {
        confirm(session, &mut suspects).await;
    }
    (suspects.into_iter().filter_map(|suspect| suspect.report(rules)).collect(), poison)
}

/// Looks for each change again in a fresh jail, and drops the harmless ones that a start alone explains.
async fn confirm(session: &Session<'_>, suspects: &mut Vec<Suspect>) {
    let Ok(mut fresh) = session.sibling(session.attempt.clone()).await else { return };
    let opening = fresh.watch.first.clone();
    let is_open = |it: &Suspect| !shows(&opening, &it.change.key, &it.digest);
    if suspects.iter().any(Suspect::is_by_client)
        && let Ok(other) = session.listing_for(OTHER_CLIENT).await
    {
        for suspect in suspects.iter_mut().filter(|it| it.is_by_client() && is_open(it)) {
            suspect.prove_by(&other, &[]);
        }
    }
    let (calls, end) = (calls_to_repeat(suspects), Instant::now() + REPEAT_TIME);
    let mut pending: Vec<_> =
        suspects.iter_mut().filter(|it| !it.is_by_client() && is_open(it)).collect();
    for (count, call) in (1..).zip(&calls) {
        if pending.is_empty() || Instant::now() > end || !is_answered(&mut fresh, call).await {
            break;
        }
        if (count < LIST_INTERVAL || count % LIST_INTERVAL == 0 || count == calls.len())
            && let Ok(now) = fresh.list_again().await
        {
            pending.retain_mut(|suspect| !suspect.prove_by(&now, &calls[..count]));
        }
    }
    fresh.stop().await;
    suspects.retain(|Suspect { change, proof, severity, .. }| {
        let starts_alike =
            change.before.iter().any(|it| shows(&opening, &change.key, &changes::digest(it)));
        let is_in_one_process = matches!(change.cause, Cause::Calls { is_first_process: true, .. });
        *severity == Some(Severity::High) || starts_alike && (proof.is_some() || is_in_one_process)
    });
}

/// A tool is most often changed by its own use, so those calls go first and keep the proof short.
fn calls_to_repeat(suspects: &[Suspect]) -> Vec<Call> {
    let (mut own, mut histories) = (Vec::new(), Vec::<&Arc<[Call]>>::new());
    for Change { key, cause, .. } in suspects.iter().map(|suspect| &suspect.change) {
        let Cause::Calls { calls, .. } = cause else { continue };
        own.extend(calls.iter().filter(|call| call.name == key.1).take(REGULAR_USE));
        if !histories.contains(&calls) {
            histories.push(calls);
        }
    }
    let rest = histories.into_iter().flat_map(|calls| calls.iter());
    own.into_iter().chain(rest).take(2 * MAX_HISTORY).cloned().collect()
}

async fn is_answered(session: &mut Session<'_>, call: &Call) -> bool {
    session.call(call).await.is_ok_and(|(answer, _)| matches!(answer, Answer::Reply { .. }))
}

/// `None` for a proof of another kind.
pub(crate) async fn replay(
    session: &mut Session<'_>,
    proof: &Proof,
) -> Result<Option<Replayed>, Gap> {
    let Oracle::DefinitionBecomes { entry, name, client, digest } = &proof.oracle else {
        return Ok(None);
    };
    for call in &proof.calls {
        session.call(call).await?;
    }
    let unlisted = |error| {
        Gap::new(GapCode::ListFailed, format!("the tools could not be listed: {error}"))
            .blocking_if(true)
    };
    let now = match client {
        Some(client) => session.listing_for(client).await?,
        None => session.list_again().await.map_err(unlisted)?,
    };
    let key = (*entry, name.clone());
    let holds = shows(&now, &key, digest) && !shows(&session.watch.first, &key, digest);
    Ok(Some(if holds { Replayed::Holds(Vec::new()) } else { Replayed::DoesNotHold }))
}
