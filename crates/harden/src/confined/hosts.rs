//! From a profile's hosts to what the jail's network reaches.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use mcpgate_model::{Capability, Needs, Profile, UsageError};
use mcpgate_sandbox::{Destination, Host, Network, Spec};
use url::Url;

use super::{granted, listed};

const WEB_PORTS: &[u16] = &[80, 443];
const SCHEME_PORTS: &[(&[&str], u16)] = &[
    (&["http", "ws"], 80),
    (&["https", "wss"], 443),
    (&["amqp"], 5672),
    (&["amqps"], 5671),
    (&["bolt", "neo4j"], 7687),
    (&["mongodb"], 27017),
    (&["mssql", "sqlserver"], 1433),
    (&["mysql", "mariadb"], 3306),
    (&["postgres", "postgresql"], 5432),
    (&["redis", "rediss"], 6379),
    (&["ssh"], 22),
];

/// Sets the jail's network, and says what it reaches.
pub(super) fn connect(
    profile: &Profile,
    spec: &mut Spec,
    warnings: &mut Vec<String>,
) -> Result<String, UsageError> {
    let hosts: Vec<_> = granted(profile, |needs| &needs.hosts).collect();
    if hosts.contains(&Needs::ANY) {
        spec.network = Network::Host;
        warnings.push("the profile grants any host (`*`), so the server shares this machine's network, with the services on its loopback; list the hosts instead if you can".into());
        return Ok("this machine's, unfiltered".into());
    }
    let mut all = BTreeSet::new();
    for &grant in &hosts {
        let Some(name) = grant.strip_prefix('$') else {
            all.extend(of_grant(grant).ok_or_else(|| {
                UsageError(format!(
                    "the profile's host `{grant}` is not HOST, HOST:PORT, *.DOMAIN, $NAME or *"
                ))
            })?);
            continue;
        };
        // The value may hold a password, and so is never shown.
        match of_variable(name, |name| std::env::var(name).ok()) {
            Some(destinations) => all.extend(destinations),
            None => warnings.push(format!(
                "the profile grants the host in {name}, which is not set or names none"
            )),
        }
    }
    let listens = !profile.holders(&[Capability::NetworkInbound]).is_empty();
    spec.network = if hosts.is_empty() && !listens { Network::None } else { Network::Relayed };
    spec.destinations = all.into_iter().collect();
    let reached = listed(spec.destinations.iter().map(ToString::to_string));
    Ok(if spec.destinations.is_empty() { reached } else { format!("TCP to {reached} only") })
}

fn of_grant(grant: &str) -> Option<Vec<Destination>> {
    let below = grant.strip_prefix("*.");
    let url = Url::parse(&format!("tcp://{}", below.unwrap_or(grant))).ok()?;
    (!grant.contains(['/', '@', '?', '#'])).then_some(())?;
    let host = match (host(&url)?, below) {
        (Host::Name(name), Some(_)) => Host::Below(name),
        (_, Some(_)) => return None,
        (host, None) => host,
    };
    // That is what `harden` writes for a server that talks to a child of its own, inside the jail.
    let usual = if host == Host::Loopback { &[] } else { WEB_PORTS };
    destinations(&host, url.port(), usual)
}

/// Its value is a URL or `HOST[:PORT]`. The port of `DB_HOST` may be in `DB_PORT`.
fn of_variable(name: &str, variable: impl Fn(&str) -> Option<String>) -> Option<Vec<Destination>> {
    let value = variable(name)?;
    let (scheme, rest) = value.trim().split_once("://").unwrap_or(("", value.trim()));
    let url = Url::parse(&format!("tcp://{rest}")).ok()?;
    let is_own =
        |names: &[&str]| scheme.to_lowercase().split([':', '+']).any(|it| names.contains(&it));
    let of_scheme = SCHEME_PORTS.iter().find(|(names, _)| is_own(names)).map(|(_, port)| *port);
    let beside = || variable(&format!("{}PORT", name.strip_suffix("HOST")?))?.trim().parse().ok();
    destinations(&host(&url)?, url.port().or_else(beside).or(of_scheme), WEB_PORTS)
}

fn host(url: &Url) -> Option<Host> {
    let name = url.host_str()?.trim_end_matches('.').to_ascii_lowercase();
    let is_name = |label: &str| {
        !label.is_empty() && label.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
    };
    match name.trim_matches(['[', ']']).parse::<IpAddr>().map(|it| it.to_canonical()) {
        Ok(it) if it == Ipv4Addr::LOCALHOST || it == Ipv6Addr::LOCALHOST || it.is_unspecified() => {
            Some(Host::Loopback)
        }
        Ok(address) => Some(Host::Address(address)),
        Err(_) if name == "localhost" => Some(Host::Loopback),
        Err(_) => name.split('.').all(is_name).then_some(Host::Name(name)),
    }
}

fn destinations(host: &Host, port: Option<u16>, usual: &[u16]) -> Option<Vec<Destination>> {
    let ports = if port.is_some() { port.as_slice() } else { usual };
    ports
        .iter()
        .map(|&port| (port != 0).then(|| Destination { host: host.clone(), port }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(destinations: Option<Vec<Destination>>) -> String {
        destinations.map_or("unfit".into(), |all| listed(all.iter().map(ToString::to_string)))
    }

    #[test]
    fn a_grant_names_a_host_and_its_ports() {
        for (grant, expected) in [
            ("API.example.:443", "api.example:443"),
            ("api.example", "api.example:80, api.example:443"),
            ("*.store.example:443", "*.store.example:443"),
            ("[2001:db8::1]:53", "[2001:db8::1]:53"),
            ("127.0.0.1:8080", "localhost:8080"),
            ("localhost", "none"),
        ] {
            assert_eq!(shown(of_grant(grant)), expected);
        }
        for grant in ["", "*:443", "a.*.example", "a.example:0", "a.example:x", "https://a.example"]
        {
            assert_eq!(shown(of_grant(grant)), "unfit", "{grant}");
        }
    }

    #[test]
    fn a_variable_names_one_host_and_no_pattern() {
        for (name, value, expected) in [
            ("API", "https://api.example/v1?a=b", "api.example:443"),
            ("API", "http://localhost:3000", "localhost:3000"),
            ("DB", "postgresql+asyncpg://me:word@db.example/notes", "db.example:5432"),
            ("DB_HOST", "db.example", "db.example:6543"),
            ("API", "api.example", "api.example:80, api.example:443"),
            ("API", "*.example", "unfit"),
            ("API", "sqlite:///notes.db", "unfit"),
            ("API", "", "unfit"),
        ] {
            let variable = |asked: &str| Some(if asked == name { value } else { "6543" }.into());
            assert_eq!(shown(of_variable(name, variable)), expected, "{value}");
        }
    }
}
