//! The Common Event Format, for a SIEM: one line for each finding, gap and server, then a summary.

use mcpgate_model::{Call, Event, Finding, Gap, Report, Server, Severity, Status, Verdict};

use crate::inert::{is_hidden, replace_command_brackets};
use crate::wording::{self, shortened};
use crate::{overview, selection};

const MAX_VERSION: usize = 31;
const MAX_NAME: usize = 512;
/// For a class id, and for the value of a standard key.
const MAX_VALUE: usize = 1023;
const MAX_CUSTOM_STRING: usize = 4000;
/// The standard's own key names are few, so these custom ones mean the same in every record.
const CUSTOM_KEYS: [(&str, &str); 9] = [
    ("server", "cs1"),
    ("tool", "cs2"),
    ("parameter", "cs3"),
    ("evidence", "cs4"),
    ("cwe", "cs5"),
    ("call", "cs6"),
    ("remedy", "flexString1"),
    ("line", "cn1"),
    ("score", "cn2"),
];

pub(crate) fn render(report: &Report, with_events: bool) -> String {
    let mut records = Vec::new();
    for server in &report.servers {
        records.extend(server.findings.iter().map(|it| finding(report, server, it)));
        if with_events {
            records.extend(events(server));
        }
    }
    records.extend(selection::gaps(report).map(|(server, it)| gap(server, it)));
    records.extend(report.servers.iter().map(verdict));
    records.push(summary(report));
    let version = header(&report.mcpgate_version, MAX_VERSION);
    records.iter().map(|record| record.line(&version)).collect()
}

struct Record {
    class: String,
    name: String,
    severity: u8,
    fields: Vec<(&'static str, String)>,
}

impl Record {
    fn new(class: impl Into<String>, name: impl Into<String>, severity: u8) -> Self {
        Self { class: class.into(), name: name.into(), severity, fields: Vec::new() }
    }

    fn with(self, key: &'static str, value: impl ToString) -> Self {
        self.with_some(key, Some(value))
    }

    fn with_some(mut self, key: &'static str, value: Option<impl ToString>) -> Self {
        let value = value.map(|value| value.to_string()).filter(|value| !value.is_empty());
        self.fields.extend(value.map(|value| (key, value)));
        self
    }

