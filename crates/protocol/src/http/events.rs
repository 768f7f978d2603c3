//! Reads server-sent events from a response body.

use hyper::body::Incoming;

use super::EventLines;
use crate::Error;
use crate::router::Router;

#[derive(Default)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) data: Vec<u8>,
}

pub(super) struct Events {
    lines: EventLines,
    /// Where the stream can be resumed.
    pub(super) last_id: Option<String>,
}

impl Events {
    pub(super) fn new(body: Incoming) -> Self {
        Self { lines: EventLines::new(body), last_id: None }
    }

    /// The next event that has data, or `None` when the stream ends or breaks.
    pub(super) async fn next(&mut self, router: &Router) -> Result<Option<Event>, Error> {
        let mut event = Event::default();
        while let Some(line) = self.lines.next(router.options.max_message_bytes).await? {
            let (field, value) = EventLines::field(&line);
            let text = || String::from_utf8_lossy(value).trim().to_owned();
            match field {
                b"data" => {
                    event.data.extend_from_slice(value);
                    event.data.push(b'\n');
                    if event.data.len() > router.options.max_message_bytes {
                        return Err(router.too_large());
                    }
                    continue;
                }
                b"event" => event.name = text(),
                b"id" => self.last_id = Some(text()),
                _ if !line.is_empty() => {}
                _ if event.data.trim_ascii().is_empty() => event = Event::default(),
                _ => return Ok(Some(event)),
            }
            router.charge(line.len())?;
        }
        Ok(Some(event).filter(|event| !event.data.trim_ascii().is_empty()))
    }
}
