//! The replies that the web server has been told to give while a jail runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::jail::lock;
use crate::plausible::closest;

/// A status and a body.
type Answer = (u16, String);

/// By method, and then by the pattern of the path.
#[derive(Clone, Default)]
pub(super) struct Learned(Arc<Mutex<BTreeMap<String, BTreeMap<String, Answer>>>>);

impl Learned {
    /// A status of 0 takes the reply away.
    pub(super) fn add(&self, method: &str, path: &str, answer: Answer) {
        let mut all = lock(&self.0);
        let replies = all.entry(method.to_owned()).or_default();
        match answer {
            (0, _) => replies.remove(path),
            _ => replies.insert(path.to_owned(), answer),
        };
    }

    pub(super) fn answer(&self, method: &str, path: &str) -> Option<Answer> {
        let all = lock(&self.0);
        closest(all.get(method)?.iter().map(|(pattern, it)| (&**pattern, it)), path).cloned()
    }
}
