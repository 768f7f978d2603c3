//! Flaws of authorization that the source shows.
//!
//! The functions that read a caller's credential are run for a caller without one, for one with a
//! wrong one, and for anyone. Each rule compares what happens.

mod assign;
mod call;
mod code;
mod eval;
mod fails_open;
mod library;
mod lifetime;
mod outcome;
mod outline;
mod run;
mod shared_state;
mod siblings;
mod survey;
mod value;

use code::Code;
use mcpgate_model::{EntryKind, Evidence, Finding, Severity, Step};
use outcome::Outcome;
use run::{Caller, Setting};
use survey::Survey;

use crate::ir::{FunctionId, Name, name};
use crate::rules::authorization::Term;
use crate::source::{FileId, Project, Site};
use crate::{Entry, Rules};

/// What the engine knows of the code behind a tool.
pub(crate) struct Handler {
    pub(crate) tool: String,
    /// The registered function, then those that it wraps.
    pub(crate) functions: Vec<(FileId, FunctionId)>,
    /// The library call that wraps it.
    pub(crate) wrapper: Option<Name>,
    /// Its registration asks the SDK for a check.
    pub(crate) is_guarded: bool,
}

struct Tool<'a> {
    entry: &'a Entry,
    handler: &'a Handler,
    /// It takes a credential as an argument, on a server with more than one caller.
    takes_credential: bool,
}

struct Audit<'r, 'a> {
    survey: Survey<'r, 'a>,
    tools: Vec<Tool<'a>>,
    rules: &'a Rules,
}

pub(crate) fn findings(
    project: &Project,
    rules: &Rules,
    in_server: &[bool],
    handlers: &[Handler],
    entries: &[Entry],
) -> Vec<Finding> {
    let code = Code::new(project, &rules.authorization, in_server);
    let tools = tools(&code, handlers, entries);
    let survey = Survey::of(&code, handlers.iter().map(|handler| name(&handler.tool)).collect());
    let audit = Audit { survey, tools, rules };
    [audit.shared_state(), audit.unchecked_tools(), audit.open_middleware()].concat()
}

fn tools<'a>(code: &Code, handlers: &'a [Handler], entries: &'a [Entry]) -> Vec<Tool<'a>> {
    let serves_http = std::cell::LazyCell::new(|| code.has_text(Term::Http));
    let mut by_name = rustc_hash::FxHashMap::default();
    by_name.extend(handlers.iter().rev().map(|handler| (&handler.tool, handler)));
    let tool = |entry: &'a Entry| {
        let handler = *by_name.get(&entry.declaration.name)?;
        let parameters = entry.declaration.input_schema["properties"].as_object();
        let has_credential =
            parameters.is_some_and(|all| all.keys().any(|key| code.terms.is_credential(key)));
        Some(Tool { entry, handler, takes_credential: has_credential && *serves_http })
    };
    entries
        .iter()
        .filter(|entry| entry.declaration.kind == EntryKind::Tool)
        .filter_map(tool)
        .collect()
}

impl Tool<'_> {
    fn name(&self) -> &str {
        &self.handler.tool
    }
}

impl Audit<'_, '_> {
    /// What each of the tool's functions does for this caller.
    fn call(&self, tool: &Tool, caller: Caller) -> Vec<Outcome> {
        let (name, trusts_arguments) = (Some(name(tool.name())), tool.takes_credential);
        let setting = Setting { caller, tool: name, trusts_arguments, kept: None };
        tool.handler.functions.iter().map(|key| self.survey.run_with(*key, setting)).collect()
    }

    fn step(&self, site: Site, message: impl Into<String>) -> Step {
        Step { location: self.survey.code.project.location(site), message: message.into() }
    }

    /// A finding at one of its steps. What the source leaves in doubt is one step lower.
    fn finding(
        &self,
        rule: &str,
        is_certain: bool,
        message: String,
        steps: Vec<Step>,
        at: usize,
    ) -> Option<Finding> {
        let rule = self.rules.get(rule)?;
        let severity: Severity = if is_certain { rule.severity } else { rule.severity.lowered() };
        let location = steps.get(at)?.location.clone();
        Some(Finding { steps, ..Finding::new(rule, severity, Evidence::Flow, location, message) })
    }
}
