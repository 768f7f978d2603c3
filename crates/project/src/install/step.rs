//! One jailed command of an install.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use mcpgate_model::{Failure, Gap, GapCode, InstallScript, Plant, Upstream, decoded};
use mcpgate_sandbox::health::{log_tail, start_jail};
use mcpgate_sandbox::world::{self, HOME};
use mcpgate_sandbox::{Error, Exit, Jail, Limits, Mount, MountMode, Spec, Watch};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;

use super::proxy::Proxy;
use super::rules::RULES;
use super::user::{HOSTS_VARIABLE, Installer, UserSettings};
use crate::files::MAX_TEXT_BYTES;
use crate::runtime::Runtimes;
use crate::watched::{self, Log};

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);
/// How long a process that an install script leaves behind is watched.
const STRAGGLER_TIME: Duration = Duration::from_secs(5);
const MAX_SCRIPT_CHARS: usize = 500;
const LIMITS: Limits = Limits { memory_bytes: 8 << 30, tasks: 2048, disk_bytes: 8 << 30 };

pub(super) struct Step {
    pub(super) spec: Spec,
    runtimes: Runtimes,
    proxy: Option<Proxy>,
    script: Option<InstallScript>,
}

/// A step that did not succeed.
pub(super) struct Failed {
    pub(super) gap: Gap,
    pub(super) log: String,
}

impl Step {
    /// A step that may run the target's code.
    pub(super) fn offline(command: &[&str], runtimes: &Runtimes) -> Self {
        let variables = [("HOME", HOME), ("LANG", "C.UTF-8"), ("CI", "true"), ("NO_COLOR", "1")];
        let spec = Spec {
            command: command.iter().map(|&word| word.to_owned()).collect(),
            folder: "/".into(),
            limits: LIMITS,
            ..Spec::default()
        };
        Self { spec, runtimes: runtimes.clone(), proxy: None, script: None }.with(&variables)
    }

    /// A step with the user's settings for `installer`, and a way out through our proxy.
    pub(super) fn fetch(command: &[&str], runtimes: &Runtimes, installer: Installer) -> Self {
        let mut step = Self::offline(command, runtimes);
        let user = UserSettings::of(&[installer]);
        let proxy = step.proxy.insert(Proxy::new(&user));
        step.spec.environment.extend(user.variables);
        proxy.install(&mut step.spec);
        for path in user.named_paths.iter().filter(|path| !path.starts_with("/etc/ssl/certs")) {
            step.runtimes.show(path);
        }
        for (name, source) in user.files {
            step = step.showing(&source, Path::new(HOME).join(name), MountMode::ReadOnly);
        }
        step
    }

    /// Runs it among the decoys, and keeps what it does. Every host refuses it, since a script would
    /// take a made-up answer for the program that it came to download.
    pub(super) fn watched(mut self, package: &str, name: &str, command: &str) -> Self {
        let cut = |text: &str| text.chars().take(MAX_SCRIPT_CHARS).collect();
        let (package, name, command) = (cut(package), cut(name), cut(command));
        self.script = Some(InstallScript { package, name, command });
        let own = std::mem::replace(&mut self.spec.environment, world::environment());
        // A build may use every processor.
        self.spec.environment.retain(|name, _| !name.ends_with("_THREADS"));
        self.spec.environment.extend(own);
        self.spec.plants.extend(world::plants());
        (self.spec.watch, self.spec.upstream) = (Watch::Best, Upstream::Fails);
        self
    }

    pub(super) fn showing(mut self, source: &Path, at: impl AsRef<Path>, mode: MountMode) -> Self {
        self.spec.mounts.push(Mount { source: source.into(), target: at.as_ref().into(), mode });
        self
    }

    pub(super) fn at(mut self, folder: impl AsRef<Path>) -> Self {
        self.spec.folder = folder.as_ref().to_owned();
        self
    }

    pub(super) fn with(mut self, variables: &[(&str, &str)]) -> Self {
        self.spec
            .environment
            .extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
        self
    }

    pub(super) fn planting(mut self, path: &str, content: &str) -> Self {
        self.spec.plants.push(Plant::File { path: path.into(), content: content.into() });
        self
    }

    /// As [`Self::run`], but returns all of its standard output.
    pub(super) async fn output(mut self, doing: &str) -> Result<String, Failed> {
        self.spec.speaks_on_stdio = true;
        self.run(doing).await
    }

