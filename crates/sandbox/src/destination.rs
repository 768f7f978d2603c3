//! Where a service may connect.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

/// Names are in lower case, with no closing dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Host {
    /// The caller's own 127.0.0.1 and ::1.
    Loopback,
    Address(IpAddr),
    Name(String),
    /// Every name below this one.
    Below(String),
}

impl Host {
    pub(crate) fn has_name(&self, name: &str) -> bool {
        match self {
            Self::Name(own) => own == name,
            Self::Below(own) => name.strip_suffix(own).is_some_and(|rest| rest.ends_with('.')),
            Self::Loopback | Self::Address(_) => false,
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port;
        match &self.host {
            Host::Loopback => write!(formatter, "localhost:{port}"),
            Host::Address(address) => std::net::SocketAddr::new(*address, port).fmt(formatter),
            Host::Name(name) => write!(formatter, "{name}:{port}"),
            Host::Below(name) => write!(formatter, "*.{name}:{port}"),
        }
    }
}
