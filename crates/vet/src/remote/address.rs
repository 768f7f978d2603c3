//! Which addresses a URL may lead to. Opens no socket.

use std::net::IpAddr;

use mcpgate_model::address::{Zone, is_this_machine, zone};
use url::Url;

use super::Source;

/// Whether the URL itself says that it means this machine.
pub(super) fn names_this_machine(url: &Url) -> bool {
    url.host_str().is_some_and(is_this_machine)
}

/// Why `url` must not be contacted at `address`, if so.
pub(super) fn objection(url: &Url, address: IpAddr, source: Source) -> Option<&'static str> {
    let is_inside = match zone(address) {
        Zone::LinkLocal => {
            return Some(
                "a link-local, multicast or cloud metadata address, which is never contacted",
            );
        }
        Zone::ThisMachine => !names_this_machine(url),
        Zone::Private => true,
        Zone::Public => false,
    };
    (is_inside && source == Source::Config).then_some(
        "an address inside your network, where a config's word is not enough; if you trust it, scan the URL by itself",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(url: &str, address: &str, source: Source) -> bool {
        objection(&url.parse().unwrap(), address.parse().unwrap(), source).is_none()
    }

    #[test]
    fn metadata_is_refused_from_everyone_in_every_spelling() {
        for address in [
            "169.254.169.254",
            "169.254.170.2",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "2002:a9fe:a9fe::",
            "::a9fe:a9fe",
            "fe80::1",
            "fd00:ec2::254",
            "100.100.100.200",
            "168.63.129.16",
        ] {
            for source in [Source::User, Source::Config] {
                assert!(!is_allowed("http://host.example/", address, source), "{address}");
            }
        }
    }

    #[test]
    fn only_the_user_may_name_a_private_address() {
        for address in
            ["10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "127.0.0.1", "::1"]
        {
            assert!(is_allowed("http://host.example/", address, Source::User), "{address}");
            assert!(!is_allowed("http://host.example/", address, Source::Config), "{address}");
        }
    }

    #[test]
    fn a_config_may_name_a_public_address_or_this_machine_openly() {
        assert!(is_allowed("https://host.example/", "203.0.113.7", Source::Config));
        assert!(is_allowed("http://localhost:3000/", "::1", Source::Config));
        assert!(is_allowed("http://127.0.0.1:3000/", "127.0.0.1", Source::Config));
        assert!(!is_allowed("http://localhost.host.example/", "127.0.0.1", Source::Config));
    }
}
