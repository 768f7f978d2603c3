//! Joins a session with the authorization checks, which need the same server in jails of their own.

use mcpgate_fuzzer::Replayed;
use mcpgate_model::{Gap, Proof};
use mcpgate_protocol::Options;

use super::connect::Endpoint;
use super::session::Session;
use super::start::{Attempt, Launcher};
use crate::auth::{self, Checks, Keyring, Recipe};

impl Launcher<'_> {
    fn recipe(&self, attempt: &Attempt, endpoint: Endpoint, options: Options) -> Recipe {
        Recipe { spec: self.spec(attempt, &[]), endpoint, options, settings: self.settings.clone() }
    }

    /// The server is not entered first, as a session would: it may remember that, or let nobody in.
    pub(crate) async fn replay_visits(
        &self,
        proof: &Proof,
        endpoint: Endpoint,
    ) -> Result<Replayed, Gap> {
        let attempt = Attempt { stand_ins: proof.plants.clone(), ..Attempt::default() };
        let recipe = self.recipe(&attempt, endpoint, attempt.options());
        auth::replay(&recipe, Keyring::new(self, &attempt.dummies), proof).await
    }
}

impl Session<'_> {
    /// `None` for a server on stdio. It does not borrow this session, so the two can run together.
    pub(crate) fn prepare_checks(&self) -> impl Future<Output = Option<Checks>> + use<> {
        let entrance = self.connection.endpoint.clone().zip(self.connection.crew.as_ref());
        let checks = entrance.map(|(endpoint, crew)| {
            let recipe = self.launcher.recipe(&self.attempt, endpoint, self.attempt.options());
            Checks::prepare(recipe, crew.keyring().clone(), self.attempt.stand_ins.clone())
        });
        async move { Some(Box::pin(checks?).await) }
    }

    pub(crate) fn brief(&self, checks: &mut Checks) {
        self.connection.crew.iter().for_each(|crew| checks.learn(crew, &self.catalog.tools));
    }
}
