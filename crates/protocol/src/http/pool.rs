//! HTTP/1.1 to one origin, over connections from a dialer.

use std::sync::{Mutex, MutexGuard, PoisonError};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use crate::{Dialer, Error, excerpt};

const MAX_REDIRECTS: usize = 4;

pub(super) struct Pool {
    dialer: Dialer,
    /// Scheme and authority.
    origin: String,
    host: HeaderValue,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `Host` and the user's headers.
    headers: HeaderMap,
    /// Busy ones too: a connection turns ready again when its response has been read.
    connections: Vec<SendRequest<Full<Bytes>>>,
    drivers: JoinSet<()>,
    /// The last redirect, which spares each later request the detour.
    moved: Option<(Uri, Uri)>,
}

impl Pool {
    /// Also returns the URL's path and query.
    pub(super) fn new(
        dialer: Dialer,
        url: &str,
        extra: &[(String, String)],
    ) -> Result<(Self, Uri), Error> {
        let invalid = || Error::Protocol(format!("`{url}` is not an http(s) URL"));
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.authority())
        else {
            return Err(invalid());
        };
        let host = host.as_str().rsplit('@').next().unwrap_or_default();
        let origin = format!("{scheme}://{host}");
        let host = host.parse().map_err(|_| invalid())?;
        let path = resolve(&Uri::from_static("/"), url).ok_or_else(invalid)?;
        let pool = Self { dialer, origin, host, state: Mutex::default() };
        pool.replace_headers(extra)?;
        Ok((pool, path))
    }

    /// Later requests carry these headers, over connections that have not carried the old ones.
    pub(super) fn replace_headers(&self, extra: &[(String, String)]) -> Result<(), Error> {
        let mut headers = HeaderMap::from_iter([(HOST, self.host.clone())]);
        for (name, value) in extra {
            let (Ok(key), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::from_str(value))
            else {
                return Err(Error::Protocol(format!(
                    "`{name}` has an invalid header name or value"
                )));
            };
            headers.insert(key, value);
        }
        let mut state = self.state();
        state.headers = headers;
        state.connections.clear();
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Follows redirects that keep the method and stay within the origin.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Error> {
        let moved = self.state().moved.clone().filter(|(from, _)| from == path);
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = moved.map_or_else(|| path.clone(), |(_, to)| to);
        *request.headers_mut() = self.state().headers.clone();
        request.headers_mut().extend(headers);
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(&request).await?;
            let status = response.status().as_u16();
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let (307 | 308, Some(location)) = (status, location) else { return Ok(response) };
            let target = resolve(request.uri(), location).filter(|_| self.is_own(location));
            let body = format!("a redirect to another origin: {}", excerpt(location));
            *request.uri_mut() = target.ok_or(Error::Http { status, body })?;
            self.state().moved = Some((path.clone(), request.uri().clone()));
        }
        Err(Error::Http { status: 307, body: "too many redirects".to_owned() })
    }

    fn is_own(&self, location: &str) -> bool {
        match location.strip_prefix(&self.origin) {
            Some(rest) => rest.is_empty() || rest.starts_with(['/', '?']),
            None => !location.starts_with("//") && !is_absolute(location),
        }
    }

    async fn exchange(&self, request: &Request<Full<Bytes>>) -> Result<Response<Incoming>, Error> {
        // The server may have closed an idle connection just now, so that one gets a second try.
        if let Some(mut idle) = self.take_idle()
            && let Ok(response) = idle.send_request(request.clone()).await
        {
            self.state().connections.push(idle);
            return Ok(response);
        }
        let stream = (self.dialer)().await.map_err(|_| Error::Closed)?;
        let (mut connection, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
        self.state().drivers.spawn(async move { drop(driver.await) });
        let response = connection.send_request(request.clone()).await.map_err(broken)?;
        self.state().connections.push(connection);
        Ok(response)
    }

    fn take_idle(&self) -> Option<SendRequest<Full<Bytes>>> {
        let mut state = self.state();
        while state.drivers.try_join_next().is_some() {}
        state.connections.retain(|connection| !connection.is_closed());
        let idle = state.connections.iter().position(SendRequest::is_ready)?;
        Some(state.connections.swap_remove(idle))
    }
}

fn broken(error: hyper::Error) -> Error {
    if error.is_parse() {
        Error::Protocol(format!("the server does not speak HTTP/1.1: {error}"))
    } else {
        Error::Closed
    }
}

fn is_absolute(reference: &str) -> bool {
    reference.split(['/', '?']).next().is_some_and(|first| first.ends_with(':'))
}

/// The path and query that `reference` names, seen from `base`. Any host in it is dropped.
pub(super) fn resolve(base: &Uri, reference: &str) -> Option<Uri> {
    let path = if is_absolute(reference) {
        let uri: Uri = reference.parse().ok()?;
        uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()))
    } else if reference.starts_with('/') {
        reference.to_owned()
    } else if reference.starts_with('?') {
        format!("{}{reference}", base.path())
    } else {
        format!("{}/{}", base.path().rsplit_once('/')?.0, reference.trim_start_matches("./"))
    };
    path.parse().ok()
}
