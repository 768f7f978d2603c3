//! Puts a report on GitHub: one comment on the pull request, and an upload to code scanning.
//!
//! Both end within a fixed time, and neither can change a verdict: they only say how they failed.

mod client;
mod comment;
mod failure;
mod upload;

use mcpgate_model::{Shard, digest};

pub use self::client::Client;
pub use self::failure::Failure;
pub use self::upload::{Revision, sarif_for};

/// What one step of a workflow covers. Each scope has its own comment and its own alerts.
#[derive(Clone, Debug)]
pub struct Scope {
    /// From the workspace. Empty for all of it.
    pub path: String,
    /// Tells apart the servers of one folder.
    pub command: Option<String>,
    pub shard: Option<Shard>,
}

impl Scope {
    /// A digest, because a path could end the HTML comment.
    fn marker(&self) -> String {
        format!("<!-- mcpgate {:.16} -->\n\n", digest([self.category()]))
    }

    /// An upload closes the alerts of earlier ones in its category, so this must not depend on which
    /// servers a change happens to touch.
    fn category(&self) -> String {
        let path = Some(self.path.clone()).filter(|path| !path.is_empty());
        let command = self.command.as_ref().map(|line| format!("command-{:.8}", digest([line])));
        let shard = self.shard.map(|Shard { index, count }| format!("shard-{index}-of-{count}"));
        let parts = [Some("mcpgate".to_owned()), path, command, shard];
        parts.into_iter().flatten().map(|part| part + "/").collect()
    }
}
