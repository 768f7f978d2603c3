//! Gets a document from a file or from its server.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use hyper::StatusCode;
use mcpgate_protocol::Web;
use url::Url;

use super::{Error, WELL_KNOWN};

/// Room for the digests of tens of thousands of tools.
const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);

/// The scheme, host and port of an http(s) URL, in their one spelling.
pub fn origin_of(url: &str) -> Result<String, Error> {
    web_url(url).map(|url| url.origin().ascii_serialization())
}

/// The error does not quote the text, which may hold a password.
fn web_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error("expected an http(s) URL, such as https://tools.example.com".into()))
}

/// `source` is a file, or a URL. One that does not name a `.json` file stands for the well-known
/// path of its origin. `None` says that the server has no document.
pub async fn read(source: &str) -> Result<Option<Vec<u8>>, Error> {
    if !is_url(source) {
        let unreadable = |error| Error(format!("cannot read {source}: {error}"));
        return read_file(Path::new(source)).map(Some).map_err(unreadable);
    }
    let url = document_url(source)?;
    let failed = |cause: &dyn std::fmt::Display| {
        Error(format!("cannot get {}{}: {cause}", url.origin().ascii_serialization(), url.path()))
    };
    let web = Web::new(url.as_str()).map_err(|error| failed(&error))?;
    let response = web.get(MAX_BYTES, TIMEOUT).await.map_err(|error| failed(&error))?;
    match response.status() {
        StatusCode::OK => Ok(Some(response.into_body().into())),
        StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
        status if status.is_redirection() => {
            Err(failed(&format!("the server answers {status}, and no redirect is followed")))
        }
        status => Err(failed(&format!("the server answers {status}"))),
    }
}

fn document_url(source: &str) -> Result<Url, Error> {
    let mut url = web_url(source)?;
    url.set_fragment(None);
    if !url.path().ends_with(WELL_KNOWN) && !url.path().ends_with(".json") {
        url.set_path(WELL_KNOWN);
        url.set_query(None);
    }
    Ok(url)
}

pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is longer than {MAX_BYTES} bytes")));
    }
    Ok(bytes)
}

pub(crate) fn is_url(source: &str) -> bool {
    source.contains("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_stands_for_its_well_known_path() {
        for (given, expected) in [
            ("https://a.example", "https://a.example/.well-known/mcp-attestation"),
            ("HTTP://a.example:81/mcp?key=1", "http://a.example:81/.well-known/mcp-attestation"),
            ("https://a.example/v1/server.json?x=1#y", "https://a.example/v1/server.json?x=1"),
        ] {
            assert_eq!(document_url(given).unwrap().as_str(), expected);
        }
        assert!(document_url("ftp://a.example").is_err());
    }
}
