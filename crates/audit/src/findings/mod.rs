//! Joins what the source says with what the run showed, so that one flaw is one finding.

mod install_scripts;
mod proofs;
mod proven_position;
mod purpose;
mod rating;
pub(crate) mod rewording;
mod sequence_power;
mod texts;

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_core_analysis::{
    Analysis, Entry, Flow, Guard, Rules, Unread, declared_capabilities, judge_capabilities,
};
use mcpgate_fuzzer::run::Run;
use mcpgate_fuzzer::{Exercise, same_parameter};
use mcpgate_model::{
    Capabilities, Capability, Declaration, EntryKind, Flaw, Gap, GapCode, Location, Server, Tool,
};

pub(crate) use self::install_scripts::merge_scripts;
use self::proofs::Judge;
pub(crate) use self::rewording::as_before;
use crate::coverage::EntryPoint;
use crate::tool_policy::ToolPolicy;

/// What the source says about one entry point.
#[derive(Default)]
pub(crate) struct SourceView {
    pub(crate) location: Option<Location>,
    pub(crate) reachable: BTreeMap<Capability, Location>,
    /// Guarded ones too: a run may get past a guard that looks sound.
    pub(crate) flows: Vec<Flow>,
    pub(crate) constants: Vec<String>,
    pub(crate) unread: BTreeSet<Unread>,
    unknown_libraries: BTreeSet<String>,
    pub(crate) has_unread_text: bool,
}

impl SourceView {
    fn add(&mut self, entry: &Entry, is_own: impl Fn(&Flow) -> bool) {
        self.location.get_or_insert_with(|| entry.location.clone());
        for flow in entry.flows.iter().chain(&entry.guarded).filter(|flow| is_own(flow)) {
            if !self.flows.iter().any(|known| known.is_same(flow)) {
                self.flows.push(flow.clone());
            }
        }
        self.constants.extend(entry.constants.iter().cloned());
        self.unread.extend(entry.unread.iter().cloned());
        self.unknown_libraries.extend(entry.unknown_libraries.iter().cloned());
        self.has_unread_text |= !entry.is_text_read;
    }

    /// A run does not show which sink a value came to, so it can speak only of a parameter's one sink.
    pub(crate) fn lowerable(&self) -> BTreeSet<(String, Flaw)> {
        let is_alone = |flow: &&Flow| {
            let alike = self.flows.iter().filter(|other| other.flaw == flow.flaw);
            alike.filter(|other| same_parameter(&other.parameter, &flow.parameter)).count() == 1
        };
        let open = self.flows.iter().filter(|flow| flow.guard != Guard::Sound);
        open.filter(is_alone).map(|flow| (flow.parameter.clone(), flow.flaw)).collect()
    }
}

/// Whether `source` is the registration of `live`, perhaps under a prefix that is added at run time.
fn registers(source: &Declaration, live: &Declaration, listed: &[Declaration]) -> bool {
    if source.kind != live.kind {
        return false;
    }
    let is_prefixed = || {
        let prefix = live.name.strip_suffix(&source.name).unwrap_or_default();
        prefix.ends_with(['_', '-', '.', '/'])
            && listed.iter().all(|other| other.name != source.name)
    };
    source.uri.is_some() && source.uri == live.uri
        || !source.name.is_empty() && (source.name == live.name || is_prefixed())
}

pub(crate) fn source_view(
    declaration: &Declaration,
    listed: &[Declaration],
    analysis: &Analysis,
) -> SourceView {
    let mut view = SourceView::default();
    let is_exact = analysis.entries.iter().any(|entry| entry.declaration.name == declaration.name);
    let is_own = |entry: &&Entry| {
        registers(&entry.declaration, declaration, listed)
            && (!is_exact || entry.declaration.name == declaration.name)
    };
    for entry in analysis.entries.iter().filter(is_own) {
        view.add(entry, |_| true);
        view.reachable.extend(entry.reachable.clone());
    }
    if view.location.is_none() {
        // A dispatcher that serves all tools at once: a flow belongs to those that have its parameter.
        let has = |flow: &Flow| {
            declaration.input_schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .any(|(name, _)| same_parameter(name, &flow.parameter))
        };
        for entry in analysis.entries.iter().filter(|entry| {
            entry.declaration.name.is_empty() && entry.declaration.kind == declaration.kind
        }) {
            view.add(entry, has);
        }
    }
    view
}

