//! Stands on the ports of databases. Drivers retry a refused connection, with pauses that would eat
//! an audit's time, but give up at once on an answer that they do not like.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// An error to a Redis client, and nonsense to any other.
const REFUSAL: &[u8] = b"-ERR this database is a decoy\r\n";
/// In this protocol the server speaks first.
const MYSQL_PORT: u16 = 3306;
const MYSQL_REFUSAL: &[u8] = b"\x08\0\0\0\xff\x6a\x04decoy";

pub(super) async fn serve(listener: TcpListener) {
    while let Ok((connection, _)) = listener.accept().await {
        tokio::spawn(refuse(connection));
    }
}

async fn refuse(mut connection: TcpStream) -> std::io::Result<()> {
    if connection.local_addr()?.port() == MYSQL_PORT {
        return connection.write_all(MYSQL_REFUSAL).await;
    }
    let mut request = [0; 4096];
    loop {
        let length = connection.read(&mut request).await?;
        // A Redis client may send several commands at once, and waits for an answer to each.
        let commands = request[..length]
            .split(|&byte| byte == b'\n')
            .filter(|line| line.starts_with(b"*"))
            .count();
        connection.write_all(&REFUSAL.repeat(commands.max(1))).await?;
        if !request[..length].starts_with(b"*") {
            return Ok(());
        }
    }
}
