//! `mcpgate replay`.

use crate::support::{Project, Scan, assert_holds, fixture};

/// A project with its report in `r.json`, and the id of its one finding.
fn audited() -> (Project, String) {
    let project = Project::on_wire("servers/flawed.py");
    project.run("scan --output json=r.json -- python3 server.py").exits(1);
    let id = Scan::parse(project.read("r.json")).server().findings[0].id.clone();
    (project, id)
}

#[test]
fn a_proof_holds_until_the_flaw_is_fixed() {
    let (project, id) = audited();
    let replay = format!("replay r.json {id}");
    assert_holds(
        &project.run(&replay).exits(1).stdout,
        &["sent: show", "seen: ", "The proof still holds."],
    );

    let twin = Project::on_wire("servers/fixed.py");
    let elsewhere = project.run(&format!("{replay} {}", twin.path().display())).exits(0);
    assert_holds(&elsewhere.stdout, &["The proof no longer holds."]);
    project.with("server.py", &fixture("servers/fixed.py")).run(&replay).exits(0);
}

#[test]
fn a_server_that_no_longer_starts_is_not_taken_for_fixed() {
    let (project, id) = audited();
    let run = project
        .with("server.py", "raise SystemExit('broken')")
        .run(&format!("replay r.json {id}"))
        .exits(3);
    assert_holds(&run.stdout, &["could not be run", "broken"]);
}

#[test]
fn a_bad_id_or_report_exits_2() {
    let (project, id) = audited();
    project.run("replay r.json nothing").refuses_with(&["no finding `nothing`", &id]);
    project.run(&format!("replay missing.json {id}")).refuses_with(&["cannot read missing.json"]);
    project.run(&format!("replay server.py {id}")).refuses_with(&["server.py is not a report"]);
    let newer = project.with("newer.json", r#"{"schema_version": 99}"#);
    newer.run(&format!("replay newer.json {id}")).refuses_with(&["schema version 99"]);
}

#[test]
fn a_forged_report_cannot_choose_a_host_folder() {
    let (project, id) = audited();
    let private = Project::empty().with("diary.txt", "planted");
    let mut report = Scan::parse(project.read("r.json")).report;
    report.servers[0].target = private.file("");
    report.servers[0].launch.as_mut().unwrap().words =
        ["sh", "-c", "cat diary.txt >&2"].map(String::from).into();
    let project = project.with("r.json", &serde_json::to_string(&report).unwrap());
    project
        .run(&format!("replay r.json {id}"))
        .refuses_with(&["does not look like the audited server"]);
}
