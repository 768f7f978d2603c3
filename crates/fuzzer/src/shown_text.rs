//! Gathers all that a running server shows to the model, around a run of the fuzzer.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Finding, Gap, GapCode};
use mcpgate_secrets::Redactor;
use mcpgate_session::running::Session;
use mcpgate_text::changes::{Cause, OTHER_CLIENT};
use mcpgate_text::poisoning::{Listing, check_listing};
use mcpgate_text::replies::strings;
use mcpgate_text::rug_pull::RugPull;

use crate::rug_pull;

/// Its findings have no location yet.
pub struct Shown {
    /// Each definition as it was first listed.
    pub listing: Listing,
    /// On replies, and on definitions that changed.
    pub findings: Vec<Finding>,
    pub rug_pulls: Vec<RugPull>,
    pub gaps: Vec<Gap>,
    /// Whether the other client is shown anything else.
    pub varies_by_client: bool,
}

/// Runs `work` on the session. Meanwhile the server is started once more, for another client.
/// `secrets` learns those that the findings may quote.
pub async fn watching<'a, T>(
    session: &mut Session<'a>,
    work: impl AsyncFnOnce(&mut Session<'a>) -> T,
    secrets: &mut Redactor,
    rules: &Rules,
) -> (T, Shown) {
    let other = session.for_other_client();
    let other = Box::pin(async move { Ok::<_, Gap>(other.await?.into_listing().await) });
    let (result, other) = tokio::join!(Box::pin(work(session)), other);
    session.use_regularly().await;
    session.look_for_changes().await;
    let mut gaps: Vec<_> = session.watch.gap.take().into_iter().collect();
    let is_same = other.as_ref().is_ok_and(|listing| session.first_listed(listing));
    let varies_by_client = other.is_ok() && !is_same;
    gaps.extend(other.as_ref().err().map(not_compared));
    if !is_same {
        // To answer an extension is honest, so only what the name alone changes can be a rug pull.
        match Box::pin(session.listing_for(OTHER_CLIENT)).await {
            Ok(listing) => session.watch.compare(&listing, &Cause::Client),
            Err(cause) => gaps.extend(other.is_ok().then(|| not_compared(&cause))),
        }
    }

    let listing = listing_of(session, secrets);
    let (rug_pulls, mut findings) = Box::pin(rug_pull::review(session, secrets, rules)).await;
    findings.extend(session.watch.replies.check(&listing, secrets, rules));
    (result, Shown { listing, findings, rug_pulls, gaps, varies_by_client })
}

impl Shown {
    /// Adds the findings on all that a session for the other client has shown.
    pub fn add(&mut self, other: &mut Session<'_>, secrets: &mut Redactor, rules: &Rules) {
        let listing = listing_of(other, secrets);
        self.findings.extend(check_listing(&listing, &[], rules));
        self.findings.extend(other.watch.replies.check(&listing, secrets, rules));
    }
}

fn listing_of(session: &Session<'_>, secrets: &mut Redactor) -> Listing {
    let listing = session.catalog.listing(session.watch.first.instructions.clone());
    let definitions = [&listing.tools, &listing.prompts, &listing.resources].into_iter().flatten();
    let texts = definitions.flat_map(strings).chain(listing.instructions.as_deref());
    texts.for_each(|it| secrets.learn(it));
    listing
}

fn not_compared(cause: &Gap) -> Gap {
    let message = format!(
        "what a client named `{}` is shown could not be compared: {}",
        OTHER_CLIENT, cause.message
    );
    Gap::new(GapCode::OtherClientFailed, message)
}
