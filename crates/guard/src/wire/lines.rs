//! Lines of bounded length.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::{END_BYTES, Ends};

/// The size of a pipe's buffer.
const READ_SIZE: usize = 64 << 10;

pub(crate) enum Line {
    Whole(Vec<u8>),
    /// It was skipped, so the next line is read as usual.
    TooLong(Ends),
}

pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    /// What has been read of the next line or, if that is too long, of its end.
    line: Vec<u8>,
    /// The start of a line that is too long.
    start: Option<Vec<u8>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_SIZE, reader),
            limit,
            line: Vec::new(),
            start: None,
        }
    }

    /// The next line that is not blank, or `None` when the stream ends or breaks. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Line> {
        let (line, start) = (&mut self.line, &mut self.start);
        loop {
            // Buffered lines are always ready, and a flood of them must not starve the other side.
            tokio::task::consume_budget().await;
            let chunk = self.reader.fill_buf().await.ok()?;
            let (end, is_last) = (memchr::memchr(b'\n', chunk), chunk.is_empty());
            let taken = end.map_or(chunk.len(), |end| end + 1);
            line.extend_from_slice(&chunk[..taken]);
            self.reader.consume(taken);
            if start.is_some() || line.len() - usize::from(end.is_some()) > self.limit {
                start.get_or_insert_with(|| line[..line.len().min(END_BYTES)].to_vec());
                line.drain(..line.len().saturating_sub(END_BYTES));
            }
            if end.is_none() && !is_last {
                continue;
            }
            let line = std::mem::take(line);
            match start.take() {
                Some(start) => return Some(Line::TooLong(Ends::of(&start, &line))),
                None if !line.trim_ascii().is_empty() => return Some(Line::Whole(line)),
                None if is_last => return None,
                None => {}
            }
        }
    }
}
