//! A client for OpenAI-compatible chat endpoints. Knows no findings.
//!
//! Internal to mcpgate. What a prompt quotes and what a model answers are both untrusted.

mod answer;
mod budget;
mod client;
mod dialect;
mod endpoint;
mod prompt;
#[cfg(test)]
mod tests;

use mcpgate_model::GapCode;

pub use budget::Limits;
pub use client::Chat;
pub use endpoint::{Endpoint, KEY_VARIABLE};
pub use prompt::{Prompt, escaped};

/// The text may be the endpoint's, but never holds the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The URL, the model's name or the key cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// There was no connection, or only 429 and 5xx, however often it was tried.
    #[error("the model's endpoint is not available: {0}")]
    Unreachable(String),
    #[error("the model did not answer in {0:.1?}")]
    Late(std::time::Duration),
    #[error("the model's endpoint refused the request (HTTP {status}): {reason}")]
    Rejected { status: u16, reason: String },
    #[error("the model declined to answer: {0}")]
    Declined(String),
    #[error("the model's answer cannot be used: {0}")]
    BadAnswer(String),
    #[error("the model's endpoint gives no log-probabilities")]
    NoLogprobs,
    #[error("the limit for the model is reached: {0}")]
    BudgetSpent(String),
}

impl Error {
    pub fn code(&self) -> GapCode {
        match self {
            Self::Unusable(_) | Self::Unreachable(_) | Self::Late(_) => GapCode::ModelUnreachable,
            Self::Rejected { .. } | Self::Declined(_) => GapCode::ModelRefused,
            Self::BadAnswer(_) => GapCode::ModelBadAnswer,
            Self::NoLogprobs => GapCode::ModelNoLogprobs,
            Self::BudgetSpent(_) => GapCode::ModelBudgetSpent,
        }
    }

    /// Whether another prompt would fare no better.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Unusable(_) | Self::Unreachable(_) | Self::NoLogprobs | Self::BudgetSpent(_) => {
                true
            }
            // These three are about one prompt: most often it is too long.
            Self::Rejected { status, .. } => !matches!(status, 400 | 413 | 422),
            Self::Late(_) | Self::Declined(_) | Self::BadAnswer(_) => false,
        }
    }
}

/// The start of an endpoint's text, on one line and short enough for a message.
fn excerpt(text: &str) -> String {
    const LENGTH: usize = 300;
    let mut rest = text.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
    let start: String = rest.by_ref().take(LENGTH).collect();
    if rest.next().is_some() { format!("{start}...") } else { start }
}
