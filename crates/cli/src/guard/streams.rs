//! The process's own streams and signals, for the event loop.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) type Reader = Box<dyn AsyncRead + Unpin>;
pub(super) type Writer = Box<dyn AsyncWrite + Unpin>;

/// Tokio's own go through another thread, which costs more than all of a call's checks. They are
/// left for files and terminals, which cannot be polled.
#[cfg(unix)]
pub(super) fn standard() -> (Reader, Writer) {
    use std::os::fd::{AsFd, BorrowedFd};

    use tokio::net::unix::pipe::{Receiver, Sender};

    /// Node gives a child sockets, not pipes.
    fn socket(descriptor: BorrowedFd) -> io::Result<tokio::net::UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(descriptor.try_clone_to_owned()?);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        socket.try_into()
    }

    let (input, output) = (io::stdin(), io::stdout());
    let reader: Reader = match input.as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd)
    {
        Ok(pipe) => Box::new(pipe),
        Err(_) => match socket(input.as_fd()) {
            Ok(socket) => Box::new(socket),
            Err(_) => Box::new(tokio::io::stdin()),
        },
    };
    let writer: Writer = match output.as_fd().try_clone_to_owned().and_then(Sender::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => match socket(output.as_fd()) {
            Ok(socket) => Box::new(socket),
            Err(_) => Box::new(tokio::io::stdout()),
        },
    };
    (reader, writer)
}

#[cfg(not(unix))]
pub(super) fn standard() -> (Reader, Writer) {
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}

/// Listens from now on, and completes when the guard is told to stop.
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    // Once handled, a limit on the size of files makes a write to the log fail, and not end us.
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into())?);
    crate::signals::stop_request()
}
