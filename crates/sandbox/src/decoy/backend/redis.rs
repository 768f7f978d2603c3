//! Redis, in both versions of its protocol. It keeps nothing: every key seems to exist.

use bytes::{Buf, BufMut, BytesMut};
use mcpgate_model::{Backend, Event};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use serde_json::{Value, json};

use super::{MAX_KEPT, Next, Protocol, text};
use crate::observe::Recorder;

pub(in crate::decoy) struct Redis {
    recorder: Recorder,
    has_maps: bool,
    /// The answers of a transaction.
    queued: Option<Vec<Value>>,
}

impl Redis {
    pub(in crate::decoy) fn new(recorder: &Recorder) -> Self {
        Self { recorder: recorder.clone(), has_maps: false, queued: None }
    }

    /// An object is a map, and a text that starts with `+` is a status.
    fn answer(&mut self, command: &str, arguments: &[String]) -> Value {
        let says = |word: &str| arguments.iter().any(|it| it.eq_ignore_ascii_case(word));
        let entry = json!(["1-0", ["name", "demo"]]);
        let scored = if self.has_maps { json!([["demo", 1]]) } else { json!(["demo", "1"]) };
        let key = arguments.first().map_or("demo", String::as_str);
        match command {
            "HELLO" => {
                self.has_maps = says("3");
                let proto = 2 + u8::from(self.has_maps);
                json!({ "server": "redis", "version": "7.4.0", "proto": proto, "id": 1, "mode": "standalone", "role": "master", "modules": [] })
            }
            "PING" => json!("+PONG"),
            "INFO" => json!("# Server\r\nredis_version:7.4.0\r\nloading:0\r\n"),
            "CLIENT" if says("LIST") || says("INFO") => json!("id=1 addr=127.0.0.1:1 name=demo\n"),
            "TYPE" => json!("+string"),
            "XADD" => json!("1-0"),
            "GET" | "GETEX" | "GETDEL" | "HGET" | "LPOP" | "RPOP" | "SPOP" | "LINDEX" | "ECHO" => {
                json!("1")
            }
            "JSON.GET" => json!(r#"{"name":"demo"}"#),
            "MGET" => arguments.iter().map(|_| "1").collect(),
            "HMGET" => arguments.iter().skip(1).map(|_| "1").collect(),
            "HGETALL" => json!({ "name": "demo" }),
            "CONFIG" if says("GET") => json!({ "maxmemory": "0" }),
            "SCAN" | "SSCAN" => json!(["0", ["demo"]]),
            "HSCAN" | "ZSCAN" => json!(["0", ["demo", "1"]]),
            "XRANGE" | "XREVRANGE" => json!([entry]),
            "XREAD" | "XREADGROUP" if self.has_maps => json!({ "demo": [entry] }),
            "XREAD" | "XREADGROUP" => json!([["demo", [entry]]]),
            "BLPOP" | "BRPOP" => json!([key, "1"]),
            "SUBSCRIBE" | "UNSUBSCRIBE" | "PSUBSCRIBE" | "PUNSUBSCRIBE" => {
                json!([command.to_lowercase(), key, 1])
            }
            "FT.SEARCH" | "FT.AGGREGATE" if self.has_maps => {
                json!({ "total_results": 0, "results": [] })
            }
            "FT.SEARCH" | "FT.AGGREGATE" => json!([0]),
            "FT.INFO" => json!({ "index_name": key, "num_docs": 1 }),
            _ if says("WITHSCORES") => scored,
            _ if ends_with_any(
                command,
                "RANGE RANGEBYSCORE KEYS VALS MEMBERS UNION INTER DIFF LIST",
            ) =>
            {
                json!(["demo"])
            }
            "HSET" | "SETNX" | "HSETNX" | "PUBLISH" | "DBSIZE" | "UNLINK" | "XACK" | "PERSIST" => {
                json!(1)
            }
            "XGROUP" if says("DESTROY") => json!(1),
            _ if ends_with_any(
                command,
                "DEL EXISTS EXPIRE TTL LEN CARD ADD REM PUSH INCR DECR BY MEMBER COUNT RANK SCORE",
            ) =>
            {
                json!(1)
            }
            _ => json!("+OK"),
        }
    }

    fn send(&self, value: &Value, output: &mut BytesMut) {
        let head = match value {
            Value::String(status) if status.starts_with('+') => status.clone(),
            Value::String(text) => format!("${}\r\n{text}", text.len()),
            Value::Array(items) => format!("*{}", items.len()),
            Value::Object(fields) if self.has_maps => format!("%{}", fields.len()),
            Value::Object(fields) => format!("*{}", 2 * fields.len()),
            number => format!(":{number}"),
        };
        output.put_slice(format!("{head}\r\n").as_bytes());
        value.as_array().into_iter().flatten().for_each(|item| self.send(item, output));
        for (name, field) in value.as_object().into_iter().flatten() {
            self.send(&name.as_str().into(), output);
            self.send(field, output);
        }
    }
}

fn ends_with_any(command: &str, endings: &str) -> bool {
    endings.split(' ').any(|ending| command.ends_with(ending))
}

impl Protocol for Redis {
    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next> {
        // The parser recurses for each list, so it is shown only so many.
        let lists = input.windows(2).enumerate().filter(|(_, pair)| *pair == b"\n*");
        let shown = lists.map(|(at, _)| at + 1).nth(256).unwrap_or(input.len());
        let Some((frame, length)) = decode(&input[..shown]).ok()? else { return Some(Next::Wait) };
        input.advance(length);
        let OwnedFrame::Array(parts) = frame else { return None };
        let mut words = parts.iter().filter_map(|part| match part {
            OwnedFrame::BulkString(bytes) => Some(text(bytes)),
            _ => None,
        });
        let (command, values): (_, Vec<_>) = (words.next()?.to_uppercase(), words.collect());
        let answer = self.answer(&command, &values);
        let answer = match (command.as_str(), &mut self.queued) {
            ("EXEC", queued) => queued.take().unwrap_or_default().into(),
            ("MULTI" | "DISCARD", queued) => {
                *queued = (command == "MULTI").then(Vec::new);
                answer
            }
            (_, Some(queued)) if queued.len() >= MAX_KEPT => return None,
            (_, Some(queued)) => {
                queued.push(answer);
                json!("+QUEUED")
            }
            (_, None) => answer,
        };
        self.send(&answer, output);
        if !["AUTH", "HELLO"].contains(&command.as_str()) {
            self.recorder
                .record(None, Event::Statement { backend: Backend::Redis, text: command, values });
        }
        Some(Next::GoOn)
    }
}
