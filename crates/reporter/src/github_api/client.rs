//! Requests to the REST API, bounded in time and size.

use std::error::Error;
use std::time::Duration;

use hyper::{Method, Request};
use mcpgate_protocol::{Web, read_body};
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
/// No redirect is followed, so the token goes only to the address that was given.
pub struct Client {
    api: Web,
    repository: String,
    token: String,
}

impl Client {
    /// `repository` is `OWNER/NAME`. Needs a running Tokio runtime.
    pub fn new(api_url: &str, repository: &str, token: &str) -> Result<Self, Failure> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::BadToken("it is empty, or not one word".into()));
        }
        if !["https://", "http://"].iter().any(|scheme| api_url.starts_with(scheme)) {
            return Err(Failure::Unavailable("GITHUB_API_URL is not an HTTP address".into()));
        }
        let api = Web::new(api_url).map_err(|error| Failure::Unavailable(error.to_string()))?;
        Ok(Self { api, repository: repository.to_owned(), token: token.to_owned() })
    }

    pub(super) fn route(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repository)
    }

    pub(super) async fn call(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let broken = |error: &dyn Error| Failure::Unavailable(self.quote(&error.to_string()));
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.api.url().to_string().trim_end_matches('/')))
            .header("accept", "application/vnd.github+json")
            .header("content-type", "application/json")
            .header("user-agent", "mcpgate")
            .header("authorization", format!("Bearer {}", self.token))
            .body(body.map(Value::to_string).unwrap_or_default().into());
        let request = request.map_err(|error| broken(&error))?;
        let (head, body) =
            self.api.send(request).await.map_err(|error| broken(&error))?.into_parts();
        let body = read_body(body, MAX_RESPONSE).await.map_err(|error| broken(&error))?;
        let answer: Result<Value, _> = serde_json::from_slice(&body);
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
