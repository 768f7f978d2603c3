//! Runs the analysis on files written to a scratch folder.

#![allow(dead_code, reason = "each test binary uses some of these")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use mcpgate_core_analysis::{
    Analysis, Listing, Rules, Scope, analyse, check_listing, judge_capabilities, judge_flow,
};
use mcpgate_model::{Capabilities, Capability, Finding, Server, Tool};
use tempfile::TempDir;

pub(crate) static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(&[]).unwrap());

pub(crate) fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

pub(crate) fn analyse_folder(root: &Path) -> Analysis {
    analyse(&Scope { root: root.to_owned(), ..Scope::default() }, &RULES)
}

pub(crate) fn analyse_files<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Analysis {
    analyse_folder(folder(files).path())
}

pub(crate) fn names(analysis: &Analysis) -> Vec<&str> {
    analysis.entries.iter().map(|entry| entry.declaration.name.as_str()).collect()
}

/// Every finding that a static scan would report.
pub(crate) fn findings(
    analysis: &Analysis,
    allowed: Option<&BTreeSet<Capability>>,
    rules: &Rules,
) -> Vec<Finding> {
    let mut findings = analysis.findings.clone();
    findings.extend(check_listing(&Listing::of_source(analysis), &[], rules));
    for entry in &analysis.entries {
        let (holder, observed) = (&entry.declaration, BTreeSet::new());
        findings.extend(entry.flows.iter().filter_map(|flow| judge_flow(holder, flow, rules)));
        findings.extend(judge_capabilities(
            Some(holder),
            &entry.reachable,
            &observed,
            allowed,
            &entry.location,
            rules,
        ));
    }
    let chains = chains(analysis, &findings, rules);
    [findings, chains].concat()
}

fn chains(analysis: &Analysis, findings: &[Finding], rules: &Rules) -> Vec<Finding> {
    let tool = |entry: &mcpgate_core_analysis::Entry| Tool {
        name: entry.declaration.name.clone(),
        description: entry.declaration.description.clone(),
        input_schema: entry.declaration.input_schema.clone(),
        digest: None,
        location: Some(entry.location.clone()),
        reached: false,
        capabilities: Capabilities {
            reachable: entry.reachable.keys().copied().collect(),
            ..Capabilities::default()
        },
        valid_calls: Vec::new(),
    };
    let tools = analysis.entries.iter().map(tool).collect();
    let server = Server { tools, findings: findings.to_vec(), ..Server::new("", "") };
    mcpgate_core_analysis::find_tried_chains(&server, &[], rules)
}
