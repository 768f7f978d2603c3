//! The kinds of reasoning that a `[[call]]` row can ask for.

mod check;
mod collection;
mod flow;
mod later;
mod members;
mod outcome;
mod parse;
mod rewrite;
mod text;

use std::sync::Arc;

pub(super) use outcome::of_whole;

use super::machine::Machine;
use super::value::{Arguments, External, Value};
use crate::rules::model::{Call, Does, Mark, Selector, Start};
use crate::source::Site;

/// A call of something outside the project.
#[derive(Clone, Copy)]
pub(super) struct Invocation<'c> {
    pub(super) callee: &'c Arc<External>,
    pub(super) receiver: Option<&'c Value>,
    pub(super) arguments: &'c Arguments,
    pub(super) site: Site,
}

/// A modelled call, with its operands in the model's order.
struct Operation<'c> {
    row: &'c Call,
    call: &'c Invocation<'c>,
    operands: Vec<Value>,
}

impl Operation<'_> {
    fn operand(&self, index: usize) -> &Value {
        self.operands.get(index).unwrap_or(&Value::Unknown)
    }

    fn from(&self, index: usize) -> &[Value] {
        self.operands.get(index..).unwrap_or_default()
    }
}

impl<'a> Machine<'a> {
    pub(super) fn select(&mut self, selectors: &[Selector], call: &Invocation) -> Vec<Value> {
        let positional = &call.arguments.positional;
        let mut selected = Vec::new();
        for selector in selectors {
            let starts: Vec<_> = match selector.start {
                Start::Receiver => call.receiver.cloned().into_iter().collect(),
                Start::Position(at) => positional.get(at).cloned().into_iter().collect(),
                Start::From(at) => positional.iter().skip(at).cloned().collect(),
                Start::Keyword(key) => match (call.arguments.named(&key), &call.arguments.keywords)
                {
                    (None, Some(input)) if input.is_tainted() && positional.is_empty() => {
                        vec![self.member(input, key)]
                    }
                    (value, _) => value.cloned().into_iter().collect(),
                },
            };
            for start in starts {
                let field = |value: Value, key: &crate::ir::Name| {
                    let id = value.object().filter(|id| self.holder(*id, *key).is_some())?;
                    self.lookup(id, *key)
                };
                selected.extend(selector.fields.iter().try_fold(start, field));
            }
        }
        selected
    }

    /// `is_method` says that the receiver is the first operand.
    pub(super) fn perform(&mut self, row: &Call, call: &Invocation, is_method: bool) -> Value {
        let mut operands = match row.args[..] {
            [] => call
                .receiver
                .filter(|_| is_method)
                .into_iter()
                .chain(&call.arguments.positional)
                .cloned()
                .collect(),
            _ => self.select(&row.args, call),
        };
        // What a library made of some input is text to a function of text.
        if row.does.changes_text() {
            operands.iter_mut().for_each(|operand| *operand = operand.exposed());
        }
        let operation = Operation { row, call, operands };
        let result = (self.text_operation(&operation))
            .or_else(|| self.check_operation(&operation))
            .or_else(|| self.collection_operation(&operation))
            .or_else(|| self.later_operation(&operation))
            .unwrap_or_else(|| self.flow_operation(&operation));
        let result = if row.index { as_index(&result) } else { result };
        let result = match call.callee.word.starts_with(char::is_uppercase) {
            true => result.map_taints(|taint| taint.marked(Mark::Object, true)),
            false => result,
        };
        match &row.returns {
            Some(kind) if row.does == Does::List => {
                self.inherit(&result, self.external(crate::ir::name(kind)));
                result
            }
            Some(kind) if !result.is_tainted() && row.does != Does::Object => {
                self.external(crate::ir::name(kind))
            }
            _ => result.or_unknown(),
        }
    }
}

/// -1 for absent, 0 for at the start, and 1 for any later place.
fn as_index(outcome: &Value) -> Value {
    outcome.map(|outcome| match outcome {
        Value::Bool(true) => Value::Number(Some(0)).join(Value::Number(Some(1))),
        _ => Value::Number(Some(-1)),
    })
}
