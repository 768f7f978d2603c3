//! The client against scripted peers. The clock is paused, so waits cost nothing.
#![cfg(test)]

use std::time::Duration;

use mcpgate_protocol::{Client, Era, Error, List, Notice, Options, Reply};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::time::{Instant, sleep};

const WAIT: Duration = Duration::from_secs(90);

struct Peer {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

impl Peer {
    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.input.next_line().await.unwrap().unwrap()).unwrap()
    }

    async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await;
        assert_eq!(message["method"], method);
        message
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.output.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.send(json!({ "id": request["id"], "result": result })).await;
        request["params"].clone()
    }

    async fn refuse(&mut self, method: &str, code: i64) {
        let id = self.expect(method).await["id"].clone();
        self.send(json!({ "id": id, "error": { "code": code, "message": "no" } })).await;
    }

    async fn greet(&mut self) {
        let info = json!({ "name": "old" });
        let result = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info });
        self.answer("initialize", result).await;
        self.expect("notifications/initialized").await;
    }

    async fn be_discovered(&mut self) {
        let result = json!({ "supportedVersions": ["2026-07-28"], "capabilities": {} });
        self.answer("server/discover", result).await;
    }
}

fn pair(era: Option<Era>) -> (Client, Peer) {
    let ((reader, output), (writer, input)) = (duplex(4096), duplex(4096));
    let roots = vec!["file:///workspace".to_owned()];
    let options = Options { era, roots, max_message_bytes: 1 << 20, ..Options::default() };
    let peer = Peer { input: BufReader::new(input).lines(), output };
    (Client::over_stream(reader, writer, options), peer)
}

async fn connected(era: Era) -> (Client, Peer) {
    let (mut client, mut peer) = pair(Some(era));
    let (handshake, ()) = tokio::join!(client.connect(WAIT), async {
        if era == Era::Legacy { peer.greet().await } else { peer.be_discovered().await }
    });
    assert_eq!(handshake.unwrap().era, era);
    (client, peer)
}

