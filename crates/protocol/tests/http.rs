//! The client against scripted HTTP servers, over in-memory connections.
#![cfg(test)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpgate_protocol::{Client, Dialer, Era, Error, List, Options};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::sync::mpsc;

const WAIT: Duration = Duration::from_secs(30);
const EVENTS: &str = "content-type: text/event-stream\r\n";

#[derive(Clone)]
struct Request {
    /// The request line and the headers.
    head: String,
    body: Value,
}

enum Answer {
    Whole(u16, &'static str, String),
    Stream(mpsc::UnboundedReceiver<String>),
}

#[derive(Default)]
struct Log {
    dials: AtomicUsize,
    requests: Mutex<Vec<Request>>,
}

async fn read_request(stream: &mut BufReader<DuplexStream>) -> Option<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|&length| length > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    Some(Request { head, body: serde_json::from_slice(&body).unwrap_or_default() })
}

async fn write_answer(stream: &mut BufReader<DuplexStream>, answer: Answer) -> std::io::Result<()> {
    match answer {
        Answer::Whole(status, headers, body) => {
            let length = body.len();
            let text =
                format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n{body}");
            stream.write_all(text.as_bytes()).await
        }
        Answer::Stream(mut events) => {
            stream.write_all(format!("HTTP/1.1 200 OK\r\n{EVENTS}\r\n").as_bytes()).await?;
            while let Some(event) = events.recv().await {
                stream.write_all(event.as_bytes()).await?;
            }
            stream.shutdown().await
        }
    }
}

fn serve(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> (Client, Arc<Log>) {
    let (script, log) = (Arc::new(script), Arc::new(Log::default()));
    let shared = log.clone();
    let dialer: Dialer = Arc::new(move || {
        let (script, log, (near, far)) = (script.clone(), shared.clone(), duplex(4096));
        log.dials.fetch_add(1, Ordering::Relaxed);
        tokio::spawn(async move {
            let mut far = BufReader::new(far);
            while let Some(request) = read_request(&mut far).await {
                log.requests.lock().unwrap().push(request.clone());
                let _ = write_answer(&mut far, script(&request)).await;
            }
        });
        Box::pin(async { Ok(near) })
    });
    let headers = vec![("Authorization".to_owned(), "Bearer dummy".to_owned())];
    let options = Options { headers, max_message_bytes: 10_000, ..Options::default() };
    (Client::over_http(dialer, "http://server.example/mcp", options).unwrap(), log)
}

fn response(request: &Request) -> String {
    let result = match request.body["method"].as_str() {
        Some("server/discover") => json!({ "supportedVersions": ["2026-07-28"] }),
        Some("initialize") => json!({ "protocolVersion": "2025-06-18" }),
        _ => json!({ "tools": [{ "name": "a" }], "content": [{ "text": "ok" }] }),
    };
    json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result }).to_string()
}

fn last_head(log: &Log) -> String {
    log.requests.lock().unwrap().last().unwrap().head.clone()
}

