//! Ends a server as a client does, and watches what it does on the way out.

use std::time::Duration;

use mcpgate_model::{Event, Gap, Observed};
use tokio::time::{Instant, timeout};

use super::{Session, contact_lost};

/// How long a server that does nothing gets after each request to end.
const GRACE: Duration = Duration::from_millis(800);
/// The same, for one that keeps using the network.
const LONGEST_GRACE: Duration = Duration::from_secs(3);

impl Session<'_> {
    /// Closes its input, and then sends SIGTERM. Gives what it did meanwhile.
    pub async fn shut_down(&mut self) -> Result<Vec<Observed>, Gap> {
        if self.watch.is_down {
            return Ok(Vec::new());
        }
        self.look_for_changes().await;
        self.watch.note_loss();
        let mut events = self.events().await?;
        if self.connection.endpoint.is_none() {
            self.jail.close_input().await.map_err(contact_lost)?;
            self.await_exit(&mut events).await?;
        }
        if self.jail.exit().is_none() {
            self.jail.terminate().await.map_err(contact_lost)?;
            self.await_exit(&mut events).await?;
        }
        Ok(events)
    }

    async fn await_exit(&mut self, events: &mut Vec<Observed>) -> Result<(), Gap> {
        let end = Instant::now() + LONGEST_GRACE;
        loop {
            let has_ended = timeout(GRACE, self.jail.wait()).await.is_ok();
            let more = self.events().await?;
            let is_busy = more.iter().any(|it| !matches!(it.event, Event::File { .. }));
            events.extend(more);
            if has_ended || !is_busy || Instant::now() > end {
                return Ok(());
            }
        }
    }
}
