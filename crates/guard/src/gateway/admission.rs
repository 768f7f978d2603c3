//! Whether the server's attestation still holds.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::Guard;
use crate::attestation::{self, Admitted, Demand, TrustRoot, is_url};
use crate::policy::Policy;
use crate::refusal::{Reason, Refusal};
use crate::{Error, locked};

pub(crate) struct Admission {
    demands: Demands,
    state: Mutex<State>,
}

struct Demands {
    source: String,
    trust_root: PathBuf,
    level: String,
    id: Option<String>,
    origin: Option<String>,
    /// The digest of the code that runs.
    code: Option<String>,
}

struct State {
    document: Option<Vec<u8>>,
    verdict: Result<Arc<Admitted>, Refusal>,
}

impl Admission {
    /// `None` when the policy asks for no attestation.
    pub(super) async fn check_first(
        policy: &Policy,
        digest_code: impl AsyncFnOnce(&Path, &str) -> Result<String, String>,
    ) -> Result<Option<Self>, Error> {
        let Some(asked) = &policy.attestation else { return Ok(None) };
        let upstream = policy.http.upstream.as_deref().and_then(|url| url::Url::parse(url).ok());
        let upstream = upstream.map(|url| url.origin().ascii_serialization());
        let source = asked.document.clone().or(upstream.clone());
        let mut demands = Demands {
            source: source
                .ok_or(Error("`attestation` needs a `document` for a stdio server".into()))?,
            trust_root: asked.trust_root.clone(),
            level: asked.require.clone(),
            id: asked.id.clone(),
            origin: asked.origin.clone().or(upstream),
            code: None,
        };
        let root =
            TrustRoot::load(&demands.trust_root).map_err(|error| Error(error.to_string()))?;
        root.known_level(&demands.level).map_err(|error| Error(error.to_string()))?;
        // A missing file is a mistake in the policy, but a URL may just not be up yet.
        if !is_url(&demands.source) {
            attestation::read(&demands.source).await.map_err(|error| Error(error.to_string()))?;
        }
        let mut state = demands.check().await;
        if let Some(folder) = &asked.code {
            let attested =
                state.verdict.as_ref().ok().and_then(|admitted| admitted.code.as_deref());
            let found = digest_code(folder, attested.unwrap_or_default()).await.map_err(Error)?;
            state.verdict = state.verdict.and_then(|it| Ok(it.binds_code(&found).map(|()| it)?));
            demands.code = Some(found);
        }
        Ok(Some(Self { state: Mutex::new(state), demands }))
    }

    /// Reads both files anew, so that a key is withdrawn without a restart. Says whether anything
    /// changed.
    pub(super) async fn check_again(&self) -> bool {
        let new = self.demands.check().await;
        let mut state = locked(&self.state);
        let has_changed = new.document != state.document
            || new.verdict.as_ref().err() != state.verdict.as_ref().err();
        *state = new;
        has_changed
    }

    pub(crate) fn document(&self) -> Option<Vec<u8>> {
        let state = locked(&self.state);
        state.document.clone().filter(|_| state.verdict.is_ok())
    }
}

impl Demands {
    async fn check(&self) -> State {
        match attestation::read(&self.source).await {
            Ok(document) => State { verdict: self.judge(document.as_deref()), document },
            Err(error) => {
                let refusal = Reason::Unattested("not_mcp_server").because(error.to_string());
                State { document: None, verdict: Err(refusal) }
            }
        }
    }

    fn judge(&self, document: Option<&[u8]>) -> Result<Arc<Admitted>, Refusal> {
        let root = TrustRoot::load(&self.trust_root)
            .map_err(|error| Reason::Unattested("signer_not_trusted").because(error.to_string()))?;
        let demand =
            Demand { origin: self.origin.as_deref(), level: &self.level, now: Timestamp::now() };
        let admitted = attestation::verify(document, &root, &demand)?;
        if let Some(id) = self.id.as_ref().filter(|id| **id != admitted.id) {
            let detail = format!("the document is for `{}`, not `{id}`", admitted.id);
            return Err(Reason::Unattested("id_not_bound").because(detail));
        }
        if let Some(found) = &self.code {
            admitted.binds_code(found)?;
        }
        Ok(Arc::new(admitted))
    }
}

impl Guard {
    /// `None` when the policy asks for no attestation.
    pub(super) fn admitted(&self) -> Result<Option<Arc<Admitted>>, Refusal> {
        let Some(admission) = &self.admission else { return Ok(None) };
        let admitted = locked(&admission.state).verdict.clone()?;
        if admitted.not_after.is_some_and(|end| Timestamp::now() >= end) {
            return Err(
                Reason::Unattested("signer_expired").because("the signer's key has expired")
            );
        }
        Ok(Some(admitted))
    }
}
