//! Where an address lies, as seen from this machine. Opens no socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    ThisMachine,
    Private,
    /// Also multicast, and the clouds' metadata services.
    LinkLocal,
    Public,
}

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

pub fn zone(address: IpAddr) -> Zone {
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
    match () {
        () if is_link_local || address.is_multicast() || METADATA.contains(&address) => {
            Zone::LinkLocal
        }
        () if address.is_loopback() || address.is_unspecified() => Zone::ThisMachine,
        () if is_private => Zone::Private,
        () => Zone::Public,
    }
}

/// Whether what is sent to the host stays on this machine, whatever a resolver or a router does.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
}

/// Whether a URL's host itself says that it means this machine. An IPv6 address may have its brackets.
pub fn is_this_machine(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => zone(address) == Zone::ThisMachine,
        Err(_) => {
            let top = host.trim_end_matches('.').rsplit('.').next();
            top.is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_its_names_are_this_machine() {
        for host in [
            "localhost",
            "LocalHost.",
            "a.localhost",
            "127.8.0.1",
            "0.0.0.0",
            "[::1]",
            "::ffff:127.0.0.1",
        ] {
            assert!(is_this_machine(host), "{host}");
        }
        assert!(["localhost", "[::1]"].into_iter().all(is_loopback));
        assert!(!["a.localhost", "0.0.0.0", "[2002:7f00:1::]"].into_iter().any(is_loopback));
        for host in ["[2001:db8::1]", "localhost.example", "127.example", "10.0.0.1", ""] {
            assert!(!is_this_machine(host), "{host}");
        }
    }
}
