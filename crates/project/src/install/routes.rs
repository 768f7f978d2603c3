//! Where an installer may connect: to the user's own registries, and to public addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;

use mcpgate_model::address::{Zone, is_this_machine, zone};
use url::{Host, Url};

/// The endings of names that only a local network has.
const LOCAL_DOMAINS: [&str; 6] = ["localhost", "localdomain", "local", "internal", "lan", "arpa"];

pub(super) struct Routes {
    pub(super) registries: Vec<Url>,
}

impl Routes {
    /// `addresses` are all that the host has. With none, a proxy of the user's may still know it.
    pub(super) fn allows(&self, host: &Host, port: u16, addresses: &[IpAddr]) -> bool {
        let is_public = match host {
            Host::Domain(name) if addresses.is_empty() => {
                let ending = name.trim_end_matches('.').rsplit_once('.');
                ending.is_some_and(|(_, ending)| !LOCAL_DOMAINS.contains(&ending))
            }
            _ => addresses.iter().all(|address| zone(*address) == Zone::Public),
        };
        is_public || self.is_registry(host, port)
    }

    pub(super) fn is_registry(&self, host: &Host, port: u16) -> bool {
        self.places().any(|(own, own_port)| own_port == port && is_same(&own, host))
    }

    /// The ports of the registries on this machine.
    pub(super) fn local_ports(&self) -> BTreeSet<u16> {
        self.places()
            .filter(|(host, _)| is_this_machine(&host.to_string()))
            .map(|(_, port)| port)
            .collect()
    }

    fn places(&self) -> impl Iterator<Item = (Host, u16)> {
        let place = |url: &Url| Some((url.host()?.to_owned(), url.port_or_known_default()?));
        self.registries.iter().filter_map(place)
    }
}

/// A registry on this machine may link to itself by another of the usual names.
fn is_same(one: &Host, other: &Host) -> bool {
    let is_usual = |host: &Host| ["localhost", "127.0.0.1", "[::1]"].contains(&&*host.to_string());
    one == other || is_usual(one) && is_usual(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(host: &str, port: u16, addresses: &[&str]) -> bool {
        let registries = ["http://localhost:4873/", "https://mirror.example/simple"];
        let routes = Routes { registries: registries.map(|url| url.parse().unwrap()).into() };
        let addresses: Vec<_> = addresses.iter().map(|it| it.parse().unwrap()).collect();
        routes.allows(&Host::parse(host).unwrap(), port, &addresses)
    }

    #[test]
    fn a_name_with_any_local_address_is_refused() {
        assert!(allows("files.example", 8443, &["203.0.113.7", "2001:db8::7"]));
        for local in [
            "127.0.0.1",
            "127.8.8.8",
            "0.0.0.0",
            "::1",
            "::",
            "::ffff:127.0.0.1",
            "10.0.0.1",
            "172.17.0.1",
            "192.168.1.1",
            "100.64.0.1",
            "169.254.0.7",
            "fe80::7",
            "fd12::1",
            "64:ff9b::a00:1",
            "224.0.0.1",
        ] {
            assert!(!allows("files.example", 443, &["203.0.113.7", local]), "{local}");
        }
    }

    #[test]
    fn the_users_registry_may_be_local_on_its_own_port_only() {
        assert!(allows("mirror.example", 443, &["10.0.0.1"]));
        assert!(allows("127.0.0.1", 4873, &["127.0.0.1"]));
        assert!(!allows("mirror.example", 22, &["10.0.0.1"]));
        assert!(!allows("localhost", 4874, &["127.0.0.1"]));
        assert!(!allows("127.0.0.2", 4873, &["127.0.0.2"]));
        assert!(!allows("other.example", 443, &["10.0.0.1"]));
    }

    #[test]
    fn a_name_without_an_address_goes_on_only_if_it_can_be_public() {
        assert!(allows("files.example", 443, &[]));
        for name in ["wiki", "a.localhost", "db.corp.internal."] {
            assert!(!allows(name, 443, &[]), "{name}");
        }
    }
}