#[tokio::test(start_paused = true)]
async fn modern_requests_mirror_their_body_over_one_connection() {
    let (mut client, log) = serve(|request| match request.head.starts_with("POST /mcp/ ") {
        true => Answer::Whole(200, "", response(request)),
        false => Answer::Whole(307, "location: http://server.example/mcp/\r\n", String::new()),
    });
    assert_eq!(client.connect(WAIT).await.unwrap().era, Era::Modern);
    let properties = json!({ "region": { "x-mcp-header": "Region" } });
    let tool = json!({ "name": "a", "inputSchema": { "properties": properties } });
    let arguments = json!({ "region": "a\nb" });
    let dials = log.dials.load(Ordering::Relaxed);
    for _ in 0..10 {
        assert_eq!(client.call_tool(&tool, &arguments, WAIT).await.unwrap().text, "ok");
    }
    for header in [
        "mcp-protocol-version: 2026-07-28",
        "mcp-method: tools/call",
        "mcp-name: a",
        "mcp-param-region: =?base64?YQpi?=",
        "authorization: Bearer dummy",
    ] {
        assert!(last_head(&log).lines().any(|line| line == header), "{header}");
    }
    assert_eq!(log.dials.load(Ordering::Relaxed), dials);
    assert_eq!(log.requests.lock().unwrap().len(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_session_is_echoed_and_a_cut_stream_resumed() {
    let held = Mutex::new(String::new());
    let (mut client, log) = serve(move |request| match request.body["method"].as_str() {
        Some("server/discover") => Answer::Whole(400, "", "no session".to_owned()),
        Some("initialize") => Answer::Whole(200, "mcp-session-id: s1\r\n", response(request)),
        Some("tools/list") => {
            *held.lock().unwrap() = response(request).replacen(',', ",\rdata: ", 1);
            Answer::Whole(200, EVENTS, ": hello\r\nid: 7\r\ndata:\r\n\r\n".to_owned())
        }
        Some("prompts/list" | "prompts/get") => {
            Answer::Whole(404, "", "session expired".to_owned())
        }
        Some(_) => Answer::Whole(202, "", String::new()),
        None if request.head.contains("last-event-id: 7") => {
            Answer::Whole(200, EVENTS, format!("data: {}\n\n", held.lock().unwrap()))
        }
        None => Answer::Whole(405, "", String::new()),
    });
    assert_eq!(client.connect(WAIT).await.unwrap().era, Era::Legacy);
    assert_eq!(client.list(List::Tools, WAIT).await.unwrap().items.len(), 1);
    assert!(last_head(&log).contains("mcp-session-id: s1"));
    assert!(last_head(&log).contains("mcp-protocol-version: 2025-06-18"));
    let expired = Error::Http { status: 404, body: "session expired".to_owned() };
    assert_eq!(client.list(List::Prompts, WAIT).await, Err(expired));
    assert_eq!(client.get_prompt("a", &Value::Null, WAIT).await.err(), Some(Error::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_takes_no_post_is_tried_over_sse() {
    let (events, stream) = mpsc::unbounded_channel();
    events.send("event: endpoint\ndata: messages?session=1\n\n".to_owned()).unwrap();
    let stream = Mutex::new(Some(stream));
    let (mut client, _) = serve(move |request| {
        if request.head.starts_with("GET /mcp ") {
            return Answer::Stream(stream.lock().unwrap().take().unwrap());
        }
        if !request.head.starts_with("POST /messages?session=1 ") {
            return Answer::Whole(405, "", String::new());
        }
        events.send(format!("event: message\ndata: {}\n\n", response(request))).unwrap();
        Answer::Whole(202, "", "Accepted".to_owned())
    });
    assert_eq!(client.connect(WAIT).await.unwrap().era, Era::Legacy);
    assert_eq!(client.list(List::Tools, WAIT).await.unwrap().items.len(), 1);
    assert_eq!(client.take_notices(), []);
}

#[tokio::test(start_paused = true)]
async fn failures_name_their_cause() {
    const NO_ROUTE: &str =
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"No route"}}"#;
    let http = |status, body: &str| Error::Http { status, body: body.to_owned() };
    let challenge = Some("Bearer".to_owned());
    let elsewhere = "a redirect to another origin: http://server.example.other.example/";
    for (status, headers, body, expected) in [
        (401, "www-authenticate: Bearer\r\n", "", Error::Unauthorized { status: 401, challenge }),
        (404, "", "Not Found", http(404, "Not Found")),
        (404, "", NO_ROUTE, http(404, "No route (error -32600)")),
        (503, "", NO_ROUTE, http(503, "No route (error -32600)")),
        (200, "", "<html>", http(200, "<html>")),
        (307, "location: http://server.example.other.example/\r\n", "", http(307, elsewhere)),
        (200, "", &"x".repeat(20_000), Error::TooLarge { limit: 10_000 }),
        (200, EVENTS, &"x".repeat(20_000), Error::TooLarge { limit: 10_000 }),
        (200, EVENTS, &": ping\n".repeat(1000), Error::TooLarge { limit: 10_000 }),
    ] {
        let body = body.to_owned();
        let (mut client, _) = serve(move |_| Answer::Whole(status, headers, body.clone()));
        assert_eq!(client.connect(WAIT).await, Err(expected));
    }
}

#[tokio::test]
async fn a_bad_url_and_a_failed_dial_are_errors_and_futures_are_send() {
    let dialer: Dialer = Arc::new(|| Box::pin(async { Err(std::io::ErrorKind::NotFound.into()) }));
    let client = Client::over_http(dialer.clone(), "server.example", Options::default());
    assert!(matches!(client, Err(Error::Protocol(_))));
    let mut client =
        Client::over_http(dialer, "http://server.example", Options::default()).unwrap();
    let outcomes = tokio::spawn(async move {
        let (connected, listed) =
            (client.connect(WAIT).await, client.list(List::Tools, WAIT).await);
        [connected.err(), listed.err(), client.get_prompt("a", &Value::Null, WAIT).await.err()]
    });
    assert_eq!(outcomes.await.unwrap(), [const { Some(Error::Closed) }; 3]);
}
