//! Watches what a running server shows to the model: its replies, and its lists over time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpgate_core_analysis::Listing;
use mcpgate_fuzzer::{Answer, Subject};
use mcpgate_model::{Call, EntryKind, Gap};
use mcpgate_protocol::{Error, List};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::changes::{Key, definitions};
use super::replies::Replies;
use super::session::Session;
use super::start::Attempt;
use crate::interrupt::{abortable, interruption};

pub(super) const MAX_HISTORY: usize = 500;
/// Some servers announce a change after each call.
const MAX_ANNOUNCEMENTS: usize = 64;
/// Texts kept for one definition: the first ones, and the latest.
const MAX_VARIANTS: usize = 3;
const MAX_CHANGED: usize = 5000;
/// A server may behave until it has been used for a while, so each quick tool gets this many calls
/// in one process.
pub(super) const REGULAR_USE: usize = 12;
const QUICK: Duration = Duration::from_millis(150);
const MAX_EXTRA_CALLS: usize = 150;
const MAX_EXTRA_READS: usize = 100;
const EXTRA_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Cause {
    /// What one process had been sent, and whether it was the one that gave the first list.
    Calls {
        calls: Arc<[Call]>,
        is_first_process: bool,
    },
    Client,
}

/// A definition that the first list did not have in this form.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) key: Key,
    pub(super) before: Option<Value>,
    pub(super) after: Value,
    pub(super) cause: Cause,
}

#[derive(Default)]
pub(super) struct Watch {
    pub(super) first: Listing,
    pub(super) changes: BTreeMap<Key, Vec<Change>>,
    pub(super) replies: Replies,
    pub(super) gap: Option<Gap>,
    /// What the running process has been sent.
    calls: Vec<Call>,
    /// Each tool's first call that succeeded at once.
    quick: BTreeMap<String, Call>,
    announcements: usize,
    has_restarted: bool,
    is_down: bool,
}

impl Watch {
    pub(super) fn note_call(&mut self, call: &Call, answer: &Answer, took: Duration) {
        let Answer::Reply { is_error, text, .. } = answer else { return self.note_loss() };
        self.replies.add(call, text);
        self.calls.extend((self.calls.len() < MAX_HISTORY).then(|| call.clone()));
        if call.kind == EntryKind::Tool && !is_error && took < QUICK {
            self.quick.entry(call.name.clone()).or_insert_with(|| call.clone());
        }
    }

    pub(super) fn note_loss(&mut self) {
        self.is_down = true;
    }

    pub(super) fn note_restart(&mut self, repeated: &[Call]) {
        (self.calls, self.has_restarted, self.is_down) = (repeated.to_vec(), true, false);
    }

    pub(super) fn compare(&mut self, now: &Listing, cause: &Cause) {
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

impl<'a> Session<'a> {
    /// Takes the catalog that has just been read as the first list.
    pub(super) fn start_watching(&mut self) {
        self.watch.first = self.catalog.listing(self.handshake().instructions.clone());
        for canned in &self.launcher.settings.replies {
            self.watch.replies.disown(&canned.body);
        }
    }

    /// The same server in a fresh jail. It does not borrow this one, so the two can run together.
    pub(super) fn sibling(
        &self,
        attempt: Attempt,
    ) -> impl Future<Output = Result<Session<'a>, Gap>> + use<'a> {
        let launcher = self.launcher;
        abortable(async move {
            let opened = Box::pin(Session::open(launcher, attempt.clone())).await;
            opened.map_err(|refused| launcher.explain(&attempt, &refused))
        })
    }

    /// What the server lists at first for a client of this name.
    pub(super) fn listing_for(
        &self,
        client: &str,
    ) -> impl Future<Output = Result<Listing, Gap>> + use<'a> {
        let sibling =
            self.sibling(Attempt { client: Some(client.to_owned()), ..self.attempt.clone() });
        async move { Ok(sibling.await?.into_listing().await) }
    }

    pub(super) async fn into_listing(mut self) -> Listing {
        let listing = std::mem::take(&mut self.watch.first);
        self.stop().await;
        listing
    }

    pub(super) async fn list_again(&mut self) -> Result<Listing, Error> {
        let (connection, timeout) = (&mut self.connection, self.launcher.settings.call_timeout);
        let mut catalog = Catalog::default();
        if !self.catalog.tools.is_empty() || !connection.handshake.capabilities["tools"].is_null() {
            catalog.tools = connection.client.list(List::Tools, timeout).await?.items;
        }
        // A list that failed once would cost its time-out again.
        if self.catalog.gaps.iter().all(|gap| gap.code != "list-failed") {
            let capabilities = &connection.handshake.capabilities;
            catalog.read_the_rest(&mut connection.client, capabilities, timeout).await;
        }
        Ok(catalog.listing(self.watch.first.instructions.clone()))
    }

    /// What listing does would pass for the doing of the next call. So this is only for when the
    /// server asks for it, or when the process has had its last call.
    pub(super) async fn look_for_changes(&mut self) {
        let is_over = self.watch.is_down || interruption().is_some();
        if is_over || self.watch.calls.is_empty() || self.watch.gap.is_some() {
            return;
        }
        match self.list_again().await {
            Ok(now) => {
                let calls = self.watch.calls.as_slice().into();
                let cause = Cause::Calls { calls, is_first_process: !self.watch.has_restarted };
                self.watch.compare(&now, &cause);
            }
            Err(Error::Closed) => {}
            Err(error) => {
                let message = format!(
                    "the tools could not be listed again, so a change to them would go unseen: {error}"
                );
                self.watch.gap = Some(Gap::advisory("list-failed", message));
            }
        }
    }

    pub(super) async fn follow_announcement(&mut self) {
        self.watch.announcements += 1;
        if self.watch.announcements <= MAX_ANNOUNCEMENTS {
            self.look_for_changes().await;
        }
    }

    /// Makes the calls that only the model's side needs: more of the same, and the resources that
    /// fuzzing left out.
    pub(super) async fn use_regularly(&mut self) {
        let Watch { quick, calls, first, .. } = &self.watch;
        let wanted = |call: &Call, round: usize| {
            round + calls.iter().filter(|sent| sent.name == call.name).count() < REGULAR_USE
        };
        let rounds = (0..REGULAR_USE)
            .flat_map(|round| quick.values().filter(move |call| wanted(call, round)).cloned());
        let reads = first.resources.iter().filter_map(|it| it["uri"].as_str());
        let reads =
            reads.skip(super::catalog::MAX_FIXED_RESOURCES).take(MAX_EXTRA_READS).map(|uri| Call {
                kind: EntryKind::Resource,
                name: uri.to_owned(),
                arguments: json!({}),
            });
        let extra: Vec<_> = rounds.take(MAX_EXTRA_CALLS).chain(reads).collect();
        let end = Instant::now() + EXTRA_TIME;
        for call in extra {
            let is_over = self.watch.is_down || interruption().is_some() || Instant::now() > end;
            if is_over || self.call(&call).await.is_err() {
                break;
            }
        }
    }
}
