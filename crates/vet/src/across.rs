//! What shows only when a config's servers are seen together.

use std::collections::{BTreeSet, HashMap, HashSet};

use mcpgate_core_analysis::Rules;
use mcpgate_model::{EntryKind, Finding, Location, Server};
use mcpgate_text::chain::find_chains;
use mcpgate_text::poisoning::{Listing, check_listing};
use serde_json::json;

/// One server of a config.
pub(crate) struct Member {
    pub(crate) server: Server,
    listing: Listing,
    /// Where a finding goes that has no better place.
    home: Location,
    /// A server that is set up for one project never meets those of another.
    project: Option<String>,
}

type Identity = (String, Option<EntryKind>, Option<String>, Option<String>, String);

fn identity(finding: &Finding) -> Identity {
    let Finding { rule, entry, tool, parameter, subject, .. } = finding;
    (rule.clone(), *entry, tool.clone(), parameter.clone(), subject.clone())
}

impl Member {
    /// Without raw definitions, the report's own tools stand in.
    pub(crate) fn new(
        mut server: Server,
        listing: Option<Listing>,
        home: Location,
        project: Option<String>,
    ) -> Self {
        let listing = listing.unwrap_or_else(|| {
            let tools = server.tools.iter().map(|tool| {
                json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.input_schema })
            });
            Listing { name: server.key.clone(), tools: tools.collect(), ..Listing::default() }
        });
        let unplaced = server.findings.iter_mut().filter(|it| it.location.path.is_empty());
        unplaced.for_each(|finding| finding.location = home.clone());
        Self { server, listing, home, project }
    }

    /// A finding that the server has already is kept once, at the worse of the two severities.
    fn add(&mut self, findings: Vec<Finding>) {
        let Server { findings: known, tools, .. } = &mut self.server;
        let mut places: HashMap<_, _> = known.iter().map(identity).zip(0..).collect();
        let tools: HashMap<_, _> = tools.iter().map(|tool| (&tool.name, &tool.location)).collect();
        for mut finding in findings {
            if let Some(&at) = places.get(&identity(&finding)) {
                if finding.severity > known[at].severity {
                    (known[at].severity, known[at].message) = (finding.severity, finding.message);
                }
                continue;
            }
            if finding.location.path.is_empty() {
                let own = finding.tool.as_ref().and_then(|name| (*tools.get(name)?).clone());
                finding.location = own.unwrap_or_else(|| self.home.clone());
            }
            places.insert(identity(&finding), known.len());
            known.push(finding);
        }
    }
}

pub(crate) fn check(members: &mut [Member], rules: &Rules) {
    let mut projects: BTreeSet<_> = members.iter().map(|member| member.project.clone()).collect();
    if projects.len() > 1 {
        projects.remove(&None);
    }
    for project in projects {
        let meets = |it: &&mut Member| {
            let shows_text = !it.server.tools.is_empty() || it.server.digests.contains_key("tools");
            (it.project.is_none() || it.project == project) && shows_text
        };
        let mut together: Vec<_> = members.iter_mut().filter(meets).collect();
        if together.len() > 1 {
            check_together(&mut together, rules);
        }
    }
}

fn check_together(members: &mut [&mut Member], rules: &Rules) {
    let mut found: Vec<_> = members.iter().map(|member| beside(member, members, rules)).collect();
    let servers: Vec<_> = members.iter().map(|member| &member.server).collect();
    for (at, chain) in find_chains(&servers, rules) {
        found[at].push(chain);
    }
    members.iter_mut().zip(found).for_each(|(member, findings)| member.add(findings));
}

/// What a server's text means only beside the others'. One that is entered twice is no stranger to itself.
fn beside(member: &Member, all: &[&mut Member], rules: &Rules) -> Vec<Finding> {
    let others = all.iter().filter(|other| other.listing.tools != member.listing.tools);
    let neighbours: Vec<_> = others.map(|other| &other.listing).collect();
    let alone = check_listing(&member.listing, &[], rules);
    let alone: HashSet<_> = alone.iter().map(|it| (identity(it), it.severity)).collect();
    let mut findings = check_listing(&member.listing, &neighbours, rules);
    findings.retain(|finding| !alone.contains(&(identity(finding), finding.severity)));
    findings
}
