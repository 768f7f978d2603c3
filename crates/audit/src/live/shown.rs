//! Gathers all that a running server shows to the model, around a run of the fuzzer.

use mcpgate_core_analysis::{Listing, Redactor, Rules};
use mcpgate_model::{Finding, Gap};

use super::replies::strings;
use super::rug_pull::{self, RugPull};
use super::session::Session;
use super::variables::RULES;
use super::watch::Cause;

/// Its findings have no location yet.
pub(crate) struct Shown {
    /// Each definition as it was first listed.
    pub(crate) listing: Listing,
    /// On replies, and on definitions that changed.
    pub(crate) findings: Vec<Finding>,
    pub(crate) rug_pulls: Vec<RugPull>,
    pub(crate) gaps: Vec<Gap>,
}

/// Runs `work` on the session. Meanwhile the server is started once more, for another client.
/// `secrets` learns those that the findings may quote.
pub(crate) async fn watching<'a, T>(
    session: &mut Session<'a>,
    work: impl AsyncFnOnce(&mut Session<'a>) -> T,
    secrets: &mut Redactor,
    rules: &Rules,
) -> (T, Shown) {
    let other = Box::pin(session.listing_for(&RULES.other_client));
    let (result, other) = tokio::join!(Box::pin(work(session)), other);
    session.use_regularly().await;
    session.look_for_changes().await;
    let mut gaps: Vec<_> = session.watch.gap.take().into_iter().collect();
    match other {
        Ok(listing) => session.watch.compare(&listing, &Cause::Client),
        Err(cause) => gaps.push(not_compared(&cause)),
    }

    let listing = session.catalog.listing(session.watch.first.instructions.clone());
    let definitions = [&listing.tools, &listing.prompts, &listing.resources].into_iter().flatten();
    definitions
        .flat_map(strings)
        .chain(listing.instructions.as_deref())
        .for_each(|it| secrets.learn(it));
    let (rug_pulls, mut findings) = Box::pin(rug_pull::review(session, secrets, rules)).await;
    findings.extend(session.watch.replies.check(&listing, secrets, rules));
    (result, Shown { listing, findings, rug_pulls, gaps })
}

fn not_compared(cause: &Gap) -> Gap {
    let message = format!(
        "what a client named `{}` is shown could not be compared: {}",
        RULES.other_client, cause.message
    );
    Gap::advisory("other-client-failed", message)
}
