//! What the page shows, worded and ordered, so that its template only lays it out.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use mcpgate_model::{
    Capabilities, Capability, Evidence, Finding, Gap, Location, Report, Server, Severity, Status,
};
use serde_json::{Value, json};

use crate::wording::{self, MAX_LINE, shortened};
use crate::{activity, overview, plain, review, selection};

const MAX_TEXT: usize = 2000;
const MAX_STEPS: usize = 30;

pub(super) fn page(report: &Report) -> Value {
    let mut ranked: Vec<_> = report.servers.iter().collect();
    ranked.sort_by_key(|server| (Reverse((server.score, server.verdict)), &server.key));
    let findings = || selection::findings(report).map(|(_, finding)| finding);
    let families: BTreeSet<_> = findings().map(family).collect();
    let edit = |edit: &mcpgate_model::GateEdit| json!({ "path": edit.path, "lines": edit.diff.lines().collect::<Vec<_>>() });
    let mut page = json!({
        "version": report.mcpgate_version,
        "verdict": report.verdict,
        "score": report.score,
        "level": (report.score > 0).then_some(report.level),
        "facts": wording::capitalised(&overview::verdict_facts(report)),
        "counts": counts(findings()),
        "comparison": report.change.iter().flat_map(overview::comparison).collect::<Vec<_>>(),
        "gate_edits": selection::gate_edits(report).iter().map(edit).collect::<Vec<_>>(),
        "gate_edit_note": overview::GATE_EDIT_NOTE,
        "gaps": gaps(&report.gaps),
        "filters": {
            "evidence": Evidence::ALL.iter().rev().collect::<Vec<_>>(),
            "status": Status::ALL,
            "family": families,
        },
        "capabilities": Capability::ALL,
        "servers": ranked.into_iter().map(|it| server(report, it)).collect::<Vec<_>>(),
    });
    make_visible(&mut page);
    page
}

/// Escaping for HTML would leave invisible and direction-changing characters as they are.
fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) => *text = plain(text),
        Value::Array(items) => items.iter_mut().for_each(make_visible),
        Value::Object(fields) => fields.values_mut().for_each(make_visible),
        _ => {}
    }
}

fn family(finding: &Finding) -> &str {
    finding.rule.split('/').next().unwrap_or_default()
}

fn counts<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Value> {
    let new: Vec<_> =
        findings.filter(|it| it.status == Status::New).map(|it| it.severity).collect();
    let count = |&severity: &Severity| json!({ "severity": severity, "count": new.iter().filter(|it| **it == severity).count() });
    Severity::ALL.iter().rev().map(count).collect()
}

fn gaps(gaps: &[Gap]) -> Vec<Value> {
    let mut gaps: Vec<_> = gaps.iter().collect();
    gaps.sort_by_key(|gap| !gap.blocking);
    let view = |gap: &Gap| {
        let message = shortened(&wording::gap(None, gap), 4 * MAX_TEXT);
        let (cause, quoted) = message.split_once('\n').unwrap_or((&message, ""));
        json!({ "code": gap.code, "blocking": gap.blocking, "cause": cause, "quoted": quoted })
    };
    gaps.into_iter().map(view).collect()
}

fn server(report: &Report, server: &Server) -> Value {
    let reached = server.tools.iter().filter(|tool| tool.reached).count();
    let tools = wording::counted(server.tools.len(), "tool");
    let mut sinks = selection::sinks_of(server);
    sinks.sort_by_key(|sink| sink.worst().status);
    let surface = server.surface.iter().map(|change| {
        json!({
            "summary": wording::capitalised(&overview::tool_change(change)),
            "lines": overview::descriptions(change),
        })
    });
    let tables = activity::tables(server).into_iter();
    let tables =
        tables.map(|it| json!({ "title": it.title, "headings": it.headings, "rows": it.rows }));
    let worst =
        server.findings.iter().filter(|it| it.status == Status::New).map(|it| it.severity).max();
    json!({
        "title": if server.key == "." { &server.name } else { &server.key },
        "target": server.target,
        "name": server.name,
        "verdict": server.verdict,
        "score": server.score,
        "level": worst,
        "counts": counts(server.findings.iter()),
        "coverage": match server.observer {
            Some(_) => format!("{reached} of {tools} reached{}", overview::completed(server.tools.iter())),
            None => format!("{tools}, not run"),
        },
        "observer": server.observer,
        "protocol": server.protocol_version,
        "installed": wording::installed(server).collect::<Vec<_>>(),
        "gaps": gaps(&server.gaps),
        "findings": sinks.iter().map(|sink| finding(report, sink)).collect::<Vec<_>>(),
        "grid": grid(server),
        "surface": surface.collect::<Vec<_>>(),
        "changes": server.activity_changes.iter().map(|it| wording::capitalised(&activity::change(it))).collect::<Vec<_>>(),
        "activity": tables.collect::<Vec<_>>(),
        "personas": server.personas.iter().map(|persona| &persona.name).collect::<Vec<_>>(),
        "access": overview::persona_rows(server),
        "review": server.review.as_ref().map(|it| json!({
            "facts": review::facts(it),
            "gaps": gaps(&it.gaps),
            "passages": review::passages(server, it).into_iter().map(|it| [it.label, it.text]).collect::<Vec<_>>(),
        })),
    })
}

