//! One jailed command of an install.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use mcpgate_model::{Failure, Gap, GapCode};
use mcpgate_sandbox::health::{log_tail, start_jail};
use mcpgate_sandbox::world::{self, HOME};
use mcpgate_sandbox::{Exit, Limits, Mount, MountMode, Spec};
use tokio::sync::oneshot;

use super::proxy::Proxy;
use super::user::{HOSTS_VARIABLE, Installer, UserSettings};
use crate::files;
use crate::runtime::Runtimes;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const LIMITS: Limits = Limits { memory_bytes: 8 << 30, tasks: 2048, disk_bytes: 8 << 30 };

/// A project and its copy. The jail shows the copy at the project's path.
pub(super) struct BuildFolders<'a> {
    pub(super) project: &'a Path,
    /// Where in the project the lock files are.
    pub(super) workspace: &'a Path,
    /// Where the server's manifest is, in the workspace.
    pub(super) folder: &'a Path,
    pub(super) copy: &'a Path,
}

impl BuildFolders<'_> {
    pub(super) fn workspace_copy(&self) -> PathBuf {
        let inner = self.workspace.strip_prefix(self.project).unwrap_or(Path::new(""));
        files::joined(self.copy, inner)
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
    proxy: Option<Proxy>,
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
        Self { spec, runtimes: runtimes.clone(), proxy: None }
    }

    /// A step with the user's settings for `installer`, and a way out through our proxy.
    pub(super) fn fetch(
        command: &[&str],
        on_host: &Path,
        in_jail: &Path,
        runtimes: &Runtimes,
        installer: Installer,
    ) -> Self {
        let mut step = Self::new(command, on_host, in_jail, runtimes);
        let user = UserSettings::of(&[installer]);
        let proxy = step.proxy.insert(Proxy::new(&user));
        step.spec.environment.extend(user.variables);
        proxy.install(&mut step.spec);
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

    /// `doing` completes "... failed". When this is dropped midway, the installer is gone before
    /// the drop returns, so that it cannot write to a folder that is being deleted.
    pub(super) async fn run(self, doing: &str) -> Result<(), Failed> {
        let ((stop, stopped), (done, outcome)) = (oneshot::channel(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(doing, &error.to_string(), String::new()))?;
        let own_doing = doing.to_owned();
        let thread = thread::spawn(move || {
            let _ = done.send(runtime.block_on(self.supervise(&own_doing, stopped)));
            // A name that is being looked up cannot be called off.
            runtime.shutdown_background();
        });
        let _thread = StepThread(Some((stop, thread)));
        outcome.await.map_err(|error| failed(doing, &error.to_string(), String::new()))?
    }

    async fn supervise(
        mut self,
        doing: &str,
        stopped: oneshot::Receiver<()>,
    ) -> Result<(), Failed> {
        self.runtimes.add_to_jail(&mut self.spec);
        let (jail, _input) =
            start_jail(self.spec).await.map_err(|gap| Failed { gap, log: String::new() })?;
        let refusal = async {
            match self.proxy {
                Some(proxy) => proxy.first_refusal(&jail).await,
                None => std::future::pending().await,
            }
        };
        let fail = |ending: &str| Err(failed(doing, ending, jail.log()));
        let outcome = tokio::select! {
            ended = tokio::time::timeout(TIMEOUT, jail.wait()) => match ended {
                Ok(Ok(Exit::Code(0))) => Ok(()),
                Ok(Ok(exit)) => fail(&format!("it {exit}")),
                Ok(Err(error)) => fail(&error.to_string()),
                Err(_) => fail(&format!("it took more than {} minutes", TIMEOUT.as_secs() / 60)),
            },
            place = refusal => Err(refused(doing, &place)),
            _ = stopped => fail("it was interrupted"),
        };
        jail.stop().await;
        outcome
    }
}

/// The thread that attends a step. A drop cannot wait for a task, but it can for a thread.
struct StepThread(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

impl Drop for StepThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn failed(doing: &str, ending: &str, log: String) -> Failed {
    let message = format!("{doing} failed: {ending}\n{}", log_tail(&log));
    Failed { gap: Gap::new(GapCode::InstallFailed, message), log }
}

fn refused(doing: &str, place: &str) -> Failed {
    let message = format!(
        "{doing} was stopped: a dependency leads to `{place}`, which is a loopback, private or link-local address and none of your registries, so it was not contacted; if you trust it, add it to {HOSTS_VARIABLE}"
    );
    Failed { gap: Gap::new(GapCode::InstallRefused, message), log: String::new() }
}

impl From<Failed> for Failure {
    fn from(failed: Failed) -> Self {
        Self::Gap(failed.gap)
    }
}
