//! A raw MCP client, over a stream or a dialer that it is given. Knows no findings.
//!
//! Internal to mcpgate. An SDK's client hides what an auditor wants to see: stray output, unknown
//! fields, misshapen messages. This one keeps definitions raw and trusts the server in nothing.

mod client;
mod decode;
mod decoy;
mod handshake;
mod http;
mod refusal;
mod reply;
mod router;
mod session;
mod stream;
mod tasks;
mod web;

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::DuplexStream;

pub use client::Client;
pub use decode::{Decoded, decode};
pub use http::{EventLines, Page, fetch, is_event_stream, mirror};
pub use reply::Reply;
pub use web::{Web, WebError, read_body, system_tls};

/// Opens a connection to the server. The URL's host is never resolved: it only fills `Host`.
pub type Dialer =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = io::Result<DuplexStream>> + Send>> + Send + Sync>;

/// The two families of protocol revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// Up to 2025-11-25: a session that starts with `initialize`.
    Legacy,
    /// From 2026-07-28: every request stands alone.
    Modern,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The `file://` URIs that answer `roots/list`.
    pub roots: Vec<String>,
    /// Sent with every HTTP request.
    pub headers: Vec<(String, String)>,
    pub client_name: String,
    /// The extensions that the client declares, each with its settings. It acts on none but tasks.
    pub extensions: serde_json::Map<String, Value>,
    /// `None` negotiates. A known era skips the probe, which some old servers do not survive.
    pub era: Option<Era>,
    /// The longest message. It also bounds a whole list, and the output between two requests.
    pub max_message_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            roots: Vec::new(),
            headers: Vec::new(),
            client_name: "mcpgate".to_owned(),
            extensions: serde_json::Map::new(),
            era: None,
            max_message_bytes: 16 << 20,
        }
    }
}

/// What the server said about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Handshake {
    pub era: Era,
    pub protocol_version: String,
    pub server_name: Option<String>,
    pub instructions: Option<String>,
    pub capabilities: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    ResourceTemplates,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The definitions exactly as sent.
    pub items: Vec<Value>,
    /// Whether there were more pages than could be read.
    pub truncated: bool,
}

/// Something that the server did besides answering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Output that is not JSON-RPC. Only the first few lines are kept, cut short.
    Noise(String),
    ListChanged(List),
    /// The server sent a request with this method, and was answered from decoys.
    Asked(String),
}

/// The text in an error may be the server's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the server closed the connection")]
    Closed,
    /// The request was cancelled. The client is still usable.
    #[error("the server did not answer in time")]
    Timeout,
    #[error("the server sent more than {limit} bytes without finishing its answer")]
    TooLarge { limit: usize },
    #[error("the server needs credentials (HTTP {status})")]
    Unauthorized { status: u16, challenge: Option<String> },
    #[error("the server answered with error {code}: {message}")]
    Rpc { code: i64, message: String },
    #[error("the server answered with HTTP {status}: {body}")]
    Http { status: u16, body: String },
    #[error("{0}")]
    Protocol(String),
}

/// The start of a server's text, short enough for a message.
fn excerpt(text: &str) -> String {
    const LENGTH: usize = 300;
    match text.char_indices().nth(LENGTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
