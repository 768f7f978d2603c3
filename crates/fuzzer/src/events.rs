//! The parts of an event, and what it shows.

use mcpgate_model::{Backend, Event};

use crate::signs::{SIGNS, file_name};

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

/// What an event shows a call to have done, if it is more than a runtime's housekeeping.
pub fn effect(event: &Event) -> Option<String> {
    match event {
        Event::Exec { path, argv } if !SIGNS.incidental_program.is_match(file_name(path)) => {
            let words = argv.iter().skip(1).flat_map(|word| word.split(' '));
            let verbs = words.filter(|word| {
                !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase())
            });
            Some(format!(
                "exec {} {}",
                file_name(path),
                verbs.take(2).collect::<Vec<_>>().join(" ")
            ))
        }
        Event::File { path, access } if !SIGNS.incidental_file.is_match(path) => {
            Some(format!("file {access}"))
        }
        Event::Http { .. } => Some("network http".into()),
        Event::Statement { backend: Backend::Postgres | Backend::Mysql, .. } => {
            Some("network sql".into())
        }
        Event::Connect { address } if address.port() != 53 => Some("network".into()),
        _ => None,
    }
}
