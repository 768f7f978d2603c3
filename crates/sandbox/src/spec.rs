//! What a jail is asked to be, and what it tells its caller.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use mcpgate_model::{Observed, Observer, Plant, SystemCalls, Upstream};
use serde::{Deserialize, Serialize};

use crate::Destination;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub command: Vec<String>,
    pub folder: PathBuf,
    /// The whole environment: nothing is inherited.
    pub environment: BTreeMap<String, String>,
    /// Shown in addition to the system folders. An overlay at `/` takes their place.
    pub mounts: Vec<Mount>,
    /// Paths in the jail that are covered with an empty file or folder.
    pub hidden: Vec<PathBuf>,
    pub network: Network,
    pub watch: Watch,
    pub limits: Limits,
    /// Planted before the command starts.
    pub plants: Vec<Plant>,
    pub replies: Vec<CannedReply>,
    /// How the decoy network answers at first.
    pub upstream: Upstream,
    /// Whether standard output carries a protocol. If not, it joins standard error in the log.
    pub speaks_on_stdio: bool,
    pub confinement: Option<Confinement>,
    /// All that a relayed network reaches.
    pub destinations: Vec<Destination>,
    /// The ports of a piped network's loopback that lead to the caller.
    pub piped_ports: Vec<u16>,
    /// Set by [`Service::start`](crate::Service::start).
    pub is_service: bool,
}

impl Spec {
    pub fn has_own_root(&self) -> bool {
        self.mounts.iter().any(|mount| mount.target.parent().is_none())
    }

    /// What the kernel holds the jail to. A service has only the limits of its caller.
    pub(crate) fn hard_limits(&self) -> Option<Limits> {
        (!self.is_service).then(|| self.limits.hard())
    }
}

/// All that the command may do inside the jail. It needs Landlock: without that, no jail starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Paths in the jail that may be read, beside the system's folders and the mounts.
    pub readable: Vec<PathBuf>,
    /// The only folders in which anything may change, but for /dev/shm. They are made if need be.
    pub writable: Vec<PathBuf>,
    /// The names on `PATH` and the paths that may be run, beside the command. `None` allows any.
    pub programs: Option<Vec<String>>,
    pub system_calls: Vec<SystemCalls>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub mode: MountMode,
}

impl Mount {
    /// Shows a host path, read-only, at the same path.
    pub fn in_place(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { source: path.clone(), target: path, mode: MountMode::ReadOnly }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MountMode {
    ReadOnly,
    /// Writable, but the changes go with the jail.
    Overlay,
    /// Changes reach the host. Only for installers and builds.
    Writable,
    /// Changes reach the host, in a folder of the user's: no file changes its owner for the jail.
    Shared,
}

/// Why a [`MountMode::Overlay`] does not take every change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hindrance {
    NoOverlay,
    OtherOwner,
    /// The layer has no extended attributes, with which it would mark a folder as removed.
    NoMarks,
}

impl fmt::Display for Hindrance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoOverlay => "the project is read-only in the jail, because the kernel refused an overlay on it, as it does on a folder with a mount inside; scan a copy, or use `--install`",
            Self::OtherOwner => "the project's files cannot be changed in the jail, because their owner or group is not the one that the jail runs as; scan a copy of your own, or run mcpgate as root with CAP_SYS_ADMIN",
            Self::NoMarks => "the project's folders cannot be removed or remade in the jail, because its overlay has no extended attributes; use Linux 6.6 or later, run mcpgate as the host's root, or set TMPDIR to a folder outside the project on ext4, XFS or Btrfs",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// Loopback and the decoy responders, with no way out.
    #[default]
    Decoys,
    /// The host's network. For a service that is granted any host.
    Host,
    /// Loopback, where connections to the spec's ports go to [`Jail::accept`](crate::Jail::accept).
    /// For installers, which run none of the target's code.
    Piped,
    /// Loopback, and TCP to the spec's destinations through the caller. Only for a service.
    Relayed,
    /// No interface at all.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    #[default]
    Nothing,
    /// eBPF where the machine allows it, else seccomp.
    Best,
    With(Observer),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Processes and threads.
    pub tasks: u64,
    pub disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 2 << 30, tasks: 512, disk_bytes: 512 << 20 }
    }
}

impl Limits {
    /// What the kernel enforces. The watchdog acts first, because it can name the cause.
    fn hard(self) -> Self {
        Self { memory_bytes: self.memory_bytes / 2 * 3, tasks: self.tasks / 2 * 3, ..self }
    }
}

/// What the decoy web server answers to URLs that contain `url`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CannedReply {
    pub url: String,
    pub method: Option<String>,
    pub status: u16,
    pub content_type: String,
    pub body: String,
}

impl CannedReply {
    pub fn answers(&self, method: &str, url: &str) -> bool {
        url.contains(&self.url) && self.method.iter().all(|own| own.eq_ignore_ascii_case(method))
    }
}

/// Has the hosts of one domain answer with this status, and with a body that no client can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub domain: String,
    pub status: u16,
}

/// Everything seen since the last batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub events: Vec<Observed>,
    /// Events that happened but could not be recorded.
    pub lost: u64,
    /// A limit that the jail has passed, for which its command is being stopped.
    pub breach: Option<Breach>,
    /// Whether init was the jail's only process before these events were taken.
    pub is_alone: bool,
}

impl Batch {
    pub fn append(&mut self, mut other: Self) {
        self.events.append(&mut other.events);
        self.lost += other.lost;
        self.is_alone |= other.is_alone;
        self.breach = self.breach.or(other.breach);
    }
}

/// How the jail's command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// It could not be executed at all.
    NotStarted(String),
    /// It was stopped for passing a limit.
    Stopped(Breach),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Breach {
    Memory { bytes: u64 },
    Tasks { count: u64 },
    Disk { bytes: u64 },
    Output { bytes: u64 },
}

/// Completes "the server ...".
impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::NotStarted(cause) => write!(formatter, "could not be started: {cause}"),
            Self::Stopped(breach) => write!(formatter, "was stopped at the jail's {breach}"),
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory { bytes } => write!(formatter, "memory limit of {} MiB", bytes >> 20),
            Self::Tasks { count } => write!(formatter, "limit of {count} processes and threads"),
            Self::Disk { bytes } => write!(formatter, "disk limit of {} MiB", bytes >> 20),
            Self::Output { bytes } => write!(formatter, "output limit of {} MiB", bytes >> 20),
        }
    }
}
