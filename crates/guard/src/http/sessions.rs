//! Whose each session is. The server sees only the guard, so it cannot tell.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hyper::header::HeaderValue;

use crate::gateway::Catalog;
use crate::locked;

const MAX_SESSIONS: usize = 10_000;

pub(super) struct Sessions {
    open: Mutex<HashMap<Vec<u8>, Session>>,
    sessionless: Arc<Catalog>,
}

struct Session {
    owner: String,
    catalog: Arc<Catalog>,
    used: Instant,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { open: Mutex::default(), sessionless: Catalog::shared().into() }
    }
}

impl Sessions {
    /// `None` for a session that is unknown, or another caller's.
    pub(super) fn catalog(&self, id: Option<&HeaderValue>, caller: &str) -> Option<Arc<Catalog>> {
        let Some(id) = id else { return Some(self.sessionless.clone()) };
        let mut open = locked(&self.open);
        let session = open.get_mut(id.as_bytes()).filter(|session| session.owner == caller)?;
        session.used = Instant::now();
        Some(session.catalog.clone())
    }

    pub(super) fn start(&self, id: &HeaderValue, caller: &str) {
        let mut open = locked(&self.open);
        if open.len() >= MAX_SESSIONS
            && let Some(idlest) = idlest_of_the_greediest(&open)
        {
            open.remove(&idlest);
        }
        let session =
            || Session { owner: caller.into(), catalog: Arc::default(), used: Instant::now() };
        open.entry(id.as_bytes().to_vec()).or_insert_with(session);
    }

    pub(super) fn end(&self, id: &HeaderValue) {
        locked(&self.open).remove(id.as_bytes());
    }
}

/// So that a caller who floods the table pushes out nobody else.
fn idlest_of_the_greediest(open: &HashMap<Vec<u8>, Session>) -> Option<Vec<u8>> {
    let mut counts = HashMap::<&str, usize>::new();
    open.values().for_each(|session| *counts.entry(&session.owner).or_default() += 1);
    let rank = |session: &Session| (std::cmp::Reverse(counts[&*session.owner]), session.used);
    open.iter().min_by_key(|(_, session)| rank(session)).map(|(id, _)| id.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_sessions_costs_only_its_owner() {
        let (sessions, own) = (Sessions::default(), HeaderValue::from_static("own"));
        sessions.start(&own, "patient");
        sessions.start(&own, "greedy");
        (0..MAX_SESSIONS + 5).for_each(|number| sessions.start(&number.into(), "greedy"));
        assert_eq!(locked(&sessions.open).len(), MAX_SESSIONS);
        assert!(sessions.catalog(Some(&own), "patient").is_some());
        assert!(sessions.catalog(Some(&own), "greedy").is_none());
    }
}
