//! A change's edits to the gate itself. They are shown, and not obeyed.

use std::path::Path;

use mcpgate_model::{GateEdit, UsageError};
use mcpgate_project::base::{Base, Origin};
use mcpgate_project::files::{self, CONFIG_FILE, SEQUENCES_FILE};
use similar::{ChangeTag, TextDiff};

use crate::config::Config;
use crate::request::{ConfigChoice, Request};
use crate::sequence_file;

const MAX_DIFF_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 200;

pub(crate) fn gate_edits(base: &Base, request: &Request) -> Result<Vec<GateEdit>, UsageError> {
    let config = if let ConfigChoice::File(path) = &request.config { Some(path) } else { None };
    let beside = config.map(|path| path.with_file_name(SEQUENCES_FILE));
    let named =
        request.rules.iter().chain(&request.sequences).chain(config).chain(&beside).filter_map(
            |path| match base.origin(path) {
                Origin::Repository(inside) => Some(inside),
                Origin::User => None,
            },
        );
    let named: Vec<_> = named.collect();
    let mut edits = Vec::new();
    for path in base.changed() {
        let is_found = path.ends_with(CONFIG_FILE) || path.ends_with(SEQUENCES_FILE);
        let is_own = is_found && path.starts_with(base.top())
            || named.iter().any(|name| path.starts_with(name) || name.starts_with(path));
        if !is_own && !is_pipeline(path) {
            continue;
        }
        let before = base.text_before(path)?;
        let after = files::read_beneath(base.root(), path).unwrap_or_default();
        let mut diff = changed_lines(&before, &after);
        let mistake = match () {
            () if path.ends_with(CONFIG_FILE) => Config::parse(&after, path).err(),
            () if is_found => sequence_file::parse(&after, path).err(),
            () => None,
        };
        if let Some(error) = mistake {
            let cause = error.0.lines().next().unwrap_or_default();
            diff += &format!("\nOnce merged, this stops every audit: {cause}");
        }
        if !diff.is_empty() && (is_own || [before, after].concat().contains("mcpgate")) {
            edits.push(GateEdit { path: files::slashed(path), diff });
        }
    }
    Ok(edits)
}

fn is_pipeline(path: &Path) -> bool {
    let places = [".github/workflows", ".github/actions", ".gitlab", ".gitlab-ci.yml"];
    places.iter().any(|place| path.starts_with(place))
}

fn changed_lines(before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&before, &after);
    let changes = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal);
    let mut lines: Vec<String> = changes
        .map(|change| format!("{}{}", change.tag(), change.value()))
        .map(|line| line.chars().take(MAX_LINE_CHARS).collect())
        .collect();
    if lines.len() > MAX_DIFF_LINES {
        let more = lines.split_off(MAX_DIFF_LINES).len();
        lines.push(format!("... and {more} more changed lines"));
    }
    lines.join("\n")
}
