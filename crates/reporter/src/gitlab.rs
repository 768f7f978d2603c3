//! GitLab's SAST and Code Quality reports. GitLab compares them with the target branch's itself,
//! so they hold existing findings too.

use jiff::Timestamp;
use mcpgate_model::{Finding, Report, Severity};
use serde_json::{Value, json};

use crate::inert::one_line;
use crate::markdown::escape::{code, prose};
use crate::selection::Sink;
use crate::wording::{self, shortened};
use crate::{markdown, plain, selection};

const SAST_SCHEMA_VERSION: &str = "15.0.7";
const MAX_NAME: usize = 255;
const MAX_SOLUTION: usize = 7000;
const MAX_MESSAGE: usize = 2000;
/// GitLab keeps no more of a vulnerability's.
const MAX_IDENTIFIERS: usize = 20;

pub(crate) fn sast(report: &Report) -> Value {
    let mcpgate = json!({
        "id": "mcpgate",
        "name": "mcpgate",
        "version": env!("CARGO_PKG_VERSION"),
        "vendor": { "name": "mcpgate" },
    });
    let messages = selection::gaps(report).map(|(server, gap)| {
        let text = format!("{}: {}", gap.code, wording::gap(server, gap));
        let level = if gap.blocking { "fatal" } else { "warn" };
        json!({ "level": level, "value": plain(&shortened(&text, MAX_MESSAGE)) })
    });
    let sinks = selection::open_sinks(report);
    let vulnerabilities = sinks.iter().map(|sink| vulnerability(report, sink));
    let time = now().strftime("%Y-%m-%dT%H:%M:%S").to_string();
    json!({
        "version": SAST_SCHEMA_VERSION,
        "scan": {
            "analyzer": mcpgate,
            "scanner": mcpgate,
            "type": "sast",
            "status": if selection::is_complete(report) { "success" } else { "failure" },
            "start_time": time,
            "end_time": time,
            "messages": messages.collect::<Vec<_>>(),
        },
        "vulnerabilities": vulnerabilities.collect::<Vec<_>>(),
    })
}

/// A report holds no time, so that one commit gives one report. This is when it was rendered.
fn now() -> Timestamp {
    let seconds = std::env::var("SOURCE_DATE_EPOCH").ok().and_then(|it| it.trim().parse().ok());
    let fixed = seconds.filter(|&it| it >= 0).and_then(|it| Timestamp::from_second(it).ok());
    fixed.unwrap_or_else(Timestamp::now)
}

/// GitLab renders the description and the solution as Markdown.
fn vulnerability(report: &Report, sink: &Sink) -> Value {
    let (server, finding) = (sink.server, sink.worst());
    let mut description = vec![prose(&shortened(&finding.message, MAX_MESSAGE))];
    let entry = wording::entry_point(finding);
    description.extend(entry.map(|entry| format!("In {}.", prose(&shortened(&entry, MAX_NAME)))));
    description.extend(wording::others(sink).map(|others| prose(&others)));
    description.extend(wording::sink_note(server, finding).map(|note| prose(&note)));
    description.extend(finding.proof.iter().flat_map(markdown::findings::proof));
    description.push(format!("Evidence: {}. Id: {}.", finding.evidence, code(&finding.id)));
    let (place, line) = (finding.anchor(), finding.anchor().line.max(1));
    json!({
        "id": sink.id(),
        "name": shortened(&one_line(wording::title(report, finding)), MAX_NAME),
        "description": description.join("\n\n"),
        "severity": wording::capitalised(finding.severity.as_str()),
        "solution": solution(&finding.remedy),
        "identifiers": identifiers(report, finding),
        "location": {
            "file": wording::path(server, place),
            "start_line": line,
            "end_line": place.end_line.max(line),
        },
    })
}

/// Escaping makes a text longer, and cutting it afterwards could open a code span.
fn solution(remedy: &str) -> String {
    let limits = std::iter::successors(Some(MAX_SOLUTION), |limit| Some(limit / 2));
    let mut attempts = limits.map(|limit| prose(&shortened(remedy, limit)));
    attempts.find(|text| text.len() <= MAX_SOLUTION).unwrap_or_default()
}

/// The first is the one by which GitLab tracks the vulnerability.
fn identifiers(report: &Report, finding: &Finding) -> Vec<Value> {
    let identifier = |kind: &str, value: &str| {
        let value = shortened(&one_line(value), MAX_NAME);
        json!({ "type": kind, "name": value, "value": value })
    };
    let weaknesses = finding.cwe.iter().map(|id| {
        let url = format!("https://cwe.mitre.org/data/definitions/{id}.html");
        json!({ "type": "cwe", "name": format!("CWE-{id}"), "value": id.to_string(), "url": url })
    });
    let owasp = wording::rule(report, finding).map(|rule| &rule.owasp).filter(|id| !id.is_empty());
    let owasp = owasp.map(|id| identifier("owasp_mcp", id));
    let all =
        [identifier("mcpgate_rule", &finding.rule)].into_iter().chain(weaknesses).chain(owasp);
    all.take(MAX_IDENTIFIERS).collect()
}

pub(crate) fn quality(report: &Report) -> Value {
    let issue = |sink: Sink| {
        let (server, finding) = (sink.server, sink.worst());
        let others = wording::others(&sink).map(|others| format!(" {others}")).unwrap_or_default();
        let severity = match finding.severity {
            Severity::Critical => "blocker",
            Severity::High => "critical",
            Severity::Medium => "major",
            Severity::Low => "minor",
        };
        let message = shortened(&wording::message(finding), MAX_MESSAGE);
        json!({
            "description": one_line(&format!("{message} ({}, {}){others}", finding.evidence, finding.id)),
            "check_name": one_line(&finding.rule),
            "fingerprint": sink.id(),
            "severity": severity,
            "location": {
                "path": wording::path(server, finding.anchor()),
                "lines": { "begin": finding.anchor().line.max(1) },
            },
        })
    };
    selection::open_sinks(report).into_iter().map(issue).collect()
}
