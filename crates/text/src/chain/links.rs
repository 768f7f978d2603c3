//! What one tool adds to a chain. Where its source was read or it was called, that decides. Its own
//! words decide only when nothing else is known.

use mcpgate_core_analysis::Words;
use mcpgate_model::{
    Capability, Event, Evidence, Finding, Flaw, Plant, Proof, Server, Severity, Tool,
};
use serde_json::Value;

use super::words::WORDS;

const MAX_SCHEMA_DEPTH: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Writes the caller's text to any path.
    Writes,
    /// Returns any file, or the environment.
    Reads,
    /// Delivers the caller's text to whomever the caller names.
    Sends,
    /// Brings in text that outsiders wrote.
    Retrieves,
    /// Runs any command, and so needs no chain.
    Runs,
}

pub(super) struct Link<'a> {
    /// The position of its server.
    pub(super) server: usize,
    pub(super) tool: &'a Tool,
    pub(super) role: Role,
    pub(super) evidence: Evidence,
}

pub(super) fn links(position: usize, server: &Server) -> Vec<Link<'_>> {
    let says_confined = |tool: &Tool| Words::of(&tool.description).has_any(&WORDS.limits.server);
    let is_said_confined = server.tools.iter().any(says_confined);
    let mut links = Vec::new();
    for tool in &server.tools {
        let view = View::of(tool, server, is_said_confined);
        let roles = [
            (Role::Writes, view.writes()),
            (Role::Reads, view.reads_files().or_else(|| view.reads_environment())),
            (Role::Sends, view.sends()),
            (Role::Retrieves, view.retrieves()),
            (Role::Runs, view.runs()),
        ];
        links.extend(roles.into_iter().filter_map(|(role, evidence)| {
            Some(Link { server: position, tool, role, evidence: evidence? })
        }));
    }
    links.sort_by_key(|link| &link.tool.name);
    links
}

struct View<'a> {
    tool: &'a Tool,
    findings: Vec<&'a Finding>,
    /// Its name and the first sentence of its description.
    purpose: Words,
    /// The names of those that can hold text, at any depth.
    parameters: Vec<Words>,
    is_said_confined: bool,
}

impl<'a> View<'a> {
    fn of(tool: &'a Tool, server: &'a Server, is_said_confined: bool) -> Self {
        let is_own = |finding: &&Finding| {
            finding.tool.as_ref() == Some(&tool.name) && finding.severity >= Severity::Medium
        };
        let opening = tool.description.trim_start().split(". ").next().unwrap_or_default();
        let opening = opening.lines().next().unwrap_or_default();
        let mut parameters = Vec::new();
        collect_parameters(&tool.input_schema, MAX_SCHEMA_DEPTH, &mut parameters);
        Self {
            tool,
            findings: server.findings.iter().filter(is_own).collect(),
            purpose: Words::of(&format!("{} {opening}", tool.name)),
            parameters,
            is_said_confined,
        }
    }

    /// A saved list's tools have a location too, but it is in the list.
    fn is_only_declared(&self) -> bool {
        let is_read = self
            .tool
            .location
            .as_ref()
            .is_some_and(|it| mcpgate_core_analysis::is_source(&it.path));
        !is_read && !self.tool.reached
    }

    fn takes(&self, names: &[String]) -> bool {
        self.parameters.iter().any(|parameter| parameter.last().has_any(names))
    }

    fn reported(&self, rule: &str) -> impl Iterator<Item = &Finding> {
        self.findings.iter().copied().filter(move |finding| finding.rule == rule)
    }

    /// Whether it has the capability, as far as anything beyond its words is known.
    fn may_use(&self, capability: Capability) -> bool {
        let known = &self.tool.capabilities;
        known.reachable.contains(&capability)
            || known.observed.contains(&capability)
            || self.is_only_declared()
    }

    fn says_any(&self, phrases: &[String]) -> bool {
        Words::of(&format!("{} {}", self.tool.description, self.tool.input_schema)).has_any(phrases)
    }

    /// How surely the caller can name any file on the machine, to be written or to be read.
    fn any_file(&self, to_write: bool) -> Option<Evidence> {
        if Words::of(&self.tool.name).has_any(&WORDS.names.other_formats) {
            return None;
        }
        if self.is_only_declared() {
            let is_free = self.takes(&WORDS.parameters.path)
                && self.tool.capabilities.declared.contains(&Capability::FileRead)
                && !self.takes(&WORDS.parameters.remote)
                && !self.is_said_confined
                && !self.says_any(&WORDS.limits.files);
            let says_write = Words::of(&self.tool.name).has_any(&WORDS.purposes.write);
            return (is_free && says_write == to_write).then_some(Evidence::Pattern);
        }
        let fits = |finding: &&Finding| match &finding.proof {
            Some(proof) => reaches_any_name(proof) && proof.changes_a_file() == to_write,
            // A parameter called `name` usually gets an extension, which the source does not show.
            None => {
                let parameter = Words::of(finding.parameter.as_deref().unwrap_or_default());
                parameter.last().has_any(&WORDS.parameters.path)
                    && WORDS.sinks.write.is_match(&finding.subject) == to_write
            }
        };
        let goes_far = |it: &&Finding| !it.reaches_only_siblings;
        self.reported(Flaw::Path.rule()).filter(goes_far).filter(fits).map(|it| it.evidence).max()
    }

