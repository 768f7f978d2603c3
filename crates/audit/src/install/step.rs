//! One jailed command of an install.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpgate_model::Gap;
use mcpgate_sandbox::world::{self, HOME};
use mcpgate_sandbox::{Exit, Limits, Mount, MountMode, Network, Spec};

use crate::live::{log_tail, start_jail};
use crate::prepare::runtime::Runtimes;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const LIMITS: Limits = Limits { memory_bytes: 8 << 30, tasks: 2048, disk_bytes: 8 << 30 };

/// The user's own choice of registry, proxy and certificate authorities. Compared in upper case.
const NETWORK_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "NPM_CONFIG_CAFILE",
    "NPM_CONFIG_STRICT_SSL",
    "NPM_CONFIG_USERCONFIG",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_NO_INDEX",
    "PIP_FIND_LINKS",
    "PIP_TRUSTED_HOST",
    "PIP_PROXY",
    "PIP_CERT",
    "PIP_CLIENT_CERT",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_RETRIES",
    "PIP_CONFIG_FILE",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "CARGO_HTTP_CAINFO",
    "CARGO_HTTP_PROXY",
];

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
        settings: &[&str],
    ) -> Self {
        let mut step = Self::new(command, on_host, in_jail, runtimes);
        step.spec.network = Network::Host;
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        for (name, value) in
            variables.filter(|(name, _)| NETWORK_VARIABLES.contains(&&*name.to_uppercase()))
        {
            step.show_paths_in(&value);
            step.spec.environment.insert(name, value);
        }
        for name in settings {
            let source = std::env::home_dir().unwrap_or_default().join(name);
            if let Ok(text) = crate::files::read_text(&source) {
                let is_about_files = |key: &str| {
                    ["cert", "cafile", "cainfo", "find-links", "index-url"]
                        .iter()
                        .any(|word| key.contains(word))
                };
                let values = text
                    .lines()
                    .filter_map(|line| line.split_once('='))
                    .filter(|(key, _)| is_about_files(key));
                values.for_each(|(_, value)| step.show_paths_in(value));
                step.spec.mounts.push(Mount {
                    source,
                    target: Path::new(HOME).join(name),
                    mode: MountMode::ReadOnly,
                });
            }
        }
        step
    }

    /// A setting may name a certificate file, or a folder of wheels.
    fn show_paths_in(&mut self, value: &str) {
        let paths = value
            .split_whitespace()
            .map(|word| PathBuf::from(word.trim_matches('"').trim_start_matches("file://")));
        for path in paths.filter(|path| path.is_absolute() && !path.starts_with("/etc/ssl/certs")) {
            self.runtimes.show(&path);
        }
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
