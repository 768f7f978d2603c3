//! Flaws of authorization that the source shows.
//!
//! The engine tells what the functions that read a credential do for a caller without one, for one
//! with a wrong one, and for one with the right one. Each rule compares those.

mod fails_open;
mod shared_state;
mod siblings;
mod survey;

use mcpgate_model::{EntryKind, Evidence, Finding, Severity, Step};
use survey::Survey;

use crate::Entry;
use crate::engine::caller::{Handler, Outcome, Server};
use crate::rules::authorization::{Term, Terms};
use crate::source::Site;

struct Tool<'a> {
    entry: &'a Entry,
    handler: &'a Handler<'a>,
    /// It takes a credential as an argument, on a server with more than one caller.
    takes_credential: bool,
    outcome: std::cell::OnceCell<Outcome>,
}

struct Audit<'a> {
    server: &'a Server<'a>,
    terms: &'a Terms,
    survey: Survey<'a>,
    tools: Vec<Tool<'a>>,
}

pub(crate) fn findings(server: &Server, entries: &[Entry]) -> Vec<Finding> {
    let (terms, tools) = (&server.rules.authorization, tools(server, entries));
    let audit = Audit { server, terms, survey: Survey::of(server), tools };
    [audit.shared_state(), audit.unchecked_tools(), audit.open_middleware()].concat()
}

fn tools<'a>(server: &Server<'a>, entries: &'a [Entry]) -> Vec<Tool<'a>> {
    let serves_http = std::cell::LazyCell::new(|| server.has_text(Term::Http));
    let mut by_name = rustc_hash::FxHashMap::default();
    by_name.extend(server.handlers.iter().rev().map(|handler| (&handler.tool, handler)));
    let tool = |entry: &'a Entry| {
        let handler = *by_name.get(&entry.declaration.name)?;
        let parameters = entry.declaration.input_schema["properties"].as_object();
        let has_credential = parameters
            .is_some_and(|all| all.keys().any(|key| server.rules.authorization.is_credential(key)));
        Some(Tool {
            entry,
            handler,
            takes_credential: has_credential && *serves_http,
            outcome: Default::default(),
        })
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

impl Audit<'_> {
    fn call<'t>(&self, tool: &'t Tool) -> &'t Outcome {
        tool.outcome.get_or_init(|| {
            self.server.call(tool.handler, tool.takes_credential, &self.survey.question)
        })
    }

    fn step(&self, site: Site, message: impl Into<String>) -> Step {
        Step { location: self.server.project.location(site), message: message.into() }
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
        let rule = self.server.rules.get(rule)?;
        let severity: Severity = if is_certain { rule.severity } else { rule.severity.lowered() };
        let location = steps.get(at)?.location.clone();
        Some(Finding { steps, ..Finding::new(rule, severity, Evidence::Flow, location, message) })
    }
}
