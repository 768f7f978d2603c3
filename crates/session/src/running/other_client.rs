//! A server may show each client other tools: by the client's name, or by the extensions that it
//! declares. So it is started once more, for a well-known client that declares them all.

use mcpgate_model::Gap;
use mcpgate_text::changes::{OTHER_CLIENT, definitions};
use mcpgate_text::poisoning::Listing;

use super::{Session, Twin};
use crate::launcher::Attempt;
use crate::rules::every_extension;

impl<'a> Session<'a> {
    /// It does not borrow this session, so the two can run together.
    pub fn for_other_client(&mut self) -> impl Future<Output = Result<Session<'a>, Gap>> + use<'a> {
        let extensions = every_extension(&self.handshake().capabilities);
        let client = Some(OTHER_CLIENT.to_owned());
        let attempt = Attempt { client, extensions, ..self.attempt.clone() };
        Twin { attempt, unlocks: Vec::new(), ..self.twin(&[]) }.start()
    }

    pub fn first_listed(&self, listing: &Listing) -> bool {
        definitions(&self.watch.first) == definitions(listing)
    }
}
