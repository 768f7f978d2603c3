//! Which addresses a URL may lead to. Opens no socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::Source;

/// Where clouds that do not use the link-local range hand out a machine's credentials.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// The IPv4 address that an IPv6 one stands for, if it is mapped, translated or tunnelled.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(wide) = address else { return address };
    let narrow =
        |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match wide.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0, 0, 0, 0, 0, 0, high @ 1..=0xffff, low] => {
            narrow(high, low)
        }
        [0x64, 0xff9b, _, _, _, _, high, low] | [0x2002, high, low, ..] => narrow(high, low),
        _ => address,
    }
}

fn is_this_machine(address: IpAddr) -> bool {
    let address = unwrapped(address);
    address.is_loopback() || address.is_unspecified()
}

/// Whether the URL itself says that it means this machine.
pub(super) fn names_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => is_this_machine(address.into()),
        Some(Host::Ipv6(address)) => is_this_machine(address.into()),
        None => false,
    }
}

/// Why `url` must not be contacted at `address`, if so.
pub(super) fn objection(url: &Url, address: IpAddr, source: Source) -> Option<&'static str> {
    let address = unwrapped(address);
    let (is_link_local, is_private) = match address {
        IpAddr::V4(it) => {
            let is_special = matches!(
                it.octets(),
                [0 | 240..=255, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            (it.is_link_local(), it.is_private() || is_special)
        }
        IpAddr::V6(it) => (
            it.is_unicast_link_local(),
            it.is_unique_local() || it.segments()[0] & 0xffc0 == 0xfec0,
        ),
    };
    if is_link_local || address.is_multicast() || METADATA.contains(&address) {
        return Some("a link-local, multicast or cloud metadata address, which is never contacted");
    }
    let is_inside = if is_this_machine(address) { !names_this_machine(url) } else { is_private };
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
