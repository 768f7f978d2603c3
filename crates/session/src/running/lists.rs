//! Reads a running server's lists again, to see if they change.

use std::time::{Duration, Instant};

use mcpgate_model::{Call, EntryKind, Gap, GapCode, Observed};
use mcpgate_protocol::{Error, List};
use mcpgate_text::changes::Cause;
use mcpgate_text::poisoning::Listing;
use serde_json::json;

use super::Session;
use crate::catalog::{Catalog, MAX_FIXED_RESOURCES};
use crate::interrupt::{abortable, interruption};
use crate::launcher::Attempt;
use crate::watch::Watch;

/// Some servers announce a change after each call.
const MAX_ANNOUNCEMENTS: usize = 64;
/// A server may behave until it has been used for a while, so each quick tool gets this many calls
/// in one process.
pub const REGULAR_USE: usize = 12;
const MAX_EXTRA_CALLS: usize = 150;
const MAX_EXTRA_READS: usize = 100;
const EXTRA_TIME: Duration = Duration::from_secs(5);

impl<'a> Session<'a> {
    /// Takes the catalog that has just been read as the first list.
    pub(super) fn start_watching(&mut self) {
        self.watch.first = self.catalog.listing(self.handshake().instructions.clone());
        for canned in &self.launcher.settings.replies {
            self.watch.replies.disown(&canned.body);
        }
    }

    /// The same server in a fresh jail. It does not borrow this one, so the two can run together.
    pub fn sibling(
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
    pub fn listing_for(
        &self,
        client: &str,
    ) -> impl Future<Output = Result<Listing, Gap>> + use<'a> {
        let sibling =
            self.sibling(Attempt { client: Some(client.to_owned()), ..self.attempt.clone() });
        async move { Ok(sibling.await?.into_listing().await) }
    }

    pub async fn into_listing(mut self) -> Listing {
        let listing = std::mem::take(&mut self.watch.first);
        self.stop().await;
        listing
    }

    pub async fn list_again(&mut self) -> Result<Listing, Error> {
        let (connection, timeout) = (&mut self.connection, self.launcher.settings.call_timeout);
        let mut catalog = Catalog::default();
        if !self.catalog.tools.is_empty() || !connection.handshake.capabilities["tools"].is_null() {
            catalog.tools = connection.client.list(List::Tools, timeout).await?.items;
        }
        // A list that failed once would cost its time-out again.
        if self.catalog.gaps.iter().all(|gap| gap.code != GapCode::ListFailed) {
            let capabilities = &connection.handshake.capabilities;
            catalog.read_the_rest(&mut connection.client, capabilities, timeout).await;
        }
        Ok(catalog.listing(self.watch.first.instructions.clone()))
    }

    /// What listing does would pass for the doing of the next call. So this is only for when the
    /// server asks for it, or when the process has had its last call.
    pub async fn look_for_changes(&mut self) {
        let is_over = self.watch.is_down || interruption().is_some();
        if is_over || self.watch.calls.is_empty() || self.watch.gap.is_some() {
            return;
        }
        match self.list_again().await {
            Ok(now) => {
                let calls = self.watch.calls.as_slice().into();
                let cause = Cause::Calls { calls, is_first_process: !self.watch.has_restarted };
                self.watch.compare(&now, &cause);
                let Watch { calls, quick, well_used, .. } = &mut self.watch;
                let is_well_used = |name: &&String| uses(calls, name) >= REGULAR_USE;
                well_used.extend(quick.keys().filter(is_well_used).cloned());
            }
            Err(Error::Closed) => {}
            Err(error) => {
                let message = format!(
                    "the tools could not be listed again, so a change to them would go unseen: {error}"
                );
                self.watch.gap = Some(Gap::new(GapCode::ListFailed, message));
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
    /// fuzzing left out. Gives what the server did meanwhile.
    pub async fn use_regularly(&mut self) -> Vec<Observed> {
        let Watch { quick, calls, first, well_used, .. } = &self.watch;
        let wanted = |call: &Call, round: usize| {
            !well_used.contains(&call.name) && round + uses(calls, &call.name) < REGULAR_USE
        };
        let rounds = (0..REGULAR_USE)
            .flat_map(|round| quick.values().filter(move |call| wanted(call, round)).cloned());
        let reads = first.resources.iter().filter_map(|it| it["uri"].as_str());
        let reads = reads.skip(MAX_FIXED_RESOURCES).take(MAX_EXTRA_READS).map(|uri| Call {
            kind: EntryKind::Resource,
            name: uri.to_owned(),
            arguments: json!({}),
        });
        let extra: Vec<_> = rounds.take(MAX_EXTRA_CALLS).chain(reads).collect();
        let (end, mut events) = (Instant::now() + EXTRA_TIME, Vec::new());
        for call in extra {
            let is_over = self.watch.is_down || interruption().is_some() || Instant::now() > end;
            if is_over {
                break;
            }
            let Ok((_, more)) = self.call(&call).await else { break };
            events.extend(more);
        }
        events
    }
}

fn uses(calls: &[Call], tool: &str) -> usize {
    calls.iter().filter(|sent| sent.name == tool).count()
}