/// The capabilities whose use by `holder`, or at start-up, would be a finding.
pub(crate) fn unexpected(
    holder: Option<&Declaration>,
    allowed: Option<&BTreeSet<Capability>>,
    rules: &Rules,
) -> BTreeSet<Capability> {
    let all = Capability::ALL.iter().copied().collect();
    let findings =
        judge_capabilities(holder, &BTreeMap::new(), &all, allowed, &Location::file(""), rules);
    findings.iter().filter_map(|finding| finding.subject.parse().ok()).collect()
}

pub(crate) struct Evidence<'a> {
    pub(crate) analysis: &'a Analysis,
    /// What the running server listed. Empty when it did not run.
    pub(crate) listed: &'a [Declaration],
    pub(crate) run: &'a Run,
    pub(crate) tools: &'a ToolPolicy,
    /// The start command, as the user gave it.
    pub(crate) words: &'a [String],
    pub(crate) rules: &'a Rules,
    /// Where a finding goes that has no better place.
    pub(crate) entry_file: &'a Location,
}

impl Evidence<'_> {
    /// Fills in the server's tools and findings, and returns what is known of each entry point.
    pub(crate) fn merge_into(&self, server: &mut Server) -> Vec<EntryPoint> {
        let unlisted = self.unlisted();
        let listed = self.listed.iter().map(|declaration| (declaration, true));
        let all = listed.chain(unlisted.iter().map(|declaration| (declaration, false)));
        let entries: Vec<_> = all
            .map(|(declaration, is_listed)| self.merge_entry(declaration, is_listed, server))
            .collect();
        let closed = self.listed.iter().chain(&unlisted).filter(|it| it.open_world == Some(false));
        purpose::declare(server, &closed.map(|it| it.name.as_str()).collect(), self.rules);
        self.merge_startup(server);
        server.findings.extend(self.analysis.findings.iter().cloned());

        let own = self.tools.by_name.keys().filter(|it| !self.tools.shared.contains(*it));
        for name in own.filter(|_| !entries.is_empty()) {
            if entries.iter().all(|entry| entry.name != *name) {
                let message =
                    format!("the config names the tool `{name}`, which the server does not have");
                server.gaps.push(Gap::new(GapCode::UnknownTool, message));
            }
        }
        entries
    }

    /// The entry points that only the source shows.
    fn unlisted(&self) -> Vec<Declaration> {
        let mut unlisted: Vec<Declaration> = Vec::new();
        for source in self.analysis.entries.iter().map(|entry| &entry.declaration) {
            let is_listed = self.listed.iter().any(|live| {
                registers(source, live, self.listed)
                    || source.name.is_empty()
                        && source.kind == live.kind
                        && source.kind == EntryKind::Tool
            });
            if !is_listed
                && !unlisted
                    .iter()
                    .any(|known| (known.kind, &known.name) == (source.kind, &source.name))
            {
                unlisted.push(source.clone());
            }
        }
        unlisted
    }

    fn merge_entry(
        &self,
        declaration: &Declaration,
        is_listed: bool,
        server: &mut Server,
    ) -> EntryPoint {
        let name = &declaration.name;
        let mut source = source_view(declaration, self.listed, self.analysis);
        if name.is_empty() {
            for entry in self.analysis.entries.iter().filter(|entry| {
                entry.declaration.name.is_empty() && entry.declaration.kind == declaration.kind
            }) {
                source.add(entry, |_| true);
                source.reachable.extend(entry.reachable.clone());
            }
        }
        let indexes: Vec<_> = self.run.indexes_of(declaration).collect();
        let exercises = || indexes.iter().map(|&index| &self.run.results.entries[index]);
        let exercise = exercises().next().cloned().unwrap_or_default();
        let proven = self.run.results.proven.iter();
        let proven = proven.filter(|proven| proven.entry.is_some_and(|it| indexes.contains(&it)));
        let location = source.location.as_ref().unwrap_or(self.entry_file);

        let allowed = self.tools.allowed(name);
        let declared = |declaration: &Declaration| {
            allowed.cloned().unwrap_or_else(|| declared_capabilities(declaration, self.rules))
        };
        let proven: Vec<_> = proven.collect();
        let judge = |declaration: &Declaration| {
            let declared = &declared(declaration);
            let declaration = Some(declaration);
            let judge = Judge {
                declaration,
                script: None,
                source: &source,
                location,
                declared,
                evidence: self,
            };
            let mut findings = judge.findings(&proven, &exercise.defused);
            // With no name there is no declaration to hold the capabilities against, only an allow-list.
            if !name.is_empty() || allowed.is_some() {
                findings.extend(judge.privileges(&proven, allowed));
            }
            findings
        };
        let mut findings = judge(declaration);
        if let Some(before) = rewording::as_before(declaration, &self.tools.earlier) {
            rewording::keep_stricter(&mut findings, judge(&before));
        }
        for finding in findings.iter_mut().filter(|_| name.is_empty()) {
            finding.tool = None;
        }
        server.findings.append(&mut findings);
        if !source.unknown_libraries.is_empty() && !name.is_empty() {
            let names: Vec<_> =
                source.unknown_libraries.iter().map(|it| format!("`{it}`")).collect();
            let message = format!("its input enters {}, whose code was not read", names.join(", "));
            server.gaps.push(Gap::new(GapCode::LibraryNotRead, message).on(name));
        }

        let entry = EntryPoint {
            kind: declaration.kind,
            name: name.clone(),
            is_skipped: self.tools.skips(name),
            is_listed,
            is_in_source: source.location.is_some(),
            has_unread_text: source.has_unread_text,
            unread: source.unread,
            runs: exercises().map(|exercise| exercise.coverage.clone()).collect(),
        };
        if declaration.kind == EntryKind::Tool && !name.is_empty() {
            let Exercise { coverage, completed, stopped_at, valid_calls, observed, .. } = exercise;
            server.tools.push(Tool {
                name: name.clone(),
                description: declaration.description.clone(),
                input_schema: sorted(declaration.input_schema.clone()),
                digest: None,
                capabilities: Capabilities {
                    declared: declared(declaration),
                    reachable: source.reachable.into_keys().collect(),
                    observed,
                },
                location: source.location,
                reached: coverage.reach.is_ok(),
                completed: Some(completed),
                stopped_at,
                valid_calls,
            });
        }
        entry
    }

    fn merge_startup(&self, server: &mut Server) {
        // Where the source shows no handler, start-up code cannot be told from a tool's.
        let unknown = BTreeMap::new();
        let reachable =
            if self.analysis.entries.is_empty() { &unknown } else { &self.analysis.startup };
        let allowed = self.tools.allow.as_ref();
        let observed = self.run.results.startup.clone();
        let declared = allowed.cloned().unwrap_or_default();
        let source = SourceView { reachable: reachable.clone(), ..SourceView::default() };
        let judge = Judge {
            declaration: None,
            script: None,
            source: &source,
            location: self.entry_file,
            declared: &declared,
            evidence: self,
        };
        let proven = self.run.results.proven.iter().filter(|proven| proven.entry.is_none());
        let proven: Vec<_> = proven.collect();
        server.findings.extend(judge.findings(&proven, &BTreeSet::new()));
        server.findings.extend(judge.privileges(&proven, allowed));
        server.startup =
            Capabilities { declared, reachable: reachable.keys().copied().collect(), observed };
    }
}

/// A server may give a schema's keys in another order on each start.
fn sorted(mut schema: serde_json::Value) -> serde_json::Value {
    schema.sort_all_objects();
    schema
}
