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
        Event::Connect { .. } | Event::Listen { .. } => Vec::new(),
    }
}
