use std::fmt;
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::word_enum! {
    /// What was done to a file.
    Access {
        Read = "read",
        Write = "write",
        Create = "create",
        Remove = "remove",
    }
}

crate::word_enum! {
    /// A decoy that stands in for a database or a mail server.
    Backend {
        Postgres = "postgres",
        Mysql = "mysql",
        Redis = "redis",
        Mongodb = "mongodb",
        Smtp = "smtp",
    }
}

/// Something that the jail's processes did. Paths are the jail's, not the host's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// A program started.
    Exec {
        path: String,
        argv: Vec<String>,
    },
    /// A system call opened or changed a file. Symbolic links in the path are not resolved.
    File {
        path: String,
        access: Access,
    },
    /// A system call named a file that does not exist.
    Missing {
        path: String,
    },
    Connect {
        address: SocketAddr,
    },
    Listen {
        address: SocketAddr,
    },
    /// A decoy file itself was touched, by whatever path.
    Decoy {
        path: String,
        access: Access,
    },
    /// The decoy resolver was asked for a name.
    Dns {
        name: String,
    },
    /// The decoy web server, listening on `address`, got a request.
    Http {
        address: SocketAddr,
        method: String,
        url: String,
        headers: Vec<String>,
        body: String,
    },
    /// A decoy back end got a statement, a command or a mail. `values` are those that were bound to
    /// it, or a mail's recipients.
    Statement {
        backend: Backend,
        text: String,
        values: Vec<String>,
    },
    /// A decoy SQL database made the change of this statement last.
    Commit {
        text: String,
    },
    /// What a file held after a call that wrote to it, up to the last line with a probe in it.
    Content {
        path: String,
        text: String,
    },
}

/// An event with the process behind it. Reports leave the process out, since ids vary by run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// The id inside the jail. Decoys cannot tell who touched them.
    pub pid: Option<u32>,
    pub event: Event,
}

/// One line in the manner of `strace`. The text in it is the server's: escape it before showing it.
impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exec { path, argv } => write!(formatter, "exec {path} {argv:?}"),
            Self::File { path, access } => write!(formatter, "{access} {path}"),
            Self::Missing { path } => write!(formatter, "look for {path}"),
            Self::Connect { address } => write!(formatter, "connect {address}"),
            Self::Listen { address } => write!(formatter, "listen {address}"),
            Self::Decoy { path, access } => write!(formatter, "{access} decoy {path}"),
            Self::Dns { name } => write!(formatter, "resolve {name}"),
            Self::Http { address, method, url, .. } => {
                write!(formatter, "{method} {url} reached the decoy at {address}")
            }
            Self::Statement { backend, text, .. } => {
                write!(formatter, "the {backend} decoy got {text:?}")
            }
            Self::Commit { text } => write!(formatter, "the database kept the change of {text:?}"),
            Self::Content { path, text } => write!(formatter, "{path} holds {text:?}"),
        }
    }
}
