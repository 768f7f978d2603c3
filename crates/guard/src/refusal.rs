//! Why a message does not go on, and how its sender is told.

use mcpgate_secrets::mask_possible_secrets;
use serde_json::{Value, json};

const MAX_DETAIL_BYTES: usize = 600;
/// Outside -32768 to -32000, which JSON-RPC and MCP keep for themselves.
const OWN_CODE: i32 = -31010;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Malformed,
    InvalidMessage,
    DuplicateKey,
    Batch,
    TooLarge,
    HeaderMismatch,
    Unauthenticated,
    ForeignOrigin,
    UnknownSession,
    UnknownTask,
    /// With the attestation format's word.
    Unattested(&'static str),
    Method,
    Tool,
    Caller,
    Schema,
    Rate,
    Injection,
    Argument,
    Semantic,
    SemanticUnavailable,
    LogUnwritable,
    ServerUnavailable,
}

impl Reason {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Malformed => "malformed_json",
            Self::InvalidMessage => "invalid_message",
            Self::DuplicateKey => "duplicate_key",
            Self::Batch => "batch_not_admitted",
            Self::TooLarge => "message_too_large",
            Self::HeaderMismatch => "header_mismatch",
            Self::Unauthenticated => "unauthenticated",
            Self::ForeignOrigin => "origin_not_admitted",
            Self::UnknownSession => "unknown_session",
            Self::UnknownTask => "unknown_task",
            Self::Unattested(word) => word,
            Self::Method => "method_not_admitted",
            Self::Tool => "tool_not_admitted",
            Self::Caller => "caller_not_admitted",
            Self::Schema => "invalid_arguments",
            Self::Rate => "rate_limited",
            Self::Injection => "injection_suspected",
            Self::Argument => "argument_not_admitted",
            Self::Semantic => "semantic_refusal",
            Self::SemanticUnavailable => "semantic_unavailable",
            Self::LogUnwritable => "log_unwritable",
            Self::ServerUnavailable => "server_unavailable",
        }
    }

    /// JSON-RPC's or MCP's own code where one fits.
    fn code(self) -> i32 {
        match self {
            Self::Malformed => -32700,
            Self::InvalidMessage | Self::DuplicateKey | Self::Batch | Self::TooLarge => -32600,
            Self::Method => -32601,
            Self::Tool | Self::Schema | Self::Argument | Self::UnknownTask => -32602,
            Self::LogUnwritable | Self::ServerUnavailable | Self::SemanticUnavailable => -32603,
            Self::HeaderMismatch => -32020,
            _ => OWN_CODE,
        }
    }

    fn error(self, detail: &str) -> Value {
        json!({
            "code": self.code(),
            "message": format!("mcpgate guard: {}: {detail}", self.word()),
            "data": { "reason": self.word() },
        })
    }

    /// `detail` may quote either side.
    pub(crate) fn because(self, detail: impl AsRef<str>) -> Refusal {
        Refusal { reason: self, detail: shortened(detail.as_ref(), MAX_DETAIL_BYTES), told: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) detail: String,
    /// The error that the client gets, where the truth is only for the log.
    told: Option<Box<Value>>,
}

impl Refusal {
    pub(crate) fn told_verbatim(self, error: Value) -> Self {
        Self { told: Some(error.into()), ..self }
    }

    pub(crate) fn told_as(self, reason: Reason, detail: &'static str) -> Self {
        self.told_verbatim(reason.error(detail))
    }

    /// Keeps the reason, and tells the client no more than `detail`.
    pub(crate) fn told_only(self, detail: &'static str) -> Self {
        let reason = self.reason;
        self.told_as(reason, detail)
    }

    pub(crate) fn response(&self, id: &Value) -> Value {
        let error =
            self.told.as_deref().cloned().unwrap_or_else(|| self.reason.error(&self.detail));
        json!({ "jsonrpc": "2.0", "id": id, "error": error })
    }
}

/// The start of a text, without its secrets.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    /// Masking comes first and reads on, because half a secret would not be recognised.
    const LONGEST_SECRET: usize = 16 << 10;
    let masked = mask_possible_secrets(&text[..text.floor_char_boundary(limit + LONGEST_SECRET)]);
    match text.len() {
        length if length <= limit => masked.into_owned(),
        length => format!("{}... ({length} bytes)", &masked[..masked.floor_char_boundary(limit)]),
    }
}
