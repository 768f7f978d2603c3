//! The capabilities that a server's purpose declares for all of its tools.

use std::collections::BTreeSet;

use mcpgate_core_analysis::{Rules, declared_capabilities};
use mcpgate_model::{Capability, Declaration, EntryKind, Finding, Server, Tool};

/// A server can be the client of a service. No purpose excuses running programs or changing files.
const OF_A_CLIENT: [Capability; 2] = [Capability::NetworkOutbound, Capability::Database];
/// With fewer, one tool would be most of them.
const MIN_TOOLS: usize = 3;

/// `closed` are the tools that say that they reach nothing outside.
pub(super) fn declare(server: &mut Server, closed: &BTreeSet<&str>, rules: &Rules) {
    let named = declared_capabilities(&Declaration::new(EntryKind::Tool, &server.key), rules);
    let is_purpose = |it: &Capability| named.contains(it) || is_common(&server.tools, *it);
    let mut implied: BTreeSet<_> = OF_A_CLIENT.into_iter().filter(is_purpose).collect();
    if implied.contains(&Capability::Database) {
        implied.insert(Capability::NetworkOutbound);
    }
    let is_excused = |finding: &Finding| {
        finding.rule == "privilege/undeclared"
            && finding.subject.parse().is_ok_and(|it| implied.contains(&it))
            && finding.tool.as_deref().is_some_and(|tool| !closed.contains(tool))
    };
    for finding in server.findings.extract_if(.., |finding| is_excused(finding)) {
        let own = server.tools.iter_mut().filter(|it| Some(&it.name) == finding.tool.as_ref());
        own.for_each(|it| it.capabilities.declared.extend(finding.subject.parse::<Capability>()));
    }
}

/// Whether most tools have it, and one of them says so.
fn is_common(tools: &[Tool], capability: Capability) -> bool {
    let all = tools.iter().map(|tool| &tool.capabilities);
    let users: Vec<_> = all
        .filter(|it| it.reachable.contains(&capability) || it.observed.contains(&capability))
        .collect();
    users.len() >= MIN_TOOLS
        && users.len() * 2 > tools.len()
        && users.iter().any(|it| it.declared.contains(&capability))
}
