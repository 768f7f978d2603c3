use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::entry::EntryKind;
use crate::severity::Severity;
use crate::{Location, Patch, Proof, Rule};

crate::word_enum! {
    /// How sure a finding is.
    Evidence {
        /// Text matched.
        Pattern = "pattern",
        /// There is a data path in the source.
        Flow = "flow",
        /// Seen at run time, and again in a fresh jail.
        Proven = "proven",
    }
}

crate::word_enum! {
    /// Only new findings count towards the verdict.
    Status {
        New = "new",
        Existing = "existing",
        Accepted = "accepted",
    }
}

/// One hop on the way from a parameter to a sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub location: Location,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Survives moved lines; a second sink is a second finding.
    pub id: String,
    pub rule: String,
    pub cwe: Vec<u32>,
    pub severity: Severity,
    pub evidence: Evidence,
    pub status: Status,
    /// The kind of entry point that `tool` names. Null for a finding about the whole server.
    pub entry: Option<EntryKind>,
    pub tool: Option<String>,
    /// A path into the arguments, such as `target.name` or `files[]`.
    pub parameter: Option<String>,
    /// The sink, else the registration, else the entry file.
    pub location: Location,
    /// With `--base`, the changed line that brings a new finding in. Left out when that is
    /// `location`, or is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Location>,
    /// The check that falls short, as `PATH:LINE`. Left out when there is none, or its place is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The normalised sink or span, which tells this finding from its neighbours.
    pub subject: String,
    pub message: String,
    pub remedy: String,
    /// The source path from the parameter to the sink.
    pub steps: Vec<Step>,
    pub proof: Option<Proof>,
    /// Left out unless patches were asked for, and one passed its trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
    /// Why the config accepts it, when its status is `accepted`.
    #[serde(default)]
    pub acceptance: Option<Acceptance>,
    /// Whether a path gets no further than a folder beside the one that it is confined to.
    #[serde(skip)]
    pub reaches_only_siblings: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub reason: String,
    /// The last day on which it holds, as `YYYY-MM-DD` in UTC.
    pub expires: Option<String>,
}

impl Finding {
    /// A finding about the whole server. It gets its id when it joins a [`Server`](crate::Server).
    pub fn new(
        rule: &Rule,
        severity: Severity,
        evidence: Evidence,
        location: Location,
        message: impl Into<String>,
    ) -> Self {
        Self {
            id: String::new(),
            rule: rule.id.clone(),
            cwe: rule.cwe.clone(),
            severity,
            evidence,
            status: Status::New,
            entry: None,
            tool: None,
            parameter: None,
            subject: String::new(),
            message: message.into(),
            remedy: rule.remedy_for(&location.path).to_owned(),
            location,
            changed_at: None,
            check: None,
            reaches_only_siblings: false,
            steps: Vec::new(),
            proof: None,
            patch: None,
            acceptance: None,
        }
    }

    /// Attributes the finding to an entry point.
    pub fn on(self, entry: EntryKind, name: &str) -> Self {
        Self { entry: Some(entry), tool: Some(name.to_owned()), ..self }
    }

    /// Where the reviewer of a change should be shown it.
    pub fn anchor(&self) -> &Location {
        self.changed_at.as_ref().unwrap_or(&self.location)
    }

    /// `occurrence` separates sinks that are written identically.
    pub(crate) fn identity(&self, server_key: &str, occurrence: usize) -> String {
        let mut id = crate::digest([
            server_key,
            &self.rule,
            self.entry.map_or("", EntryKind::as_str),
            self.tool.as_deref().unwrap_or_default(),
            self.parameter.as_deref().unwrap_or_default(),
            &self.subject,
            &occurrence.to_string(),
        ]);
        id.truncate(16);
        id
    }
}
