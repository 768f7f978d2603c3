//! The decoys that init runs: files that tell when they are touched, and a network that answers.

mod backend;
mod cluster;
mod dns;
mod files;
mod graphql;
mod learned;
mod ports;
mod repository;
mod tls;
mod web;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::sync::Arc;

use anyhow::Result;
use mcpgate_model::{Plant, Upstream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::files::Files;
use self::learned::Learned;
use crate::observe::Recorder;
use crate::{CannedReply, Fault};

pub(crate) struct Listeners {
    pub(crate) dns: UdpSocket,
    pub(crate) ports: Vec<TcpListener>,
}

#[derive(Clone)]
pub(crate) struct Responders {
    recorder: Recorder,
    replies: Arc<[CannedReply]>,
    learned: Learned,
    upstream: watch::Sender<Upstream>,
    fault: watch::Sender<Option<Fault>>,
    tls: TlsAcceptor,
}

pub(crate) fn everywhere(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
        .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)))
}

impl Responders {
    pub(crate) fn serve(
        listeners: Listeners,
        recorder: Recorder,
        replies: Vec<CannedReply>,
    ) -> Result<Self> {
        listeners.dns.set_nonblocking(true)?;
        tokio::spawn(dns::serve(listeners.dns.try_into()?, recorder.clone()));
        let responders = Self {
            recorder,
            replies: replies.into(),
            learned: Learned::default(),
            upstream: watch::Sender::default(),
            fault: watch::Sender::default(),
            tls: tls::acceptor()?,
        };
        listeners.ports.into_iter().try_for_each(|listener| responders.attend(listener))?;
        Ok(responders)
    }

    pub(crate) fn set_upstream(&self, upstream: Upstream) {
        self.upstream.send_replace(upstream);
    }

    pub(crate) fn set_fault(&self, fault: Option<Fault>) {
        self.fault.send_replace(fault);
    }

    pub(crate) fn plant(&self, plant: &Plant) {
        match plant {
            Plant::Reply { method, path, status, body } => {
                self.learned.add(method, path, (*status, body.clone()))
            }
            // Whoever has the port answers already.
            Plant::Port { port } => _ = everywhere(*port).and_then(|it| self.attend(it)),
            _ => {}
        }
    }

    fn attend(&self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        tokio::spawn(ports::serve(listener.try_into()?, self.clone()));
        Ok(())
    }
}
