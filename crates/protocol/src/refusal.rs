//! A JSON-RPC error, and what it says of the era that a server speaks.

use serde_json::Value;

pub(crate) const MODERN_VERSION: &str = "2026-07-28";
const INTERNAL_ERROR: i64 = -32603;

/// A JSON-RPC error object.
#[derive(Debug)]
pub(crate) struct Refusal(pub(crate) Value);

impl Refusal {
    pub(crate) fn code(&self) -> i64 {
        self.0["code"].as_i64().unwrap_or(INTERNAL_ERROR)
    }

    pub(crate) fn message(&self) -> String {
        let text = self.0["message"].as_str().or(self.0.as_str());
        text.map_or_else(|| self.0.to_string(), str::to_owned)
    }

    /// Header mismatch, missing capability and unsupported version exist only in the modern era.
    pub(crate) fn is_modern(&self) -> bool {
        (-32022..=-32020).contains(&self.code())
    }
}
