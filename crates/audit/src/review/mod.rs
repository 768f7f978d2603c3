//! The optional model review. The `tester` proposes call sequences, which prove something only if
//! the jail confirms it. The `writers` add text to a report whose verdict is already made.
//!
//! Only this process talks to the model. No jail or container is told of it.

mod outgoing;
mod prompts;
mod tester;
mod tool_list;
mod writers;

use std::cell::OnceCell;

use mcpgate_chat::Chat;
use mcpgate_model::{Gap, Review};
use mcpgate_session::interrupt::{abortable, interruption};

use self::outgoing::Outgoing;
use crate::config::Config;
use crate::request::{ModelChoice, Request};
use crate::settings::Settings;

pub(crate) struct Reviewer {
    chat: Chat,
    model: String,
    outgoing: Outgoing,
    /// Why no further request is made.
    halt: OnceCell<Gap>,
}

impl Reviewer {
    /// `None` unless the user chose a model. `audits` are those of the scan, where they are known,
    /// and `given` has the variables and headers of a client's config.
    pub(crate) fn new<'a>(
        request: &'a Request,
        config: &'a Config,
        audits: impl IntoIterator<Item = &'a Settings>,
        given: &'a [(String, String)],
    ) -> Option<Self> {
        let ModelChoice { endpoint, limits } = request.model.clone()?;
        Some(Self {
            model: endpoint.model().to_owned(),
            chat: Chat::new(endpoint, limits),
            outgoing: Outgoing::new(request, config, audits, given),
            halt: OnceCell::new(),
        })
    }

    fn blank(&self) -> Review {
        Review { model: self.model.clone(), ..Review::default() }
    }

    /// Whatever goes wrong becomes a gap in the review.
    async fn ask<T>(
        &self,
        role: &str,
        review: &mut Review,
        request: impl Future<Output = Result<T, mcpgate_chat::Error>>,
    ) -> Option<T> {
        let gap = match self.halt.get().cloned().or_else(interruption) {
            Some(halt) => halt,
            None => {
                let earlier = self.chat.requests_made();
                let answer = abortable(async { Ok::<_, Gap>(request.await) }).await;
                let answer = answer.map_err(|gap| review.gaps.push(gap)).ok()?;
                review.requests += self.chat.requests_made() - earlier;
                match answer {
                    Ok(answer) => return Some(answer),
                    Err(error) if error.is_final() => {
                        let message = format!("the review stopped at the {role}: {error}");
                        self.halt.get_or_init(|| Gap::new(error.code(), message)).clone()
                    }
                    Err(error) => Gap::new(error.code(), format!("the {role} failed: {error}")),
                }
            }
        };
        if !review.gaps.contains(&gap) {
            review.gaps.push(gap);
        }
        None
    }
}

/// The start of a text, on one line.
fn clipped(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.chars().take(limit).collect()
}
