//! A way to run the binary, and the services that it meets.

mod binary;
pub(crate) mod engine;
pub(crate) mod github;
pub(crate) mod model;
pub(crate) mod packages;
pub(crate) mod peer;
pub(crate) mod sarif;
mod tls;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

pub(crate) use self::binary::mcpgate;
pub(crate) use crate::common::{Project, Run, Scan, assert_holds, fixture, repository};

/// The finding that shows a full audit of a fixture whose `show` tool is injectable.
pub(crate) const SHOW_IS_PROVEN: &str = "injection/shell critical proven show label";

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether the test has to be skipped, which in CI is a failure.
pub(crate) fn lacks(what: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must have {what}");
        eprintln!("skipped: this test needs {what}");
    }
    !is_there
}

pub(crate) fn lacks_program(name: &str) -> bool {
    lacks(name, Command::new(name).arg("--version").output().is_ok())
}

pub(crate) fn lacks_ebpf() -> bool {
    let works = || Run::of(mcpgate().arg("doctor")).stdout.contains("ok    ebpf");
    lacks("root and eBPF", is_root() && works())
}

/// A port on the host's loopback that nothing should connect to.
pub(crate) struct Tripwire(TcpListener);

impl Tripwire {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    #[track_caller]
    pub(crate) fn assert_untouched(&self) {
        let accepted = self.0.accept().map(drop).map_err(|error| error.kind());
        assert_eq!(accepted, Err(ErrorKind::WouldBlock), "something reached the host's port");
    }
}
