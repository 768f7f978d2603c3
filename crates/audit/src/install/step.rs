//! One jailed command of an install.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpgate_model::Gap;
use mcpgate_sandbox::world::{self, HOME};
use mcpgate_sandbox::{Exit, Limits, Mount, MountMode, Network, Spec};

use super::UserSettings;
use crate::live::{log_tail, start_jail};
use crate::prepare::runtime::Runtimes;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const LIMITS: Limits = Limits { memory_bytes: 8 << 30, tasks: 2048, disk_bytes: 8 << 30 };

/// A project and its copy. The jail shows the copy at the project's path.
pub(super) struct Site<'a> {
    pub(super) project: &'a Path,
    /// Where in the project the lock files are.
    pub(super) workspace: &'a Path,
    /// Where the server's manifest is, in the workspace.
    pub(super) folder: &'a Path,
    pub(super) copy: &'a Path,
}

impl Site<'_> {
    pub(super) fn workspace_copy(&self) -> PathBuf {
        let inner = self.workspace.strip_prefix(self.project).unwrap_or(Path::new(""));
        crate::files::joined(self.copy, inner)
    }

    /// A step that may run the project's code, and so has no network.
    pub(super) fn build(&self, command: &[&str], runtimes: &Runtimes) -> Step {
        let mut step = Step::new(command, self.copy, self.project, runtimes);
        step.spec.folder = self.folder.to_owned();
        step.spec
            .environment
            .extend(world::environment().into_iter().filter(|(name, _)| name == "LANG"));
        step
    }
}

pub(super) struct Step {
    pub(super) spec: Spec,
    runtimes: Runtimes,
}

/// A step that did not succeed.
pub(super) struct Failed {
    pub(super) gap: Gap,
    pub(super) log: String,
}

impl Step {
    fn new(command: &[&str], on_host: &Path, in_jail: &Path, runtimes: &Runtimes) -> Self {
        let spec = Spec {
            command: command.iter().map(|&word| word.to_owned()).collect(),
            folder: in_jail.to_owned(),
            environment: BTreeMap::from([("HOME".into(), HOME.into())]),
            mounts: vec![Mount {
                source: on_host.into(),
                target: in_jail.into(),
                mode: MountMode::Writable,
            }],
            limits: LIMITS,
            ..Spec::default()
        };
        Self { spec, runtimes: runtimes.clone() }
    }

    /// A step with the network and the user's `settings` files, named from the home folder or the root.
    pub(super) fn fetch(
        command: &[&str],
        on_host: &Path,
        in_jail: &Path,
        runtimes: &Runtimes,
        settings: &[&'static str],
    ) -> Self {
        let mut step = Self::new(command, on_host, in_jail, runtimes);
        step.spec.network = Network::Host;
        let user = UserSettings::with_files(settings);
        step.spec.environment.extend(user.variables);
        for path in user.named_paths.iter().filter(|path| !path.starts_with("/etc/ssl/certs")) {
            step.runtimes.show(path);
        }
        for (name, source) in user.files {
            let target = Path::new(HOME).join(name);
            step.spec.mounts.push(Mount { source, target, mode: MountMode::ReadOnly });
        }
        step
    }

    pub(super) fn with(mut self, variables: &[(&str, &str)]) -> Self {
        self.spec
            .environment
            .extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
        self
    }

    /// `doing` completes "... failed".
    pub(super) async fn run(mut self, doing: &str) -> Result<(), Failed> {
        self.runtimes.furnish(&mut self.spec);
        let (jail, _input) =
            start_jail(self.spec).await.map_err(|gap| Failed { gap, log: String::new() })?;
        let ending = match tokio::time::timeout(TIMEOUT, jail.wait()).await {
            Ok(Ok(Exit::Code(0))) => None,
            Ok(Ok(exit)) => Some(format!("it {exit}")),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some(format!("it took more than {} minutes", TIMEOUT.as_secs() / 60)),
        };
        let log = jail.log();
        jail.stop().await;
        let Some(ending) = ending else { return Ok(()) };
        Err(Failed {
            gap: Gap::blocking(
                "install-failed",
                format!("{doing} failed: {ending}\n{}", log_tail(&log)),
            ),
            log,
        })
    }
}

impl From<Failed> for crate::Failure {
    fn from(failed: Failed) -> Self {
        Self::Gap(failed.gap)
    }
}
