use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::severity::Severity;
use crate::{
    Activity, ActivityChange, Call, Capabilities, Change, Component, Coverage, Event, Finding, Gap,
    Location, Persona, Review, Rule, Shard, Terms, Threshold, ToolChange, Usage, risk,
};

pub const SCHEMA_VERSION: u32 = 1;

crate::word_enum! {
    /// Ordered so that the greater one wins when verdicts are combined.
    Verdict {
        Pass = "pass",
        Incomplete = "incomplete",
        Fail = "fail",
    }
}

crate::word_enum! {
    /// What watched the jail's system calls.
    Observer {
        Ebpf = "ebpf",
        Seccomp = "seccomp",
    }
}

/// The whole result of an audit. Every format is rendered from this alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub mcpgate_version: String,
    pub verdict: Verdict,
    /// 0 to 100; that of the worst server.
    pub score: u8,
    pub level: Severity,
    /// The threshold that was applied: a level, a score or `never`.
    pub fail_on: String,
    /// Null without `--base`.
    #[serde(default)]
    pub change: Option<Change>,
    /// Null unless the report covers only one shard of the servers.
    #[serde(default)]
    pub shard: Option<Shard>,
    /// The gaps that belong to no one server.
    #[serde(default)]
    pub gaps: Vec<Gap>,
    pub servers: Vec<Server>,
    /// The rules that the findings name.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    /// The package name or the folder: never the server's own word.
    pub key: String,
    pub name: String,
    /// What was scanned: a package with its version, or a folder.
    pub target: String,
    /// The server's folder relative to the repository root, ending in a slash. Empty for the root
    /// itself and for a package. Locations are relative to it.
    pub root: String,
    pub verdict: Verdict,
    pub score: u8,
    /// Null when nothing ran.
    pub observer: Option<Observer>,
    pub launch: Option<Launch>,
    /// The MCP revision that the server spoke.
    pub protocol_version: Option<String>,
    /// SHA-256 digests of what was audited: `code` for the analysed source, `tools` when the server
    /// listed them, `files` for what an attestation binds, when the server was to be run, and `image`
    /// for an image's configuration.
    pub digests: BTreeMap<String, String>,
    /// The power of code that runs outside any tool.
    pub startup: Capabilities,
    pub gaps: Vec<Gap>,
    /// Every entry point, and what was done with it. Null when the server's code was not at hand.
    #[serde(default)]
    pub coverage: Option<Vec<Coverage>>,
    pub tools: Vec<Tool>,
    pub findings: Vec<Finding>,
    /// With `--base`, the tools that differ from the base's.
    #[serde(default)]
    pub surface: Vec<ToolChange>,
    /// With `--base`, the hosts, programs and install scripts that differ from the base's.
    #[serde(default)]
    pub activity_changes: Vec<ActivityChange>,
    /// Empty when nothing was installed or run.
    #[serde(default)]
    pub activity: Activity,
    /// The packages that `--advisories` looked up. Left out without that option.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    /// Who gets which tools. Empty unless the server was run over HTTP.
    #[serde(default)]
    pub personas: Vec<Persona>,
    /// What `mcpgate harden` works from. Null when the server's code was not at hand.
    #[serde(default)]
    pub usage: Option<Usage>,
    /// What `mcpgate attest` binds. Null unless the server was run from a folder or a package.
    #[serde(default)]
    pub terms: Option<Terms>,
    /// Left out unless a model was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// The files that its findings' patches change.
    #[serde(skip)]
    pub patched: Vec<crate::PatchedFile>,
}

/// How the server was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    /// The command as the jail ran it.
    pub command: Vec<String>,
    /// The words given after `--` or in the config.
    pub words: Vec<String>,
    /// Extra requirements for a package.
    pub with: Vec<String>,
    /// Whether a folder's dependencies were installed.
    pub install: bool,
    /// The config's `build`.
    #[serde(default)]
    pub build: Option<String>,
    /// The time as of which dependencies were chosen, when the server did not start with the newest.
    #[serde(default)]
    pub as_of: Option<String>,
    /// What was installed for it, for each language.
    #[serde(default)]
    pub installations: Vec<Installation>,
    /// Names of the variables that the user set. Their values never reach a report.
    pub variables: Vec<String>,
    /// Variables that were filled in with dummy values.
    pub dummies: BTreeMap<String, String>,
    /// Where an HTTP server listened.
    pub url: Option<String>,
}

/// How mcpgate installed a server's dependencies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Installation {
    /// The package manager, such as `pnpm 10.34.10`.
    pub manager: String,
    /// The lock file's path in the project. Null when the newest allowed versions were taken.
    pub lock: Option<String>,
    /// Such as `Python 3.12.1`.
    pub runtime: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// As the server listed it or, failing that, as much as the source shows. May be null.
    #[serde(default)]
    pub input_schema: Value,
    /// The SHA-256 digest of its whole definition. Null unless the server listed it in the jail.
    #[serde(default)]
    pub digest: Option<String>,
    /// Where it is registered, when the source shows that.
    pub location: Option<Location>,
    /// Whether a call got past argument validation and any sign-in.
    pub reached: bool,
    /// Whether a valid call ran to its end and gave a success. Null in a report that does not say.
    #[serde(default)]
    pub completed: Option<bool>,
    /// For a tool that did not complete, the start of the reply to the call that got furthest.
    #[serde(default)]
    pub stopped_at: Option<String>,
    pub capabilities: Capabilities,
    pub valid_calls: Vec<ValidCall>,
}

