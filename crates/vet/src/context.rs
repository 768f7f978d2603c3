//! What the user asked for, and who audits the servers that a config starts.

use std::path::PathBuf;
use std::time::Duration;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Progress, Server, UsageError};
use mcpgate_project::target::{Place, Target};

pub struct Context<'a> {
    pub static_only: bool,
    /// For a URL that the user named.
    pub headers: Vec<(String, String)>,
    /// For all of one client's requests to a remote server.
    pub timeout: Duration,
    /// The names of entries to leave out.
    pub exclude: &'a [PathBuf],
    pub rules: &'a Rules,
    pub progress: Progress<'a>,
}

/// A package or local code that an entry starts. The config may be hostile, so none of this may name
/// a path of the host as the user's own words may.
pub struct EntryServer {
    pub target: Target,
    pub place: Place,
    pub with: Vec<String>,
    pub words: Vec<String>,
    /// Decoys for the entry's variables. The user's own values win over these.
    pub variables: Vec<(String, String)>,
    /// The folder from which its Python module is imported.
    pub import_root: Option<PathBuf>,
    /// Files that hold the config's secrets.
    pub withheld: Vec<PathBuf>,
    /// Whether it is a project with dependencies to install.
    pub may_install: bool,
    /// Whether the entry's own command would install them.
    pub installs: bool,
}

#[allow(async_fn_in_trait, reason = "an audit runs on one thread")]
pub trait Auditor {
    async fn audit(&mut self, server: EntryServer, key: &str) -> Result<Server, UsageError>;
}
