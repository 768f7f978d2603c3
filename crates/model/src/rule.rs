use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::severity::Severity;

/// What a kind of finding means and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// `family/name`.
    pub id: String,
    pub title: String,
    pub description: String,
    pub cwe: Vec<u32>,
    /// An OWASP MCP Top 10 id, such as `MCP05:2025`.
    pub owasp: String,
    /// The usual severity. A finding's own depends on its evidence.
    pub severity: Severity,
    pub remedy: String,
    /// More specific remedies, keyed by `python`, `javascript` (also for TypeScript), `go`, `rust`,
    /// `java` (also for Kotlin) or `csharp`.
    #[serde(default)]
    pub remedies: BTreeMap<String, String>,
}

impl Rule {
    /// The remedy that fits the language of the file at `path`.
    pub fn remedy_for(&self, path: &str) -> &str {
        let language = match path.rsplit('.').next() {
            Some("py") => "python",
            Some("js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx") => "javascript",
            Some("go") => "go",
            Some("rs") => "rust",
            Some("java" | "kt") => "java",
            Some("cs") => "csharp",
            _ => return &self.remedy,
        };
        self.remedies.get(language).unwrap_or(&self.remedy)
    }
}