fn grid(server: &Server) -> Vec<Value> {
    let tools = server.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": shortened(&tool.description, MAX_TEXT),
            "is_unreached": server.observer.is_some() && !tool.reached,
            "is_stopped": tool.reached && tool.completed == Some(false),
            "stopped_at": tool.stopped_at,
            "cells": cells(&tool.capabilities, true),
        })
    });
    let startup = (server.startup != Capabilities::default())
        .then(|| json!({ "is_startup": true, "cells": cells(&server.startup, false) }));
    tools.chain(startup).collect()
}

fn cells(all: &Capabilities, has_declaration: bool) -> Vec<Value> {
    let cell = |capability| {
        let views = [(&all.declared, "D"), (&all.reachable, "R"), (&all.observed, "O")];
        let held = views.into_iter().filter(|(view, _)| view.contains(capability));
        let marks: Vec<_> = held.map(|(_, mark)| mark).collect();
        let is_undeclared = has_declaration && marks.first().is_some_and(|mark| *mark != "D");
        json!({ "marks": marks, "is_undeclared": is_undeclared })
    };
    Capability::ALL.iter().map(cell).collect()
}

fn finding(report: &Report, sink: &selection::Sink) -> Value {
    let (server, finding) = (sink.server, sink.worst());
    let step = |location: &Location, message: &str| {
        json!({
            "place": wording::place(server, location),
            "message": shortened(message, MAX_LINE),
            "source": excerpt(location),
        })
    };
    let steps = finding.steps.iter().take(MAX_STEPS).map(|it| step(&it.location, &it.message));
    let mut steps: Vec<_> = steps.collect();
    if finding.steps.last().is_none_or(|last| last.location != finding.location)
        || finding.steps.len() > MAX_STEPS
    {
        steps.extend(finding.location.excerpt.is_some().then(|| step(&finding.location, "")));
    }
    let owasp = wording::rule(report, finding).map(|rule| rule.owasp.clone());
    let references = finding.cwe.iter().map(|id| format!("CWE-{id}")).chain(owasp);
    json!({
        "id": finding.id,
        "rule": finding.rule,
        "family": family(finding),
        "severity": finding.severity,
        "evidence": finding.evidence,
        "status": finding.status,
        "title": wording::title(report, finding),
        "entry": wording::entry_point(finding),
        "place": wording::place(server, &finding.location),
        "message": shortened(&finding.message, MAX_TEXT),
        "others": wording::others(sink),
        "acceptance": wording::acceptance(finding),
        "steps": steps,
        "proof": finding.proof.as_ref().map(|proof| json!({
            "sent": wording::sent(proof),
            "seen": wording::events(proof),
            "conclusion": wording::capitalised(&wording::conclusion(proof)),
        })),
        "remedy": wording::unwrapped(&finding.remedy),
        "references": references.collect::<Vec<_>>(),
    })
}

/// The line before, in and after the marked part. A saved report's offsets may be anything.
fn excerpt(location: &Location) -> Option<[String; 3]> {
    let excerpt = location.excerpt.as_ref()?;
    let text = &excerpt.text;
    let end = text.floor_char_boundary(excerpt.end);
    let start = text.floor_char_boundary(excerpt.start).min(end);
    let parts = [text[..start].trim_start(), &text[start..end], &text[end..]];
    Some(parts.map(|part| shortened(part, MAX_LINE)))
}
