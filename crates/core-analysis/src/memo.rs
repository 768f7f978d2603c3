//! Keeps what the engine found in a server together with its packages, from one scan to the next.
//!
//! The key holds all that the engine is given. So the packages are read in every scan, and what is
//! kept cannot be stale.

use serde::{Deserialize, Serialize};

use crate::engine::{self, Wanted};
use crate::source::Project;
use crate::{Entry, Rules, Unread};

/// Less code than this is analysed about as quickly as it is looked up.
const MIN_BYTES: usize = 128 << 10;

/// A place that outlasts the scan. It may forget anything, and has to keep apart what different
/// builds of mcpgate give it.
pub trait Store: Sync {
    fn get(&self, key: &str) -> Option<Vec<u8>>;
    fn put(&self, key: &str, value: &[u8]);
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) entries: Vec<Entry>,
    pub(crate) unread: Vec<Unread>,
    pub(crate) wanted: Wanted,
}

pub(crate) fn run(project: &Project, rules: &Rules, store: Option<&dyn Store>) -> Outcome {
    let run = || {
        let (found, wanted) = engine::run(project, rules, |_, _| Vec::new());
        Outcome { entries: found.entries, unread: found.unread, wanted }
    };
    let Some(store) = store.filter(|_| project.bytes >= MIN_BYTES) else { return run() };
    let key = mcpgate_model::digest([&project.fingerprint(), &rules.added]);
    let kept = store.get(&key).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    kept.unwrap_or_else(|| {
        let outcome = run();
        if let Ok(bytes) = serde_json::to_vec(&outcome) {
            store.put(&key, &bytes);
        }
        outcome
    })
}
