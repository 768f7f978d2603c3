//! Which of the addresses that a service connects to lead out of its jail, and where to.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use mcpgate_model::address::{Zone, zone};

use crate::{Destination, Host};

/// The oldest are forgotten, since a wildcard stands for any number of names.
const MAX_LOOKUPS: usize = 1024;
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(super) struct Routes {
    granted: Vec<Destination>,
    /// What granted names have resolved to, newest first. A server may keep an answer for long.
    lookups: VecDeque<(String, Vec<IpAddr>)>,
}

impl Routes {
    pub(super) fn new(granted: Vec<Destination>) -> Self {
        Self { granted, lookups: VecDeque::new() }
    }

    pub(super) fn may_resolve(&self, name: &str) -> bool {
        // The host's resolver must read the name as this check does.
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
        };
        name.split('.').all(is_label) && self.granted.iter().any(|it| it.host.has_name(name))
    }

    /// Whoever owns a name chooses its addresses, so it opens no way to this machine's loopback or
    /// to a link-local service.
    pub(super) fn learn(&mut self, name: &str, addresses: &[IpAddr]) {
        let outward = addresses.iter().map(IpAddr::to_canonical).filter(|it| !is_inward(*it));
        let lookup = (name.to_owned(), outward.collect());
        self.lookups.retain(|known| *known != lookup);
        self.lookups.push_front(lookup);
        self.lookups.truncate(MAX_LOOKUPS);
    }

    /// The addresses to try, in order. Inside the jail every connection succeeds, so the server
    /// would not go on to a host's other addresses itself.
    pub(super) fn targets(&self, wanted: SocketAddr) -> Option<Vec<SocketAddr>> {
        let (address, port) = (wanted.ip().to_canonical(), wanted.port());
        let mut hosts = self.granted.iter().filter(|it| it.port == port).map(|it| &it.host);
        let all = hosts.find_map(|host| match host {
            Host::Loopback => LOOPBACK.contains(&address).then_some(&LOOPBACK[..]),
            Host::Address(own) => (*own == address).then_some(std::slice::from_ref(own)),
            Host::Name(_) | Host::Below(_) => {
                let mut lookups = self.lookups.iter().filter(|(name, _)| host.has_name(name));
                lookups.find(|(_, all)| all.contains(&address)).map(|(_, all)| &all[..])
            }
        })?;
        let others = all.iter().copied().filter(|other| *other != address);
        Some([address].into_iter().chain(others).map(|it| SocketAddr::new(it, port)).collect())
    }
}

fn is_inward(address: IpAddr) -> bool {
    matches!(zone(address), Zone::ThisMachine | Zone::LinkLocal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes() -> Routes {
        let hosts = [
            (Host::Name("api.example".into()), 443),
            (Host::Below("store.example".into()), 80),
            (Host::Address([192, 0, 2, 9].into()), 5432),
            (Host::Loopback, 8080),
        ];
        Routes::new(hosts.map(|(host, port)| Destination { host, port }).into())
    }

    fn targets(routes: &Routes, wanted: &str) -> String {
        let targets = routes.targets(wanted.parse().unwrap()).unwrap_or_default();
        targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_granted_names_resolve() {
        for name in ["api.example", "a.store.example", "a.b.store.example"] {
            assert!(routes().may_resolve(name), "{name}");
        }
        for name in ["a.api.example", "store.example", "mystore.example", "a b.store.example", ""] {
            assert!(!routes().may_resolve(name), "{name}");
        }
    }

    #[test]
    fn an_address_leads_out_only_on_the_port_of_a_grant_that_it_belongs_to() {
        let mut routes = routes();
        assert_eq!(targets(&routes, "192.0.2.1:443"), "");
        routes.learn("api.example", &[[192, 0, 2, 1].into(), [192, 0, 2, 2].into()]);
        assert_eq!(targets(&routes, "[::ffff:192.0.2.2]:443"), "192.0.2.2:443 192.0.2.1:443");
        assert_eq!(targets(&routes, "192.0.2.9:5432"), "192.0.2.9:5432");
        assert_eq!(targets(&routes, "[::1]:8080"), "[::1]:8080 127.0.0.1:8080");
        for refused in ["192.0.2.1:80", "192.0.2.9:443", "127.0.0.1:443", "127.0.0.2:8080"] {
            assert_eq!(targets(&routes, refused), "", "{refused}");
        }
    }

    #[test]
    fn a_name_cannot_lead_to_this_machine() {
        for inward in ["127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0", "::1", "169.254.0.7", "fe80::7"]
        {
            let (mut routes, inward) = (routes(), inward.parse().unwrap());
            routes.learn("api.example", &[[192, 0, 2, 1].into(), inward]);
            assert_eq!(routes.targets(SocketAddr::new(inward, 443)), None);
            assert_eq!(targets(&routes, "192.0.2.1:443"), "192.0.2.1:443");
        }
    }

    #[test]
    fn lookups_do_not_pile_up() {
        let mut routes = routes();
        for number in 0..MAX_LOOKUPS + 5 {
            routes.learn(&format!("n{number}.store.example"), &[[192, 0, 2, 1].into()]);
        }
        assert_eq!(routes.lookups.len(), MAX_LOOKUPS);
    }
}
