//! The injection pre-filter: the audit's checks of tool text, on what passes through.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Finding, Severity};
use mcpgate_text::poisoning::{Listing, check_listing, check_reply};
use serde_json::Value;

use crate::Error;
use crate::refusal::{Reason, Refusal};

/// No order to a model fits in less.
const MIN_TEXT_BYTES: usize = 12;

pub(super) struct Filter {
    rules: Rules,
}

impl Filter {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self { rules: Rules::with(&[]).map_err(|error| Error(error.to_string()))? })
    }

    /// Judges each key and each string.
    pub(super) fn check(&self, value: &Value) -> Result<(), Refusal> {
        match value {
            Value::String(text) => self.check_text(text),
            Value::Array(items) => items.iter().try_for_each(|item| self.check(item)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                self.check_text(key)?;
                if key == "data" && is_media(value, field) { Ok(()) } else { self.check(field) }
            }),
            _ => Ok(()),
        }
    }

    pub(super) fn check_text(&self, text: &str) -> Result<(), Refusal> {
        if text.len() < MIN_TEXT_BYTES {
            return Ok(());
        }
        refuse(check_reply(text, &Listing::default(), &self.rules), Severity::Medium)
    }

    /// Honest definitions are full of orders, so only what would fail an audit counts.
    pub(super) fn check_listing(&self, listing: &Listing) -> Result<(), Refusal> {
        refuse(check_listing(listing, &[], &self.rules), Severity::High)
    }
}

fn is_media(content: &Value, data: &Value) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    matches!(content["type"].as_str(), Some("image" | "audio"))
        && data.as_str().is_some_and(|data| data.bytes().all(is_base64))
}

fn refuse(findings: Vec<Finding>, from: Severity) -> Result<(), Refusal> {
    let Some(finding) = findings.into_iter().find(|finding| finding.severity >= from) else {
        return Ok(());
    };
    let message = finding.message.trim_start_matches("The reply ");
    let refusal = Reason::Injection.because(format!("{}: {message}", finding.rule));
    // The quote would bring the attack to the model after all.
    Err(refusal.told_only("the text reads like an attempt to steer a model"))
}
