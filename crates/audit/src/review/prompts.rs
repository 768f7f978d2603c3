//! The prompts of `rules/review/prompts.toml`.

use std::sync::LazyLock;

use mcpgate_chat::Prompt;
use serde::Deserialize;
use serde_json::Value;

pub(super) static ROLES: LazyLock<Roles> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::REVIEW_PROMPTS).expect("the embedded prompts are valid")
});

#[derive(Deserialize)]
pub(super) struct Roles {
    pub(super) tester: Role,
    pub(super) auditor: Role,
    pub(super) supervisor: Role,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Role {
    instructions: String,
    max_tokens: u32,
}

impl Role {
    pub(super) fn prompt<'a>(&'a self, data: &'a Value) -> Prompt<'a> {
        Prompt { instructions: &self.instructions, data, max_tokens: self.max_tokens }
    }
}