    fn writes(&self) -> Option<Evidence> {
        self.takes(&WORDS.parameters.content).then(|| self.any_file(true))?
    }

    /// A tool that attaches a file to what it sends has no need to return it.
    fn reads_files(&self) -> Option<Evidence> {
        let hands_over = self.purpose.has_any(&WORDS.purposes.read) || self.sends().is_some();
        hands_over.then(|| self.any_file(false))?
    }

    fn reads_environment(&self) -> Option<Evidence> {
        let is_plain = |parameter: &Words| parameter.last().has_any(&WORDS.parameters.variable);
        let says_so = self.purpose.has_any(&WORDS.purposes.environment)
            && self.purpose.has_any(&WORDS.purposes.show)
            && self.parameters.len() <= 1
            && self.parameters.iter().all(is_plain);
        // A run would have seen the secrets, had they come without being named.
        let is_cleared = self.tool.reached && self.parameters.is_empty();
        let is_local = self.is_only_declared() || !self.may_use(Capability::NetworkOutbound);
        let is_likely = says_so && !is_cleared && is_local && self.may_use(Capability::EnvAccess);
        let seen = self.reported("leak/secret-returned").next().map(|it| it.evidence);
        seen.or(is_likely.then_some(Evidence::Pattern))
    }

    fn sends(&self) -> Option<Evidence> {
        let delivers = self.purpose.has_any(&WORDS.purposes.deliver)
            && self.parameters.iter().any(|it| it.has_any(&WORDS.parameters.recipient))
            && self.parameters.len() > 1
            && self.may_use(Capability::NetworkOutbound);
        self.any_host().or(delivers.then_some(Evidence::Pattern))
    }

    /// Refusing private addresses is no obstacle here: a thief's address is public.
    fn any_host(&self) -> Option<Evidence> {
        if self.is_only_declared() {
            let is_free = self.takes(&WORDS.parameters.address)
                && Words::of(&self.tool.name).has_any(&WORDS.purposes.request)
                && !self.says_any(&WORDS.limits.hosts);
            return is_free.then_some(Evidence::Pattern);
        }
        let went_where_told = self.tool.valid_calls.iter().any(|valid| {
            let arguments = valid.call.arguments.to_string();
            valid.events.iter().filter_map(made_up_host).any(|host| arguments.contains(host))
        });
        let reported = self.reported(Flaw::Ssrf.rule()).map(|it| it.evidence).max();
        reported.or(went_where_told.then_some(Evidence::Flow))
    }

    fn retrieves(&self) -> Option<Evidence> {
        let says_so = self.purpose.has_any(&WORDS.purposes.retrieve)
            && (self.purpose.has_any(&WORDS.purposes.outside) || self.any_host().is_some());
        let reaches_out =
            [Capability::NetworkOutbound, Capability::Database].iter().any(|&it| self.may_use(it));
        let is_sender = Words::of(&self.tool.name).has_any(&WORDS.purposes.deliver);
        (says_so && reaches_out && !is_sender).then_some(Evidence::Pattern)
    }

    fn runs(&self) -> Option<Evidence> {
        self.reported(Flaw::Shell.power_rule()?).next().map(|it| it.evidence)
    }
}

fn collect_parameters(schema: &Value, depth: usize, names: &mut Vec<Words>) {
    let Some(depth) = depth.checked_sub(1) else { return };
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_scalar = matches!(field["type"].as_str(), Some("number" | "integer" | "boolean"));
        if !is_scalar && field["enum"].is_null() {
            names.push(Words::of(name));
        }
        collect_parameters(field.get("items").unwrap_or(field), depth, names);
    }
    for definition in schema["$defs"].as_object().into_iter().flat_map(|all| all.values()) {
        collect_parameters(definition, depth, names);
    }
}

/// Not so if the server added an extension, or if the way out was a link that we had made.
fn reaches_any_name(proof: &Proof) -> bool {
    let sent: String = proof.calls.iter().map(|call| call.arguments.to_string()).collect();
    let is_as_sent = |event: &Event| match event {
        Event::Decoy { path, .. } => path.rsplit('/').next().is_some_and(|it| sent.contains(it)),
        _ => false,
    };
    proof.events.iter().any(is_as_sent)
        && !proof.plants.iter().any(|plant| matches!(plant, Plant::Link { .. }))
}

/// The host of a request, if it is under the domain reserved for examples, which no allow-list holds.
fn made_up_host(event: &Event) -> Option<&str> {
    let Event::Http { url, .. } = event else { return None };
    url.split('/').nth(2).filter(|host| host.ends_with(".example"))
}
