//! Carries what a run has learned from one jail to another.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mcpgate_model::{Call, Event, Gap, Observed, Plant, Upstream};

use super::Runner;
use crate::memory::Memory;
use crate::outgoing::{Moment, Outgoing};
use crate::replies::Replies;
use crate::subject::Subject;

/// What one jail's runner passes on to another's.
pub(crate) struct Learned {
    memory: Memory,
    stand_ins: Vec<Plant>,
    replies: Replies,
    setup: Vec<Call>,
    leaks: BTreeMap<&'static str, (Call, Upstream, Vec<Observed>)>,
    startup_file_changes: Vec<Observed>,
    outgoing: Outgoing,
    loaded: BTreeSet<String>,
    acts_late: bool,
    mentions: HashMap<String, Vec<Event>>,
}

impl<S: Subject> Runner<'_, S> {
    pub(crate) fn twin(&mut self) -> S::Start {
        self.subject.twin(&self.stand_ins)
    }

    pub(crate) fn learned(&self) -> Learned {
        Learned {
            memory: self.memory.clone(),
            stand_ins: self.stand_ins.clone(),
            replies: self.replies.clone(),
            setup: self.setup.clone(),
            leaks: self.leaks.clone(),
            startup_file_changes: self.startup_file_changes.clone(),
            outgoing: self.outgoing.clone(),
            loaded: self.loaded.clone(),
            acts_late: self.acts_late,
            mentions: self.mentions.clone(),
        }
    }

    /// Brings a twin that has just been started to where the first jail is.
    pub(crate) async fn take_up(&mut self, learned: Learned) -> Result<(), Gap> {
        Learned {
            memory: self.memory,
            stand_ins: self.stand_ins,
            replies: self.replies,
            setup: self.setup,
            ..
        } = learned;
        self.startup_events().await?;
        self.plant_replies().await?;
        self.repeat_setup().await
    }

    pub(crate) async fn merge(&mut self, other: Learned) -> Result<(), Gap> {
        self.mentions.extend(other.mentions);
        self.memory.merge(other.memory);
        self.replies.merge(other.replies);
        self.outgoing.merge(other.outgoing);
        self.loaded.extend(other.loaded);
        self.acts_late |= other.acts_late;
        self.startup_file_changes.extend(other.startup_file_changes);
        other
            .leaks
            .into_iter()
            .for_each(|(secret, leak)| _ = self.leaks.entry(secret).or_insert(leak));
        self.supply(other.stand_ins).await?;
        self.plant_replies().await
    }

    /// Takes what a twin did while idle and as it shut down, and what it was seen to say.
    pub(crate) async fn absorb(
        &mut self,
        [idle, last]: &[Vec<Observed>; 2],
        record: S::Record,
    ) -> Result<(), Gap> {
        self.file(idle, "", &Moment::Idle);
        self.file(last, "", &Moment::Shutdown);
        for call in self.subject.absorb(record) {
            self.send(&call, Upstream::Succeeds).await?;
        }
        Ok(())
    }

    pub(crate) async fn repeat_setup(&mut self) -> Result<(), Gap> {
        for call in self.setup.clone() {
            self.send_valid(&call, Upstream::Succeeds).await?;
        }
        Ok(())
    }

    pub(super) async fn plant_replies(&mut self) -> Result<(), Gap> {
        for plant in self.replies.plants().filter(|_| !self.is_down) {
            self.subject.plant(&plant).await?;
        }
        Ok(())
    }
}
