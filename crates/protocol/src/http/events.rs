//! Reads server-sent events from a response body.

use http_body_util::BodyExt;
use hyper::body::{Buf, Bytes, Incoming};

use crate::Error;
use crate::router::Router;

#[derive(Default)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) data: Vec<u8>,
}

pub(super) struct Events {
    body: Incoming,
    chunk: Bytes,
    /// The last line ended in CR, so a leading LF belongs to it.
    after_return: bool,
    /// Where the stream can be resumed.
    pub(super) last_id: Option<String>,
}

impl Events {
    pub(super) fn new(body: Incoming) -> Self {
        Self { body, chunk: Bytes::new(), after_return: false, last_id: None }
    }

    /// The next event that has data, or `None` when the stream ends or breaks.
    pub(super) async fn next(&mut self, router: &Router) -> Result<Option<Event>, Error> {
        let mut event = Event::default();
        while let Some(line) = self.line(router).await? {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let mut parts = line.splitn(2, |&byte| byte == b':');
            let (field, value) =
                (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let text = || String::from_utf8_lossy(value).trim().to_owned();
            match field {
                b"data" => {
                    event.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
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

    async fn line(&mut self, router: &Router) -> Result<Option<Vec<u8>>, Error> {
        tokio::task::consume_budget().await;
        let mut line = Vec::new();
        loop {
            while self.chunk.is_empty() {
                let Some(Ok(frame)) = self.body.frame().await else {
                    return Ok(Some(line).filter(|line| !line.is_empty()));
                };
                self.chunk = frame.into_data().unwrap_or_default();
            }
            if std::mem::take(&mut self.after_return) && self.chunk[0] == b'\n' {
                self.chunk.advance(1);
            }
            let end = self.chunk.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            line.extend_from_slice(&self.chunk.split_to(end.unwrap_or(self.chunk.len())));
            if line.len() > router.options.max_message_bytes {
                return Err(router.too_large());
            }
            if end.is_some() {
                self.after_return = self.chunk.get_u8() == b'\r';
                return Ok(Some(line));
            }
        }
    }
}
