//! Connections to one origin, at addresses that were looked up and checked once.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpgate_model::{Gap, GapCode};
use mcpgate_protocol::Dialer;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use url::Url;

use super::{Source, address, unreachable};

const PIPE_BYTES: usize = 64 << 10;
/// For one address, so that a dead IPv6 route leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Origin {
    addresses: Vec<SocketAddr>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// Why a connection could not be made. The client reports only that it is closed.
    pub(super) failure: OnceLock<String>,
}

impl Origin {
    pub(super) async fn resolve(url: &Url, source: Source) -> Result<Arc<Self>, Gap> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let found = tokio::net::lookup_host((host, url.port_or_known_default().unwrap_or(0))).await;
        let found =
            found.map_err(|error| unreachable(&format!("`{host}` was not found: {error}")))?;
        let addresses: Vec<_> = found.collect();
        if let Some(why) = addresses.iter().find_map(|it| address::objection(url, it.ip(), source))
        {
            let message = format!("the server was not contacted: `{host}` is {why}");
            return Err(Gap::new(GapCode::AddressRefused, message));
        }
        let tls = (url.scheme() == "https").then(|| tls(host)).transpose();
        let tls = tls.map_err(|error| unreachable(&error.to_string()))?;
        Ok(Arc::new(Self { addresses, tls, failure: OnceLock::new() }))
    }

    pub(super) fn dialer(self: &Arc<Self>) -> Dialer {
        let origin = self.clone();
        Arc::new(move || {
            let origin = origin.clone();
            Box::pin(async move {
                origin.dial().await.inspect_err(|error| _ = origin.failure.set(error.to_string()))
            })
        })
    }

    async fn dial(&self) -> io::Result<DuplexStream> {
        let stream = self.connect().await?;
        let Some((connector, name)) = &self.tls else { return Ok(piped(stream)) };
        let secured = connector.connect(name.clone(), stream).await.map_err(|error| {
            io::Error::other(format!("TLS failed: {error}; for a private CA, set SSL_CERT_FILE"))
        })?;
        Ok(piped(secured))
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let mut failure = io::Error::other("its name has no address");
        for address in &self.addresses {
            match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => failure = error,
                Err(_) => failure = io::ErrorKind::TimedOut.into(),
            }
        }
        Err(failure)
    }
}

fn tls(host: &str) -> io::Result<(TlsConnector, ServerName<'static>)> {
    let config = mcpgate_protocol::system_tls().map_err(io::Error::other)?;
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok((Arc::new(config).into(), name))
}

fn piped(mut stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> DuplexStream {
    let (near, mut far) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut far).await });
    near
}
