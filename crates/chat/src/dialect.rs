//! What an endpoint accepts. "Compatible" ones differ, and tell only by refusing.

use serde_json::{Value, json};

/// Endpoints allow at most this many, and some only [`FEW_TOKENS`].
const MANY_TOKENS: u8 = 20;
const FEW_TOKENS: u8 = 5;

/// The form of an answer.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    Text,
    Json(&'a Value),
    TopTokens,
}

/// The ways in which an endpoint has differed so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    renames_max_tokens: bool,
    lacks_max_tokens: bool,
    lacks_temperature: bool,
    lacks_schemas: bool,
    has_few_top_tokens: bool,
}

impl Dialect {
    pub(crate) fn request(
        self,
        model: &str,
        messages: &Value,
        max_tokens: u32,
        wanted: Wanted<'_>,
    ) -> Value {
        let mut request = json!({ "model": model, "messages": messages, "stream": false });
        if !self.lacks_max_tokens {
            let name = if self.renames_max_tokens { "max_completion_tokens" } else { "max_tokens" };
            request[name] = max_tokens.into();
        }
        if !self.lacks_temperature {
            // Some endpoints scale log-probabilities by the temperature: 0 would leave one token.
            request["temperature"] = u8::from(matches!(wanted, Wanted::TopTokens)).into();
        }
        match wanted {
            Wanted::Json(schema) if !self.lacks_schemas => {
                let format = json!({ "name": "answer", "schema": schema });
                request["response_format"] =
                    json!({ "type": "json_schema", "json_schema": format });
            }
            Wanted::TopTokens => {
                request["logprobs"] = true.into();
                let count = if self.has_few_top_tokens { FEW_TOKENS } else { MANY_TOKENS };
                request["top_logprobs"] = count.into();
            }
            Wanted::Json(_) | Wanted::Text => {}
        }
        request
    }

    /// What to try after a request was refused as invalid, if anything.
    pub(crate) fn after(self, complaint: &str, wanted: Wanted<'_>) -> Option<Self> {
        let names = |field: &str| complaint.to_lowercase().contains(field);
        // Complaints about a long prompt name `max_tokens` too.
        if ["context length", "context size", "context window"].into_iter().any(names) {
            return None;
        }
        let mut next = self;
        if names("max_tokens") && !self.renames_max_tokens {
            next.renames_max_tokens = true;
        } else if names("max_completion_tokens") && !self.lacks_max_tokens {
            next.lacks_max_tokens = true;
        } else if names("temperature") && !self.lacks_temperature {
            next.lacks_temperature = true;
        } else {
            next.lacks_schemas |= matches!(wanted, Wanted::Json(_));
            next.has_few_top_tokens |= matches!(wanted, Wanted::TopTokens) && names("logprobs");
        }
        (next != self).then_some(next)
    }
}
