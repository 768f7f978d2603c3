//! What the user asked for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mcpgate_chat::{Endpoint, Limits};
use mcpgate_container::Sandbox;
use mcpgate_model::{Observer, Shard, Threshold, UsageError};
use mcpgate_vet::Advisories;

/// What the user asked for on the command line. It wins over any config, and may name host paths.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: String,
    pub words: Vec<String>,
    /// In place of the target, the config of each client on this machine.
    pub clients: bool,
    pub advisories: Option<Advisories>,
    pub static_only: bool,
    pub base: Option<String>,
    pub shard: Option<Shard>,
    pub fail_on: Option<Threshold>,
    pub variables: BTreeMap<String, String>,
    pub with: Vec<String>,
    pub install: bool,
    /// Install, but audit a server as its folder has it when only that starts it.
    pub prefers_install: bool,
    /// Try patches for the proven flaws.
    pub suggests_fixes: bool,
    /// Put an empty allow-list in place of any other, so that every capability is a finding.
    pub allows_nothing: bool,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    /// Each as `NAME=Header: value`.
    pub personas: Vec<String>,
    pub sandbox: Option<Sandbox>,
    pub image: Option<String>,
    pub observer: Option<Observer>,
    pub rules: Vec<PathBuf>,
    pub config: ConfigChoice,
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub model: Option<ModelChoice>,
    /// Files of call sequences, besides the one that lies beside the config.
    pub sequences: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub enum ConfigChoice {
    /// `mcpgate.toml` in a folder target, if it has one.
    #[default]
    InTarget,
    File(PathBuf),
    None,
}

const REQUESTS: u32 = 40;
const TIME: Duration = Duration::from_secs(300);

/// The model that the user chose on the command line. No config can choose one.
#[derive(Clone, Debug)]
pub struct ModelChoice {
    pub(crate) endpoint: Endpoint,
    pub(crate) limits: Limits,
}

impl ModelChoice {
    /// The limits are for the whole scan.
    pub fn new(
        url: &str,
        model: &str,
        requests: Option<u32>,
        time: Option<Duration>,
    ) -> Result<Self, UsageError> {
        let endpoint = Endpoint::new(url, model).map_err(|error| UsageError(error.to_string()))?;
        let (requests, time) = (requests.unwrap_or(REQUESTS), time.unwrap_or(TIME));
        Ok(Self {
            endpoint,
            limits: Limits { requests: Some(requests), total: Some(time), each: time },
        })
    }

    /// What leaves this machine, and where it goes.
    pub fn notice(&self) -> String {
        format!(
            "the review sends tool definitions, findings with their source lines, and gaps to `{}` at {}, with secrets masked",
            self.endpoint.model(),
            self.endpoint.origin()
        )
    }
}
