//! Byte streams carried over the channel, for both of its ends.

use std::io;

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::channel::Frame;

const CHUNK_BYTES: usize = 64 << 10;
const QUEUED_FRAMES: usize = 64;

/// The sending half of the channel. Frames arrive in the order in which they were sent.
#[derive(Clone)]
pub(crate) struct Outbox(mpsc::Sender<Frame>);

impl Outbox {
    /// Aborting the returned task closes the channel.
    pub(crate) fn new(
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, JoinHandle<()>) {
        let (sender, mut frames) = mpsc::channel::<Frame>(QUEUED_FRAMES);
        let task = tokio::spawn(async move {
            while let Some(frame) = frames.recv().await
                && writer.write_all(&frame.to_bytes()).await.is_ok()
            {}
        });
        (Self(sender), task)
    }

    pub(crate) async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_frame(Frame::control(message)?).await
    }

    async fn send_frame(&self, frame: Frame) -> io::Result<()> {
        self.0.send(frame).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Sends all that `reader` gives as `stream`, then ends that stream.
    pub(crate) async fn forward(self, stream: u32, mut reader: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let length = reader.read(&mut buffer).await.unwrap_or(0);
            let sent = self.send_frame(Frame { stream, payload: buffer[..length].to_vec() }).await;
            if length == 0 || sent.is_err() {
                return;
            }
        }
    }
}
