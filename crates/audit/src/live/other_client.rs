//! A server may show each client other tools: by the client's name, or by the extensions that it
//! declares. So it is started once more, for a well-known client that declares them all.

use mcpgate_core_analysis::Listing;
use mcpgate_fuzzer::Replayed;
use mcpgate_model::{Gap, Proof};
use serde_json::{Map, Value, json};

use super::changes::definitions;
use super::rug_pull;
use super::session::Session;
use super::start::Attempt;
use super::variables::RULES;

/// The known ones, and those that a server with these capabilities says it has.
pub(crate) fn every_extension(capabilities: &Value) -> Map<String, Value> {
    let mut extensions = RULES.extensions.clone();
    for name in capabilities["extensions"].as_object().into_iter().flat_map(Map::keys) {
        extensions.entry(name).or_insert(json!({}));
    }
    extensions
}

impl<'a> Session<'a> {
    /// It does not borrow this session, so the two can run together.
    pub(crate) fn for_other_client(
        &self,
    ) -> impl Future<Output = Result<Session<'a>, Gap>> + use<'a> {
        let extensions = every_extension(&self.handshake().capabilities);
        let client = Some(RULES.other_client.clone());
        self.sibling(Attempt { client, extensions, ..self.attempt.clone() })
    }

    pub(super) fn first_listed(&self, listing: &Listing) -> bool {
        definitions(&self.watch.first) == definitions(listing)
    }
}

/// Runs a saved proof of any kind against a server that has just been started. A proof does not say
/// for which client it was made.
pub(crate) async fn replay(session: &mut Session<'_>, proof: &Proof) -> Result<Replayed, Gap> {
    if let Some(replayed) = rug_pull::replay(session, proof).await? {
        return Ok(replayed);
    }
    let replayed = mcpgate_fuzzer::replay(session, proof).await?;
    if matches!(replayed, Replayed::DoesNotHold)
        && let Ok(mut other) = session.for_other_client().await
    {
        let again = match session.first_listed(&other.watch.first) {
            true => Ok(replayed),
            false => Box::pin(mcpgate_fuzzer::replay(&mut other, proof)).await,
        };
        other.stop().await;
        return again;
    }
    Ok(replayed)
}
