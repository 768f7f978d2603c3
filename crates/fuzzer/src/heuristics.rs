//! How the fuzzer reads calls and events, for checks that send its valid calls themselves.

use mcpgate_model::Event;
use mcpgate_sandbox::world::WORKSPACE;
use serde_json::Value;

use crate::events::texts;
use crate::secrets::{encodings, unwrapped};
use crate::signs::{SIGNS, words};
use crate::values::{self, Fill, World};

/// The best guess at a valid call, for a tool that was not fuzzed.
pub fn plausible_arguments(schema: &Value) -> Value {
    values::arguments(schema, Fill::Required, &World { workspace: WORKSPACE.into() })
}

/// Whether a tool's name says that it makes things which others need.
pub fn is_creating(tool: &str) -> bool {
    SIGNS.creating_tool.is_match(&words(tool)) && !is_disruptive(tool)
}

/// Whether a tool's name says that it leaves the others less to work with.
pub fn is_disruptive(tool: &str) -> bool {
    let name = words(tool);
    SIGNS.destroying_tool.is_match(&name) || SIGNS.configuring_tool.is_match(&name)
}

/// Whether the event is a request that holds all of `value`, plain or encoded.
pub fn sends(event: &Event, value: &str) -> bool {
    let holds = |text: &&String| {
        let text = unwrapped(text);
        text.contains(&unwrapped(value)) || encodings(value).iter().any(|form| text.contains(form))
    };
    matches!(event, Event::Http { .. }) && texts(event).iter().any(holds)
}
