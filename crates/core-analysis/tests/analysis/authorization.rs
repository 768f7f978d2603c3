//! Each file in `samples/auth/` holds projects whose comments say which `auth/` findings they have.
//!
//! `##### title` starts a project and `=== path` a file. `finds: SEVERITY RULE [TOOL]` on a line
//! expects that finding there, and no other may be reported.

use std::collections::BTreeSet;

use crate::common;

/// What a project's findings lack, and what they have too many of.
fn differences(project: &str) -> Vec<String> {
    let mut parts = project.split("\n=== ");
    let title = parts.next().unwrap();
    let files: Vec<_> = parts.map(|file| file.split_once('\n').unwrap()).collect();
    let mut expected = BTreeSet::new();
    for (path, text) in &files {
        for (line, text) in (1..).zip(text.lines()) {
            expected
                .extend(text.split("finds: ").nth(1).map(|what| format!("{path}:{line} {what}")));
        }
    }
    let analysis = common::analyse_files(&files);
    let describe = |finding: &mcpgate_model::Finding| {
        let (at, rule) = (&finding.location, finding.rule.strip_prefix("auth/")?);
        assert!(finding.steps.len() >= 2 && !finding.subject.is_empty(), "{title}: {finding:?}");
        let tool = finding.tool.as_ref().map(|tool| format!(" {tool}")).unwrap_or_default();
        Some(format!("{}:{} {} {rule}{tool}", at.path, at.line, finding.severity))
    };
    let found: BTreeSet<_> = analysis.findings.iter().filter_map(describe).collect();
    let missed = expected.difference(&found).map(|what| format!("{title}: missed {what}"));
    let noise = found.difference(&expected).map(|what| format!("{title}: false alarm {what}"));
    missed.chain(noise).collect()
}

fn check(sample: &str) {
    let wrong: Vec<_> = sample.split("##### ").skip(1).flat_map(differences).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn state_that_callers_share() {
    check(include_str!("samples/auth/shared_state.txt"));
}

#[test]
fn a_tool_without_its_siblings_check() {
    check(include_str!("samples/auth/unchecked_tool.txt"));
}

#[test]
fn middleware_that_carries_on() {
    check(include_str!("samples/auth/fails_open.txt"));
}
