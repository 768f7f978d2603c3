//! The files and folders that a valid call needed, and did not find.

use mcpgate_model::{Call, Event, Flaw, Plant};
use mcpgate_sandbox::world::{HOME, PROGRAMS, WORKSPACE};

use crate::Entry;
use crate::events::effect;
use crate::signs::{SIGNS, file_name, is_within};
use crate::subject::Outcome;
use crate::values::{Role, Slot};

/// Files in the workspace that the call named and the server wanted to exist.
pub(crate) fn files(slots: &[Slot], call: &Call, outcome: &Outcome) -> Vec<Plant> {
    let files = slots.iter().filter(|slot| {
        slot.role == Role::File && outcome.failed() && SIGNS.no_such_file.is_match(outcome.text())
    });
    let paths = files
        .filter_map(|slot| slot.get(&call.arguments)?.as_str())
        .filter(|path| is_within(path, WORKSPACE) && outcome.text().contains(path))
        .filter(|path| !SIGNS.packed_file.is_match(path));
    let files = paths.map(|path| Plant::File { path: path.into(), content: "A sample.\n".into() });
    files.collect()
}

/// Folders that the source names, and that a tool which goes to a path looked for in vain.
pub(crate) fn folders(entry: &Entry, call: &Call, outcome: &Outcome) -> Vec<Plant> {
    let Entry { flows, sources, .. } = entry;
    let is_stopped = outcome.failed() || outcome.events().all(|event| effect(event).is_none());
    if !is_stopped || flows.iter().all(|(_, flaw)| *flaw != Flaw::Path) {
        return Vec::new();
    }
    let is_named = |path: &&String| {
        let name = file_name(path);
        let ends = |text: &str| {
            ['"', '\'', '`', '/'].iter().any(|it| text.contains(&format!("{name}{it}")))
        };
        name.len() > 2
            && !is_within(path, PROGRAMS)
            && !call.arguments.to_string().contains(name)
            && sources.texts().any(ends)
    };
    let missed = outcome.events().filter_map(|event| match event {
        // What is hidden, but for the server's own folder at home, is some program's state.
        Event::Missing { path }
            if !path.replacen(&format!("{HOME}/."), "", 1).contains("/.")
                && !is_within(path, WORKSPACE) =>
        {
            Some(path)
        }
        _ => None,
    });
    missed.filter(is_named).take(2).map(|path| Plant::Folder { path: path.clone() }).collect()
}
