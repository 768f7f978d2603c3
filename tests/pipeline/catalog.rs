//! Each rule's samples.

use mcpgate_core_analysis::{Rules, Sample};
use serde_json::json;

use crate::common::Project;

fn fires(rule: &str, sample: &Sample, text: &str) -> bool {
    let allow: String =
        sample.allow.iter().map(|list| format!("allow = {}", json!(list))).collect();
    let project = Project::empty().with(&sample.file, text);
    let scan =
        project.with("mcpgate.toml", &format!("command = 'run'\n{allow}")).scan("--static-only");
    scan.server().findings.iter().any(|finding| finding.rule == rule)
}

#[test]
fn every_rule_fires_on_its_flawed_sample_and_not_on_its_safe_one() {
    let rules = Rules::load(&[]).unwrap();
    for id in rules.iter().map(|rule| &rule.id) {
        let sample = rules.sample(id).unwrap_or_else(|| panic!("{id} has no sample"));
        // The end-to-end tests check the samples that are run, are a client's config or need advisories.
        let is_judged_here =
            !sample.runtime && !id.starts_with("config/") && !id.starts_with("advisory/");
        assert!(
            !is_judged_here || fires(id, sample, &sample.flawed),
            "{id} misses its flawed sample"
        );
        assert!(!fires(id, sample, &sample.safe), "{id} fires on its safe sample");
    }
}
