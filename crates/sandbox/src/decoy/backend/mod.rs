//! Databases and a mail server that accept any sign-in, record what they are told, and give
//! plausible answers. Each is a function from bytes to bytes, so that it can be tested without a socket.

mod mongodb;
mod mysql;
mod postgres;
mod redis;
mod rows;
mod smtp;
mod sql_session;
#[cfg(test)]
mod tests;

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

pub(super) use self::mongodb::Mongodb;
pub(super) use self::mysql::Mysql;
pub(super) use self::postgres::Postgres;
pub(super) use self::redis::Redis;
pub(super) use self::smtp::Smtp;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Of prepared statements, queued commands or changes that wait for their commit, on one connection.
const MAX_KEPT: usize = 1024;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
pub(super) type Connection = Box<dyn Stream>;

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    /// The input holds no whole message.
    Wait,
    GoOn,
    StartTls,
}

pub(super) trait Protocol: Send {
    fn greet(&mut self, _output: &mut BytesMut) {}

    /// Takes one message off `input`. `None` ends the connection.
    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next>;
}

pub(super) async fn converse(
    mut protocol: impl Protocol,
    mut connection: Connection,
    tls: &TlsAcceptor,
) -> io::Result<()> {
    let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
    protocol.greet(&mut output);
    loop {
        let next = protocol.step(&mut input, &mut output);
        if next == Some(Next::GoOn) && output.len() < MAX_MESSAGE_BYTES {
            continue;
        }
        connection.write_all_buf(&mut output).await?;
        connection.flush().await?;
        match next {
            Some(Next::GoOn) => {}
            Some(Next::StartTls) => connection = Box::new(tls.accept(connection).await?),
            Some(Next::Wait) if input.len() < MAX_MESSAGE_BYTES => {
                input.reserve(16 << 10);
                if connection.read_buf(&mut input).await? == 0 {
                    return Ok(());
                }
            }
            Some(Next::Wait) | None => return Ok(()),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
