//! The functions behind each tool, for the authorization checks.

use mcpgate_model::EntryKind;

use super::credential::Carried;
use crate::engine::machine::Machine;
use crate::engine::plan::Plan;
use crate::engine::value::{Arguments, Closure, FunctionKey, Value};
use crate::ir::{Name, name};
use crate::rules::authorization::Term;
use crate::rules::model::{Input, Role};
use crate::source::Site;

const MAX_FUNCTIONS: usize = 8;
/// The property of a function that a library's decorator checks the caller of.
pub(in crate::engine) const GUARDED: &str = "<guarded>";

pub(crate) struct Handler<'a> {
    pub(crate) tool: String,
    /// The registered function, then those that it wraps.
    pub(crate) functions: Vec<FunctionKey>,
    /// The library call that wraps it.
    pub(crate) wrapper: Option<Name>,
    /// Its registration or a library's decorator asks for a check.
    pub(crate) is_guarded: bool,
    plan: &'a Plan<'a>,
}

impl Handler<'_> {
    pub(super) fn site(&self) -> Site {
        self.plan.registered.site
    }
}

impl Machine<'_> {
    pub(super) fn call_tool(&mut self, tool: &Handler) -> Value {
        let (Plan { registered, name: own, .. }, given) =
            (tool.plan, Value::Caller(Carried::Arguments));
        self.dispatched = (registered.row.role == Role::Dispatch).then(|| name(own));
        let arguments = match registered.row.inputs.contains(&Input::Signature) {
            true => Arguments { keywords: Some(given), ..Arguments::default() },
            false => self.inputs(registered, &Value::text(own), &given),
        };
        let inner =
            self.signed(&registered.handler).map(Value::Closure).filter(|_| tool.wrapper.is_some());
        self.call(inner.as_ref().unwrap_or(&registered.handler), arguments, registered.site)
    }

    pub(in crate::engine) fn handlers<'p>(&self, plans: &'p [Plan<'p>]) -> Vec<Handler<'p>> {
        let is_tool =
            |plan: &&Plan| plan.registered.row.kind == EntryKind::Tool && !plan.name.is_empty();
        plans.iter().filter(is_tool).map(|plan| self.handler(plan)).collect()
    }

    fn handler<'p>(&self, plan: &'p Plan<'p>) -> Handler<'p> {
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
            functions: functions.iter().map(|it| it.key).collect(),
            wrapper: registered.external().map(|call| {
                name(call.name.trim_end_matches("()").rsplit('.').next().unwrap_or_default())
            }),
            is_guarded: self.rules.authorization.list(Term::GuardOptions).iter().any(is_given)
                || functions.iter().any(|it| self.heap.field(it.object, name(GUARDED)).is_some()),
            plan,
        }
    }

    /// A wrapper reaches the function that it wraps through a variable that it has captured.
    fn add_wrapped(&self, closure: &Closure, functions: &mut Vec<Closure>) {
        if functions.len() >= MAX_FUNCTIONS || functions.iter().any(|it| it.key == closure.key) {
            return;
        }
        functions.push(closure.clone());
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
