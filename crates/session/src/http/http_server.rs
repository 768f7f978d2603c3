//! Requests to a server that answers HTTP in a jail.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::http::uri::Authority;
use mcpgate_model::address::is_this_machine;
use mcpgate_protocol::{Client, Dialer, Era, Error, Handshake, Options, Page, fetch};
use mcpgate_sandbox::Jail;
use serde_json::{Value, json};

/// For one exchange, so that an unrelated port that never answers cannot use up the start's time.
pub const PATIENCE: Duration = Duration::from_secs(4);
const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub type Headers = Vec<(String, String)>;

#[derive(Clone)]
pub struct HttpServer {
    dialer: Dialer,
    pub address: SocketAddr,
    pub(super) path: String,
    pub options: Options,
}

/// What a server publishes about the tokens that it takes (RFC 9728).
pub enum Metadata {
    Usable(Value),
    /// Its challenge points to another host, which the jail does not have.
    Elsewhere,
    Missing,
}

impl HttpServer {
    pub fn new(jail: &Jail, address: SocketAddr, path: &str, options: Options) -> Self {
        let dialer = jail.dialer();
        let dialer: Dialer = Arc::new(move || {
            let dialer = dialer.clone();
            Box::pin(async move { dialer.dial(address).await })
        });
        Self { dialer, address, path: path.to_owned(), options }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }

    pub fn client(&self, headers: &Headers, era: Option<Era>) -> Result<Client, Error> {
        // The server's redirects name the host that it was asked for.
        let host = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("host"));
        let url =
            host.map_or_else(|| self.url(), |(_, host)| format!("http://{host}{}", self.path));
        let options = Options { headers: headers.clone(), era, ..self.options.clone() };
        Client::over_http(self.dialer.clone(), &url, options)
    }

    pub(super) async fn connect(&self, headers: &Headers) -> Result<(Client, Handshake), Error> {
        let mut client = self.client(headers, self.options.era)?;
        let handshake = client.connect(PATIENCE).await?;
        Ok((client, handshake))
    }

    pub async fn page(&self, path: &str, message: Option<&Value>) -> Option<Page> {
        let url = format!("http://{}{path}", self.address);
        tokio::time::timeout(PATIENCE, fetch(self.dialer.clone(), &url, message)).await.ok()?.ok()
    }

    /// What it says to a caller with no credential. Only for a server that is known to refuse one,
    /// since some others do not survive a request outside a session.
    pub async fn challenge(&self) -> Page {
        let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
        let page = match self.page(&self.path, Some(&ping)).await {
            Some(Page { status: 404 | 405, .. }) => self.page(&self.path, None).await,
            page => page,
        };
        page.unwrap_or_default()
    }

    /// Looks where a client would. A server behind a proxy names its public host, so only the path
    /// of the challenge's URL is used.
    pub async fn metadata(&self, challenge: &str) -> Metadata {
        let named = parameter(challenge, "resource_metadata");
        let named = named.and_then(|url| url.split_once("://")?.1.split_once('/'));
        let own_path = self.path.split('?').next().unwrap_or_default().trim_end_matches('/');
        let paths = match named {
            Some((_, path)) => vec![format!("/{path}")],
            None => vec![format!("{METADATA_PATH}{own_path}"), METADATA_PATH.to_owned()],
        };
        let mut is_served = false;
        for path in paths {
            let page = self.page(&path, None).await.unwrap_or_default();
            let document: Value = serde_json::from_str(&page.body).unwrap_or_default();
            if page.status == 200 && document["authorization_servers"][0].is_string() {
                return Metadata::Usable(document);
            }
            is_served |= page.status == 200;
        }
        let is_local = |authority: &str| {
            authority.parse().is_ok_and(|it: Authority| is_this_machine(it.host()))
        };
        match named {
            Some((host, _)) if !is_served && !is_local(host) => Metadata::Elsewhere,
            _ => Metadata::Missing,
        }
    }
}

/// One parameter of a `WWW-Authenticate` header.
pub(super) fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = challenge.split_once(&format!("{name}="))?;
    match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split([',', ' ']).next(),
    }
}
