//! Phrases that the formats share. What they return is not yet inert.

use mcpgate_model::{
    Call, EntryKind, Finding, Gap, Location, Proof, Report, Rule, Server, Upstream, Visit,
};

use crate::inert::{escape_json, one_line};
use crate::selection::Sink;

/// For a call, an event or a line of source. The JSON report has all of it.
pub(crate) const MAX_LINE: usize = 600;
pub(crate) const PATCH_NOTE: &str = "With this change the proof no longer held, and the valid calls gave the same replies. `mcpgate fix --write` applies it.";
const MAX_CALLS: usize = 12;
const MAX_EVENTS: usize = 6;
const MAX_OTHERS: usize = 20;
const MAX_ENTRY: usize = 120;

/// A sentence for each language that was installed for.
pub(crate) fn installed(server: &Server) -> impl Iterator<Item = String> {
    server.launch.iter().flat_map(|launch| &launch.installations).map(|it| {
        let source = it.lock.as_ref().map_or("with no lock file".into(), |it| format!("from {it}"));
        format!("Installed {source}, by {} on {}.", it.manager, it.runtime)
    })
}

/// The path from the repository's root. Shared code lies outside the server's folder.
pub(crate) fn path(server: &Server, location: &Location) -> String {
    let mut parts = Vec::new();
    for part in server.root.split('/').chain(location.path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
}

pub(crate) fn place(server: &Server, location: &Location) -> String {
    format!("{}:{}", path(server, location), location.line)
}

pub(crate) fn rule<'a>(report: &'a Report, finding: &Finding) -> Option<&'a Rule> {
    report.rules.iter().find(|rule| rule.id == finding.rule)
}

pub(crate) fn title<'a>(report: &'a Report, finding: &'a Finding) -> &'a str {
    rule(report, finding).map_or(&finding.rule, |rule| &rule.title)
}

/// The finding's message, after its tool's name unless it has that already.
pub(crate) fn message(finding: &Finding) -> String {
    match finding.tool.as_ref().filter(|tool| !finding.message.contains(&format!("`{tool}`"))) {
        Some(tool) => format!("`{tool}`: {}", finding.message),
        None => finding.message.clone(),
    }
}

/// The whole finding in a few lines, for a format that has one message for it.
pub(crate) fn story(server: &Server, finding: &Finding) -> String {
    let mut lines = vec![shortened(&finding.message, MAX_LINE)];
    lines.extend(entry_point(finding).map(|entry| format!("In {entry}.")));
    lines.extend(sink_note(server, finding));
    if let Some(proof) = &finding.proof {
        lines.push(format!("Proven: {}.", proof.effect));
        lines.extend(proof.calls.last().map(|it| format!("Sent: {}", shortened(&call(it), 400))));
    }
    lines.push(format!("Fix: {}", unwrapped(&finding.remedy)));
    lines.join("\n")
}

/// The further tools and parameters of one flaw.
pub(crate) fn others(sink: &Sink) -> Option<String> {
    let other = |finding: &&Finding| {
        let entry = entry_point(finding).unwrap_or_else(|| "the server".to_owned());
        format!("{} ({})", shortened(&entry, MAX_ENTRY), finding.id)
    };
    let others: Vec<_> = sink.findings[1..].iter().map(other).collect();
    let more = others.len().checked_sub(MAX_OTHERS).filter(|more| *more > 0);
    let more = more.map(|more| format!("; and {more} more")).unwrap_or_default();
    (!others.is_empty())
        .then(|| format!("Also in {}{more}.", others[..others.len().min(MAX_OTHERS)].join("; ")))
}

/// For a finding that is shown on a changed line, and not on its own.
pub(crate) fn sink_note(server: &Server, finding: &Finding) -> Option<String> {
    let place = shortened(&place(server, &finding.location), MAX_LINE);
    finding.changed_at.as_ref().map(|_| format!("The change leads to `{place}`."))
}

pub(crate) fn acceptance(finding: &Finding) -> Option<String> {
    let acceptance = finding.acceptance.as_ref()?;
    let until = acceptance.expires.as_ref().map(|day| format!(" until {day}")).unwrap_or_default();
    Some(format!("Accepted{until}: {}", unwrapped(&acceptance.reason)))
}

/// The gap's message, after the server and the tool that it is about.
pub(crate) fn gap(server: Option<&Server>, gap: &Gap) -> String {
    let names = server.map(|server| &server.key).into_iter().chain(&gap.tool);
    names.map(|name| format!("`{name}`: ")).collect::<String>() + &gap.message
}

/// Such as ``tool `scale`, parameter `target.name` ``. `None` for a finding about the whole server.
pub(crate) fn entry_point(finding: &Finding) -> Option<String> {
    let entry =
        format!("{} `{}`", finding.entry.unwrap_or(EntryKind::Tool), finding.tool.as_ref()?);
    Some(match &finding.parameter {
        Some(parameter) => format!("{entry}, parameter `{parameter}`"),
        None => entry,
    })
}

fn call(call: &Call) -> String {
    match call.kind {
        EntryKind::Tool => format!("{} {}", call.name, call.arguments),
        kind => format!("{kind} {} {}", call.name, call.arguments),
    }
}

/// JSON's own escapes keep the arguments fit to paste into a client.
pub(crate) fn calls(calls: &[Call]) -> String {
    lines(calls.iter().map(|it| one_line(&escape_json(&call(it)))).collect(), MAX_CALLS)
}

/// The calls that had the effect or, where it matters who sent them, each caller's visit.
pub(crate) fn sent(proof: &Proof) -> String {
    match proof.visits() {
        [] => calls(&proof.sent()),
        visits => lines(visits.iter().map(visit).collect(), MAX_EVENTS),
    }
}

fn visit(visit: &Visit) -> String {
    one_line(&escape_json(&visit.to_string()))
}

pub(crate) fn events(proof: &Proof) -> String {
    lines(proof.events.iter().map(|event| one_line(&event.to_string())).collect(), MAX_EVENTS)
}

/// Leaves out the middle of a long list, whose end is the point of it.
pub(crate) fn lines(mut lines: Vec<String>, limit: usize) -> String {
    if lines.len() > limit {
        let middle = limit / 2..lines.len() - (limit - 1) / 2;
        let note = format!("... {} more", middle.len());
        lines.splice(middle, [note]);
    }
    lines.iter().map(|line| shortened(line, MAX_LINE)).collect::<Vec<_>>().join("\n")
}

pub(crate) fn conclusion(proof: &Proof) -> String {
    let condition = if proof.upstream == Upstream::Succeeds {
        ""
    } else {
        " while the upstream service was failing"
    };
    if proof.phase == Some(mcpgate_model::Phase::Install) {
        return format!("{}. Seen while the script ran alone in a jail.", proof.effect);
    }
    let control = match &proof.control {
        _ if proof.visits().iter().any(|visit| visit.is_control) => ", beside a control",
        Some(_) => ", and not for a harmless control call",
        None => "",
    };
    format!(
        "{}{condition}. Seen again in a fresh jail{control}.",
        proof.effect.trim_end_matches('.')
    )
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(characters)
        .collect()
}

/// `1 tool`, `2 tools`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `limit` characters, the last three being dots if some were cut.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect(),
        None => text.to_owned(),
    }
}

/// Prose that was broken into lines to fit its source file, as one line.
pub(crate) fn unwrapped(prose: &str) -> String {
    prose.split_whitespace().collect::<Vec<_>>().join(" ")
}
