//! Judges a server of which only the definitions are known: a saved list, or a remote server.

use std::collections::HashSet;

use mcpgate_core_analysis::{Rules, declared_capabilities};
use mcpgate_model::{Capabilities, Gap, GapCode, Server, Tool, tool_list_digest};
use mcpgate_session::catalog::tool_declaration;
use mcpgate_text::chain::find_chains;
use mcpgate_text::poisoning::{Listing, check_listing};

/// Fills in the server's tools and findings. The caller gives them their locations.
pub(crate) fn judge(server: &mut Server, listing: &Listing, rules: &Rules) {
    let mut names = HashSet::new();
    let named = listing.tools.iter().filter(|tool| {
        tool["name"].as_str().is_some_and(|name| !name.is_empty() && names.insert(name))
    });
    server.tools.extend(named.map(tool_declaration).map(|declaration| Tool {
        capabilities: Capabilities {
            declared: declared_capabilities(&declaration, rules),
            ..Capabilities::default()
        },
        name: declaration.name,
        description: declaration.description,
        input_schema: declaration.input_schema,
        digest: None,
        location: None,
        reached: false,
        completed: None,
        stopped_at: None,
        valid_calls: Vec::new(),
    }));
    server.digests.insert("tools".into(), tool_list_digest(&listing.tools));
    server.findings.extend(check_listing(listing, &[], rules));
    if server.tools.is_empty() && listing.prompts.is_empty() && listing.resources.is_empty() {
        let message = "the list holds no tool, resource or prompt; a server may list its tools only once it is configured or signed in to";
        server.gaps.push(Gap::new(GapCode::NoTools, message));
    }
}

/// Chains stand at their tools, so this comes after those have their locations.
pub(crate) fn add_chains(server: &mut Server, rules: &Rules) {
    let chains = find_chains(&[server], rules);
    server.findings.extend(chains.into_iter().map(|(_, chain)| chain));
}
