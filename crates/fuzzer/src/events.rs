//! The parts of an event.

use mcpgate_model::Event;

/// The parts of an event that a parameter can end up in.
pub(crate) fn texts(event: &Event) -> Vec<&String> {
    match event {
        Event::Exec { path, argv } => argv.iter().chain([path]).collect(),
        Event::Http { url, headers, body, .. } => headers.iter().chain([url, body]).collect(),
        Event::File { path, .. } | Event::Missing { path } | Event::Decoy { path, .. } => {
            vec![path]
        }
        Event::Dns { name } => vec![name],
        Event::Statement { text, values, .. } => values.iter().chain([text]).collect(),
        Event::Commit { text } | Event::Content { text, .. } => vec![text],
        Event::Connect { .. } | Event::Listen { .. } => Vec::new(),
    }
}

/// Without the port.
pub(crate) fn host_of(url: &str) -> &str {
    url.split('/').nth(2).and_then(|host| host.split(':').next()).unwrap_or_default()
}

/// Without the query.
pub(crate) fn path_of(url: &str) -> &str {
    let start = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at);
    url[start..].split('?').next().unwrap_or_default()
}

pub(crate) fn normalised(folder: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.iter().map(|part| format!("/{part}")).collect()
}
