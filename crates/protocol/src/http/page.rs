//! One plain HTTP request, for what a server says outside JSON-RPC.

use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Method};
use serde_json::Value;

use super::is_event_stream;
use super::pool::Pool;
use crate::{Dialer, Error};

const MAX_BODY_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub status: u16,
    /// All of `WWW-Authenticate`.
    pub challenge: String,
    /// Empty for an event stream, and for a body that is too long.
    pub body: String,
}

/// Posts `message` or, without one, gets the URL. The caller has to limit the time.
pub async fn fetch(dialer: Dialer, url: &str, message: Option<&Value>) -> Result<Page, Error> {
    let (pool, path) = Pool::new(dialer, url, &[])?;
    let headers = HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    ]);
    let method = if message.is_some() { Method::POST } else { Method::GET };
    let body = message.map(Value::to_string).unwrap_or_default();
    let response = pool.send(method, &path, headers, body.into()).await?;

    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
    let mut page = Page {
        status: response.status().as_u16(),
        challenge: challenges.join(", "),
        body: String::new(),
    };
    if !is_event_stream(&response)
        && let Ok(body) = Limited::new(response.into_body(), MAX_BODY_BYTES).collect().await
    {
        page.body = String::from_utf8_lossy(&body.to_bytes()).into_owned();
    }
    Ok(page)
}
