//! Watches what a running server shows to the model: its replies, and its lists over time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpgate_model::{Call, EntryKind, Gap};
use mcpgate_text::changes::{Cause, Change, Key, definitions};
use mcpgate_text::poisoning::Listing;
use mcpgate_text::replies::Replies;

use crate::answer::Answer;

pub const MAX_HISTORY: usize = 500;
/// Texts kept for one definition: the first ones, and the latest.
const MAX_VARIANTS: usize = 3;
const MAX_CHANGED: usize = 5000;
const QUICK: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Watch {
    pub first: Listing,
    pub changes: BTreeMap<Key, Vec<Change>>,
    pub replies: Replies,
    pub gap: Option<Gap>,
    /// What the running process has been sent.
    pub(crate) calls: Vec<Call>,
    /// Each tool's first call that succeeded at once.
    pub(crate) quick: BTreeMap<String, Call>,
    /// The tools that were used regularly in a process whose lists were then read again.
    pub(crate) well_used: BTreeSet<String>,
    pub(crate) announcements: usize,
    pub(crate) has_restarted: bool,
    pub(crate) is_down: bool,
}

impl Watch {
    pub(crate) fn note_call(&mut self, call: &Call, answer: &Answer, took: Duration) {
        let Answer::Reply { is_error, text, .. } = answer else { return self.note_loss() };
        self.replies.add(call, text);
        self.calls.extend((self.calls.len() < MAX_HISTORY).then(|| call.clone()));
        if call.kind == EntryKind::Tool && !is_error && took < QUICK {
            self.quick.entry(call.name.clone()).or_insert_with(|| call.clone());
        }
    }

    pub(crate) fn note_loss(&mut self) {
        self.is_down = true;
    }

    pub(crate) fn note_restart(&mut self, repeated: &[Call]) {
        (self.calls, self.has_restarted, self.is_down) = (repeated.to_vec(), true, false);
    }

    /// Adds what another process of the same server has shown.
    pub(crate) fn merge(&mut self, other: Self) {
        self.replies.merge(other.replies);
        self.well_used.extend(other.well_used);
        self.gap = self.gap.take().or(other.gap);
        other.quick.into_iter().for_each(|(name, call)| _ = self.quick.entry(name).or_insert(call));
        for (key, more) in other.changes {
            let variants = self.changes.entry(key).or_default();
            for change in more {
                if variants.len() < MAX_VARIANTS
                    && variants.iter().all(|it| it.after != change.after)
                {
                    variants.push(change);
                }
            }
        }
    }

    pub fn compare(&mut self, now: &Listing, cause: &Cause) {
        let first = definitions(&self.first);
        // Of two that share a name the first counts, and the second is taken as a new one.
        let first: BTreeMap<_, _> = first.into_iter().rev().collect();
        let mut seen = BTreeSet::new();
        for (key, after) in definitions(now) {
            let before = first.get(&key).filter(|_| seen.insert(key.clone()));
            if before == Some(&after) || self.changes.len() >= MAX_CHANGED {
                continue;
            }
            let variants = self.changes.entry(key.clone()).or_default();
            if variants.iter().all(|known| known.after != after) {
                if !matches!(cause, Cause::Client) {
                    variants.truncate(MAX_VARIANTS - 1);
                }
                variants.push(Change { key, before: before.cloned(), after, cause: cause.clone() });
            }
        }
    }
}
