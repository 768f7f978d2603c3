//! A process that a test talks to in lines, such as a guard.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

/// Only so that a fault fails the test, and does not hang it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// It is killed when dropped.
pub(crate) struct Peer {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    next_id: u64,
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    let mut read = BufReader::new(stream).lines().map_while(Result::ok);
    std::thread::spawn(move || read.try_for_each(|line| sender.send(line)));
    lines
}

impl Peer {
    pub(crate) fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, stdout: lines(stdout), stderr: lines(stderr), next_id: 1000 }
    }

    pub(crate) fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    pub(crate) fn send(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn receive(&self) -> Value {
        let Ok(line) = self.stdout.recv_timeout(PATIENCE) else {
            panic!("no answer; it said: {:#?}", self.stderr.try_iter().collect::<Vec<_>>());
        };
        serde_json::from_str(&line).unwrap()
    }

    /// Passes over whatever comes before the response.
    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        let id = self.next_id;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string(),
        );
        loop {
            let message = self.receive();
            if message["id"] == id {
                return message;
            }
        }
    }

    /// The [`outcome`] of a call.
    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> String {
        outcome(&self.request("tools/call", json!({ "name": tool, "arguments": arguments })))
    }

    /// The names on every page.
    #[track_caller]
    pub(crate) fn tools(&mut self) -> Vec<String> {
        tool_names(|params| self.request("tools/list", params))
    }

    /// The rest of the first line on standard error that holds `start`.
    #[track_caller]
    pub(crate) fn says(&self, start: &str) -> String {
        let mut said = Vec::new();
        while let Ok(line) = self.stderr.recv_timeout(PATIENCE) {
            if let Some((_, rest)) = line.split_once(start) {
                return rest.to_owned();
            }
            said.push(line);
        }
        panic!("expected `{start}` in {said:#?}");
    }

    /// Where it says that it listens.
    #[track_caller]
    pub(crate) fn address(&self) -> String {
        self.says("listening on ").split(',').next().unwrap().to_owned()
    }

    /// Closes its input, and returns its exit code.
    pub(crate) fn finish(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A result's text, or the guard's reason.
pub(crate) fn outcome(response: &Value) -> String {
    let text = response["result"]["content"][0]["text"].as_str();
    let text = text.or(response["error"]["data"]["reason"].as_str());
    text.map_or_else(|| response.to_string(), str::to_owned)
}

#[track_caller]
pub(crate) fn tool_names(mut list: impl FnMut(Value) -> Value) -> Vec<String> {
    let (mut names, mut params) = (Vec::new(), json!({}));
    loop {
        let response = list(params);
        let Some(tools) = response["result"]["tools"].as_array() else { panic!("{response}") };
        names.extend(tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
        match &response["result"]["nextCursor"] {
            Value::Null => return names,
            cursor => params = json!({ "cursor": cursor }),
        }
    }
}
