//! Why GitHub did not take something.

use hyper::{HeaderMap, StatusCode};

/// Each holds the detail. That may be the API's own text, made inert and without the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the token is not valid ({0})")]
    BadToken(String),
    /// GitHub also answers 404 for what a token may not see.
    #[error("GitHub refused it ({0})")]
    Refused(String),
    #[error("the token has reached a rate limit ({0})")]
    RateLimited(String),
    #[error("it is too large for GitHub ({0})")]
    TooLarge(String),
    #[error("the API sent a redirect, which is never followed with a token ({0})")]
    Redirected(String),
    #[error("GitHub could not use it ({0})")]
    Rejected(String),
    #[error("the API is not available ({0})")]
    Unavailable(String),
}

impl Failure {
    pub(super) fn of_response(status: StatusCode, headers: &HeaderMap, message: &str) -> Self {
        let is_limited = headers.contains_key("retry-after")
            || headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0")
            || message.to_lowercase().contains("rate limit");
        let code = status.as_u16();
        let detail =
            if message.is_empty() { code.to_string() } else { format!("{code}: {message}") };
        match code {
            300..=399 => Self::Redirected(detail),
            401 => Self::BadToken(detail),
            403 if is_limited => Self::RateLimited(detail),
            403 | 404 => Self::Refused(detail),
            413 => Self::TooLarge(detail),
            429 => Self::RateLimited(detail),
            400..=499 => Self::Rejected(detail),
            _ => Self::Unavailable(detail),
        }
    }
}
