//! The allow-list that a project's tools need today.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpgate_audit::Request;
use mcpgate_model::EntryKind;
use mcpgate_project::files;
use toml_edit::{Array, Item, Table, value};

use crate::config_file::ConfigFile;
use crate::verbs;

/// Audits the folder with nothing allowed, and allows just what that finds.
pub(super) fn fill(
    config: &mut ConfigFile,
    folder: &Path,
    excluded: &[String],
) -> Result<(), String> {
    let target = folder.to_string_lossy().into_owned();
    let request =
        Request { target, prefers_install: true, allows_nothing: true, ..Request::default() };
    let mut report = verbs::audit(&request)?;
    let is_excluded = |target: &str| {
        excluded
            .iter()
            .any(|it| files::lexical(target.as_ref()).starts_with(files::lexical(&folder.join(it))))
    };
    report.servers.retain(|server| !is_excluded(&server.target));
    let mut gaps = report.gaps.iter().chain(report.servers.iter().flat_map(|it| &it.gaps));
    if let Some(gap) = gaps.find(|gap| gap.blocking) {
        return Err(format!(
            "an allow-list needs a complete audit, so nothing was written: {}",
            gap.message
        ));
    }
    // A tool that needs nothing gets a list too, or it would have the server's.
    let tools = report.servers.iter().flat_map(|server| &server.tools);
    let mut needs: BTreeMap<_, _> = tools.map(|it| (Some(&it.name), BTreeSet::new())).collect();
    let findings = report.servers.iter().flat_map(|server| &server.findings);
    for finding in findings.filter(|finding| finding.rule == "privilege/not-allowed") {
        let tool = finding.tool.as_ref().filter(|_| finding.entry == Some(EntryKind::Tool));
        needs.entry(tool).or_default().insert(finding.subject.as_str());
    }
    config.document["allow"] = value(Array::from_iter(needs.remove(&None).unwrap_or_default()));
    for (tool, needed) in needs.into_iter().filter_map(|(tool, it)| Some((tool?, it))) {
        let is_new = config.document.get("tools").and_then(|tools| tools.get(tool)).is_none();
        let table = is_new.then(|| config.new_table());
        let mut no_heading = Table::new();
        no_heading.set_implicit(true);
        let tools = config.document.entry("tools").or_insert(Item::Table(no_heading));
        if let Some(table) = table {
            tools[tool] = table.into();
        }
        tools[tool]["allow"] = value(Array::from_iter(needed));
    }
    Ok(())
}
