//! The one channel between a caller and its jail. A frame is a stream number, a length and a
//! payload. Stream 0 carries JSON messages; on the others, an empty payload ends the stream.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use mcpgate_model::{Observer, Plant, Upstream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Batch, Exit, Fault, Hindrance, Spec};

pub(crate) const CONTROL: u32 = 0;
pub(crate) const STDIO: u32 = 1;
pub(crate) const LOG: u32 = 2;
pub(crate) const FIRST_DIALED: u32 = 3;
/// Init numbers the connections that it accepts, far from those that the caller dials.
pub(crate) const FIRST_ACCEPTED: u32 = 1 << 31;

const HEADER_BYTES: usize = 8;
const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// Towards the jail.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Start(Box<Spec>),
    /// From the supervisor: the ids are mapped and the cgroup is joined.
    Proceed {
        /// A folder for the overlays' changes, if init needs one and the host has one.
        disk: Option<PathBuf>,
    },
    Plant(Plant),
    Upstream(Upstream),
    /// It takes the place of the one before.
    Fault(Option<Fault>),
    /// Records what this file holds.
    LookInto(String),
    Dial {
        stream: u32,
        address: SocketAddr,
    },
    Drain,
    CloseInput,
    /// SIGTERM for each of the jail's processes.
    Terminate,
}

/// Towards the caller.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// To the supervisor: the namespaces exist.
    Unshared {
        needs_disk: bool,
    },
    Ready(Ready),
    Failed(String),
    Dialed {
        stream: u32,
        connected: bool,
    },
    /// The command has connected to one of the piped ports.
    Accepted {
        stream: u32,
        port: u16,
    },
    Drained(Batch),
    Exited(Exit),
}

/// What a jail has turned out to be.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ready {
    pub(crate) observer: Option<Observer>,
    pub(crate) hindrance: Option<Hindrance>,
    /// From the supervisor: whether cgroups limit both its memory and its processes.
    pub(crate) has_cgroup_limits: bool,
}

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) stream: u32,
    pub(crate) payload: Vec<u8>,
}

impl Frame {
    pub(crate) fn control(message: &impl Serialize) -> io::Result<Self> {
        Ok(Self { stream: CONTROL, payload: serde_json::to_vec(message)? })
    }

    pub(crate) fn message<T: DeserializeOwned>(&self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.payload)?)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let length = self.payload.len() as u32;
        [&self.stream.to_le_bytes()[..], &length.to_le_bytes(), &self.payload].concat()
    }

    pub(crate) fn read(reader: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        reader.read_exact(&mut header)?;
        let mut frame = Self::sized_by(header)?;
        reader.read_exact(&mut frame.payload)?;
        Ok(frame)
    }

    pub(crate) async fn read_async(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        reader.read_exact(&mut header).await?;
        let mut frame = Self::sized_by(header)?;
        reader.read_exact(&mut frame.payload).await?;
        Ok(frame)
    }

    fn sized_by(header: [u8; HEADER_BYTES]) -> io::Result<Self> {
        let header = u64::from_le_bytes(header);
        let (stream, length) = (header as u32, (header >> 32) as usize);
        if length > MAX_PAYLOAD_BYTES {
            return Err(io::Error::other("oversized frame on the jail's channel"));
        }
        Ok(Self { stream, payload: vec![0; length] })
    }
}

pub(crate) fn send(writer: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    writer.write_all(&Frame::control(message)?.to_bytes())
}

pub(crate) fn receive<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<T> {
    Frame::read(reader)?.message()
}

/// Standard output without the line buffering, which would hold frames back.
#[cfg(target_os = "linux")]
pub(crate) fn standard_output() -> io::Result<std::fs::File> {
    use std::os::fd::AsFd;
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}
