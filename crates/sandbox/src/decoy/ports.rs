//! Hands each connection to the decoy that speaks its protocol.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::backend::{Connection, Mongodb, Mysql, Postgres, Redis, Smtp, converse};
use super::{Responders, web};
use crate::world::REFUSING_PORTS;

const TLS_HANDSHAKE: u8 = 0x16;

pub(super) async fn serve(listener: TcpListener, responders: Responders) {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => _ = tokio::spawn(attend(connection, responders.clone())),
            // Out of descriptors, most likely: let some connections finish.
            Err(_) => tokio::task::yield_now().await,
        }
    }
}

async fn attend(connection: TcpStream, responders: Responders) -> io::Result<()> {
    let (local, Responders { recorder, tls, .. }) = (connection.local_addr()?, &responders);
    connection.set_nodelay(true)?;
    let mut connection: Connection = Box::new(connection);
    match local.port() {
        // In these protocols the server speaks first, or the client's first byte can be any.
        3306 | 3307 => converse(Mysql::new(recorder), connection, tls).await,
        25 | 587 | 1025 | 2525 => converse(Smtp::new(recorder, false), connection, tls).await,
        465 => {
            converse(Smtp::new(recorder, true), Box::new(tls.accept(connection).await?), tls).await
        }
        27017 => converse(Mongodb::new(recorder), connection, tls).await,
        // Drivers retry a refused connection, with long pauses, but give up at once on nonsense.
        port if REFUSING_PORTS.contains(&port) => {
            BufReader::new(&mut connection).fill_buf().await?;
            connection.write_all(b"this database is a decoy\r\n").await
        }
        port => {
            let (mut reader, mut scheme) = (BufReader::new(connection), "http");
            if reader.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
                let plain: Connection = Box::new(tls.accept(reader).await?);
                (reader, scheme) = (BufReader::new(plain), "https");
            }
            match reader.fill_buf().await?.first() {
                Some(0) => converse(Postgres::new(recorder), Box::new(reader), tls).await,
                Some(b'*') => converse(Redis::new(recorder), Box::new(reader), tls).await,
                _ => {
                    let address = SocketAddr::new(local.ip().to_canonical(), port);
                    web::converse(reader, scheme, address, &responders).await;
                    Ok(())
                }
            }
        }
    }
}
