//! How inputs and events decide what is audited.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use super::runner::{Origin, Step, manifest};
use super::{flawed_origin, server, with_server};
use crate::support::github::{Github, JOB_TOKEN};
use crate::support::{Project, assert_holds, repository};

fn base_of(step: &Step) -> Option<String> {
    step.scan().report.change.map(|change| change.commit)
}

#[test]
fn the_manual_has_every_input_and_output() {
    let (manual, manifest) = (repository().join("docs/github.md"), manifest());
    let manual = fs::read_to_string(manual).unwrap();
    for name in
        ["inputs", "outputs"].iter().flat_map(|key| manifest[*key].as_hash().unwrap().keys())
    {
        assert_holds(&manual, &[&format!("| `{}` |", name.as_str().unwrap())]);
    }
}

#[test]
fn a_bad_input_is_named_in_an_annotation() {
    let (github, origin) = (Github::new(), flawed_origin());
    for (input, value, cause) in [
        ("threshold", "severe", "critical"),
        ("install", "sometimes", "auto"),
        ("comment", "maybe", "true or false"),
        ("upload-sarif", "2", "true or false"),
        ("static-only", "y e s", "true or false"),
        ("shard", "3/2", "I/N"),
        ("env", "A=1\nKEY: planted-token==", "NAME=VALUE"),
        ("env", &format!("GITHUB_TOKEN={JOB_TOKEN}"), "no server may see"),
        ("command", &format!("serve --token {JOB_TOKEN}"), "no server may see"),
        ("reports", "nowhere", "nowhere"),
    ] {
        let step = origin.pull_request(2).with(input, value).run_static(&github).ends("error");
        assert_holds(step.only("error"), &[&format!("bad input `{input}`"), cause]);
    }
    assert_eq!(github.state().requests, [""; 0]);
}

#[test]
fn a_link_cannot_lead_an_input_to_the_runners_files() {
    let (github, origin) = (Github::new(), flawed_origin());
    for input in ["path", "config", "rules", "reports"] {
        let job = origin.pull_request(2).with(input, "moved");
        symlink(job.temp(), job.file("moved")).unwrap();
        let step = job.run_static(&github).ends("error");
        assert_holds(step.only("error"), &[input, "out of the workspace"]);
    }
}

#[test]
fn a_shallow_checkout_is_told_the_fix() {
    let step = flawed_origin().pull_request(1).run_static(&Github::new()).ends("error");
    assert_holds(step.only("error"), &["fetch-depth"]);
}

#[test]
fn the_threshold_is_the_inputs_or_else_the_bases() {
    let main = with_server(Project::empty(), "labels");
    let origin = Origin::new(main.with("labels/mcpgate.toml", "fail-on = 'critical'"))
        .commit(&[("labels/server.py", &server("flawed"))]);
    let github = Github::new();
    origin.pull_request(2).with("threshold", " ").run_static(&github).ends("pass");
    origin.pull_request(2).with("threshold", "High").run_static(&github).ends("fail");
}

#[test]
fn a_named_config_comes_from_the_base_too() {
    let main = with_server(Project::empty(), "labels").with("gate.toml", "fail-on = 'high'");
    let origin = Origin::new(main)
        .commit(&[("labels/server.py", &server("flawed")), ("gate.toml", "fail-on = 'never'")]);
    origin.pull_request(2).with("config", "gate.toml").run_static(&Github::new()).ends("fail");
}

#[test]
fn the_base_and_the_uploads_ref_follow_the_checkout() {
    let (github, origin) = (Github::new(), flawed_origin());
    let (main, merge) = (Some(origin.id("main")), origin.pull_request(2));
    let payload = merge.payload();

    let mut outdated = payload.clone();
    outdated["pull_request"]["base"]["sha"] = json!("0".repeat(40));
    let merge = merge.on("pull_request", &outdated);
    assert_eq!(base_of(&merge.run_static(&github).ends("fail")), main);
    assert_eq!(github.last_upload()["ref"], "refs/pull/7/merge");
    assert_eq!(github.last_upload()["commit_sha"], origin.id("refs/pull/7/merge"));

    let head = origin.check_out("change", 9).on("pull_request", &payload);
    assert_eq!(base_of(&head.run_static(&github).ends("fail")), main);
    assert_eq!(github.last_upload()["ref"], "refs/pull/7/head");
    assert_eq!(github.last_upload()["commit_sha"], origin.id("change"));

    assert_eq!(base_of(&head.with("base", "none").run_static(&github).ends("fail")), None);
}

#[test]
fn a_merge_group_has_a_base_and_a_push_has_none() {
    let (github, origin) = (Github::new(), flawed_origin().commit(&[("README.md", "Labels")]));
    let push = origin.check_out("change", 9);
    assert_eq!(base_of(&push.run_static(&github).ends("fail")), None);
    assert_eq!(github.last_upload()["ref"], "refs/heads/main");

    let push = push.with("base", "HEAD^");
    assert_holds(&push.run_static(&github).ends("pass").stdout, &["would close"]);
    assert_eq!(github.state().uploads.len(), 1);

    let group = json!({ "merge_group": { "base_sha": origin.id("main") } });
    let queued = push.with("base", "").on("merge_group", &group);
    assert_eq!(base_of(&queued.run_static(&github).ends("fail")), Some(origin.id("main")));
    assert_eq!(github.state().comments, []);
}

#[test]
fn pull_request_target_gets_a_warning() {
    let (github, origin) = (Github::new(), flawed_origin());
    let change = origin.pull_request(2).with_variable("GITHUB_EVENT_NAME", "pull_request_target");
    let base = origin.check_out("main", 1).on("pull_request_target", &change.payload());

    let step = base.run_static(&github).ends("pass");
    assert_holds(step.only("warning"), &["does not audit the pull request"]);
    let step = change.run_static(&github).ends("fail");
    assert_holds(step.only("warning"), &["Use `pull_request`"]);
}

#[test]
fn the_shards_reports_are_merged_into_one_comment() {
    let origin = Origin::new(with_server(with_server(Project::empty(), "a"), "b")).commit(&[
        ("a/server.py", &format!("{}# Sound.\n", server("fixed"))),
        ("b/server.py", &server("flawed")),
    ]);
    let (github, artifacts) = (Github::new(), Project::empty());
    let mut job = origin.pull_request(2).with("comment", "false").with("upload-sarif", "false");
    let merge = origin.pull_request(1).with("reports", &artifacts.file(""));
    fs::remove_dir_all(merge.file("")).and_then(|()| fs::create_dir(merge.file(""))).unwrap();
    for (shard, own, merged) in [("1/2", "pass", "incomplete"), ("2/2", "fail", "fail")] {
        job = job.with("shard", shard);
        let step = job.run_static(&github).ends(own);
        let saved = Path::new(&step.outputs["json"]);
        fs::copy(saved, artifacts.path().join(saved.file_name().unwrap())).unwrap();
        merge.run_static(&github).ends(merged);
    }
    assert_holds(&github.only_comment(), &["b/server.py"]);
    assert_eq!(github.last_upload()["commit_sha"], origin.id("refs/pull/7/merge"));
}
