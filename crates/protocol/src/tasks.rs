//! Follows a request to its final result, through rounds of input and through tasks.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};

use crate::refusal::Refusal;
use crate::session::{Response, Session};
use crate::{Era, Error, excerpt};

const MAX_ROUNDS: usize = 16;
/// Most tasks in a jail end at once, so polls start far below the interval that servers suggest.
const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

pub(crate) async fn complete(
    session: &mut Session,
    method: &str,
    mut params: Value,
    tool: &Value,
    deadline: Instant,
) -> Result<Response, Error> {
    if session.era == Era::Legacy && tool["execution"]["taskSupport"] == "required" {
        params["task"] = json!({ "ttl": 60_000 });
    }
    let mut round = params.clone();
    for _ in 0..MAX_ROUNDS {
        let result = match session.request(method, round, tool, deadline).await? {
            Ok(result) => result,
            refused => return Ok(refused),
        };
        if result["resultType"] != "input_required" {
            return follow_task(session, result, deadline).await;
        }
        round = params.clone();
        if result["inputRequests"].is_object() {
            round["inputResponses"] = answers(session, &result["inputRequests"])?;
        }
        if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
            round["requestState"] = state.clone();
        }
    }
    Err(Error::Protocol(format!("the server still asked for input after {MAX_ROUNDS} rounds")))
}

fn answers(session: &Session, requests: &Value) -> Result<Value, Error> {
    let mut answers = Map::new();
    for (key, request) in requests.as_object().into_iter().flatten() {
        let method = request["method"].as_str().unwrap_or_default();
        let answer = session.router.answer(method, &request["params"]).ok_or_else(|| {
            Error::Protocol(format!("the server asked for unknown input: {}", excerpt(method)))
        })?;
        answers.insert(key.clone(), answer);
    }
    Ok(answers.into())
}

/// A result that is no task is final already.
async fn follow_task(
    session: &mut Session,
    result: Value,
    deadline: Instant,
) -> Result<Response, Error> {
    let (task, outcome) = if result["resultType"] == "task" {
        let task = json!({ "taskId": result.get("task").unwrap_or(&result)["taskId"] });
        (task.clone(), poll(session, task, deadline).await)
    } else if result["task"]["taskId"].is_string() && result["task"]["status"].is_string() {
        // The legacy `tasks/result` blocks until the task ends, and carries its questions.
        let task = json!({ "taskId": result["task"]["taskId"] });
        (task.clone(), session.request("tasks/result", task, &Value::Null, deadline).await)
    } else {
        return Ok(Ok(result));
    };
    if matches!(outcome, Err(Error::Timeout)) {
        session.send_and_forget("tasks/cancel", task);
    }
    outcome
}

async fn poll(session: &mut Session, task: Value, deadline: Instant) -> Result<Response, Error> {
    let mut pause = FIRST_POLL;
    loop {
        let response = session.request("tasks/get", task.clone(), &Value::Null, deadline).await?;
        let Ok(state) = response else { return Ok(response) };
        match state["status"].as_str() {
            Some("completed") => return Ok(Ok(state["result"].clone())),
            Some(status @ ("failed" | "cancelled")) => {
                let message = state["statusMessage"].as_str().unwrap_or(status);
                let error = state.get("error").cloned();
                return Ok(Err(Refusal(error.unwrap_or_else(|| json!({ "message": message })))));
            }
            Some("input_required") => {
                let mut update = task.clone();
                update["inputResponses"] = answers(session, &state["inputRequests"])?;
                // A refusal may only mean that the question was answered in an earlier round.
                let _ = session.request("tasks/update", update, &Value::Null, deadline).await?;
            }
            _ => {}
        }
        sleep_until(deadline.min(Instant::now() + pause)).await;
        if Instant::now() >= deadline {
            return Err(Error::Timeout);
        }
        pause = SLOWEST_POLL.min(pause * 2);
    }
}
