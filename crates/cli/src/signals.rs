//! What a scan does when a user or a CI system tells it to stop.

use std::io;
use std::time::Duration;

use mcpgate_session::interrupt;

/// One request often comes twice: to the process, and to its group.
const DEAF_TIME: Duration = Duration::from_secs(5);

/// The first signal has the audit wind up and report. A later one ends the process at once.
pub(crate) fn interrupt_audit_on_signal() -> io::Result<()> {
    on_signal(|| {
        interrupt::interrupt();
        std::thread::sleep(DEAF_TIME);
        let _ = exit_on_signal();
    })
}

/// It takes a handler, since the first process of a container ignores a signal that it has none for.
pub(crate) fn exit_on_signal() -> io::Result<()> {
    on_signal(|| std::process::exit(crate::Status::Incomplete as i32))
}

fn on_signal(act: fn()) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let request = runtime.block_on(async { stop_request() })?;
    std::thread::spawn(move || {
        runtime.block_on(request);
        act();
    });
    Ok(())
}

/// Listens from now on, and ends at the first signal.
#[cfg(unix)]
pub(crate) fn stop_request() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_request() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
