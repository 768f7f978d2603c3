//! The rule, severity and message of a flow.

use mcpgate_model::{Declaration, Evidence, Finding, Flaw, Severity};

use super::is_power;
use crate::{Flow, Guard, Position, Rules};

/// The finding for a flow into the entry point that `declaration` describes. None when a sound
/// guard clears it.
pub fn judge_flow(declaration: &Declaration, flow: &Flow, rules: &Rules) -> Option<Finding> {
    let power = (flow.flaw.power_rule())
        .filter(|_| is_power(declaration, &flow.parameter, flow.flaw, flow.position, rules));
    let rule = rules.get(power.unwrap_or(flow.flaw.rule()))?;
    let severity = match flow.guard {
        Guard::Sound => return None,
        _ if power.is_some() => rule.severity,
        Guard::Broken(_) => Severity::High,
        // A base folder is a promise, whether or not it exists where the server is audited.
        Guard::None if flow.flaw == Flaw::Path && flow.position == Position::Inside => {
            Severity::High
        }
        Guard::None | Guard::Partial(_) => rule.severity,
        Guard::Unjudged => rule.severity.lowered(),
    };
    let message = if power.is_some() { power_message(flow) } else { flaw_message(flow) };
    let finding = Finding::new(rule, severity, Evidence::Flow, flow.sink.clone(), message);
    let mut finding = Finding {
        parameter: Some(flow.parameter.clone()).filter(|parameter| !parameter.is_empty()),
        subject: flow.subject.clone(),
        steps: flow.steps.clone(),
        reaches_only_siblings: flow.guard.leaks_only_siblings(),
        ..finding
    };
    rules.fit_remedy(&mut finding, flow);
    let is_named = !declaration.name.is_empty();
    Some(if is_named { finding.on(declaration.kind, &declaration.name) } else { finding })
}

fn source(flow: &Flow) -> String {
    if flow.parameter.is_empty() {
        "An argument".to_owned()
    } else {
        format!("`{}`", flow.parameter)
    }
}

fn power_message(flow: &Flow) -> String {
    let what = match flow.flaw {
        Flaw::Code => "code",
        Flaw::Sql => "queries",
        _ => "commands",
    };
    let (source, callee) = (source(flow), &flow.callee);
    format!("{source} reaches `{callee}` by design, so whoever steers the model can run {what}.")
}

fn flaw_message(flow: &Flow) -> String {
    let effect = match (flow.flaw, flow.spliced || flow.position == Position::Inside) {
        (Flaw::Shell, true) => "is spliced into the shell line run by",
        (Flaw::Shell, false) => "chooses the command run by",
        (Flaw::Argument, _) => "can add options to the command run by",
        (Flaw::Code, _) => "is evaluated as code by",
        (Flaw::Deserialization, _) => "is deserialised, with the power to run code, by",
        (Flaw::Sql, _) => "is spliced into the query run by",
        (Flaw::Path, true) => "can leave its folder in the path given to",
        (Flaw::Path, false) => "chooses the path given to",
        (Flaw::UrlPath, _) => "can climb with `..` in the URL path requested by",
        (Flaw::Ssrf, _) => "chooses the host contacted by",
    };
    let guard = match flow.guard {
        Guard::Broken(weakness) | Guard::Partial(weakness) => {
            format!(", and {}", weakness.describe())
        }
        Guard::Unjudged => ", past a check whose effect could not be judged".to_owned(),
        Guard::None | Guard::Sound => String::new(),
    };
    format!("{} {effect} `{}`{guard}.", source(flow), flow.callee)
}
