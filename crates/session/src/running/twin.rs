//! The same server in a further jail, which takes over a share of the calls.

use mcpgate_model::{Call, Gap, Plant};
use mcpgate_sandbox::health::start_jail;

use super::{Session, Started};
use crate::interrupt::abortable;
use crate::launcher::{Attempt, Launcher};
use crate::watch::Watch;

/// It does not borrow the session that it comes from, so the two can run together.
pub struct Twin<'a> {
    pub(super) launcher: &'a Launcher<'a>,
    pub(super) attempt: Attempt,
    pub(super) plants: Vec<Plant>,
    pub(super) unlocks: Vec<Call>,
    pub(super) started: Option<Started>,
}

/// What a twin showed, beside its answers.
pub struct Record {
    watch: Watch,
    unlocks: Vec<Call>,
    noise: Option<String>,
    lost_events: u64,
}

impl<'a> Twin<'a> {
    pub async fn start(self) -> Result<Session<'a>, Gap> {
        let Self { launcher, attempt, plants, unlocks, started } = self;
        abortable(async {
            let started = match started {
                Some(started) => Ok(started),
                None => start_jail(launcher.spec(&attempt, &plants)).await,
            };
            let opened = Session::open_in(started, launcher, attempt.clone()).await;
            let mut session = opened.map_err(|refused| launcher.explain(&attempt, &refused))?;
            for call in &unlocks {
                session.call(call).await?;
            }
            Ok(session)
        })
        .await
    }
}

impl<'a> Session<'a> {
    /// It takes the server that was started ahead, if that fits.
    pub fn twin(&mut self, plants: &[Plant]) -> Twin<'a> {
        Twin {
            launcher: self.launcher,
            attempt: self.attempt.clone(),
            plants: plants.to_vec(),
            unlocks: self.unlocks.clone(),
            started: self.take_spare(plants),
        }
    }

    pub async fn into_record(mut self) -> Record {
        self.look_for_changes().await;
        let (watch, unlocks) = (std::mem::take(&mut self.watch), std::mem::take(&mut self.unlocks));
        let record =
            Record { watch, unlocks, noise: self.noise.take(), lost_events: self.lost_events };
        self.stop().await;
        record
    }

    /// Gives the calls that have unlocked tools only in the twin.
    pub fn absorb(&mut self, mut record: Record) -> Vec<Call> {
        self.watch.merge(record.watch);
        self.noise = self.noise.take().or(record.noise);
        self.lost_events += record.lost_events;
        record.unlocks.retain(|call| !self.unlocks.contains(call));
        record.unlocks
    }
}
