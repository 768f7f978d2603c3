//! Runs the engine again with the installed packages that it could not see into.

use mcpgate_model::EntryKind;

use crate::engine::Wanted;
use crate::memo::{self, Store};
use crate::source::{Dependencies, Project};
use crate::{Analysis, Entry, Guard, Rules, Scope};

/// Each round goes one package further from the server's own code.
const MAX_ROUNDS: usize = 3;

pub(crate) fn look_inside(
    project: &mut Project,
    scope: &Scope,
    rules: &Rules,
    store: Option<&dyn Store>,
    (mut found, mut wanted): (Analysis, Wanted),
) -> Analysis {
    let mut dependencies = std::cell::LazyCell::new(|| Dependencies::of(scope));
    let is_tool = |entry: &Entry| {
        entry.declaration.kind == EntryKind::Tool && !entry.declaration.name.is_empty()
    };
    let lacks_tools = !found.entries.iter().any(is_tool);
    for _ in 0..MAX_ROUNDS {
        if !found.entries.iter().any(is_tool) {
            wanted.for_tools.extend(project.unknown_imports(rules));
        }
        if wanted.for_tools.is_empty() && wanted.for_input.is_empty() {
            break;
        }
        let dependencies = std::cell::LazyCell::force_mut(&mut dependencies);
        let mut has_tools = dependencies.add(project, wanted.for_tools, true);
        // Such a package may be split into several.
        while has_tools
            && lacks_tools
            && dependencies.add(project, project.unknown_imports(rules), true)
        {}
        if !dependencies.add(project, wanted.for_input, false) && !has_tools {
            break;
        }
        let deeper = memo::run(project, rules, store);
        // A package's resources alone would make a server whose tools were not found look read.
        has_tools = (has_tools || lacks_tools) && deeper.entries.iter().any(is_tool);
        if lacks_tools && has_tools {
            found.unread = deeper.unread;
        }
        wanted = deeper.wanted;
        for entry in deeper.entries {
            let key = |entry: &Entry| (entry.declaration.kind, entry.declaration.name.clone());
            match found.entries.iter_mut().find(|own| key(own) == key(&entry)) {
                Some(own) => refine(own, entry),
                None if has_tools && !entry.declaration.name.is_empty() => {
                    found.entries.push(entry)
                }
                None => {}
            }
        }
    }
    let enters = |entry: &Entry| !entry.unknown_libraries.is_empty();
    let lacks_packages = !found.entries.iter().any(is_tool) || found.entries.iter().any(enters);
    Analysis { lacks_packages, ..found }
}

/// What a tool can reach stays as its own code shows it, so that it does not depend on an install.
fn refine(own: &mut Entry, deeper: Entry) {
    if deeper.unread.len() < own.unread.len() {
        return *own = deeper;
    }
    // A package that could not be read to its end is as unknown as before.
    if deeper.unread.len() == own.unread.len() {
        let is_judged =
            |flow| deeper.flows.iter().chain(&deeper.guarded).any(|it| it.is_same(flow));
        let kept =
            own.flows.iter().filter(|flow| flow.guard != Guard::Unjudged && !is_judged(flow));
        own.flows = kept.cloned().collect();
        own.unknown_libraries.clear();
    }
    let (reachable, unread) = (own.reachable.clone(), Vec::new());
    own.absorb(Entry { reachable, unread, is_text_read: true, ..deeper });
}
