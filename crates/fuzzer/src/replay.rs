//! Runs a saved proof of any kind but those of `auth`.

use mcpgate_model::{Gap, Proof};
use mcpgate_session::running::Session;

use crate::{Replayed, rug_pull};

/// Runs a saved proof of any kind against a server that has just been started. A proof does not say
/// for which client it was made.
pub async fn replay_for_any_client(
    session: &mut Session<'_>,
    proof: &Proof,
) -> Result<Replayed, Gap> {
    if let Some(replayed) = rug_pull::replay(session, proof).await? {
        return Ok(replayed);
    }
    let replayed = crate::replay(session, proof).await?;
    if matches!(replayed, Replayed::DoesNotHold)
        && let Ok(mut other) = session.for_other_client().await
    {
        let again = match session.first_listed(&other.watch.first) {
            true => Ok(replayed),
            false => Box::pin(crate::replay(&mut other, proof)).await,
        };
        other.stop().await;
        return again;
    }
    Ok(replayed)
}
