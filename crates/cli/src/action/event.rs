//! What started the workflow, and how the checkout relates to it.

use std::fs;
use std::path::Path;

use mcpgate_project::git::Git;
use mcpgate_project::manifest::repository_root;
use mcpgate_reporter::github_api::Revision;
use serde_json::Value;

use super::runner::variable;

const PULL_REQUEST: &str = "pull_request";
const PULL_REQUEST_TARGET: &str = "pull_request_target";

#[derive(Default)]
pub(super) struct Event {
    name: String,
    /// The commit to compare with. `None` unless a change is being audited.
    pub(super) base: Option<String>,
    /// The pull request to comment on.
    pub(super) pull: Option<u64>,
    /// `None` when the checkout holds something else than the event is about.
    pub(super) revision: Option<Revision>,
}

impl Event {
    pub(super) fn read(target: &str) -> Result<Self, String> {
        let name = variable("GITHUB_EVENT_NAME").unwrap_or_default();
        let head = Commit::checked_out(Path::new(target));
        let revision = variable("GITHUB_SHA")
            .zip(variable("GITHUB_REF"))
            .filter(|(commit, _)| head.as_ref().is_none_or(|head| head.id == *commit))
            .map(|(commit, reference)| Revision { commit, reference });
        let event = Self { name, revision, ..Self::default() };
        match event.name.as_str() {
            PULL_REQUEST | PULL_REQUEST_TARGET => event.with_pull_request(head),
            // A queue that rebases adds several commits, so the first parent may not be the base.
            "merge_group" => {
                Ok(Self { base: Some(commit_id(&payload()?, "/merge_group/base_sha")?), ..event })
            }
            _ => Ok(event),
        }
    }

    fn with_pull_request(self, head: Option<Commit>) -> Result<Self, String> {
        let payload = payload()?;
        let pull = payload["pull_request"]["number"].as_u64().ok_or("the event has no number")?;
        let tip = commit_id(&payload, "/pull_request/head/sha")?;
        let mut base = commit_id(&payload, "/pull_request/base/sha")?;
        let at = |commit, side| Revision { commit, reference: format!("refs/pull/{pull}/{side}") };
        let revision = match head {
            Some(Commit { id, .. }) if id == tip => Some(at(id, "head")),
            // The event's base can be older than the one that GitHub merged the change into.
            Some(Commit { id, mut parents }) if parents.len() == 2 && parents[1] == tip => {
                base = parents.swap_remove(0);
                Some(at(id, "merge"))
            }
            _ if self.name == PULL_REQUEST_TARGET => return Ok(self),
            _ => self.revision,
        };
        Ok(Self { name: self.name, base: Some(base), pull: Some(pull), revision })
    }

    pub(super) fn caution(&self) -> Option<&'static str> {
        (self.name == PULL_REQUEST_TARGET).then_some(match self.pull {
            Some(_) => {
                "`pull_request_target` gives secrets and a token that can write to a job that holds \
                 a stranger's code. Use `pull_request`: mcpgate needs neither."
            }
            None => {
                "On `pull_request_target` the checkout holds the base branch, so this step does not \
                 audit the pull request. Use `pull_request`: mcpgate needs no secrets."
            }
        })
    }
}

fn payload() -> Result<Value, String> {
    let path = variable("GITHUB_EVENT_PATH").ok_or("GITHUB_EVENT_PATH is not set")?;
    let text = fs::read_to_string(&path).map_err(|error| error.to_string());
    text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()))
        .map_err(|cause| format!("cannot read the event in {path}: {cause}"))
}

fn commit_id(payload: &Value, pointer: &str) -> Result<String, String> {
    let id = payload.pointer(pointer).and_then(Value::as_str);
    let id = id.filter(|id| !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_hexdigit()));
    id.map(str::to_owned).ok_or_else(|| format!("the event has no commit at {pointer}"))
}

struct Commit {
    id: String,
    parents: Vec<String>,
}

impl Commit {
    /// From the raw object, which names its parents even when a shallow clone lacks them.
    fn checked_out(target: &Path) -> Option<Self> {
        let folder = target.ancestors().find(|path| path.is_dir()).unwrap_or(Path::new("."));
        let git = Git::at(repository_root(&folder.canonicalize().ok()?)?).ok()?;
        let id = git.commit("HEAD")?;
        let object = git.line(&["cat-file", "commit", &id])?;
        let header = object.lines().take_while(|line| !line.is_empty());
        let parents = header.filter_map(|line| line.strip_prefix("parent "));
        Some(Self { id, parents: parents.map(str::to_owned).collect() })
    }
}