/// A call without any probe in it, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValidCall {
    pub call: Call,
    pub succeeded: bool,
    pub events: Vec<Event>,
}

impl Server {
    /// A server of which nothing is known yet. [`Report::new`] gives it its verdict.
    pub fn new(key: impl Into<String>, target: impl Into<String>) -> Self {
        let key = key.into();
        Self {
            name: key.clone(),
            key,
            target: target.into(),
            root: String::new(),
            verdict: Verdict::Incomplete,
            score: 0,
            observer: None,
            launch: None,
            protocol_version: None,
            digests: BTreeMap::new(),
            startup: Capabilities::default(),
            gaps: Vec::new(),
            coverage: None,
            tools: Vec::new(),
            findings: Vec::new(),
            surface: Vec::new(),
            activity_changes: Vec::new(),
            activity: Activity::default(),
            components: Vec::new(),
            personas: Vec::new(),
            usage: None,
            terms: None,
            review: None,
            patched: Vec::new(),
        }
    }

    fn conclude(&mut self, threshold: Threshold) {
        self.identify_findings();
        self.findings.sort_by_key(|finding| Reverse((finding.severity, finding.evidence)));
        self.tools.sort_by(|left, right| left.name.cmp(&right.name));
        self.gaps.sort();
        self.gaps.dedup();
        self.score = risk::score(&self.findings);
        self.verdict = if threshold.is_reached_by(self.score) {
            Verdict::Fail
        } else if self.is_whole() {
            Verdict::Pass
        } else {
            Verdict::Incomplete
        };
    }

    /// The gaps say why an entry point went unchecked, but a pass does not rest on their being there.
    fn is_whole(&self) -> bool {
        let is_checked = |entry: &Coverage| entry.is_code_checked() && entry.is_text_checked();
        self.coverage.as_ref().is_none_or(|all| !all.is_empty() && all.iter().all(is_checked))
            && self.gaps.iter().all(|gap| !gap.blocking)
    }

    /// Gives each finding its id. Doing so again changes nothing.
    pub fn identify_findings(&mut self) {
        self.findings.sort_by_cached_key(|finding| {
            let Finding { location, rule, tool, parameter, subject, .. } = finding;
            (location.clone(), rule.clone(), tool.clone(), parameter.clone(), subject.clone())
        });
        let mut occurrences = BTreeMap::<String, usize>::new();
        for finding in &mut self.findings {
            let earlier = occurrences.entry(finding.identity(&self.key, 0)).or_default();
            finding.id = finding.identity(&self.key, *earlier);
            *earlier += 1;
        }
    }
}

impl Report {
    /// Applies the policy: ids, order, scores and verdicts. Only the rules in use are kept.
    pub fn new<'a>(
        mut servers: Vec<Server>,
        threshold: Threshold,
        rules: impl IntoIterator<Item = &'a Rule>,
    ) -> Self {
        for server in &mut servers {
            server.conclude(threshold);
        }
        let findings = servers.iter().flat_map(|server| &server.findings);
        let used: BTreeSet<_> = findings.map(|finding| &finding.rule).collect();
        let mut rules: Vec<_> =
            rules.into_iter().filter(|rule| used.contains(&rule.id)).cloned().collect();
        rules.sort_by(|left, right| left.id.cmp(&right.id));
        let score = servers.iter().map(|server| server.score).max().unwrap_or(0);
        let verdict = servers.iter().map(|server| server.verdict).max();
        Self {
            schema_version: SCHEMA_VERSION,
            mcpgate_version: env!("CARGO_PKG_VERSION").to_owned(),
            verdict: verdict.unwrap_or(Verdict::Incomplete),
            score,
            level: risk::level(score),
            fail_on: threshold.to_string(),
            change: None,
            shard: None,
            gaps: Vec::new(),
            servers,
            rules,
        }
    }

    /// Records what the audit set out to cover. A change or a shard may rightly hold no server.
    pub fn covering(self, change: Option<Change>, shard: Option<Shard>, gaps: Vec<Gap>) -> Self {
        let may_be_empty = change.is_some() || shard.is_some();
        let is_whole =
            (may_be_empty || !self.servers.is_empty()) && gaps.iter().all(|gap| !gap.blocking);
        let floor = if is_whole { Verdict::Pass } else { Verdict::Incomplete };
        let verdict = self.servers.iter().map(|server| server.verdict).fold(floor, Ord::max);
        Self { verdict, change, shard, gaps, ..self }
    }
}
