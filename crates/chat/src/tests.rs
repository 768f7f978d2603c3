//! The client against a scripted listener.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpgate_model::GapCode;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::{Chat, Endpoint, Error, Limits, Prompt};

const KEY: &str = "made-up-key-1234";
const ROOMY: Limits = Limits { requests: None, total: None, each: Duration::from_secs(60) };
const PROMPT: Prompt = Prompt { instructions: "Count.", data: &Value::Null, max_tokens: 9 };

/// Each request's head and body.
type Seen = Arc<Mutex<Vec<(String, Value)>>>;

/// Gives the replies in turn, and then accepts no more.
async fn scripted(limits: Limits, replies: Vec<String>) -> (Chat, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let seen = Seen::default();
    let record = seen.clone();
    tokio::spawn(async move {
        for reply in replies {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            record.lock().unwrap().push((head, serde_json::from_slice(&body).unwrap()));
            let _ = stream.write_all(reply.as_bytes()).await;
        }
        std::future::pending::<()>().await;
    });
    (Chat::new(Endpoint::with_key(&url, "tiny", KEY).unwrap(), limits), seen)
}

fn reply(status: u16, headers: &str, body: &Value) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}")
}

fn says(content: &str) -> String {
    reply(200, "", &json!({ "choices": [{ "message": { "content": content } }] }))
}

fn fails(status: u16, message: &str) -> String {
    reply(status, "retry-after: 0\r\n", &json!({ "error": { "message": message } }))
}

#[tokio::test]
async fn instructions_data_and_key_each_have_their_place() {
    let (chat, seen) = scripted(ROOMY, vec![says(" one ")]).await;
    let data = json!({ "tool": "add" });
    let asking = async move { chat.text(&Prompt { data: &data, ..PROMPT }).await };
    assert_eq!(tokio::spawn(asking).await.unwrap().unwrap(), "one");
    let (head, body) = &seen.lock().unwrap()[0];
    assert!(head.starts_with("POST /v1/chat/completions "), "{head}");
    assert!(head.contains(&format!("authorization: Bearer {KEY}")), "{head}");
    assert_eq!(body["messages"][0], json!({ "role": "system", "content": "Count." }));
    let quoted = body["messages"][1]["content"].as_str().unwrap();
    assert!(quoted.ends_with("\n```json\n{\"tool\":\"add\"}\n```"), "{quoted}");
}

#[tokio::test]
async fn a_busy_endpoint_is_asked_again() {
    let replies = vec![fails(429, "slow down"), String::new(), fails(503, "loading"), says("one")];
    let (chat, _) = scripted(ROOMY, replies).await;
    assert_eq!(chat.text(&PROMPT).await.unwrap(), "one");
    assert_eq!(chat.requests_made(), 4);
}

#[tokio::test]
async fn a_model_that_spends_its_tokens_on_reasoning_gets_more_once() {
    let cut = |content: &str| {
        let choice = json!({ "message": { "content": content }, "finish_reason": "length" });
        reply(200, "", &json!({ "choices": [choice] }))
    };
    let replies = vec![cut(""), says("one"), cut("half a"), cut("[1,"), cut("[1,"), says("[1]")];
    let (chat, seen) = scripted(ROOMY, replies).await;
    assert_eq!(chat.text(&PROMPT).await.unwrap(), "one");
    assert_eq!(chat.text(&PROMPT).await.unwrap(), "half a");
    let error = chat.json::<Vec<u8>>(&PROMPT, &json!({})).await.unwrap_err();
    assert_eq!(error.code(), GapCode::ModelBadAnswer);
    let seen = seen.lock().unwrap();
    let limits: Vec<_> = seen.iter().map(|(_, body)| &body["max_tokens"]).collect();
    assert_eq!(limits, [9, 8009, 9, 9, 8009]);
}

#[tokio::test]
async fn an_outage_ends_after_three_retries() {
    let (chat, _) = scripted(ROOMY, vec![fails(500, "down"); 9]).await;
    assert_eq!(chat.text(&PROMPT).await, Err(Error::Unreachable("HTTP 500: down".into())));
    assert_eq!(chat.requests_made(), 4);
}

