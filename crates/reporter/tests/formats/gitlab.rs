use mcpgate_reporter::Format;
use serde_json::{Value, json};

use crate::parsed;
use crate::samples::*;

/// No crate ships GitLab's own schema, so it is checked only where `GITLAB_SAST_SCHEMA` names a copy.
fn sast_schemas() -> Vec<Value> {
    let own = include_str!("gitlab-sast.schema.json").to_owned();
    let copy =
        std::env::var_os("GITLAB_SAST_SCHEMA").map(|it| std::fs::read_to_string(it).unwrap());
    [own].into_iter().chain(copy).map(|text| serde_json::from_str(&text).unwrap()).collect()
}

#[test]
fn sast_follows_its_schema() {
    for schema in sast_schemas() {
        let validator = jsonschema::validator_for(&schema).unwrap();
        for report in [compared(), untouched(), unstarted(), hostile(), saying(&"@ ".repeat(9000))]
        {
            validator.validate(&parsed(&report, Format::GitlabSast)).unwrap();
        }
    }
}

#[test]
fn sast_has_the_open_findings_and_fails_when_incomplete() {
    let sast = parsed(&compared(), Format::GitlabSast);
    assert_eq!(sast["scan"]["status"], "success");
    assert_eq!(sast["vulnerabilities"].as_array().unwrap().len(), 3);
    insta::assert_snapshot!("vulnerability", format!("{:#}", sast["vulnerabilities"][0]));
    for report in [unstarted(), hostile()] {
        assert_eq!(parsed(&report, Format::GitlabSast)["scan"]["status"], "failure");
    }
}

#[test]
fn quality_has_the_open_findings() {
    insta::assert_snapshot!("quality", format!("{:#}", parsed(&compared(), Format::GitlabQuality)));
    assert_eq!(parsed(&untouched(), Format::GitlabQuality), json!([]));
}
