//! What the user asked for, and who audits the servers that a config starts.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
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
    /// How many servers may be audited at the same time.
    pub at_once: usize,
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
    /// Whether other entries are audited at the same time.
    pub is_beside_others: bool,
}

#[allow(async_fn_in_trait, reason = "an audit runs on one thread")]
pub trait Auditor {
    async fn audit(&self, server: EntryServer, key: &str) -> Result<Server, UsageError>;
}

/// Does several audits at once. A slow one holds up none of those after it.
pub async fn in_order<T>(
    audits: impl Iterator<Item: Future<Output = T>>,
    at_once: usize,
) -> Vec<T> {
    let numbered = audits.enumerate().map(async |(at, audit)| (at, Box::pin(audit).await));
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(at_once).collect().await;
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}
