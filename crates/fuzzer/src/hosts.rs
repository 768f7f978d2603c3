//! The hosts behind a call's events. One that only our own made-up input led to is not the server's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use mcpgate_model::{Event, Needs};
use mcpgate_sandbox::world::PUBLIC_ADDRESS;
use url::Url;

/// From here on, the kernel chooses ports anew for each run.
const FIRST_PASSING_PORT: u16 = 32768;
/// A name's last labels say whose it is.
const OWNER_LABELS: usize = 2;

/// Where a host's name may have come from.
pub struct Origins<'a> {
    /// The texts in the call's arguments.
    pub arguments: &'a [&'a str],
    pub variables: &'a BTreeMap<String, String>,
    pub is_in_source: &'a dyn Fn(&str) -> bool,
}

impl Origins<'_> {
    pub fn hosts(&self, events: &[Event]) -> BTreeSet<String> {
        destinations(events).into_iter().map(|(host, port)| self.general(&host, port)).collect()
    }

    pub(crate) fn general(&self, host: &str, port: Option<u16>) -> String {
        let holds = |text: &str| text.to_lowercase().contains(host);
        if self.arguments.iter().any(|text| holds(text)) {
            return Needs::ANY.to_owned();
        }
        if let Some((name, _)) = self.variables.iter().find(|(_, value)| holds(value)) {
            return format!("${name}");
        }
        // Such a name is from a decoy's reply or file.
        let is_ours = host.ends_with(".example") && !(self.is_in_source)(host);
        if is_ours || host == PUBLIC_ADDRESS.to_string() {
            return Needs::ANY.to_owned();
        }
        let given =
            || self.arguments.iter().copied().chain(self.variables.values().map(|it| &**it));
        let labels: Vec<_> = host.split('.').collect();
        let is_given = |label: &&str| {
            label.contains(char::is_alphabetic) && given().any(|it| it.eq_ignore_ascii_case(label))
        };
        let host =
            match labels[..labels.len().saturating_sub(OWNER_LABELS)].iter().rposition(is_given) {
                Some(last) => format!("*.{}", labels[last + 1..].join(".")),
                None => host.to_owned(),
            };
        port.map_or(host.clone(), |port| format!("{host}:{port}"))
    }
}

pub(crate) fn destinations(events: &[Event]) -> BTreeSet<(String, Option<u16>)> {
    let (mut found, mut names) = (BTreeSet::new(), BTreeSet::new());
    let (mut connected, mut spoke_http) = (BTreeSet::new(), BTreeSet::new());
    for event in events {
        match event {
            Event::Http { address, url, .. } => {
                let host = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned));
                found.extend(host.map(|host| (host, Some(address.port()))));
                spoke_http.insert(*address);
            }
            Event::Dns { name } => _ = names.insert(name.trim_end_matches('.').to_lowercase()),
            // Resolvers connect to port 0 or 65535 only to learn their own address.
            Event::Connect { address } if ![0, 53, u16::MAX].contains(&address.port()) => {
                connected.insert(*address);
            }
            _ => {}
        }
    }
    names.retain(|name| found.iter().all(|(host, _)| host != name));
    let (by_name, by_address): (Vec<&SocketAddr>, Vec<_>) = connected
        .difference(&spoke_http)
        .partition(|address| address.ip() == PUBLIC_ADDRESS && !names.is_empty());
    for name in names {
        found.extend(by_name.iter().map(|address| (name.clone(), Some(address.port()))));
        found.extend(by_name.is_empty().then_some((name, None)));
    }
    found.extend(by_address.into_iter().map(|address| match address {
        _ if address.ip().is_loopback() => {
            ("localhost".to_owned(), Some(address.port()).filter(|&port| port < FIRST_PASSING_PORT))
        }
        SocketAddr::V4(address) => (address.ip().to_string(), Some(address.port())),
        SocketAddr::V6(address) => (format!("[{}]", address.ip()), Some(address.port())),
    }));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(events: &[Event]) -> Vec<String> {
        let variables = [("DB_URL", "postgresql://db.example/x"), ("TEAM", "demo")];
        let origins = Origins {
            arguments: &["https://www.site.example/page", "sample"],
            variables: &variables.map(|(name, value)| (name.into(), value.into())).into(),
            is_in_source: &|host| host == "api.notes.example",
        };
        origins.hosts(events).into_iter().collect()
    }

    fn address(port: u16) -> SocketAddr {
        (PUBLIC_ADDRESS, port).into()
    }

    #[test]
    fn a_host_is_named_only_as_far_as_the_server_chose_it() {
        for (host, expected) in [
            ("api.notes.example", "api.notes.example:443"),
            ("www.site.example", "*"),
            ("cluster.example", "*"),
            ("db.example", "$DB_URL"),
            ("demo.tickets.test", "*.tickets.test:443"),
            ("sample.eu.store.test", "*.eu.store.test:443"),
        ] {
            let events = [
                Event::Dns { name: host.into() },
                Event::Connect { address: address(443) },
                Event::Http {
                    address: address(443),
                    method: "GET".into(),
                    url: format!("https://{host}/a"),
                    headers: Vec::new(),
                    body: String::new(),
                },
            ];
            assert_eq!(hosts(&events), [expected]);
        }
    }

    #[test]
    fn a_connection_without_http_belongs_to_the_name_that_was_looked_up() {
        let lookup = Event::Dns { name: "queue.test".into() };
        let connect = |port| Event::Connect { address: address(port) };
        assert_eq!(hosts(&[lookup.clone(), connect(53), connect(5672)]), ["queue.test:5672"]);
        assert_eq!(hosts(&[lookup]), ["queue.test"]);
    }
}
