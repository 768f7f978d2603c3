//! Parsers, which refuse all but a harmless form of their input.

use super::Operation;
use super::outcome::{NOTHING, judge};
use super::text::promised;
use crate::engine::assurance::Assurance;
use crate::engine::fact::{self, Fact, Test};
use crate::engine::machine::Machine;
use crate::engine::text::Taint;
use crate::engine::value::Value;
use crate::ir::name;
use crate::rules::model::{Mark, Meaning};

/// What no number, address, id or date holds.
const NEVER_PARSED: &str = ";&|$`\n<>('\"\\ @?#";

impl<'a> Machine<'a> {
    /// Gives `result` if the first operand is accepted. A refusal is thrown if the row names a
    /// class, and is `refusal` if not.
    pub(super) fn accepted(&mut self, op: &Operation, result: Value, refusal: Value) -> Value {
        let input = op.operand(0);
        // A URL's host stands for the URL in checks, but its form says nothing of the rest.
        if input.taints().all(|taint| taint.has(Mark::Host)) {
            return result;
        }
        let test = judge(input, |_| (promised(op.row), NOTHING));
        self.refusing(test, result, refusal, op.row.text.as_deref().map(name))
    }

    /// Where only the declared type says which parser ran, what it gave and what that proves.
    /// None for a type that can hold any text.
    pub(in crate::engine) fn parsed_as(&mut self, kind: &Value, value: &Value) -> Option<Value> {
        if !value.taints().all(|taint| taint.has(Mark::Parsed)) {
            return None;
        }
        let kind = self.unwrapped(kind);
        let (proven, is_text) = match kind.external().and_then(|kind| self.meaning(kind)) {
            Some(Meaning::Number | Meaning::Boolean) => (Assurance::TOTAL, false),
            Some(Meaning::Token) => (Assurance::without(NEVER_PARSED), true),
            _ if kind.object().is_some_and(|id| self.is_enum(id)) => (Assurance::TOTAL, false),
            _ => return None,
        };
        let own = value.taints().filter(|taint| !taint.has(Mark::Host));
        let facts: Vec<_> = own.map(|taint| fact::about(taint, proven)).collect();
        // With no other possibility left, the code has already turned a failure away.
        if value.possibilities().all(Value::is_tainted) {
            self.assume(&facts);
        }
        Some(value.map(|value| match value {
            _ if !value.is_tainted() => value.clone(),
            _ if is_text => value.map_taints(|taint| taint.assured(proven)).given(&facts),
            _ => Value::Unknown.given(&facts),
        }))
    }

    /// A test of a number that `accepted` gave, which is null where the text was no number.
    pub(super) fn test_of_parsed(&self, op: &Operation) -> Option<Test> {
        let is_parsed = |(value, facts): (&Value, &[Fact])| {
            matches!(value, Value::Number(None)) && !facts.is_empty()
        };
        let test = op.operand(0).choices().any(is_parsed).then(|| self.presence(op.operand(0)))?;
        Some(if op.row.negated { test.negated() } else { test })
    }
}

/// The input on its way to a type that `parsed_as` learns later, or an error.
pub(super) fn converted(input: &Value) -> Value {
    if !input.is_tainted() {
        return input.clone();
    }
    let parsed = input.map_taints(|taint: Taint| taint.changed().marked(Mark::Parsed, true));
    parsed.join(Value::Failure.given(&[Fact::OnInput]))
}
