//! The gateway in front of a Streamable HTTP server.

mod credentials;
mod endpoint;
mod events;
mod exchange;
mod front;
mod jwt;
mod sessions;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::{Error, Guard};
use front::Front;

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const MAX_CONNECTIONS: usize = 10_000;
/// For a request's head, for its body, and for an idle connection.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// After the system has refused a connection, as it does when it is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

impl Guard {
    /// Serves until it is dropped. An error is a mistake in the policy, found before any request.
    pub async fn serve_http(self: Arc<Self>) -> Result<Infallible, Error> {
        let listener = bind(self.policy.http.listen.as_deref()).await?;
        let address = listener.local_addr().map_err(|error| Error(error.to_string()))?;
        let front = Arc::new(Front::new(self.clone(), address).await.map_err(Error)?);
        self.notify(&format!("listening on {address}, as {}", front.url));
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accepting = async {
            loop {
                let permit = connections.clone().acquire_owned().await;
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let front = front.clone();
                tokio::spawn(async move {
                    let service = service_fn(|request| {
                        let front = front.clone();
                        async move { Ok::<_, Infallible>(front.answer(request).await) }
                    });
                    let mut server = http1::Builder::new();
                    server.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
                    let _ = server.serve_connection(TokioIo::new(stream), service).await;
                    drop(permit);
                });
            }
        };
        Ok(tokio::join!(accepting, self.upkeep()).0)
    }
}

/// A port alone is on loopback.
async fn bind(listen: Option<&str>) -> Result<TcpListener, Error> {
    let listen = listen.ok_or(Error("say where the guard listens, with `--listen`".into()))?;
    let bound = match listen.parse::<u16>() {
        Ok(port) => TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], port))).await,
        Err(_) => TcpListener::bind(listen).await,
    };
    bound.map_err(|error| Error(format!("cannot listen on `{listen}`: {error}")))
}

fn reply(status: StatusCode, json: impl Into<Bytes>) -> Reply {
    let body: Bytes = json.into();
    let has_body = !body.is_empty();
    let mut reply = Response::new(Full::new(body).boxed_unsync());
    *reply.status_mut() = status;
    reply.headers_mut().extend(has_body.then_some((CONTENT_TYPE, JSON)));
    reply
}