    fn line(&self, version: &str) -> String {
        let pair = |(name, text): &(&str, String)| match CUSTOM_KEYS
            .iter()
            .find(|(label, _)| label == name)
        {
            Some((label, key)) => {
                let limit = if key.starts_with("cs") { MAX_CUSTOM_STRING } else { MAX_VALUE };
                format!("{key}={} {key}Label={label}", value(text, limit))
            }
            None => format!("{name}={}", value(text, MAX_VALUE)),
        };
        let extension: Vec<_> = self.fields.iter().map(pair).collect();
        let (class, name) = (header(&self.class, MAX_VALUE), header(&self.name, MAX_NAME));
        let (severity, extension) = (self.severity, extension.join(" "));
        format!("CEF:0|mcpgate|mcpgate|{version}|{class}|{name}|{severity}|{extension}\n")
    }
}

fn header(text: &str, limit: usize) -> String {
    escaped(&text.replace(['\r', '\n'], " "), limit).replace('|', "\\|")
}

fn value(text: &str, limit: usize) -> String {
    escaped(text, limit).replace('=', "\\=").replace('\n', "\\n").replace('\r', "\\r")
}

/// CEF has no escape for a control character, or for what a CI runner would take for a command.
/// Those are spelled out first, so that what a parser reads back is the spelling.
fn escaped(text: &str, limit: usize) -> String {
    let spelled = text.chars().map(|next| match next {
        '\n' | '\r' | '\t' => next.to_string(),
        _ if is_hidden(next) => next.escape_default().to_string(),
        _ => next.to_string(),
    });
    let text = replace_command_brackets(&spelled.collect::<String>(), "\\[");
    shortened(&text, limit).replace('\\', "\\\\")
}

fn rank(severity: Severity) -> u8 {
    match severity {
        Severity::Low => 3,
        Severity::Medium => 5,
        Severity::High => 8,
        Severity::Critical => 10,
    }
}

fn call(call: &Call) -> String {
    format!("{} {}", call.name, call.arguments)
}

fn finding(report: &Report, server: &Server, finding: &Finding) -> Record {
    let weaknesses: Vec<_> = finding.cwe.iter().map(|id| format!("CWE-{id}")).collect();
    Record::new(&finding.rule, wording::title(report, finding), rank(finding.severity))
        .with("cat", "finding")
        .with("externalId", &finding.id)
        .with("msg", &finding.message)
        .with("act", finding.status)
        .with("filePath", wording::path(server, &finding.location))
        .with("line", finding.location.line)
        .with("server", &server.key)
        .with_some("tool", finding.tool.as_ref())
        .with_some("parameter", finding.parameter.as_ref())
        .with("cwe", weaknesses.join(","))
        .with_some("call", finding.proof.as_ref().and_then(|proof| proof.calls.last()).map(call))
        .with("remedy", &finding.remedy)
        .with("evidence", finding.evidence)
}

/// What the kernel and the decoys saw: during each valid call, and during each proof.
fn events(server: &Server) -> Vec<Record> {
    let mut records = Vec::new();
    for tool in &server.tools {
        for valid in &tool.valid_calls {
            let cause = |it| caused_by(event(it, 0), server, Some(&tool.name), Some(&valid.call));
            records.extend(valid.events.iter().map(cause));
        }
    }
    for finding in &server.findings {
        let Some(proof) = &finding.proof else { continue };
        records.extend(proof.events.iter().map(|it| {
            let record = event(it, rank(finding.severity)).with("externalId", &finding.id);
            caused_by(record, server, finding.tool.as_ref(), proof.calls.last())
        }));
    }
    records
}

fn caused_by(
    record: Record,
    server: &Server,
    tool: Option<&String>,
    sent: Option<&Call>,
) -> Record {
    record.with("server", &server.key).with_some("tool", tool).with_some("call", sent.map(call))
}

fn event(event: &Event, severity: u8) -> Record {
    let record = |kind: &str, name: &str| {
        Record::new(format!("event/{kind}"), name, severity).with("cat", "event").with("msg", event)
    };
    let at = |record: Record, address: &std::net::SocketAddr| {
        let key = if address.is_ipv4() { "dst" } else { "c6a3" };
        record.with(key, address.ip()).with("dpt", address.port())
    };
    match event {
        Event::Exec { path, .. } => record("exec", "A program started").with("dproc", path),
        Event::File { path, access } => {
            record("file", "A file was used").with("filePath", path).with("act", access)
        }
        Event::Decoy { path, access } => {
            record("decoy", "A decoy was touched").with("filePath", path).with("act", access)
        }
        Event::Missing { path } => record("missing", "A file was missed").with("filePath", path),
        Event::Connect { address } => at(record("connect", "A connection was opened"), address),
        Event::Listen { address } => at(record("listen", "A port was opened"), address),
        Event::Dns { name } => record("dns", "A name was resolved").with("dhost", name),
        Event::Statement { backend, .. } => {
            record("statement", "A back end got a statement").with("app", backend)
        }
        Event::Commit { .. } => record("commit", "A database kept a change"),
        Event::Content { path, .. } => {
            record("content", "A file was filled").with("filePath", path)
        }
        Event::Http { address, method, url, .. } => {
            let request = at(record("http", "A request was sent"), address);
            request.with("requestMethod", method).with("request", url)
        }
    }
}

fn gap(server: Option<&Server>, gap: &Gap) -> Record {
    let (name, severity) = match gap.blocking {
        true => ("The audit is incomplete", rank(Severity::Medium)),
        false => ("The audit has a gap", 1),
    };
    Record::new(format!("gap/{}", gap.code), name, severity)
        .with("cat", "gap")
        .with("msg", &gap.message)
        .with_some("server", server.map(|server| &server.key))
        .with_some("tool", gap.tool.as_ref())
}

/// Findings count as for the score, and an audit that could not be done is never merely "low".
fn outcome<'a>(
    class: &str,
    verdict: Verdict,
    score: u8,
    findings: impl Iterator<Item = &'a Finding>,
) -> Record {
    let new = findings.filter(|finding| finding.status == Status::New);
    let floor = (verdict == Verdict::Incomplete).then_some(Severity::Medium);
    let worst = new.map(|finding| finding.severity).chain(floor).max();
    Record::new(format!("audit/{class}"), format!("Verdict: {verdict}"), worst.map_or(0, rank))
        .with("cat", class)
        .with("outcome", verdict)
        .with("score", score)
}

fn verdict(server: &Server) -> Record {
    outcome("server", server.verdict, server.score, server.findings.iter())
        .with("server", &server.key)
}

fn summary(report: &Report) -> Record {
    let findings = selection::findings(report).map(|(_, finding)| finding);
    outcome("summary", report.verdict, report.score, findings)
        .with("msg", overview::verdict_facts(report))
}
