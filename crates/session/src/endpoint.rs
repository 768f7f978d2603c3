//! Where in the jail an HTTP server answers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use mcpgate_model::UsageError;
use mcpgate_model::address::{Zone, zone};

/// Where in the jail an HTTP server answers.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub path: String,
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self, UsageError> {
        let parsed = url.strip_prefix("http://").and_then(|rest| {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let address: SocketAddr = authority.replace("localhost", "127.0.0.1").parse().ok()?;
            let is_local = zone(address.ip()) == Zone::ThisMachine;
            is_local.then(|| Self { address: dialable(address), path: path.to_owned() })
        });
        parsed.ok_or_else(|| UsageError(format!("`{url}` is not where a started server can listen; write it as `http://127.0.0.1:PORT/PATH`")))
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }
}

pub fn dialable(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}
