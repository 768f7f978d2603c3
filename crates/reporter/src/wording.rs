//! Phrases that the formats share. What they return is not yet inert.

use mcpgate_model::{Call, EntryKind, Finding, Location, Server};

/// The path from the repository's root.
pub(crate) fn path(server: &Server, location: &Location) -> String {
    let joined = format!("{}{}", server.root, location.path);
    let parts = joined.split('/').filter(|part| !matches!(*part, "" | "."));
    let path = parts.collect::<Vec<_>>().join("/");
    if path.is_empty() { ".".to_owned() } else { path }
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

pub(crate) fn call(call: &Call) -> String {
    match call.kind {
        EntryKind::Tool => format!("{} {}", call.name, call.arguments),
        kind => format!("{kind} {} {}", call.name, call.arguments),
    }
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
