//! What the user says about running a server.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpgate_sandbox::{CannedReply, Watch};
use serde::{Deserialize, Serialize};

use crate::endpoint::Endpoint;
use crate::http::Personas;

pub const START_TIMEOUT: Duration = Duration::from_secs(30);
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The default limit is a backstop, which an honest server of any size should not meet.
const TIME_LIMIT: Duration = Duration::from_secs(150);
const TIME_PER_ITEM: Duration = Duration::from_secs(10);
const MAX_TIME_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct RunSettings {
    pub variables: BTreeMap<String, String>,
    pub endpoint: Option<Endpoint>,
    pub headers: Vec<(String, String)>,
    pub personas: Personas,
    pub watch: Watch,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
    pub time_limit: Option<Duration>,
    pub replies: Vec<CannedReply>,
}

impl RunSettings {
    /// For a run over this many entry points and parameters.
    pub fn time_limit(&self, items: usize) -> Duration {
        let grown = TIME_LIMIT + TIME_PER_ITEM * u32::try_from(items).unwrap_or(u32::MAX);
        self.time_limit.unwrap_or(grown.min(MAX_TIME_LIMIT))
    }
}
