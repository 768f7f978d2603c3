//! Checks the text that a server shows to the model, and puts each finding where the text is written.

use std::collections::BTreeSet;

use mcpgate_core_analysis::Analysis;
use mcpgate_fuzzer::shown_text::Shown;
use mcpgate_model::{Declaration, EntryKind, Finding, Location, Server, Severity};
use mcpgate_text::chain::find_tried_chains;
use mcpgate_text::poisoning::{Listing, check_listing};
use serde_json::json;

use super::{Evidence, registers};

/// Each search reads all of the source.
const MAX_SEARCHES: usize = 300;

impl Evidence<'_> {
    /// Adds the `metadata/` findings. `shown` is `None` when the server did not run.
    pub(crate) fn merge_texts(&self, shown: Option<Shown>, server: &mut Server) {
        let mut findings = check_listing(&listing_in_source(self.analysis), &[], self.rules);
        findings.iter_mut().for_each(|it| it.tool = it.tool.take().filter(|name| !name.is_empty()));
        let mut quoted = Vec::new();
        if let Some(shown) = shown {
            let mut live = check_listing(&shown.listing, &[], self.rules);
            live.extend(shown.findings);
            findings = self.reconciled(live, findings);
            quoted.extend(shown.rug_pulls.into_iter().map(|it| (it.finding, it.quote)));
            server.gaps.extend(shown.gaps);
        }
        let mut seen = BTreeSet::new();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings.retain(|it| {
            seen.insert((it.rule.clone(), it.entry, it.tool.clone(), it.subject.clone()))
        });
        quoted.extend(findings.into_iter().map(|finding| (finding.clone(), finding.subject)));
        for (searches, (finding, quote)) in quoted.into_iter().enumerate() {
            let near = self.registration(&finding).unwrap_or(self.entry_file);
            let written =
                (searches < MAX_SEARCHES).then(|| self.analysis.sources.locate(&quote, near));
            let location = written.flatten().unwrap_or_else(|| near.clone());
            server.findings.push(Finding { location, ..finding });
        }
    }

    /// Adds the `chain/` findings, which build on all the others.
    pub(crate) fn merge_chains(&self, server: &mut Server) {
        for mut chain in find_tried_chains(server, &self.run.results.trials, self.rules) {
            if chain.location.path.is_empty() {
                chain.location = self.entry_file.clone();
            }
            server.findings.push(chain);
        }
    }

    /// The live text counts. The source's adds what was not listed, and plain poison that the run
    /// did not bring out.
    fn reconciled(&self, mut live: Vec<Finding>, in_source: Vec<Finding>) -> Vec<Finding> {
        let mut only_read = Vec::new();
        for read in in_source {
            let listed = self.listed_as(&read);
            let name = listed.map(|it| &it.name).or(read.tool.as_ref());
            let mut own: Vec<_> = live
                .iter_mut()
                .filter(|it| (it.entry, it.tool.as_ref()) == (read.entry, name))
                .collect();
            // A live schema may spell the way to a nested field differently, which would change the id.
            let twins =
                own.iter_mut().filter(|it| (&it.rule, &it.subject) == (&read.rule, &read.subject));
            twins.for_each(|twin| twin.parameter.clone_from(&read.parameter));
            let is_unlisted = listed.is_none() && read.tool.is_some();
            let is_dormant = read.severity >= Severity::High
                && own.iter().all(|it| it.severity < Severity::High);
            if is_unlisted || is_dormant {
                only_read.push(read);
            }
        }
        live.extend(only_read);
        live
    }

    fn listed_as(&self, read: &Finding) -> Option<&Declaration> {
        let source = Declaration::new(read.entry?, read.tool.clone()?);
        self.listed.iter().find(|live| registers(&source, live, self.listed))
    }

    fn registration(&self, finding: &Finding) -> Option<&Location> {
        let named = Declaration::new(finding.entry?, finding.tool.clone()?);
        let is_named = |it: &&Declaration| (it.kind, &it.name) == (named.kind, &named.name);
        let live = self.listed.iter().find(is_named).unwrap_or(&named);
        let mut entries = self.analysis.entries.iter();
        entries.find(|it| registers(&it.declaration, live, self.listed)).map(|it| &it.location)
    }
}

/// The declarations that were found in the source.
fn listing_in_source(analysis: &Analysis) -> Listing {
    let mut listing = Listing { instructions: analysis.instructions.clone(), ..Listing::default() };
    for declared in analysis.entries.iter().map(|entry| &entry.declaration) {
        let definitions = match declared.kind {
            EntryKind::Tool => &mut listing.tools,
            EntryKind::Prompt => &mut listing.prompts,
            EntryKind::Resource => &mut listing.resources,
        };
        definitions.push(json!({
            "name": declared.name,
            "description": declared.description,
            "inputSchema": declared.input_schema,
            "uri": declared.uri,
        }));
    }
    listing
}
