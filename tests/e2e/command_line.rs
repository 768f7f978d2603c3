//! Exit codes, thresholds, report files and `doctor`.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, is_root};

#[test]
fn a_bad_target_exits_2_with_the_cause() {
    let project = Project::empty().with("hello.py", "print('hello')\n");
    project.run("scan missing").refuses_with(&["`missing`", "No such file"]);
    project.run("scan").refuses_with(&["found no MCP server in `.`"]);
    project.run("scan npm:--global").refuses_with(&["not a package name"]);
}

#[test]
fn a_bad_option_exits_2_with_the_cause() {
    let project = Project::on_wire("servers/flawed.py");
    for (option, cause) in [
        ("--fail-on severe", "severe"),
        ("--fail-on 101", "101"),
        ("--format yaml", "yaml"),
        ("--output report.json", "FORMAT=PATH"),
        ("--output json=server.py/report.json", "cannot write the report"),
        ("--env NO_VALUE", "NAME=VALUE"),
        ("--config missing.toml", "missing.toml"),
        ("--rules missing-rules", "missing-rules"),
    ] {
        project.run(&format!("scan {option} -- python3 server.py")).refuses_with(&[cause]);
    }
}

#[test]
fn a_bad_config_exits_2_with_its_line() {
    for (mistake, cause) in
        [("fial-on = 'high'", "fial-on"), ("fail-on = 'severe'", "severe"), ("[tools", "[tools")]
    {
        let project = Project::on_wire("servers/flawed.py")
            .with("mcpgate.toml", &format!("version = 1\n\n{mistake}\n"));
        project.run("scan -- python3 server.py").refuses_with(&["mcpgate.toml:3:", cause]);
    }
}

#[test]
fn fail_on_takes_a_level_a_score_or_never() {
    let project = Project::on_wire("servers/quirks.py");
    let scan = |option: &str| project.scan(&format!("{option} -- python3 server.py undeclared"));
    let score = scan("").finds(&["privilege/undeclared medium proven greet"]).exits(0).report.score;
    assert!((25..50).contains(&score), "{score}");
    scan("--fail-on low").exits(1);
    scan("--fail-on medium").exits(1);
    scan(&format!("--fail-on {score}")).exits(1);
    scan(&format!("--fail-on {}", score + 1)).exits(0);
}

#[test]
fn fail_on_never_hides_no_finding_and_no_gap() {
    let project = Project::on_wire("servers/quirks.py");
    project.scan("--fail-on never -- python3 server.py paged").exits(0).finds(&[SHOW_IS_PROVEN]);
    project.scan("--fail-on never -- python3 server.py dies").exits(3);
}

#[test]
fn every_report_is_written_whatever_the_verdict() {
    for (quirk, code, results) in [("exits_badly", 0, 0), ("paged", 1, 1), ("dies", 3, 0)] {
        let project = Project::on_wire("servers/quirks.py");
        let outputs = "--output json=out/r.json --output sarif=out/r.sarif --output text=out/r.txt";
        let run = project.run(&format!("scan {outputs} -- python3 server.py {quirk}")).exits(code);
        assert_eq!(project.read("out/r.txt"), run.stdout);
        assert_eq!(Scan::parse(project.read("out/r.json")).exits(code).summaries().len(), results);

        let sarif: Value = serde_json::from_str(&project.read("out/r.sarif")).unwrap();
        assert_eq!(sarif["version"], "2.1.0");
        assert_eq!(sarif["runs"][0]["results"].as_array().unwrap().len(), results);
        assert_eq!(sarif["runs"][0]["properties"]["complete"], code != 3);
    }
}

#[test]
fn static_only_reports_flows_and_runs_nothing() {
    let scan = Project::on_sdk("servers/web.py").scan("--static-only").exits(1);
    assert_eq!(scan.server().observer, None);
    scan.finds_placed(&["injection/shell high flow show label at server.py:13"]);
}

#[test]
fn doctor_says_what_works() {
    let run = Project::empty().run("doctor").exits(0);
    let lines = [
        "ok    jail",
        "ok    seccomp",
        "ok    landlock",
        "ok    python3",
        "ok    node",
        "Servers can be audited here.",
    ];
    assert_holds(&run.stdout, &lines);
    if !is_root() {
        assert_holds(&run.stdout, &["no    ebpf", "run as root"]);
    }
}

#[test]
fn doctor_names_a_missing_runtime() {
    let project = Project::empty();
    let run = Run::of(project.command("doctor").env("PATH", project.path())).exits(0);
    assert_holds(&run.stdout, &["no    node     not on PATH; needed for JavaScript servers"]);
}

/// CI puts the system's Python first, so only this test meets that of a version manager.
#[test]
fn each_python_on_the_path_can_run_a_server() {
    let path = env::var_os("PATH").unwrap();
    let python = |folder: PathBuf| Some((folder.join("python3").canonicalize().ok()?, folder));
    let pythons: BTreeMap<_, _> = env::split_paths(&path).filter_map(python).collect();
    assert!(!pythons.is_empty());
    let project = Project::on_wire("servers/flawed.py");
    for folder in pythons.into_values() {
        let path = env::join_paths([folder].into_iter().chain(env::split_paths(&path))).unwrap();
        Scan::of(project.scan_command("-- python3 server.py").env("PATH", path))
            .finds(&[SHOW_IS_PROVEN]);
    }
}
