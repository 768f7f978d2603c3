//! The patterns of `rules/runtime/auth.toml`.

use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use mcpgate_protocol::Error;
use serde::Deserialize;

/// A refusal comes at the start of a reply. Further on, its words are content.
const HEAD_BYTES: usize = 300;

pub static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_AUTH).expect("the embedded signs are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Signs {
    pub credential_header: Sign,
    pub(super) named_header: Sign,
    pub(super) reads_header: Sign,
    pub(super) neutral_header: Sign,
    pub(super) issuer_variable: Sign,
    pub(super) audience_variable: Sign,
    pub(super) scope_variable: Sign,
    pub(super) issuer_constant: Sign,
    pub(super) audience_constant: Sign,
    pub(super) resource_constant: Sign,
    pub(super) scope_constant: Sign,
    pub issuer_endpoint: Sign,
    pub refusal: Sign,
    pub unknown_tool: Sign,
    pub stale_state: Sign,
    pub only_one_session: Sign,
}

#[derive(Deserialize)]
pub struct Sign(Pattern);

impl Sign {
    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn opens(&self, reply: &str) -> bool {
        self.is_in(&reply[..reply.floor_char_boundary(HEAD_BYTES)])
    }

    /// The first group of each match.
    pub(super) fn finds<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
    }
}

/// Whether a request failed because of who sent it.
pub fn is_refusal(error: &Error) -> bool {
    match error {
        Error::Unauthorized { .. } => true,
        Error::Rpc { message: text, .. } | Error::Http { status: 400 | 402 | 500, body: text } => {
            SIGNS.refusal.opens(text) && !text.to_lowercase().contains("method not allowed")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_told_from_results_and_from_other_failures() {
        for refusal in [
            r#"{"error": {"message": "Authentication Required"}}"#,
            "Error executing tool wipe: admin role required",
            "Missing X-API-Key header",
            "Please sign in first.",
            "Sorry, you don't have access to this.",
            "insufficient_scope: needs the scope notes:write",
        ] {
            assert!(SIGNS.refusal.opens(refusal), "{refusal}");
        }
        for other in [
            r#"{"ok":true,"access_token":"decoy","token_type":"Bearer"}"#,
            "Order 401 has shipped",
            "Bad Request: No valid session ID provided",
            "Error: no such file",
        ] {
            assert!(!SIGNS.refusal.opens(other), "{other}");
        }
        assert!(SIGNS.unknown_tool.opens("MCP error -32602: Tool wipe not found"));
        assert!(!SIGNS.unknown_tool.opens("Error executing tool get: note 1 not found"));
    }
}
