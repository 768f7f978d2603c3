//! HTTP from this machine to an address that the user chose. No redirect is followed, and no
//! request that may have arrived is sent again.

use std::error::Error as _;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, Client};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use mcpgate_model::address::is_loopback;
use rustls::{ClientConfig, RootCertStore};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the five seconds after which Node and uvicorn close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// The text never holds the URL's query or a header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WebError(String);

/// A client for one URL's origin.
#[derive(Clone)]
pub struct Web {
    url: Uri,
    route: Route,
}

#[derive(Clone)]
enum Route {
    Direct(Client<HttpsConnector<HttpConnector>, Full<Bytes>>),
    Proxied(Client<HttpsConnector<Tunnel<HttpConnector>>, Full<Bytes>>),
}

impl Web {
    /// HTTPS to another machine obeys `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(url: &str) -> Result<Self, WebError> {
        let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = url.parse().ok().filter(is_web);
        let url = url.ok_or_else(|| WebError("it is not an http(s) URL".into()))?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(WebError("it holds a user name or a password".into()));
        }
        let is_secure = url.scheme_str() == Some("https");
        let secure = HttpsConnectorBuilder::new().with_tls_config(tls(is_secure)?);
        let secure = secure.https_or_http().enable_http1();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let proxy = Matcher::from_env().intercept(&url).filter(|_| is_secure && !is_local(&url));
        let route = match proxy {
            None => Route::Direct(client(secure.wrap_connector(tcp))),
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                Route::Proxied(client(secure.wrap_connector(tunnel)))
            }
        };
        Ok(Self { url, route })
    }

    pub fn url(&self) -> &Uri {
        &self.url
    }

    /// Whether what is sent is encrypted, or stays on this machine.
    pub fn is_private(&self) -> bool {
        self.url.scheme_str() == Some("https") || is_local(&self.url)
    }

    /// The request needs a whole URL. The caller has to limit the time.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, WebError> {
        let request = request.map(Full::new);
        let response = match &self.route {
            Route::Direct(client) => client.request(request),
            Route::Proxied(client) => client.request(request),
        };
        response.await.map_err(|error| root_cause(&error))
    }

    /// Gets the URL, with a body of at most `limit` bytes.
    pub async fn get(&self, limit: usize, timeout: Duration) -> Result<Response<Bytes>, WebError> {
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = self.url.clone();
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        let exchange = async {
            let (head, body) = self.send(request).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body, limit).await?))
        };
        let late = || WebError(format!("there was no answer in {} s", timeout.as_secs()));
        tokio::time::timeout(timeout, exchange).await.map_err(|_| late())?
    }
}

pub async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, WebError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(WebError(format!("the answer is longer than {limit} bytes")))
        }
        Err(error) => Err(WebError(format!("the answer broke off: {error}"))),
    }
}

/// Trusts the system's authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
pub fn system_tls() -> Result<ClientConfig, WebError> {
    tls(true)
}

fn tls(needs_authorities: bool) -> Result<ClientConfig, WebError> {
    let mut roots = RootCertStore::empty();
    if needs_authorities {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, but is the one that we ship")]
    let provider = rustls::crypto::ring::default_provider().into();
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| WebError(error.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn client<C: Connect + Clone>(connector: C) -> Client<C, Full<Bytes>> {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector)
}

fn is_local(url: &Uri) -> bool {
    url.host().is_some_and(is_loopback)
}

/// The outer errors say only "client error".
fn root_cause(error: &legacy::Error) -> WebError {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
    let hint =
        if cause.contains("certificate") { "; for a private CA, set SSL_CERT_FILE" } else { "" };
    WebError(format!("{cause}{hint}"))
}
