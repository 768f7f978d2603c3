//! Whether a URL names an allowed host, in a way that every parser reads alike.

use serde::Deserialize;

/// `HOST`, `*.DOMAIN`, and either with `:PORT`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Host {
    /// With a leading dot, any name below it.
    name: String,
    port: Option<u16>,
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let domain = text.strip_prefix("*.");
        let (name, port) = authority(domain.unwrap_or(&text)).ok_or_else(|| {
            format!("expected HOST or HOST:PORT, or `*.` before either: `{text}`")
        })?;
        Ok(Self { name: if domain.is_some() { format!(".{name}") } else { name }, port })
    }
}

/// Takes an http(s) URL or a bare host. The error completes "The argument ...".
pub(super) fn check(text: &str, allowed: &[Host]) -> Result<(), String> {
    let (usual_port, written) = match text.split_once("://") {
        None => (None, text),
        Some((scheme, rest)) => {
            let port = match scheme.to_ascii_lowercase().as_str() {
                "http" => 80,
                "https" => 443,
                _ => return Err("is not an http(s) URL".into()),
            };
            (Some(port), rest.split(['/', '?', '#']).next().unwrap_or_default())
        }
    };
    // White space would start a second URL for a server that splits it.
    let found = authority(written)
        .filter(|_| !text.contains(|c: char| c.is_whitespace() || c.is_control()));
    let (name, port) = found.ok_or("is not a plain URL or host")?;
    let admits = |host: &Host| {
        let is_below = host.name.starts_with('.') && name.ends_with(&host.name);
        (is_below || host.name == name) && host.port.or(usual_port) == port.or(usual_port)
    };
    if allowed.iter().any(admits) {
        return Ok(());
    }
    Err("names a host or a port that the policy does not allow".into())
}

/// Parsers differ on user names, backslashes, escapes and Unicode, so none of them passes.
fn authority(text: &str) -> Option<(String, Option<u16>)> {
    let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((name, port)) if !port.starts_with('+') => (name, Some(port.parse().ok()?)),
        _ => (text, None),
    };
    let is_label = |label: &str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        !label.is_empty() && !label.starts_with('-') && label.bytes().all(is_plain)
    };
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) => Some((format!("[{}]", address.parse::<std::net::Ipv6Addr>().ok()?), port)),
        None => name.split('.').all(is_label).then(|| (name.to_ascii_lowercase(), port)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plainly_named_host_passes() {
        let allowed = ["api.example.com", "*.example.org", "db.example:5432", "[2001:db8::1]"];
        let allowed = allowed.map(|host| Host::try_from(host.to_owned()).unwrap());
        for text in [
            "https://API.example.com/a@b?next=https://other.example",
            "http://api.example.com:80",
            "api.example.com",
            "https://a.b.example.org#x",
            "db.example:5432",
            "https://[2001:db8:0::1]/",
        ] {
            assert_eq!(check(text, &allowed), Ok(()), "{text}");
        }
        for text in [
            "https://api.example.com.other.example/",
            "https://api.example.com@other.example/",
            "https://other.example\\@api.example.com/",
            "https://other.example\\.example.org/",
            "https://other.example#.example.org",
            "https://other.example%2f.example.org/",
            "https://other.example\u{2100}.example.org/",
            "https://api.example.com:8443/",
            "https://api.example.com/ https://other.example/",
            "https://notexample.org/",
            "https://example.org/",
            "file://api.example.com/etc",
            "//api.example.com",
            "-oProxy.example.org",
            "db.example",
        ] {
            assert!(check(text, &allowed).is_err(), "{text}");
        }
    }
}
