//! Joins a session with the authorization checks, which need the same server in jails of their own.

use mcpgate_model::{Gap, Proof};
use mcpgate_session::endpoint::Endpoint;
use mcpgate_session::launcher::{Attempt, Launcher};
use mcpgate_session::running::Session;

use super::Checks;
use super::fresh_server::HttpStart;
use crate::Replayed;

fn http_start(launcher: &Launcher, attempt: &Attempt, endpoint: Endpoint) -> HttpStart {
    let (spec, options) = (launcher.spec(attempt, &[]), attempt.options());
    HttpStart { spec, endpoint, options, settings: launcher.settings.clone() }
}

/// The server is not entered first, as a session would: it may remember that, or let nobody in.
pub async fn replay_visits(
    launcher: &Launcher<'_>,
    proof: &Proof,
    endpoint: Endpoint,
) -> Result<Replayed, Gap> {
    let attempt = Attempt { stand_ins: proof.plants.clone(), ..Attempt::default() };
    super::replay(&http_start(launcher, &attempt, endpoint), launcher.keyring(&attempt), proof)
        .await
}

impl Checks {
    /// `None` for a server on stdio. It does not borrow the session, so the two can run together.
    pub fn beside(session: &Session<'_>) -> impl Future<Output = Option<Self>> + use<> {
        let over_http =
            session.connection.endpoint.clone().zip(session.connection.callers.as_ref());
        let checks = over_http.map(|(endpoint, callers)| {
            let http_start = http_start(session.launcher, &session.attempt, endpoint);
            Self::prepare(http_start, callers.keyring().clone(), session.attempt.stand_ins.clone())
        });
        async move { Some(Box::pin(checks?).await) }
    }

    pub fn learn_from(&mut self, session: &Session<'_>) {
        session
            .connection
            .callers
            .iter()
            .for_each(|callers| self.learn(callers, &session.catalog.tools));
    }
}
