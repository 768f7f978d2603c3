//! Asks a model, and asks again where that can help.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, Response};
use mcpgate_protocol::{WebError, read_body};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::answer::{Answer, complaint};
use crate::budget::{Budget, Limits, Turn};
use crate::dialect::{Dialect, Wanted};
use crate::{Endpoint, Error, KEY_VARIABLE, Prompt};

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Added to a limit that a model has used up, as one that reasons first does.
const TOKENS_TO_THINK: u32 = 8000;
const MAX_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Chat {
    endpoint: Endpoint,
    budget: Budget,
    dialect: Mutex<Dialect>,
}

enum Failure {
    /// It may pass, after the pause that the endpoint asks for.
    Passing(String, Option<Duration>),
    Lasting(Error),
}

impl Chat {
    pub fn new(endpoint: Endpoint, limits: Limits) -> Self {
        Self { endpoint, budget: Budget::new(limits), dialect: Mutex::default() }
    }

    pub fn requests_made(&self) -> u32 {
        self.budget.requests_made()
    }

    pub async fn text(&self, prompt: &Prompt<'_>) -> Result<String, Error> {
        self.ask_with_room(prompt, Wanted::Text, Answer::text).await
    }

    /// The answer is checked against `T`, not against the schema, which endpoints may ignore.
    pub async fn json<T: DeserializeOwned>(
        &self,
        prompt: &Prompt<'_>,
        schema: &Value,
    ) -> Result<T, Error> {
        // Local servers turn the schema into a grammar, and never show it to the model.
        let instructions = prompt.instructions;
        let instructions =
            format!("{instructions}\n\nAnswer only with JSON that fits this schema: {schema}");
        let prompt = Prompt { instructions: &instructions, ..*prompt };
        self.ask_with_room(&prompt, Wanted::Json(schema), Answer::json).await
    }

    /// How likely the first token is to be "yes" rather than "no", from 0 to 1.
    ///
    /// The question follows the data, and like the instructions must hold no untrusted text.
    pub async fn probability_of_yes(
        &self,
        prompt: &Prompt<'_>,
        question: &str,
    ) -> Result<f64, Error> {
        match self.ask(prompt, question, Wanted::TopTokens).await {
            Err(Error::Rejected { status: 400 | 403 | 422, reason })
                if reason.to_lowercase().contains("logprobs") =>
            {
                Err(Error::NoLogprobs)
            }
            answer => answer?.probability_of_yes(),
        }
    }

    /// Asks once more if the token limit left nothing to use.
    async fn ask_with_room<T>(
        &self,
        prompt: &Prompt<'_>,
        wanted: Wanted<'_>,
        read: fn(&Answer) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let answer = self.ask(prompt, "", wanted).await?;
        let cut = match read(&answer) {
            Err(error) if answer.is_cut() => error,
            read => return read,
        };
        let roomy = Prompt { max_tokens: prompt.max_tokens + TOKENS_TO_THINK, ..*prompt };
        match self.ask(&roomy, "", wanted).await {
            // The model has no such room.
            Err(Error::Rejected { status: 400 | 422, .. }) => Err(cut),
            answer => read(&answer?),
        }
    }

    async fn ask(
        &self,
        prompt: &Prompt<'_>,
        closing: &str,
        wanted: Wanted<'_>,
    ) -> Result<Answer, Error> {
        let messages = prompt.messages(closing);
        let known = || self.dialect.lock().unwrap_or_else(PoisonError::into_inner);
        let mut dialect = *known();
        let turn = self.budget.turn();
        loop {
            let request =
                dialect.request(self.endpoint.model(), &messages, prompt.max_tokens, wanted);
            match self.send_with_retries(&request, &turn).await {
                Ok(completion) => {
                    // Only a change that helped is kept.
                    *known() = dialect;
                    return Answer::of(completion);
                }
                Err(Error::Rejected { status: status @ (400 | 422), reason }) => {
                    let next = dialect.after(&reason, wanted);
                    dialect = next.ok_or(Error::Rejected { status, reason })?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn send_with_retries(&self, request: &Value, turn: &Turn<'_>) -> Result<Value, Error> {
        let mut retries = 0;
        loop {
            turn.count_request()?;
            let sent = tokio::time::timeout(turn.time_left(), self.send(request)).await;
            let (mut reason, asked) = match sent.map_err(|_| turn.out_of_time())? {
                Ok(completion) => return Ok(completion),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(reason, asked)) => (reason, asked),
            };
            let pause = asked.unwrap_or_else(|| back_off(retries));
            if retries == MAX_RETRIES || pause >= turn.time_left() || !turn.has_requests_left() {
                if let Some(asked) = asked.filter(|asked| asked.as_secs() > 0) {
                    reason += &format!("; it asks for a pause of {} s", asked.as_secs());
                }
                return Err(Error::Unreachable(reason));
            }
            tracing::debug!("asking the model again in {pause:.1?}: {reason}");
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    async fn send(&self, request: &Value) -> Result<Value, Failure> {
        let origin = self.endpoint.origin();
        let lost = |error: WebError| Failure::Passing(format!("{origin}: {error}"), None);
        let (head, body) =
            self.endpoint.post(request).await.map(Response::into_parts).map_err(lost)?;
        let body = read_body(body, MAX_ANSWER_BYTES).await.map(|body| self.endpoint.read(&body));
        if head.status.is_success() {
            return body.map_err(|error| Failure::Lasting(Error::BadAnswer(error.to_string())));
        }
        let reason = body.map_or_else(|error| error.to_string(), |body| complaint(&body));
        let status = head.status.as_u16();
        let hint = match status {
            408 | 429 | 500.. => {
                let reason = format!("HTTP {status}: {reason}");
                return Err(Failure::Passing(reason, retry_after(&head.headers)));
            }
            300..=399 => "; redirects are not followed".into(),
            401 | 403 if !self.endpoint.has_key() => format!("; put its key in {KEY_VARIABLE}"),
            404 => "; check the URL and the model's name".into(),
            _ => String::new(),
        };
        Err(Failure::Lasting(Error::Rejected { status, reason: reason + &hint }))
    }
}

/// Doubles each time, with up to a quarter more so that parallel jobs fall out of step.
fn back_off(retries: u32) -> Duration {
    let jitter = f64::from(RandomState::new().hash_one(retries) as u8) / 1024.0;
    (FIRST_PAUSE * (1 << retries)).mul_f64(1.0 + jitter)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
