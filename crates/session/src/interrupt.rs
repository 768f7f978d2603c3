//! Ends an audit early, yet in order: each stage gives up with a gap, scratch folders go as they are
//! dropped, and the report holds what was found. A signal is the whole process's, and so is this.

use std::sync::LazyLock;
use std::time::Duration;

use mcpgate_model::{Gap, GapCode};
use tokio::sync::watch;
use tokio::time::Instant;

/// For confirming what has been seen. CI systems kill a job about ten seconds after they ask it to end.
const GRACE: Duration = Duration::from_secs(4);

static RAISED_AT: LazyLock<watch::Sender<Option<Instant>>> =
    LazyLock::new(|| watch::Sender::new(None));

/// May be called from any thread.
pub fn interrupt() {
    RAISED_AT.send_modify(|time| _ = time.get_or_insert_with(Instant::now));
}

/// The gap that says so, once [`interrupt`] has been called.
pub fn interruption() -> Option<Gap> {
    RAISED_AT.borrow().map(|_| gap())
}

fn gap() -> Gap {
    let message = "the scan was told to stop, so this is only what it had found by then";
    Gap::new(GapCode::Interrupted, message)
}

/// Work that needs no waiting is done even after an interrupt.
pub async fn abortable<T, E: From<Gap>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    with_grace(Duration::ZERO, work).await
}

pub(crate) async fn abortable_after_grace<T>(
    work: impl Future<Output = Result<T, Gap>>,
) -> Result<T, Gap> {
    with_grace(GRACE, work).await
}

async fn with_grace<T, E: From<Gap>>(
    grace: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let end = async {
        let raised = RAISED_AT.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| *it);
        tokio::time::sleep_until(raised.unwrap_or_else(Instant::now) + grace).await;
    };
    tokio::select! {
        biased;
        done = Box::pin(work) => done,
        () = end => Err(gap().into()),
    }
}
