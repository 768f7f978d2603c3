//! Where a model is, and the key that it needs.

use std::env::{self, VarError};
use std::fmt;

use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, USER_AGENT};
use hyper::{Method, Request, Response};
use mcpgate_protocol::{Web, WebError};
use serde_json::Value;
use url::Url;

use crate::Error;

/// The environment variable that holds the endpoint's key.
pub const KEY_VARIABLE: &str = "MCPGATE_MODEL_KEY";

const PATH: &str = "/chat/completions";
/// Local servers are given keys such as `x` or `none`. Masking those would garble answers.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone)]
pub struct Endpoint {
    web: Web,
    origin: String,
    model: String,
    key: Option<String>,
}

impl Endpoint {
    /// The URL is an origin, a base such as `https://example.com/v1`, or the whole address.
    pub fn new(url: &str, model: &str) -> Result<Self, Error> {
        match env::var(KEY_VARIABLE) {
            Ok(key) => Self::with_key(url, model, &key),
            Err(VarError::NotPresent) => Self::with_key(url, model, ""),
            Err(VarError::NotUnicode(_)) => Err(misshapen_key()),
        }
    }

    pub(crate) fn with_key(url: &str, model: &str, key: &str) -> Result<Self, Error> {
        // The URL is not quoted: a password or a key may be in it.
        let bad_url = |why: &dyn fmt::Display| {
            Error::Unusable(format!(
                "the model's URL cannot be used: {why}; write it like http://127.0.0.1:8080/v1"
            ))
        };
        let url = completed(Url::parse(url).map_err(|error| bad_url(&error))?);
        let web = Web::new(url.as_str()).map_err(|error| bad_url(&error))?;
        let origin = url.origin().ascii_serialization();
        if model.trim().is_empty() {
            return Err(Error::Unusable("the model's name is empty".into()));
        }
        let key = key.trim();
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(misshapen_key());
        }
        if !key.is_empty() && !web.is_private() {
            return Err(Error::Unusable(format!(
                "{KEY_VARIABLE} would go unencrypted to {origin}; use https, or unset it"
            )));
        }
        let key = (!key.is_empty()).then(|| key.to_owned());
        Ok(Self { web, origin, model: model.to_owned(), key })
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    /// The scheme, host and port, which are safe to show.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub(crate) async fn post(&self, body: &Value) -> Result<Response<Incoming>, WebError> {
        let mut request = Request::new(Bytes::from(body.to_string()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.web.url().clone();
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static("mcpgate"));
        let bearer = self.key.as_ref().map(|key| HeaderValue::try_from(format!("Bearer {key}")));
        if let Some(Ok(mut bearer)) = bearer {
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        self.web.send(request).await
    }

    /// A reply's body as JSON, or else as one string, with any echo of the key masked.
    pub(crate) fn read(&self, body: &[u8]) -> Value {
        // Printing it again undoes escapes, such as `\/`, that would hide the key.
        let text = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)))
            .to_string();
        let text = match self.key.as_deref().filter(|key| key.len() >= SHORTEST_SECRET) {
            Some(key) => {
                let quoted = Value::from(key).to_string();
                text.replace(&quoted[1..quoted.len() - 1], "[key]")
            }
            None => text,
        };
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = out.debug_struct("Endpoint");
        shown.field("origin", &self.origin).field("model", &self.model).finish_non_exhaustive()
    }
}

fn misshapen_key() -> Error {
    Error::Unusable(format!("{KEY_VARIABLE} holds a space or a character that no key has"))
}

fn completed(mut url: Url) -> Url {
    let path = match url.path().trim_end_matches('/') {
        "" => format!("/v1{PATH}"),
        whole if whole.ends_with(PATH) => whole.to_owned(),
        base => format!("{base}{PATH}"),
    };
    url.set_path(&path);
    url.set_fragment(None);
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_a_base_and_a_whole_address_all_work() {
        for (given, path) in [
            ("", "/v1/chat/completions"),
            ("/v1/", "/v1/chat/completions"),
            ("/v1beta/openai", "/v1beta/openai/chat/completions"),
            ("/x/chat/completions?api-version=1", "/x/chat/completions?api-version=1"),
        ] {
            let endpoint = Endpoint::with_key(&format!("http://localhost:1{given}"), "m", "");
            let endpoint = endpoint.unwrap();
            assert_eq!(endpoint.web.url().to_string(), format!("http://localhost:1{path}"));
            assert_eq!(endpoint.origin(), "http://localhost:1");
        }
    }

    #[test]
    fn what_cannot_be_used_is_named_without_its_secret() {
        for (url, model, key, cause) in [
            ("localhost:8080", "m", "", "not an http(s) URL"),
            ("", "m", "", "URL cannot be used"),
            ("http://me:hunter22@localhost", "m", "", "password"),
            ("http://localhost", " ", "", "name is empty"),
            ("http://localhost", "m", "hunter22\nx", KEY_VARIABLE),
            ("http://models.example", "m", "hunter22", "unencrypted"),
        ] {
            let error = Endpoint::with_key(url, model, key).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter22"), "{error}");
        }
    }

    #[test]
    fn the_key_is_neither_shown_nor_echoed() {
        let endpoint = Endpoint::with_key("http://[::1]:1", "m", "hunter/22\r\n").unwrap();
        assert!(!format!("{endpoint:?}").contains("hunter"));
        assert_eq!(endpoint.read(br#"["bad \u0068unter\/22"]"#)[0], "bad [key]");
        assert_eq!(endpoint.read(b"<p>hunter/22</p>"), "<p>[key]</p>");
    }
}
