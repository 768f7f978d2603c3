//! A chat endpoint on loopback that answers from a script, and keeps what it was sent.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

pub(crate) struct Model {
    pub(crate) port: u16,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
pub(crate) struct Script {
    /// The statuses with which the first requests are refused.
    pub(crate) refusals: VecDeque<u16>,
    /// The answer to a request for JSON.
    pub(crate) json: String,
    /// The answer to any other.
    pub(crate) text: String,
    /// The first of these words that is in the user's message gives the probability of "yes".
    scores: &'static [(&'static str, f64)],
    pub(crate) connections: usize,
    /// Each request's head and body.
    pub(crate) received: Vec<(String, String)>,
}

impl Model {
    pub(crate) fn answering(json: impl ToString, text: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let script = Script { json: json.to_string(), text: text.into(), ..Script::default() };
        let script = Arc::new(Mutex::new(script));
        let shared = script.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                shared.lock().unwrap().connections += 1;
                let _ = serve(stream, &shared);
            }
        });
        Self { port, script }
    }

    /// A message with none of the words gets no log-probabilities.
    pub(crate) fn scoring(scores: &'static [(&'static str, f64)]) -> Self {
        let model = Self::answering("", "No");
        model.script().scores = scores;
        model
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub(crate) fn flags(&self) -> String {
        format!("--model-url http://127.0.0.1:{}/v1 --model scripted", self.port)
    }
}

fn serve(mut stream: TcpStream, script: &Mutex<Script>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let lower = head.to_lowercase();
    let length = lower.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;
    let request: Value = serde_json::from_str(&body)?;

    let mut script = script.lock().unwrap();
    script.received.push((head, body));
    let content = if request["response_format"].is_null() { &script.text } else { &script.json };
    let message = json!({ "role": "assistant", "content": content });
    let mut choice = json!({ "message": message, "finish_reason": "stop" });
    let asked = request["messages"][1]["content"].as_str().unwrap_or_default();
    if let Some(&(_, yes)) = script.scores.iter().find(|(word, _)| asked.contains(word)) {
        let top = [("Yes", yes), ("No", 1.0 - yes)]
            .map(|(token, share)| json!({ "token": token, "logprob": share.ln() }));
        choice["logprobs"] = json!({ "content": [{ "top_logprobs": top }] });
    }
    let (status, body) = match script.refusals.pop_front() {
        Some(status) => (status, json!({ "error": { "message": "not now" } })),
        None => (200, json!({ "choices": [choice] })),
    };
    let body = body.to_string();
    let headers = format!("Retry-After: 0\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\n\r\n{body}").as_bytes())
}
