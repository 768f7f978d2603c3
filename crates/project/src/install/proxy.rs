//! The only way out of an installer's jail: an HTTP proxy that looks each host up itself, and
//! connects only to the addresses that it has checked. TLS passes through untouched.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use mcpgate_model::address::is_this_machine;
use mcpgate_sandbox::{Jail, Network, Spec};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;
use tower_service::Service;
use url::Host;

use super::routes::Routes;
use super::user::UserSettings;

/// In the jail. It lies above the ports that the kernel hands out.
const PORT: u16 = 61_080;
/// For one address, so that a dead IPv6 route leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each installer's own variable wins over its files. One that ignores them all gets nowhere.
const PROXY_VARIABLES: [&str; 10] = [
    "http_proxy",
    "https_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "pnpm_config_proxy",
    "pnpm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
];

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Fault = Box<dyn Error + Send + Sync>;
type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// Hears of each `HOST:PORT` that is refused.
type Refusals = mpsc::UnboundedSender<String>;

pub(super) struct Proxy {
    routes: Routes,
    /// The user's own proxies, which come after this one.
    onward: Matcher,
}

impl Proxy {
    pub(super) fn new(user: &UserSettings) -> Self {
        Self {
            routes: Routes { registries: user.registries.clone() },
            onward: user.proxy_matcher(),
        }
    }

    /// Leads the jail's network here. The user's proxies, with their passwords, stay outside.
    pub(super) fn install(&self, spec: &mut Spec) {
        spec.network = Network::Piped;
        // Go uses no proxy for loopback, so a registry there gets a port of its own in the jail.
        let mut ports = self.routes.local_ports();
        ports.insert(PORT);
        spec.piped_ports = ports.into_iter().collect();
        let is_proxy = |name: &str| name.ends_with("_PROXY") || name.ends_with("_NOPROXY");
        spec.environment.retain(|name, _| !is_proxy(&name.to_uppercase()));
        let ours = PROXY_VARIABLES.map(|name| (name.into(), format!("http://127.0.0.1:{PORT}")));
        spec.environment.extend(ours);
        // npm would pass over an empty value, and take the one in its file.
        spec.environment.insert("npm_config_noproxy".into(), "none.invalid".into());
    }

    /// Serves the jail until a connection is refused, and returns where that was to go.
    pub(super) async fn first_refusal(self, jail: &Jail) -> String {
        let (proxy, (refusals, mut refused)) = (Arc::new(self), mpsc::unbounded_channel());
        loop {
            tokio::select! {
                Some(place) = refused.recv() => return place,
                Some((port, inner)) = jail.accept() => {
                    tokio::spawn(proxy.clone().serve_connection(port, inner, refusals.clone()));
                }
            }
        }
    }