    /// Returns the end of its log. `doing` completes "... failed". When this is dropped midway, the installer is gone before
    /// the drop returns, so that it cannot write to a folder that is being deleted.
    pub(super) async fn run(mut self, doing: &str) -> Result<String, Failed> {
        let ((stop, stopped), (done, outcome)) = (oneshot::channel(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(doing, &error.to_string(), String::new()))?;
        let (own_doing, script, mut log) = (doing.to_owned(), self.script.take(), Log::default());
        let thread = thread::spawn(move || {
            let outcome = runtime.block_on(self.supervise(&own_doing, stopped, &mut log));
            let _ = done.send((outcome, log));
            // A name that is being looked up cannot be called off.
            runtime.shutdown_background();
        });
        let _thread = StepThread(Some((stop, thread)));
        let (outcome, log) =
            outcome.await.map_err(|error| failed(doing, &error.to_string(), String::new()))?;
        watched::note(script.map(|script| log.of(script)));
        outcome
    }

    async fn supervise(
        mut self,
        doing: &str,
        stopped: oneshot::Receiver<()>,
        log: &mut Log,
    ) -> Result<String, Failed> {
        self.runtimes.add_to_jail(&mut self.spec);
        let keeps_output = self.spec.speaks_on_stdio;
        let is_watched = self.spec.watch != Watch::Nothing;
        let (mut jail, mut streams) = start_jail(self.spec).await?;
        if is_watched {
            let _ = streams.shutdown().await;
            let ended = tokio::select! {
                ended = tokio::time::timeout(TIMEOUT, watch(&mut jail, log)) => ended.ok(),
                _ = stopped => None,
            };
            let outcome =
                conclusion(doing, ended.map(|it| it.map(|exit| (exit, jail.log()))), &jail);
            jail.stop().await;
            return outcome;
        }
        let ending = async {
            // A program that asks a question gets no answer, rather than all the time there is.
            let _ = streams.shutdown().await;
            let mut output = Vec::new();
            if keeps_output {
                let _ = (&mut streams).take(MAX_TEXT_BYTES).read_to_end(&mut output).await;
            }
            let exit = jail.wait().await;
            exit.map(|exit| (exit, if keeps_output { decoded(&output) } else { jail.log() }))
        };
        let refusal = async {
            match self.proxy {
                Some(proxy) => proxy.first_refusal(&jail).await,
                None => std::future::pending().await,
            }
        };
        let outcome = tokio::select! {
            ended = tokio::time::timeout(TIMEOUT, ending) => conclusion(doing, ended.ok(), &jail),
            place = refusal => Err(refused(doing, &place)),
            _ = stopped => conclusion(doing, None, &jail),
        };
        jail.stop().await;
        outcome
    }
}

/// Until the command ends. If it has left a process behind that is still at work, a little longer.
async fn watch(jail: &mut Jail, log: &mut Log) -> Result<Exit, Error> {
    let mut ended = None;
    loop {
        let exit = tokio::time::timeout(DRAIN_INTERVAL, jail.wait()).await.ok().transpose()?;
        let batch = jail.drain().await?;
        let is_alone = batch.is_alone;
        log.add(batch);
        let Some(exit) = exit else { continue };
        if is_alone || ended.get_or_insert_with(Instant::now).elapsed() > STRAGGLER_TIME {
            return Ok(exit);
        }
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
}

/// `ended` is `None` when the step ran out of time, or when nobody waits for it any more.
fn conclusion(
    doing: &str,
    ended: Option<Result<(Exit, String), Error>>,
    jail: &Jail,
) -> Result<String, Failed> {
    let ending = match ended {
        Some(Ok((Exit::Code(0), output))) => return Ok(output),
        Some(Ok((exit, _))) => format!("it {exit}"),
        Some(Err(error)) => error.to_string(),
        None => format!("it took more than {} minutes", TIMEOUT.as_secs() / 60),
    };
    Err(failed(doing, &ending, jail.log()))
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
    let advice = RULES.advice(&log).map(|advice| format!("; {advice}")).unwrap_or_default();
    let message = format!("{doing} failed: {ending}{advice}\n{}", log_tail(&log));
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

impl From<Gap> for Failed {
    fn from(gap: Gap) -> Self {
        Self { gap, log: String::new() }
    }
}
