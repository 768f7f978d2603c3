//! A jail for a server in real use. Init hands the server's own descriptors to the caller, so its
//! bytes never queue in the channel: a slow reader holds the writer back, and nothing is dropped.

#[cfg(target_os = "linux")]
pub(crate) mod handover;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod relay;
#[cfg(target_os = "linux")]
mod routes;

use std::io::PipeReader;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};

use crate::{Error, Exit, Spec};

/// Hears, once each, of the first names and addresses that were refused. The text is the server's.
pub type OnRefusal = fn(&str);

/// The server's standard streams.
pub struct Streams {
    /// Dropping it, or shutting it down, closes the server's input.
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    pub output: Box<dyn AsyncRead + Send + Unpin>,
    /// The server waits while this is not read.
    pub log: PipeReader,
}

/// A running server. Dropping it ends every process in its jail.
pub struct Service {
    steps: mpsc::UnboundedSender<Step>,
    /// Set once nothing of the jail is left.
    exit: watch::Receiver<Option<Exit>>,
}

/// Towards a stop.
enum Step {
    CloseInput,
    Terminate,
    Kill,
}

impl Service {
    /// The jail has no observer, no decoy, and of `spec.limits` only the size of its own files.
    #[cfg(target_os = "linux")]
    pub async fn start(spec: Spec, on_refusal: OnRefusal) -> Result<(Self, Streams), Error> {
        launch::launch(Spec { is_service: true, speaks_on_stdio: true, ..spec }, on_refusal).await
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn start(_: Spec, _: OnRefusal) -> Result<(Self, Streams), Error> {
        Err(Error::Failed("the jail needs Linux".into()))
    }

    /// Safe to cancel, and to call again.
    pub async fn wait(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        ended.unwrap_or(KILLED)
    }

    /// Closes the server's input, then sends SIGTERM, then kills it, with `patience` between.
    pub async fn stop(&self, patience: Duration) -> Exit {
        for step in [Step::CloseInput, Step::Terminate] {
            let _ = self.steps.send(step);
            if let Ok(exit) = tokio::time::timeout(patience, self.wait()).await {
                return exit;
            }
        }
        let _ = self.steps.send(Step::Kill);
        self.wait().await
    }
}

/// What becomes of a server whose jail ends before it does.
const KILLED: Exit = Exit::Signal(9);
