//! The capabilities of a profile, as an `mcpgate.toml`.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Capability, EntryKind, Needs, Profile};

use super::layout::{host_phrase, program_phrase};
use super::quote::{comment, needed_by, string};

pub(super) fn render(profile: &Profile) -> String {
    let mut text = comment(
        0,
        "What the server can do today. Merge this into its mcpgate.toml, and a scan fails when it gains a capability. Programs and hosts are listed for review; a scan does not compare them.",
    );
    text += "version = 1\n\n";
    // Only a tool has a list of its own.
    let is_tool = |needs: &&Needs| needs.entry == Some(EntryKind::Tool) && !needs.name.is_empty();
    let (tools, rest): (Vec<_>, Vec<_>) = profile.needs.iter().partition(is_tool);
    let mut shared = BTreeMap::<_, Vec<_>>::new();
    for needs in &rest {
        needs
            .capabilities
            .iter()
            .for_each(|it| shared.entry(*it).or_default().push(needs.holder()));
        text += &uses(needs);
    }
    text.extend(shared.iter().map(|(it, holders)| needed_by(0, it.as_str(), holders)));
    text += &allow(&shared.into_keys().collect());

    let mut named = BTreeSet::new();
    for tool in tools.into_iter().filter(|tool| named.insert(&tool.name)) {
        text += &format!(
            "\n[tools.{}]\n{}{}",
            string(&tool.name),
            uses(tool),
            allow(&tool.capabilities)
        );
    }
    text
}

fn allow(capabilities: &BTreeSet<Capability>) -> String {
    let names: Vec<_> = capabilities.iter().map(|it| string(it.as_str())).collect();
    format!("allow = [{}]\n", names.join(", "))
}

fn uses(needs: &Needs) -> String {
    let programs = needs.programs.iter().map(|program| program_phrase(program));
    let phrases = programs.chain(needs.hosts.iter().map(|host| host_phrase(host)));
    phrases.map(|phrase| needed_by(0, &phrase, &[needs.holder()])).collect()
}
