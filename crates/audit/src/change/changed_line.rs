//! The changed line that brings a new finding in. A reviewer sees only what is in the diff.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use mcpgate_model::{Finding, Location, Server, Status, with_line_feeds};
use mcpgate_project::base::{Base, Reach};
use mcpgate_project::files;
use similar::{DiffTag, TextDiff};

/// Past this the diff is coarser, which may mark more lines as changed.
const DIFF_TIME: Duration = Duration::from_secs(5);

/// A line of the work tree's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Edit {
    line: u32,
    /// Otherwise it only follows lines that were deleted.
    is_written: bool,
}

/// By path, as a finding gives it.
type Edits = BTreeMap<String, Vec<Edit>>;

/// The server's locations are relative to `top`.
pub(super) fn mark(base: &Base, server: &mut Server, top: &Path, reach: &Reach) {
    if server.findings.iter().all(|finding| finding.status != Status::New) {
        return;
    }
    let used = base.changed().iter().filter(|path| reach.read.contains(*path));
    let edits: Edits = used
        .filter_map(|path| {
            Some((files::slashed(path.strip_prefix(top).ok()?), edits_in(base, path)?))
        })
        .collect();
    for finding in server.findings.iter_mut().filter(|it| it.status == Status::New) {
        // A finding in another kind of file, such as a manifest, is no flow.
        if reach.read.contains(&top.join(&finding.location.path)) {
            let tool = server.tools.iter().find(|it| Some(&it.name) == finding.tool.as_ref());
            finding.changed_at =
                changed_at(finding, tool.and_then(|it| it.location.as_ref()), &edits);
        }
    }
}

/// None for a file in a submodule, of which the change's diff shows no line.
fn edits_in(base: &Base, path: &Path) -> Option<Vec<Edit>> {
    if base.is_in_changed_submodule(path) {
        return None;
    }
    let before = base.text_before(path).ok()?;
    Some(edits(&before, &files::read_beneath(base.root(), path).ok()?))
}

fn edits(before: &str, after: &str) -> Vec<Edit> {
    let texts = [before, after].map(with_line_feeds);
    let [before, after] = texts.each_ref().map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&before, &after);
    let edit = |index: usize, is_written| Edit {
        line: after.len().min(index + 1).max(1) as u32,
        is_written,
    };
    let mut edits = Vec::new();
    for (tag, _, lines) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
        let start = lines.start;
        let mut written = lines.filter(|&index| !after[index].trim().is_empty()).peekable();
        match tag {
            DiffTag::Equal => {}
            DiffTag::Delete | DiffTag::Replace if written.peek().is_none() => {
                edits.push(edit(start, false))
            }
            _ => edits.extend(written.map(|index| edit(index, true))),
        }
    }
    edits
}

/// None when the finding's own line is changed, or no edit can be tied to it.
fn changed_at(finding: &Finding, tool: Option<&Location>, edits: &Edits) -> Option<Location> {
    let of = |place: &Location| edits.get(&place.path).into_iter().flatten();
    let written_in = |place: &Location| {
        let lines = place.line..=place.end_line.max(place.line);
        of(place).find(|edit| edit.is_written && lines.contains(&edit.line)).map(|edit| edit.line)
    };
    let line = |path: &str, line| Location { line, end_line: line, ..Location::file(path) };
    if written_in(&finding.location).is_some() {
        return None;
    }
    let steps = || finding.steps.iter().rev().map(|step| &step.location);
    if let Some((step, at)) = steps().find_map(|step| Some((step, written_in(step)?))) {
        return Some(if at == step.line { step.clone() } else { line(&step.path, at) });
    }
    // No hop is new, so something between them is, such as a check. A handler's body is below its
    // first line, and a check is above what it protects.
    let places: Vec<_> = [&finding.location].into_iter().chain(steps()).chain(tool).collect();
    let nearby = places.iter().flat_map(|place| of(place).map(move |edit| (*place, edit.line)));
    let nearest = nearby.min_by_key(|(place, at)| {
        let lines = || places.iter().filter(|it| it.path == place.path).map(|it| it.line);
        let is_between = lines().any(|it| it <= *at) && lines().any(|it| it >= *at);
        (!is_between, place.line.abs_diff(*at))
    });
    // Or a function that the flow calls, and that is no hop of it.
    let only = || edits.iter().next().filter(|_| edits.len() == 1 && finding.tool.is_some());
    let found = nearest.map(|(place, at)| line(&place.path, at));
    let found =
        found.or_else(|| only().and_then(|(path, all)| Some(line(path, all.first()?.line))))?;
    ((&found.path, found.line) != (&finding.location.path, finding.location.line)).then_some(found)
}
