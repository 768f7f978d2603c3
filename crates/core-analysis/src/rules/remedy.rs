//! `[[remedy]]`: the safe form of a particular call.

use mcpgate_model::Flaw;
use serde::Deserialize;

use crate::Flow;
use crate::language::Language;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Remedy {
    language: Language,
    flaw: Flaw,
    /// The last words of the sink's resolved name.
    calls: Vec<String>,
    pub(super) text: String,
}

impl Remedy {
    pub(super) fn fits(&self, flow: &Flow) -> bool {
        let is_called = |name: &String| {
            flow.callee
                .strip_suffix(name)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        self.flaw == flow.flaw
            && Language::of(&flow.sink.path).map(Language::platform)
                == Some(self.language.platform())
            && self.calls.iter().any(is_called)
    }
}