    /// The same, for a client in this process.
    pub(super) async fn first_refusal_on(self, listener: TcpListener) -> String {
        let (proxy, (refusals, mut refused)) = (Arc::new(self), mpsc::unbounded_channel());
        loop {
            tokio::select! {
                Some(place) = refused.recv() => return place,
                Ok((inner, _)) = listener.accept() => {
                    tokio::spawn(proxy.clone().serve_connection(PORT, inner, refusals.clone()));
                }
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        port: u16,
        mut inner: impl Stream + 'static,
        refusals: Refusals,
    ) {
        if port != PORT {
            if let Ok(mut outer) = TcpStream::connect(("localhost", port)).await {
                let _ = copy_bidirectional(&mut inner, &mut outer).await;
            }
            return;
        }
        let service = service_fn(|request| async {
            let reply = self.answer(request, &refusals).await;
            Ok::<_, Infallible>(reply.unwrap_or_else(|fault| {
                tracing::debug!(%fault, "an installer's request failed");
                own_reply(StatusCode::BAD_GATEWAY, fault.to_string())
            }))
        });
        let server = hyper::server::conn::http1::Builder::new();
        let _ = server.serve_connection(TokioIo::new(inner), service).with_upgrades().await;
    }

    /// Each request is checked by itself, since one connection may carry them for several hosts.
    async fn answer(
        &self,
        mut request: Request<Incoming>,
        refusals: &Refusals,
    ) -> Result<Reply, Fault> {
        let is_tunnel = request.method() == Method::CONNECT;
        let host = Host::parse(request.uri().host().ok_or("the request names no host")?)?;
        let port = request.uri().port_u16().unwrap_or(80);
        let place = format!("{host}:{port}");
        // npm asks for a tunnel even for plain HTTP.
        let scheme = if is_tunnel && port != 80 { "https" } else { "http" };
        let origin: Uri = format!("{scheme}://{place}").parse()?;
        let onward = self.onward.intercept(&origin).filter(|_| !is_this_machine(&host.to_string()));
        // Behind a proxy, a look-up that nothing needs may take long to fail.
        let addresses: Vec<_> = match onward {
            Some(_) if self.routes.is_registry(&host, port) => Vec::new(),
            _ => lookup_host(&place).await.into_iter().flatten().collect(),
        };
        if !self.routes.allows(&host, port, &Vec::from_iter(addresses.iter().map(SocketAddr::ip))) {
            refusals.send(place)?;
            // With an answer, the installer could end before the refusal is heard.
            return std::future::pending().await;
        }
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let (mut outer, target) = match onward {
            None => (connect(&addresses).await?, path),
            Some(proxy)
                if !is_tunnel && matches!(proxy.uri().scheme_str(), Some("http" | "https")) =>
            {
                let login = proxy.basic_auth().cloned();
                request.headers_mut().extend(login.map(|it| (PROXY_AUTHORIZATION, it)));
                (reach(proxy.uri().clone()).await?, format!("http://{place}{path}"))
            }
            Some(proxy) => (tunnel(&proxy, origin).await?, path),
        };
        if is_tunnel {
            tokio::spawn(async move {
                if let Ok(inner) = hyper::upgrade::on(request).await {
                    let _ = copy_bidirectional(&mut TokioIo::new(inner), &mut outer).await;
                }
            });
            return Ok(own_reply(StatusCode::OK, String::new()));
        }
        *request.uri_mut() = target.parse()?;
        request.headers_mut().entry(HOST).or_insert(place.parse()?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(outer)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?.map(Either::Left))
    }
}

fn own_reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(text.into()));
    *reply.status_mut() = status;
    reply
}

async fn connect(addresses: &[SocketAddr]) -> Result<Box<dyn Stream>, Fault> {
    let mut failure = Fault::from("the host was not found");
    for address in addresses {
        match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                stream.set_nodelay(true)?;
                return Ok(Box::new(stream));
            }
            Ok(Err(error)) => failure = error.into(),
            Err(late) => failure = late.into(),
        }
    }
    Err(failure)
}

/// Connects to a proxy of the user's.
async fn reach(proxy: Uri) -> Result<Box<dyn Stream>, Fault> {
    let host = proxy.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = proxy.port_u16().unwrap_or(match proxy.scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ => 1080,
    });
    let addresses: Vec<_> = lookup_host((host.as_str(), port)).await?.collect();
    let stream = connect(&addresses).await?;
    if proxy.scheme_str() != Some("https") {
        return Ok(stream);
    }
    let tls = TlsConnector::from(Arc::new(mcpgate_protocol::system_tls()?));
    Ok(Box::new(tls.connect(host.try_into()?, stream).await?))
}

async fn tunnel(proxy: &Intercept, origin: Uri) -> Result<Box<dyn Stream>, Fault> {
    let (address, connector) = (proxy.uri().clone(), Connector);
    let stream = match proxy.uri().scheme_str() {
        Some("socks4" | "socks4a") => SocksV4::new(address, connector).call(origin).await?,
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(origin).await?
        }
        _ => {
            let mut tunnel = Tunnel::new(address, connector);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.call(origin).await?
        }
    };
    Ok(stream.into_inner())
}

/// [`reach`], in the form that hyper's tunnels take.
struct Connector;

impl Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = std::io::Error;
    type Future = futures_util::future::BoxFuture<'static, std::io::Result<Self::Response>>;

    fn poll_ready(
        &mut self,
        _: &mut std::task::Context<'_>,
    ) -> std::task::Poll<std::io::Result<()>> {
        Ok(()).into()
    }

    fn call(&mut self, proxy: Uri) -> Self::Future {
        Box::pin(async { reach(proxy).await.map(TokioIo::new).map_err(std::io::Error::other) })
    }
}