async fn call(client: &mut Client) -> Result<Reply, Error> {
    client.call_tool(&json!({ "name": "tool" }), &json!({}), WAIT).await
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

#[tokio::test(start_paused = true)]
async fn a_refused_or_empty_probe_means_legacy_at_once() {
    for code in [Some(-32601), Some(-32602), None] {
        let ((mut client, mut peer), start) = (pair(None), Instant::now());
        let (handshake, ()) = tokio::join!(client.connect(WAIT), async {
            match code {
                Some(code) => peer.refuse("server/discover", code).await,
                None => drop(peer.answer("server/discover", json!({})).await),
            }
            peer.greet().await;
        });
        let handshake = handshake.unwrap();
        assert_eq!(handshake.protocol_version, "2025-06-18");
        assert_eq!(handshake.server_name.as_deref(), Some("old"));
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_probe_costs_under_a_second() {
    let ((mut client, mut peer), start) = (pair(None), Instant::now());
    let (handshake, ()) = tokio::join!(client.connect(WAIT), async {
        peer.expect("server/discover").await;
        peer.expect("tools/list").await;
        peer.greet().await;
    });
    assert_eq!(handshake.unwrap().era, Era::Legacy);
    assert!(start.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_starter_keeps_its_era() {
    for era in [Era::Legacy, Era::Modern] {
        let (mut client, mut peer) = pair(None);
        let (handshake, ()) = tokio::join!(client.connect(WAIT), async {
            sleep(Duration::from_secs(60)).await;
            if era == Era::Modern {
                peer.be_discovered().await;
                peer.answer("tools/list", json!({ "tools": [] })).await;
                peer.refuse("initialize", -32022).await;
            } else {
                peer.refuse("server/discover", -32601).await;
                peer.refuse("tools/list", -32602).await;
                peer.greet().await;
            }
        });
        assert_eq!(handshake.unwrap().era, era);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_handshakes_are_told_apart() {
    let (mut client, mut peer) = pair(None);
    let dies = async move { peer.next().await };
    assert_eq!(tokio::join!(client.connect(WAIT), dies).0, Err(Error::Closed));

    let (mut client, _silent) = pair(None);
    assert_eq!(client.connect(WAIT).await, Err(Error::Timeout));

    let (mut client, mut peer) = pair(Some(Era::Legacy));
    let future = peer.answer("initialize", json!({ "protocolVersion": "2099-01-01" }));
    let error = tokio::join!(client.connect(WAIT), future).0.unwrap_err();
    assert!(matches!(error, Error::Protocol(message) if message.contains("2099-01-01")));
}

#[tokio::test(start_paused = true)]
async fn every_page_is_read() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    let (listing, ()) = tokio::join!(client.list(List::Tools, WAIT), async {
        peer.answer("tools/list", json!({ "tools": [{ "x": 1 }], "nextCursor": "" })).await;
        let params = peer.answer("tools/list", json!({ "tools": [{ "x": 2 }] })).await;
        assert_eq!(params["cursor"], "");
    });
    let listing = listing.unwrap();
    assert_eq!((listing.items, listing.truncated), (vec![json!({"x": 1}), json!({"x": 2})], false));

    let (listing, ()) =
        tokio::join!(client.list(List::Prompts, WAIT), peer.refuse("prompts/list", -32601));
    assert_eq!(listing, Ok(Default::default()));
    let (listing, ()) =
        tokio::join!(client.list(List::Tools, WAIT), peer.refuse("tools/list", -32603));
    assert_eq!(listing, Err(Error::Rpc { code: -32603, message: "no".to_owned() }));
}

#[tokio::test(start_paused = true)]
async fn an_empty_cursor_on_the_last_page_ends_the_list() {
    let first = json!({ "tools": [{ "name": "a" }], "nextCursor": "2" });
    let last = json!({ "tools": [{ "name": "b" }], "nextCursor": "" });
    let empty = json!({ "tools": [], "nextCursor": "" });
    for answer in [Some(&first), Some(&last), Some(&empty), None] {
        let (mut client, mut peer) = connected(Era::Legacy).await;
        let (listing, ()) = tokio::join!(client.list(List::Tools, WAIT), async {
            peer.answer("tools/list", first.clone()).await;
            peer.answer("tools/list", last.clone()).await;
            match answer {
                Some(page) => drop(peer.answer("tools/list", page.clone()).await),
                None => peer.refuse("tools/list", -32602).await,
            }
        });
        let listing = listing.unwrap();
        assert_eq!((listing.items.len(), listing.truncated), (2, false), "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn endless_lists_are_cut() {
    for (step, expected) in [(0, 1), (1, 1000)] {
        let (mut client, mut peer) = connected(Era::Legacy).await;
        tokio::spawn(async move {
            for page in (0..2000).map(|page| page * step) {
                let result = json!({ "tools": [page], "nextCursor": page.to_string() });
                peer.answer("tools/list", result).await;
            }
        });
        let listing = client.list(List::Tools, WAIT).await.unwrap();
        assert_eq!((listing.items.len(), listing.truncated), (expected, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_call_is_cancelled_and_its_late_reply_dropped() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    assert_eq!(call(&mut client).await, Err(Error::Timeout));
    let id = peer.expect("tools/call").await["id"].clone();
    assert_eq!(peer.expect("notifications/cancelled").await["params"]["requestId"], id);
    let (reply, ()) = tokio::join!(call(&mut client), async {
        peer.send(json!({ "id": id, "result": text("late") })).await;
        peer.answer("tools/call", text("fresh")).await;
    });
    assert_eq!(reply.unwrap().text, "fresh");
}

#[tokio::test(start_paused = true)]
async fn questions_are_answered_between_calls() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    peer.send(json!({ "id": "a", "method": "roots/list" })).await;
    assert_eq!(peer.next().await["result"]["roots"][0]["uri"], "file:///workspace");
    let form = json!({ "properties": {
        "sure": { "type": "boolean", "default": false },
        "age": { "type": "integer", "minimum": 18 },
        "code": { "type": "string", "maxLength": 3 },
        "tags": { "type": "array", "items": { "anyOf": [{ "const": "x" }] } },
    } });
    let params = json!({ "requestedSchema": form });
    peer.send(json!({ "id": 0, "method": "elicitation/create", "params": params })).await;
    let content = json!({ "sure": true, "age": 18, "code": "sam", "tags": ["x"] });
    assert_eq!(peer.next().await["result"], json!({ "action": "accept", "content": content }));
    peer.send(json!({ "method": "notifications/tools/list_changed" })).await;
    peer.send(json!({ "id": 1, "method": "other" })).await;
    assert_eq!(peer.next().await["error"]["code"], -32601);
    let asked = |method: &str| Notice::Asked(method.to_owned());
    assert_eq!(
        client.take_notices(),
        [asked("roots/list"), asked("elicitation/create"), Notice::ListChanged(List::Tools)]
    );
}

#[tokio::test(start_paused = true)]
async fn noise_is_noted_and_loses_no_reply() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    let long = "x".repeat(200_000);
    let (reply, ()) = tokio::join!(call(&mut client), async {
        let request = peer.expect("tools/call").await;
        peer.send(json!({ "id": null, "error": { "code": -32601, "message": "notification?" } }))
            .await;
        peer.output.write_all(format!("got {request}\r\n\nready").as_bytes()).await.unwrap();
        peer.send(json!({ "id": request["id"].to_string(), "result": text(&long) })).await;
    });
    assert_eq!(reply.unwrap().text, long);
    assert_eq!(client.take_notices(), ["got", "ready"].map(|line| Notice::Noise(line.to_owned())));
}

#[tokio::test(start_paused = true)]
async fn endless_output_ends_the_connection() {
    for unit in ["x", "y\n", "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n"] {
        let (mut client, mut peer) = connected(Era::Legacy).await;
        tokio::spawn(async move {
            let _unread = peer.input;
            while peer.output.write_all(unit.repeat(1000).as_bytes()).await.is_ok() {}
        });
        assert_eq!(call(&mut client).await, Err(Error::TooLarge { limit: 1 << 20 }));
        assert!(client.take_notices().len() <= 5);
    }
}

#[tokio::test(start_paused = true)]
async fn modern_input_rounds_and_tasks_are_followed() {
    let (mut client, mut peer) = connected(Era::Modern).await;
    let requests = json!({ "where": { "method": "roots/list" } });
    let (reply, ()) = tokio::join!(call(&mut client), async {
        let asks = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": "s" });
        peer.answer("tools/call", asks).await;
        let retry = peer.answer("tools/call", json!({ "resultType": "task", "taskId": "t" })).await;
        assert_eq!(retry["requestState"], "s");
        assert_eq!(retry["inputResponses"]["where"]["roots"][0]["name"], "workspace");
        assert_eq!(retry["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
        let state = json!({ "status": "input_required", "inputRequests": requests });
        peer.answer("tasks/get", state).await;
        assert!(
            peer.answer("tasks/update", json!({})).await["inputResponses"]["where"].is_object()
        );
        peer.answer("tasks/get", json!({ "status": "completed", "result": text("done") })).await;
    });
    assert_eq!(reply.unwrap().text, "done");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_tool_that_requires_a_task_gets_one() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    let tool = json!({ "name": "tool", "execution": { "taskSupport": "required" } });
    let (reply, ()) = tokio::join!(client.call_tool(&tool, &Value::Null, WAIT), async {
        let task = json!({ "task": { "taskId": "t", "status": "working" } });
        assert!(peer.answer("tools/call", task).await["task"].is_object());
        assert_eq!(peer.answer("tasks/result", text("done")).await["taskId"], "t");
    });
    assert_eq!(reply.unwrap().text, "done");
}

#[tokio::test(start_paused = true)]
async fn a_reply_s_text_holds_everything_readable_once() {
    let (mut client, mut peer) = connected(Era::Legacy).await;
    let blob = json!({ "type": "resource", "resource": { "blob": "c2VjcmV0IQ==" } });
    for (result, expected) in [
        (json!({ "content": [blob], "structuredContent": { "a": 1 } }), "secret!\n{\"a\":1}"),
        (json!({ "content": [{ "text": "x" }], "structuredContent": { "result": "x" } }), "x"),
        (json!({ "messages": [{ "content": { "text": "hello" } }] }), "hello"),
        (json!({ "output": 1 }), "{\"output\":1}"),
    ] {
        let (reply, _) = tokio::join!(call(&mut client), peer.answer("tools/call", result));
        assert_eq!(reply.unwrap().text, expected);
    }
    let (reply, ()) = tokio::join!(call(&mut client), peer.refuse("tools/call", -32602));
    let reply = reply.unwrap();
    assert_eq!((reply.is_error, reply.code, reply.text.as_str()), (true, Some(-32602), "no"));
}
