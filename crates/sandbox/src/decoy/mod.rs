//! The decoys that init runs: files that tell when they are touched, and a network that answers.

mod database;
mod dns;
mod files;
mod graphql;
mod plausible;
mod repository;
mod tls;
mod web;

use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;

use anyhow::Result;
use mcpgate_model::Upstream;
use tokio::sync::watch;

pub(crate) use self::files::Files;
use crate::CannedReply;
use crate::observe::Recorder;

pub(crate) struct Listeners {
    pub(crate) dns: UdpSocket,
    pub(crate) http: TcpListener,
    pub(crate) https: TcpListener,
    pub(crate) databases: Vec<TcpListener>,
}

#[derive(Clone)]
pub(crate) struct Responders {
    recorder: Recorder,
    replies: Arc<[CannedReply]>,
    upstream: watch::Sender<Upstream>,
}

impl Responders {
    pub(crate) fn new(recorder: Recorder, replies: Vec<CannedReply>) -> Self {
        Self { recorder, replies: replies.into(), upstream: watch::Sender::default() }
    }

    pub(crate) fn set_upstream(&self, upstream: Upstream) {
        self.upstream.send_replace(upstream);
    }

    pub(crate) fn serve(&self, listeners: Listeners) -> Result<()> {
        listeners.dns.set_nonblocking(true)?;
        tokio::spawn(dns::serve(listeners.dns.try_into()?, self.recorder.clone()));
        for (listener, tls) in [(listeners.http, None), (listeners.https, Some(tls::acceptor()?))] {
            listener.set_nonblocking(true)?;
            tokio::spawn(web::serve(listener.try_into()?, tls, self.clone()));
        }
        for listener in listeners.databases {
            listener.set_nonblocking(true)?;
            tokio::spawn(database::serve(listener.try_into()?));
        }
        Ok(())
    }
}
