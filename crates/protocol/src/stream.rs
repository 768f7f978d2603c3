//! The stdio transport: one message to a line.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::Error;
use crate::router::{Outgoing, Router};

/// The size of a pipe's buffer.
const READ_SIZE: usize = 64 << 10;
/// How long a server that has closed its input may take to write its last answer.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(crate) async fn read(reader: impl AsyncRead + Unpin, router: Arc<Router>) {
    let mut reader = BufReader::with_capacity(READ_SIZE, reader);
    let limit = router.options.max_message_bytes;
    let mut line = Vec::new();
    let error = loop {
        line.clear();
        let mut bounded = (&mut reader).take((limit as u64).saturating_add(1));
        match bounded.read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => break Error::Closed,
            Ok(length) if length > limit && !line.ends_with(b"\n") => break router.too_large(),
            Ok(_) => {}
        }
        if let Err(error) = router.receive(&line) {
            break error;
        }
        // Buffered lines are always ready, and a flood of them must not hold up the timers.
        tokio::task::consume_budget().await;
    };
    router.fail(error);
}

pub(crate) async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Outgoing>,
    router: Arc<Router>,
) {
    while let Some(Outgoing { message, .. }) = outgoing.recv().await {
        let line = one_line(&message);
        if writer.write_all(line.as_bytes()).await.is_err() || writer.flush().await.is_err() {
            tokio::time::sleep(LAST_WORDS).await;
            return router.fail(Error::Closed);
        }
    }
}

/// Some line readers also split at Unicode's separators, which JSON leaves bare.
fn one_line(message: &serde_json::Value) -> String {
    format!("{message}\n").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}
