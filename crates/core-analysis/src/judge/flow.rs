//! The rule, severity and message of a flow.

use mcpgate_model::{Declaration, Evidence, Finding, Flaw, Severity};

use super::declared::{offers_any_path, states_limit};
use super::{is_power, is_stated_runner};
use crate::{Flow, Guard, Position, Rules, Sink, Weakness};

/// The finding for a flow into the entry point that `declaration` describes. None when a sound
/// guard clears it.
pub fn judge_flow(declaration: &Declaration, flow: &Flow, rules: &Rules) -> Option<Finding> {
    let is_job =
        |tool: &Declaration| is_power(tool, &flow.parameter, flow.flaw, flow.position, rules);
    let is_read_by_runner =
        |reader| flow.position != Position::Inside && is_stated_runner(reader, rules);
    let is_job = flow.flaw.power_rule().is_some()
        && (is_job(declaration) || flow.reader.as_ref().is_some_and(is_read_by_runner));
    let is_promised = is_job && is_only_stated(declaration, flow, rules);
    let power =
        flow.flaw.power_rule().filter(|_| is_job && !breaks_promise(declaration, flow, rules));
    let rule = rules.get(power.unwrap_or(flow.flaw.rule()))?;
    let severity = match flow.guard {
        Guard::Sound => return None,
        _ if power.is_some() => rule.severity,
        Guard::Broken(_) => Severity::High,
        Guard::Partial(weakness) if is_job || weakness == Weakness::LimitNotJudged => {
            Severity::Medium
        }
        // A base folder is a promise, whether or not it exists where the server is audited.
        Guard::None
            if (flow.flaw, flow.position) == (Flaw::Path, Position::Inside)
                && !offers_any_path(declaration, &flow.parameter, rules) =>
        {
            Severity::High
        }
        Guard::None if flow.sends_credential => Severity::High,
        Guard::None | Guard::Partial(_) => rule.severity,
        Guard::Unjudged => rule.severity.lowered(),
    };
    let severity =
        if flow.basis == Sink::Guessed { severity.min(Severity::Medium) } else { severity };
    let message =
        if power.is_some() { power_message(flow) } else { flaw_message(flow, is_promised) };
    let finding = Finding::new(rule, severity, Evidence::Flow, flow.sink.clone(), message);
    let mut finding = Finding {
        parameter: Some(flow.parameter.clone()).filter(|parameter| !parameter.is_empty()),
        subject: flow.subject.clone(),
        steps: flow.steps.clone(),
        check: flow.check.clone(),
        reaches_only_siblings: flow.guard.leaks_only_siblings(),
        ..finding
    };
    if flow.takes_any_scheme && flow.flaw == Flaw::Ssrf {
        finding.cwe.extend(rules.get(Flaw::Path.rule()).iter().flat_map(|rule| &rule.cwe));
    }
    rules.fit_remedy(&mut finding, flow);
    let is_named = !declaration.name.is_empty();
    Some(if is_named { finding.on(declaration.kind, &declaration.name) } else { finding })
}

/// Whether the flow gets round a limit on what a whole command, script or query may do.
pub fn breaks_promise(declaration: &Declaration, flow: &Flow, rules: &Rules) -> bool {
    matches!(flow.guard, Guard::Broken(it) | Guard::Partial(it) if it.limits_power())
        || is_only_stated(declaration, flow, rules)
}

/// Only in the server's own process is it known that nothing else holds the tool to its word.
fn is_only_stated(declaration: &Declaration, flow: &Flow, rules: &Rules) -> bool {
    flow.guard == Guard::None && flow.basis == Sink::InProcess && states_limit(declaration, rules)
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

fn flaw_message(flow: &Flow, is_promised: bool) -> String {
    let effect = match (flow.flaw, flow.spliced || flow.position == Position::Inside) {
        (Flaw::Shell, _) if flow.basis == Sink::Guessed => {
            "is spliced into what reads as a shell line, and is given to"
        }
        (Flaw::Sql, _) if flow.basis == Sink::Guessed => {
            "is spliced into what reads as a query, and is given to"
        }
        (Flaw::Code, _) if flow.basis == Sink::Guessed => {
            "is spliced into what reads as code or a template, and is given to"
        }
        (Flaw::Path, _) if flow.takes_any_scheme => {
            "can be a `file:` URL, or one of any other scheme, for"
        }
        (Flaw::Line, _) => "can add lines to the settings or headers given to",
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
        Guard::None if is_promised => {
            ", with nothing to keep the limit that the tool states".to_owned()
        }
        Guard::None if flow.sends_credential => {
            ", which sends it the operator's credential".to_owned()
        }
        Guard::None | Guard::Sound => String::new(),
    };
    let scheme = match flow.takes_any_scheme && flow.flaw == Flaw::Ssrf {
        true => " It can also be a `file:` URL.",
        false => "",
    };
    let reader = flow.reader.as_ref().filter(|reader| !reader.name.is_empty());
    let when =
        reader.map(|reader| format!(" once `{}` is called", reader.name)).unwrap_or_default();
    format!("{} {effect} `{}`{when}{guard}.{scheme}", source(flow), flow.callee)
}
