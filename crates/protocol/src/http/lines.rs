//! The lines of an event stream, which may end in CR, LF or both.

use http_body_util::BodyExt;
use hyper::body::{Buf, Bytes, Incoming};

use crate::Error;

pub struct EventLines {
    body: Incoming,
    chunk: Bytes,
    /// The last line ended in CR, so a leading LF belongs to it.
    after_return: bool,
}

impl EventLines {
    pub fn new(body: Incoming) -> Self {
        Self { body, chunk: Bytes::new(), after_return: false }
    }

    /// The name and the value of a line's field. A comment and a blank line have no name.
    pub fn field(line: &[u8]) -> (&[u8], &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        (name, value.strip_prefix(b" ").unwrap_or(value))
    }

    /// `None` when the stream ends or breaks.
    pub async fn next(&mut self, limit: usize) -> Result<Option<Vec<u8>>, Error> {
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
            if line.len() > limit {
                return Err(Error::TooLarge { limit });
            }
            if end.is_some() {
                self.after_return = self.chunk.get_u8() == b'\r';
                return Ok(Some(line));
            }
        }
    }
}
