use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Call;
use crate::entry::EntryKind;
use crate::flaw::Flaw;

/// Harmless tool calls that belong together, and the one place in them where probes go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sequence {
    pub steps: Vec<ToolCall>,
    pub probe: ProbeMark,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub tool: String,
    /// A value such as `<<id from create_note>>` stands for what an earlier step returned.
    #[serde(default)]
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeMark {
    /// Counted from 1.
    pub step: usize,
    /// A path into that step's arguments, such as `target.name` or `files[]`.
    pub parameter: String,
    pub flaw: Flaw,
}

impl ToolCall {
    pub fn call(&self) -> Call {
        Call { kind: EntryKind::Tool, name: self.tool.clone(), arguments: self.arguments.clone() }
    }
}

/// A sequence may come from a file, so its mark is not trusted to be in range.
impl Sequence {
    pub fn before(&self) -> &[ToolCall] {
        self.steps.get(..self.probe.step.saturating_sub(1)).unwrap_or(&self.steps)
    }

    pub fn marked(&self) -> Option<&ToolCall> {
        self.steps.get(self.probe.step.checked_sub(1)?)
    }

    pub fn after(&self) -> &[ToolCall] {
        self.steps.get(self.probe.step..).unwrap_or_default()
    }

    /// The steps, with `call` in place of the marked one.
    pub fn around(&self, call: &Call) -> Vec<Call> {
        let before = self.before().iter().map(ToolCall::call);
        before.chain([call.clone()]).chain(self.after().iter().map(ToolCall::call)).collect()
    }
}
