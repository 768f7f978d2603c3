//! Server-sent events, taken apart and written anew, so that nothing unjudged rides along.

use hyper::body::Incoming;
use mcpgate_protocol::{Error, EventLines};

/// Far above an SDK's event ids.
const MAX_FIELD_BYTES: usize = 1024;

/// With no field at all, it only keeps the connection alive.
#[derive(Default)]
pub(super) struct Event {
    /// `id` and `retry`, by which a client resumes the stream.
    id: Option<Vec<u8>>,
    retry: Option<Vec<u8>>,
    pub(super) data: Vec<u8>,
}

impl Event {
    /// The event with these lines for its data. Each gets an event of its own.
    pub(super) fn with(self, lines: Vec<Vec<u8>>) -> Vec<u8> {
        let mut text = Vec::new();
        for (name, value) in [("id: ", &self.id), ("retry: ", &self.retry)] {
            text.extend(value.iter().flat_map(|value| [name.as_bytes(), value, b"\n"].concat()));
        }
        if lines.is_empty() {
            text.extend(if text.is_empty() { &b":\n\n"[..] } else { b"data: \n\n" });
        }
        for line in lines {
            text.extend([&b"event: message\ndata: "[..], &line, b"\n"].concat());
        }
        text
    }
}

pub(super) struct Events {
    lines: EventLines,
    limit: usize,
}

impl Events {
    pub(super) fn new(body: Incoming, limit: usize) -> Self {
        Self { lines: EventLines::new(body), limit }
    }

    /// `None` when the stream ends or breaks.
    pub(super) async fn next(&mut self) -> Result<Option<Event>, Error> {
        let (mut event, mut is_message, mut has_begun) = (Event::default(), true, false);
        while let Some(line) = self.lines.next(self.limit.saturating_add(MAX_FIELD_BYTES)).await? {
            let (field, value) = EventLines::field(&line);
            let is_plain =
                |it: &Vec<u8>| it.len() <= MAX_FIELD_BYTES && it.iter().all(u8::is_ascii_graphic);
            match field {
                b"data" if event.data.len() + value.len() > self.limit => {
                    return Err(Error::TooLarge { limit: self.limit });
                }
                b"data" => event.data.extend([value, b"\n"].concat()),
                b"event" => is_message = matches!(value, b"" | b"message"),
                b"id" => event.id = Some(value.to_vec()).filter(is_plain),
                b"retry" => event.retry = Some(value.to_vec()).filter(is_plain),
                b"" if line.is_empty() || !has_begun => {
                    event.data.truncate(if is_message { usize::MAX } else { 0 });
                    return Ok(Some(event));
                }
                _ => {}
            }
            has_begun = true;
        }
        Ok(None)
    }
}