#[tokio::test]
async fn a_pause_past_the_limit_is_not_waited_for() {
    for pause in ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let busy = reply(429, &format!("retry-after: {pause}\r\n"), &json!("quota"));
        let (chat, _) = scripted(ROOMY, vec![busy, says("too soon")]).await;
        let error = chat.text(&PROMPT).await.unwrap_err();
        assert!(error.is_final() && error.to_string().contains("pause of"), "{error}");
    }
}

#[tokio::test]
async fn retries_count_against_the_limit() {
    let replies = vec![fails(503, "loading"), says("one"), says("two")];
    let (chat, _) = scripted(Limits { requests: Some(2), ..ROOMY }, replies).await;
    assert_eq!(chat.text(&PROMPT).await.unwrap(), "one");
    assert_eq!(chat.text(&PROMPT).await, Err(Error::BudgetSpent("2 requests".into())));
}

#[tokio::test]
async fn silence_meets_the_nearer_time_limit() {
    let brief = Duration::from_millis(20);
    let (chat, _) = scripted(Limits { each: brief, ..ROOMY }, Vec::new()).await;
    assert_eq!(chat.text(&PROMPT).await, Err(Error::Late(brief)));
    let (chat, _) = scripted(Limits { total: Some(brief), ..ROOMY }, Vec::new()).await;
    for _ in 0..2 {
        assert_eq!(chat.text(&PROMPT).await.unwrap_err().code(), GapCode::ModelBudgetSpent);
    }
    assert!(chat.requests_made() <= 1);
}

#[tokio::test]
async fn refused_fields_are_dropped_and_stay_dropped() {
    let replies = vec![
        fails(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        fails(400, "'temperature' does not support 0"),
        fails(400, "bad request"),
        says("[1]"),
        says("[2]"),
    ];
    let (chat, seen) = scripted(ROOMY, replies).await;
    let schema = json!({ "type": "array" });
    assert_eq!(chat.json::<Vec<u8>>(&PROMPT, &schema).await.unwrap(), [1]);
    assert_eq!(chat.json::<Vec<u8>>(&PROMPT, &schema).await.unwrap(), [2]);
    let seen = seen.lock().unwrap();
    assert_eq!(seen[0].1["response_format"]["json_schema"]["schema"], schema);
    let fields: Vec<_> = seen[4].1.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["model", "messages", "stream", "max_completion_tokens"]);
}

#[tokio::test]
async fn each_failure_has_its_code_and_none_holds_the_key() {
    let declined = json!({ "choices": [{ "message": { "refusal": "No." } }] });
    let moved = reply(307, "location: /elsewhere\r\n", &Value::Null);
    for (reply, code, is_final) in [
        (fails(401, &format!("{KEY} is wrong")), GapCode::ModelRefused, true),
        (moved, GapCode::ModelRefused, true),
        (fails(400, "max_tokens is past the context length"), GapCode::ModelRefused, false),
        (reply(200, "", &declined), GapCode::ModelRefused, false),
        (reply(200, "", &json!({ "echo": KEY })), GapCode::ModelBadAnswer, false),
        (says(&format!("not JSON, {KEY}")), GapCode::ModelBadAnswer, false),
        (says(&"[]".repeat(1 << 20)), GapCode::ModelBadAnswer, false),
    ] {
        let (chat, _) = scripted(ROOMY, vec![reply]).await;
        let error = chat.json::<Vec<u8>>(&PROMPT, &json!({})).await.unwrap_err();
        assert_eq!((error.code(), error.is_final()), (code, is_final), "{error}");
        assert!(!error.to_string().contains(KEY), "{error}");
    }
}

#[tokio::test]
async fn yes_or_no_needs_log_probabilities() {
    let top = json!([{ "token": "Yes", "logprob": -1.0 }, { "token": "No", "logprob": -1.0 }]);
    let even = json!({ "choices": [{ "logprobs": { "content": [{ "top_logprobs": top }] } }] });
    let replies = vec![
        fails(400, "top_logprobs must be at most 5"),
        reply(200, "", &even),
        says("No"),
        fails(400, "logprobs is not supported"),
    ];
    let (chat, seen) = scripted(ROOMY, replies).await;
    assert_eq!(chat.probability_of_yes(&PROMPT, "Is it?").await, Ok(0.5));
    for _ in 0..2 {
        assert_eq!(chat.probability_of_yes(&PROMPT, "Is it?").await, Err(Error::NoLogprobs));
    }
    assert_eq!(seen.lock().unwrap()[1].1["top_logprobs"], 5);
}
