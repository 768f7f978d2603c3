//! The functions behind each tool, for the authorization checks.

use mcpgate_model::EntryKind;

use super::machine::Machine;
use super::plan::Plan;
use super::value::{Closure, FunctionKey, Value};
use crate::auth::Handler;
use crate::ir::{Name, name};
use crate::rules::authorization::Term;

const MAX_FUNCTIONS: usize = 8;

impl Machine<'_> {
    pub(super) fn handlers(&self, plans: &[Plan]) -> Vec<Handler> {
        let is_tool =
            |plan: &&Plan| plan.registered.row.kind == EntryKind::Tool && !plan.name.is_empty();
        plans.iter().filter(is_tool).map(|plan| self.handler(plan)).collect()
    }

    fn handler(&self, plan: &Plan) -> Handler {
        let (registered, details) = (&plan.registered.handler, &plan.registered.details);
        let mut functions = Vec::new();
        for value in registered.possibilities() {
            if let Value::Closure(closure) = value {
                self.add_wrapped(closure, &mut functions);
            }
        }
        if let Some(inner) = self.signed(registered) {
            self.add_wrapped(&inner, &mut functions);
        }
        let is_given = |option: &String| {
            let mut records = details.positional.iter().filter_map(Value::object);
            let field = records.find_map(|record| self.heap.field(record, name(option)));
            details.named(option).or(field).is_some_and(|value| !value.is_absent())
        };
        Handler {
            tool: format!("{}{}", plan.prefix, plan.name),
            functions,
            wrapper: registered.external().map(|call| {
                name(call.name.trim_end_matches("()").rsplit('.').next().unwrap_or_default())
            }),
            is_guarded: self.rules.authorization.list(Term::GuardOptions).iter().any(is_given),
        }
    }

    /// A wrapper reaches the function that it wraps through a variable that it has captured.
    fn add_wrapped(&self, closure: &Closure, functions: &mut Vec<FunctionKey>) {
        if functions.len() >= MAX_FUNCTIONS || functions.contains(&closure.key) {
            return;
        }
        functions.push(closure.key);
        let file = &self.project.file(closure.key.0).unit;
        for scope in
            std::iter::successors(closure.scopes.as_deref(), |scope| scope.outer.as_deref())
        {
            let is_parameter = |word: Name| {
                let maker = file.functions[..closure.key.1 as usize]
                    .iter()
                    .rfind(|own| own.frame == scope.frame);
                maker.is_some_and(|maker| maker.parameters.iter().any(|own| own.name == word))
            };
            for &word in &self.function(closure.key).mentions {
                if let Some(Value::Closure(inner)) = self.heap.field(scope.object, word)
                    && is_parameter(word)
                {
                    self.add_wrapped(inner, functions);
                }
            }
        }
    }
}
