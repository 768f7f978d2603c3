//! The only way out of a relayed network. Its sockets were bound inside the jail, where every address
//! is local, and are served here: granted names get their real addresses, and a connection to one of
//! those is made again from this side. TLS passes through untouched.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::sockopt;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::OnRefusal;
use super::routes::Routes;
use crate::Destination;
use crate::jail::lock;

/// Each takes two of the caller's descriptors, of which it may have only 1024. More have to wait.
const MAX_CONNECTIONS: usize = 256;
const MAX_LOOKUPS_AT_ONCE: usize = 16;
const MAX_REFUSALS_TOLD: usize = 100;
/// So many fit one datagram.
const MAX_ANSWERS: usize = 8;
const ANSWER_SECONDS: u32 = 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

struct Relay {
    routes: Mutex<Routes>,
    connections: Arc<Semaphore>,
    told: Mutex<HashSet<String>>,
    on_refusal: OnRefusal,
}

/// `sockets` are the resolver's and then the listeners, or none. Dropping the tasks ends the relay.
pub(super) fn start(
    mut sockets: impl Iterator<Item = OwnedFd>,
    granted: Vec<Destination>,
    on_refusal: OnRefusal,
) -> io::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    let Some(resolver) = sockets.next().map(std::net::UdpSocket::from) else { return Ok(tasks) };
    let relay = Arc::new(Relay::new(granted, on_refusal));
    resolver.set_nonblocking(true)?;
    let resolver = Arc::new(UdpSocket::from_std(resolver)?);
    for _ in 0..MAX_LOOKUPS_AT_ONCE {
        tasks.spawn(relay.clone().resolve(resolver.clone()));
    }
    for listener in sockets.map(std::net::TcpListener::from) {
        listener.set_nonblocking(true)?;
        tasks.spawn(relay.clone().accept(listener.try_into()?));
    }
    Ok(tasks)
}

impl Relay {
    fn new(granted: Vec<Destination>, on_refusal: OnRefusal) -> Self {
        Self {
            routes: Mutex::new(Routes::new(granted)),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            told: Mutex::default(),
            on_refusal,
        }
    }

    fn refuse(&self, what: String) {
        let mut told = lock(&self.told);
        if told.len() < MAX_REFUSALS_TOLD && told.insert(what.clone()) {
            (self.on_refusal)(&what);
        }
    }

    async fn resolve(self: Arc<Self>, socket: Arc<UdpSocket>) {
        let mut query = [0; 1500];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut query).await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            if let Some(reply) = self.answer(&query[..length], look_up).await {
                let _ = socket.send_to(&reply, client).await;
            }
        }
    }

    /// Of the server's query, only a granted name goes any further.
    async fn answer<Found: Future<Output = io::Result<Vec<IpAddr>>>>(
        &self,
        query: &[u8],
        look_up: impl FnOnce(String) -> Found,
    ) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let name = question.qname.to_string().to_ascii_lowercase();
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        if !lock(&self.routes).may_resolve(&name) {
            self.refuse(name);
            *reply.rcode_mut() = RCODE::NameError;
        } else if let Ok(addresses) = look_up(name.clone()).await {
            lock(&self.routes).learn(&name, &addresses);
            let records = addresses.iter().filter_map(|address| match (address, question.qtype) {
                (IpAddr::V4(it), QTYPE::TYPE(TYPE::A)) => Some(RData::A((*it).into())),
                (IpAddr::V6(it), QTYPE::TYPE(TYPE::AAAA)) => Some(RData::AAAA((*it).into())),
                _ => None,
            });
            reply.answers.extend(records.take(MAX_ANSWERS).map(|data| {
                ResourceRecord::new(question.qname.clone(), CLASS::IN, ANSWER_SECONDS, data)
            }));
        } else {
            *reply.rcode_mut() = RCODE::ServerFailure;
        }
        reply.build_bytes_vec_compressed().ok()
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut carried = JoinSet::new();
        loop {
            let Ok((inner, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            while carried.try_join_next().is_some() {}
            let Ok(wanted) = inner.local_addr() else { continue };
            let targets = lock(&self.routes).targets(wanted);
            let Some(targets) = targets else {
                self.refuse(SocketAddr::new(wanted.ip().to_canonical(), wanted.port()).to_string());
                reset(&inner);
                continue;
            };
            let Ok(turn) = self.connections.clone().acquire_owned().await else { return };
            carried.spawn(async move {
                let mut inner = inner;
                if carry(&mut inner, &targets).await.is_err() {
                    reset(&inner);
                }
                drop(turn);
            });
        }
    }
}

async fn look_up(name: String) -> io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
}

async fn carry(inner: &mut TcpStream, targets: &[SocketAddr]) -> io::Result<()> {
    for target in targets {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(target)).await;
        let Ok(Ok(mut outer)) = connected else { continue };
        for side in [&*inner, &outer] {
            side.set_nodelay(true)?;
            // A peer that has vanished would otherwise keep its turn for ever.
            sockopt::set_socket_keepalive(side, true)?;
        }
        return tokio::io::copy_bidirectional(inner, &mut outer).await.map(drop);
    }
    Err(io::ErrorKind::ConnectionRefused.into())
}

/// The server then sees an error when this closes, and not an empty answer.
fn reset(connection: &TcpStream) {
    let _ = sockopt::set_socket_linger(connection, Some(Duration::ZERO));
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;
    use crate::Host;

    #[tokio::test]
    async fn only_a_granted_name_is_looked_up_and_then_leads_out() {
        let granted = Destination { host: Host::Name("api.example".into()), port: 443 };
        let (relay, address) = (Relay::new(vec![granted], |_| {}), IpAddr::from([192, 0, 2, 1]));
        let ask = async |name| {
            let mut query = Packet::new_query(7);
            let name = Name::new(name).unwrap();
            query.questions.push(Question::new(name, TYPE::A.into(), CLASS::IN.into(), false));
            let look_up = |name: String| async move {
                assert_eq!(name, "api.example");
                Ok(vec![address])
            };
            let reply = relay.answer(&query.build_bytes_vec().unwrap(), look_up).await.unwrap();
            let reply = Packet::parse(&reply).unwrap();
            (reply.rcode(), reply.answers.len())
        };
        assert_eq!(ask("other.example").await, (RCODE::NameError, 0));
        assert_eq!(ask("API.example").await, (RCODE::NoError, 1));
        assert!(lock(&relay.routes).targets((address, 443).into()).is_some());
    }
}
