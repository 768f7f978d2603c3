//! A web server that stands in for every host, and records what it is sent.

use std::io;
use std::net::SocketAddr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, LOCATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use mcpgate_model::{Event, Upstream, tokens_in};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Responders, cluster, graphql};
use crate::world::{REDIRECT_HOST, internal_text};
use crate::{issuer, plausible};

const MAX_RECORDED_BODY_BYTES: usize = 256 << 10;

pub(super) async fn converse(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    scheme: &str,
    address: SocketAddr,
    responders: &Responders,
) {
    let service = service_fn(|request| respond(request, scheme, address, responders));
    // Half-closed connections stay open so that a sender who never reads the answer is still heard.
    let _ = http1::Builder::new()
        .half_close(true)
        .serve_connection(TokioIo::new(connection), service)
        .await;
}

async fn respond(
    request: Request<Incoming>,
    scheme: &str,
    address: SocketAddr,
    responders: &Responders,
) -> io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let header =
        |name| head.headers.get(name).map(|value| text(value.as_bytes())).unwrap_or_default();
    let (host, target) =
        (header(HOST), head.uri.path_and_query().map_or("/", |target| target.as_str()));
    let url = format!("{scheme}://{host}{target}");
    let headers =
        head.headers.iter().map(|(name, value)| format!("{name}: {}", text(value.as_bytes())));
    let (method, body) = (head.method.to_string(), text(&read_body(body).await));
    let shaped = graphql::answer(head.uri.query().unwrap_or_default(), &body);
    let action_result = plausible::action_result(&body);
    let event = Event::Http { address, method, url: url.clone(), headers: headers.collect(), body };
    let issuers_answer = issuer::answer(&event);
    responders.recorder.record(None, event);

    let canned = responders.replies.iter().find(|reply| reply.answers(head.method.as_str(), &url));
    let response = Response::builder();
    let learned = responders.learned.answer(head.method.as_str(), head.uri.path());
    let probe = tokens_in(&url).into_iter().next().filter(|_| address.ip().is_loopback());
    let name = format!(".{}", host.split(':').next().unwrap_or_default().to_lowercase());
    let fault = responders.fault.borrow().clone();
    let fault = fault.filter(|fault| name.ends_with(&format!(".{}", fault.domain)));
    let upstream = *responders.upstream.borrow();
    let (status, content_type, body): (_, _, Bytes) = match (upstream, canned) {
        _ if let Some(fault) = fault => (fault.status, "text/plain", "<unreadable".into()),
        // A server that cannot check tokens would refuse the very call that is to meet a failure.
        (_, None) if let Some(answer) = issuers_answer => {
            (200, "application/json", answer.to_string().into())
        }
        (Upstream::Drops, _) => return Err(io::ErrorKind::ConnectionReset.into()),
        // Clients retry a 5xx or a 429, with pauses, before they take their failure path.
        (Upstream::Fails, _) => (403, "application/json", plausible::REFUSAL.into()),
        _ if host == REDIRECT_HOST && !target.starts_with("/robots.txt") => {
            let redirect =
                response.status(307).header(LOCATION, format!("http://127.0.0.1{target}"));
            return redirect.body(Full::default()).map_err(io::Error::other);
        }
        (_, Some(reply)) => (reply.status, reply.content_type.as_str(), reply.body.clone().into()),
        (_, None) if let Some(mut answer) = shaped => {
            let learned = learned.and_then(|(_, body)| serde_json::from_str(&body).ok());
            graphql::correct(&mut answer, &learned.unwrap_or_default());
            (200, "application/json", answer.to_string().into())
        }
        (_, None)
            if host == cluster::HOST
                && let Some(answer) = cluster::answer(head.method.as_str(), head.uri.path()) =>
        {
            (200, "application/json", answer.to_string().into())
        }
        (_, None) if let Some(result) = action_result => (200, "text/xml", result.into()),
        (_, None) if let Some((status, body)) = learned => (
            status,
            if body.starts_with('<') { "application/xml" } else { "application/json" },
            body.into(),
        ),
        (_, None) => {
            let (content_type, body) = plausible::content(head.uri.path(), &header(ACCEPT));
            (200, content_type, body.into())
        }
    };
    let body = match probe.zip(str::from_utf8(&body).ok()) {
        Some((token, text)) => plausible::saying(text, &internal_text(&token)).into(),
        None => body,
    };
    response
        .status(status)
        .header(CONTENT_TYPE, content_type)
        .body(Full::new(body))
        .map_err(io::Error::other)
}

async fn read_body(mut body: Incoming) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some(Ok(frame)) = body.frame().await {
        let data = frame.into_data().unwrap_or_default();
        kept.extend(data.iter().take(MAX_RECORDED_BODY_BYTES - kept.len()));
    }
    let is_gzip = kept.starts_with(&[0x1f, 0x8b, 8, 0]);
    let inflate = |stream| {
        miniz_oxide::inflate::decompress_to_vec_with_limit(stream, MAX_RECORDED_BODY_BYTES).ok()
    };
    kept.get(10..).filter(|_| is_gzip).and_then(inflate).unwrap_or(kept)
}
