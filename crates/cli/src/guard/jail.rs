//! Runs a stdio server in the jail, and tells the user what that enforces.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use mcpgate_harden::confined::{Confine, Confined};
use mcpgate_reporter::one_line;
use mcpgate_sandbox::{Exit, Service, Streams};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::notify;
use super::streams::{Reader, Writer};
use crate::console;

/// A longer line of the server's log is broken.
const LOG_LINE_BYTES: u64 = 64 << 10;

pub(super) struct Jailed {
    service: Service,
    log: JoinHandle<()>,
}

impl Jailed {
    /// Also returns the server's output and its input.
    pub(super) async fn start(request: &Confine) -> Result<(Self, (Reader, Writer)), String> {
        let confined = Confined::new(request).map_err(|error| error.to_string())?;
        confined.warnings.iter().for_each(|warning| console::warn(&one_line(warning)));
        let summary = confined.summary.clone();
        let on_refusal = |what: &str| notify(&format!("the profile does not grant {what}"));
        let (service, Streams { input, output, log }) =
            confined.start(on_refusal).await.map_err(|error| error.to_string())?;
        notify(&summary);
        Ok((Self { service, log: spawn_blocking(|| pass_on(log)) }, (output, input)))
    }

    pub(super) async fn ended(&self) {
        self.service.wait().await;
    }

    /// An error completes "the server ...".
    pub(super) async fn stop(self, patience: Duration) -> Result<(), String> {
        let exit = self.service.stop(patience).await;
        let _ = timeout(patience, self.log).await;
        if exit == Exit::Code(0) { Ok(()) } else { Err(exit.to_string()) }
    }
}

/// A server that had our own standard error could read and steer the terminal behind it.
fn pass_on(log: impl Read) {
    let (mut log, mut line) = (BufReader::new(log), Vec::new());
    while log.by_ref().take(LOG_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|it| it > 0) {
        console::note(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
        line.clear();
    }
}
