//! The jail's network: a loopback interface that also has one documentation address, and no route
//! to anywhere else.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

use crate::decoy::Listeners;
use crate::world::{DATABASE_PORTS, PUBLIC_ADDRESS};

/// Loopback is the first interface of every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// Also binds the decoys' ports, which takes a capability that init is about to drop.
pub(super) fn bring_up() -> io::Result<Listeners> {
    let (index, up) = (LOOPBACK_INDEX.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    // An `ifinfomsg`: family and type, index, flags, the flags to change.
    route_request(libc::RTM_NEWLINK, 0, &[&[0; 4], &index, &up, &up])?;
    // An `ifaddrmsg` (family, prefix length, flags, scope, index), then one attribute.
    let attribute = [8u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    let address =
        [&[libc::AF_INET as u8, 32, 0, 0][..], &index, &attribute, &PUBLIC_ADDRESS.octets()];
    route_request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &address)?;

    let everywhere = |port| {
        TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)))
    };
    Ok(Listeners {
        dns: UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?,
        http: everywhere(80)?,
        https: everywhere(443)?,
        databases: DATABASE_PORTS.into_iter().map(everywhere).collect::<io::Result<_>>()?,
    })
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
