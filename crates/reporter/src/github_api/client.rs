//! Requests to the REST API, bounded in time and size.

use std::error::Error;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request};
use octocrab::Octocrab;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Failure;
use crate::inert::one_line;
use crate::wording::shortened;

/// For a whole task, with all of its requests and its second try.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(1);
/// Room for a page on which every comment is as long as it may be.
const MAX_RESPONSE: usize = 32 << 20;
const MAX_QUOTE: usize = 200;

/// One repository on GitHub or GitHub Enterprise.
///
/// octocrab is built with `rustls-ring`, which names the TLS provider, and without
/// `follow-redirect`, so that the token goes only to the address that was given.
pub struct Client {
    api: Octocrab,
    repository: String,
    token: String,
}

impl Client {
    /// `repository` is `OWNER/NAME`. Needs a running Tokio runtime.
    pub fn new(api_url: &str, repository: &str, token: &str) -> Result<Self, Failure> {
        // octocrab panics on a token that cannot be a header.
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::BadToken("it is empty, or not one word".into()));
        }
        if !["https://", "http://"].iter().any(|scheme| api_url.starts_with(scheme)) {
            return Err(Failure::Unavailable("GITHUB_API_URL is not an HTTP address".into()));
        }
        let builder = Octocrab::builder().personal_token(token).base_uri(api_url);
        let api = builder.and_then(|builder| builder.build());
        let api = api.map_err(|error| Failure::Unavailable(root_cause(&error)))?;
        Ok(Self { api, repository: repository.to_owned(), token: token.to_owned() })
    }

    pub(super) fn route(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repository)
    }

    /// Takes JSON as it comes: octocrab's own types refuse a whole page for one unusual field.
    pub(super) async fn call(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let broken = |error: &dyn Error| Failure::Unavailable(self.quote(&root_cause(error)));
        let request = Request::builder()
            .method(method)
            .uri(route)
            .header("accept", "application/vnd.github+json");
        let request = self.api.build_request(request, body).map_err(|error| broken(&error))?;
        let response = self.api.execute(request).await.map_err(|error| broken(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_RESPONSE).collect().await;
        let answer: Result<Value, _> =
            serde_json::from_slice(&body.map_err(|error| broken(&*error))?.to_bytes());
        if head.status.is_success() {
            return answer.map_err(|_| Failure::Unavailable("its answer is not JSON".into()));
        }
        let message = self.quote(answer.unwrap_or_default()["message"].as_str().unwrap_or(""));
        Err(Failure::of_response(head.status, &head.headers, &message))
    }

    /// Makes the API's text fit for a log.
    pub(super) fn quote(&self, text: &str) -> String {
        one_line(&shortened(&text.replace(&self.token, "***"), MAX_QUOTE))
    }
}

/// Tries once more after an outage. The whole task is repeated, not its last request, so that it can
/// notice a write that took effect although its answer was lost.
pub(super) async fn patiently<T>(task: impl AsyncFn() -> Result<T, Failure>) -> Result<T, Failure> {
    let twice = async {
        match task().await {
            Err(Failure::Unavailable(_)) => {
                sleep(PAUSE_BEFORE_RETRY).await;
                task().await
            }
            outcome => outcome,
        }
    };
    let too_slow = |_| Failure::Unavailable(format!("no answer within {} s", PATIENCE.as_secs()));
    timeout(PATIENCE, twice).await.map_err(too_slow)?
}

/// The outer errors say only which layer failed, and carry a backtrace.
fn root_cause(error: &dyn Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        None => error.to_string().lines().next().unwrap_or_default().to_owned(),
    }
}
