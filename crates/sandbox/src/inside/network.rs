//! The jail's network: a loopback interface that also has one documentation address, and no route
//! to anywhere else. Ports are bound here, since that takes a capability that init is about to drop.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

use crate::Destination;
use crate::decoy::{Listeners, everywhere};
use crate::world::{DATABASE_PORTS, PUBLIC_ADDRESS, WEB_AND_MAIL_PORTS};

/// Loopback is the first interface of every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// So that a decoy can open any port later. The setting is this network's own, and has to be written
/// while `/proc/sys` still can be. Where a container forbids that, the ports under 1024 stay closed.
pub(super) fn free_low_ports() {
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

pub(super) fn for_decoys() -> io::Result<Listeners> {
    bring_up()?;
    let ports = WEB_AND_MAIL_PORTS.into_iter().chain(DATABASE_PORTS);
    Ok(Listeners { dns: resolver()?, ports: ports.map(everywhere).collect::<io::Result<_>>()? })
}

/// The resolver's socket, and a listener for each port that gets the connections to any address.
pub(super) fn for_relay(destinations: &[Destination]) -> io::Result<Vec<OwnedFd>> {
    bring_up()?;
    make_every_address_local(libc::AF_INET)?;
    // A kernel may have no IPv6.
    let _ = make_every_address_local(libc::AF_INET6);
    let ports: BTreeSet<_> = destinations.iter().map(|destination| destination.port).collect();
    let listeners = ports.into_iter().map(|port| everywhere(port).map(OwnedFd::from));
    [resolver().map(OwnedFd::from)].into_iter().chain(listeners).collect()
}

pub(super) fn for_pipes(ports: &[u16]) -> io::Result<Vec<TcpListener>> {
    bring_up()?;
    ports.iter().copied().map(everywhere).collect()
}

fn resolver() -> io::Result<UdpSocket> {
    UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))
}

fn bring_up() -> io::Result<()> {
    let (index, up) = (LOOPBACK_INDEX.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    // An `ifinfomsg`: family and type, index, flags, the flags to change.
    route_request(libc::RTM_NEWLINK, 0, &[&[0; 4], &index, &up, &up])?;
    // An `ifaddrmsg` (family, prefix length, flags, scope, index), then one attribute.
    let attribute = [8u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    let address =
        [&[libc::AF_INET as u8, 32, 0, 0][..], &index, &attribute, &PUBLIC_ADDRESS.octets()];
    route_request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &address)
}

fn make_every_address_local(family: i32) -> io::Result<()> {
    // An `rtmsg` (family, two prefix lengths, service; table, origin, scope, type; flags), then one
    // attribute.
    let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let attribute = [8u16.to_ne_bytes(), libc::RTA_OIF.to_ne_bytes()].concat();
    let route =
        [&[family as u8, 0, 0, 0][..], &kind, &[0; 4], &attribute, &LOOPBACK_INDEX.to_ne_bytes()];
    route_request(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &route)
}

fn route_request(kind: u16, flags: i32, body: &[&[u8]]) -> io::Result<()> {
    const HEADER_BYTES: usize = 16;
    let body = body.concat();
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let flags = ((flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes();
    let message = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], &body].concat();

    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&socket, &message, SendFlags::empty())?;
    let mut reply = [0; HEADER_BYTES + 4];
    net::recv(&socket, &mut reply, RecvFlags::empty())?;
    match i32::from_ne_bytes(reply.as_chunks().0[HEADER_BYTES / 4]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
