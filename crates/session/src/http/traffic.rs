//! Keeps what belongs to authorization out of the ordinary audit's view of a server.

use mcpgate_model::{Event, Observed};
use mcpgate_protocol::{Error, Reply};
use mcpgate_sandbox::issuer;
use mcpgate_secrets::Mask;

use super::personas::{Personas, persona_secrets};

/// Drops a server's questions to the issuer, each with its look-up and its connection. They come
/// with any request, and would pass for the doing of whichever tool was called.
pub fn drop_issuer_traffic(events: &mut Vec<Observed>) {
    let is_question = |observed: &mut Observed| issuer::is_asked_by(&observed.event);
    for question in events.extract_if(.., is_question).collect::<Vec<_>>() {
        let Event::Http { address, url, .. } = question.event else { continue };
        let host = url.split('/').nth(2).unwrap_or_default();
        events.retain(|it| !matches!(&it.event, Event::Dns { name } if name == host));
        if let Some(at) = events.iter().position(|it| it.event == Event::Connect { address }) {
            events.remove(at);
        }
    }
}

/// Masks the personas' values where they come back from a server, before anything logs them or
/// cuts them short.
pub struct PersonaMask(Mask);

impl PersonaMask {
    pub fn new(personas: &Personas) -> Self {
        Self(Mask::of(persona_secrets(personas).into_iter()))
    }

    pub fn in_text(&self, mut text: String) -> String {
        self.0.text(&mut text);
        text
    }

    pub(crate) fn in_reply(&self, reply: Result<Reply, Error>) -> Result<Reply, Error> {
        match reply {
            Ok(reply) => Ok(Reply { text: self.in_text(reply.text), ..reply }),
            Err(Error::Rpc { code, message }) => {
                Err(Error::Rpc { code, message: self.in_text(message) })
            }
            Err(Error::Http { status, body }) => {
                Err(Error::Http { status, body: self.in_text(body) })
            }
            other => other,
        }
    }

    pub(crate) fn in_events(&self, events: &mut [Observed]) {
        for Observed { event, .. } in events {
            self.0.event(event);
            if let Event::Http { headers, .. } = event {
                headers.iter_mut().for_each(|header| self.0.text(header));
            }
        }
    }
}
