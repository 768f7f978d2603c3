use std::path::Path;
use std::process::{Command, Stdio};

use crate::common::{Project, Run, Scan};

pub(crate) fn mcpgate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcpgate"));
    command.env("MCPGATE_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs"));
    // No test touches an engine that it did not start.
    command.env("DOCKER_HOST", "unix:///nonexistent/docker.sock");
    command.env_remove("MCPGATE_LOG").stdin(Stdio::null());
    command
}

impl Project {
    /// `mcpgate` in this folder. `arguments` are split as a shell would.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = mcpgate();
        command.current_dir(self.path()).args(shlex::split(arguments).unwrap());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub(crate) fn scan_command(&self, arguments: &str) -> Command {
        self.command(&format!("scan --format json {arguments}"))
    }

    #[track_caller]
    pub(crate) fn scan(&self, arguments: &str) -> Scan {
        Scan::of(&mut self.scan_command(arguments))
    }
}
