//! The reply that a server needs in order to start.

use mcpgate_core_analysis::Reads;
use mcpgate_model::{Event, Plant};
use mcpgate_sandbox::plausible::OBJECT;
use mcpgate_session::launcher::FailedStart;
use serde_json::Value;

use super::complaint::mended;
use super::instance::{Guess, instance};
use crate::events::path_of;
use crate::replies::{Endpoint, Reply, merged};

/// Each costs a start of the server.
const MAX_REPLIES: usize = 3;

/// Others to try for the last request that it made, likeliest first.
pub fn replies_for_start(start: &FailedStart) -> Vec<Plant> {
    let last = start.events.iter().rev().find_map(|it| match &it.event {
        Event::Http { method, url, .. } => {
            Some(Endpoint { method: method.clone(), path: path_of(url).into() })
        }
        _ => None,
    });
    let Some(endpoint) = last else { return Vec::new() };
    let planted = start.plants.iter().rev().find_map(|plant| match plant {
        Plant::Reply { path, body, .. } if *path == endpoint.path => Some(body.as_str()),
        _ => None,
    });
    let present: Value = serde_json::from_str(planted.unwrap_or(OBJECT)).unwrap_or_default();
    let expected =
        planted.is_none().then(|| Reads::new(start.sources).expected(None, &endpoint.path));
    let read = expected.iter().flatten().flat_map(|schema| instance(schema, Guess::First));
    let bodies = read.map(|body| merged(present.clone(), body)).chain(mended(&present, start.log));
    let new = bodies.filter(|body| *body != present).take(MAX_REPLIES);
    new.map(|body| Reply { status: 200, body }.plant(&endpoint)).collect()
}
