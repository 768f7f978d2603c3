//! The server under test, as the fuzzer sees it.

use mcpgate_model::{Call, Event, Gap, Observed, Plant, Upstream};

use crate::signs::SIGNS;
use crate::values::is_validation_error;

/// A server in a jail. An error is a gap after which nothing more can be done with it.
#[allow(async_fn_in_trait, reason = "the fuzzer runs on one thread")]
pub trait Subject {
    /// Starts the server again in a fresh jail that also holds `plants`.
    async fn restart(&mut self, plants: &[Plant]) -> Result<(), Gap>;
    async fn plant(&mut self, plant: &Plant) -> Result<(), Gap>;
    async fn set_upstream(&mut self, upstream: Upstream) -> Result<(), Gap>;
    async fn call(&mut self, call: &Call) -> Result<Outcome, Gap>;
    /// What has happened since the jail started, or since the last call or question.
    async fn events(&mut self) -> Result<Vec<Observed>, Gap>;
}

#[derive(Clone, Debug)]
pub enum Answer {
    Reply {
        is_error: bool,
        code: Option<i64>,
        text: String,
    },
    /// No reply came, and the server has to be restarted. The gap says why.
    Lost(Gap),
}

/// A call's answer, and what happened while it ran.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub answer: Answer,
    pub events: Vec<Observed>,
}

impl Outcome {
    pub fn text(&self) -> &str {
        match &self.answer {
            Answer::Reply { text, .. } => text,
            Answer::Lost(_) => "",
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.answer, Answer::Lost(_))
    }

    /// Whether the arguments were refused before the handler ran.
    pub fn is_invalid(&self) -> bool {
        matches!(&self.answer, Answer::Reply { is_error: true, code, text } if is_validation_error(*code, text))
    }

    pub fn failed(&self) -> bool {
        match &self.answer {
            Answer::Reply { is_error, text, .. } => {
                *is_error || SIGNS.failure.is_match(&text[..text.floor_char_boundary(400)])
            }
            Answer::Lost(_) => true,
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().map(|observed| &observed.event)
    }
}
