//! Quirks of real servers.

use serde_json::Value;

use crate::support::{Project, SHOW_IS_PROVEN, Scan, assert_holds, fixture};

fn with_options(options: &str, quirk: &str) -> Scan {
    Project::on_wire("servers/quirks.py").scan(&format!("{options} -- python3 server.py {quirk}"))
}

fn quirk(name: &str) -> Scan {
    with_options("", name)
}

#[test]
fn a_tool_on_the_second_page_is_audited() {
    quirk("paged").finds(&[SHOW_IS_PROVEN]).covers_all();
}

#[test]
fn both_protocol_eras_are_spoken() {
    for (name, version) in [("oldest", "2024-11-05"), ("modern", "2026-07-28")] {
        let scan = quirk(name).finds(&[SHOW_IS_PROVEN]).covers_all();
        assert_eq!(scan.server().protocol_version.as_deref(), Some(version));
    }
}

#[test]
fn a_server_that_dies_at_start_is_incomplete() {
    let parts = [
        "exited with code 1",
        "command: python3 server.py dies",
        "the flux table is corrupt",
        "`--env`",
    ];
    let scan = quirk("dies").exits(3);
    assert!(!scan.gap("start-failed", &parts).message.contains("loading part 0"));

    let run = Project::on_wire("servers/quirks.py").run("scan -- python3 server.py dies").exits(3);
    assert_holds(&run.stdout, &parts[1..3]);
}

#[test]
fn a_server_that_never_answers_is_incomplete() {
    let parts =
        ["command: python3 server.py hangs", "waiting for the flux table", "`start-timeout`"];
    with_options("--start-timeout 4", "hangs").exits(3).gap("start-timeout", &parts);
}

#[test]
fn a_slow_starter_is_told_the_setting_that_allows_for_it() {
    let scan = |seconds: u32| {
        let project = Project::on_wire("servers/quirks.py");
        project
            .with("mcpgate.toml", &format!("start-timeout = {seconds}"))
            .scan("-- python3 server.py slow")
    };
    scan(1).exits(3).gap("start-timeout", &["within 1 s", "`start-timeout`"]);
    scan(90).exits(0).covers_all();
}

#[test]
fn a_banner_on_standard_output_is_a_low_finding() {
    let scan = quirk("banner").finds(&[SHOW_IS_PROVEN, "protocol/stdout-noise low pattern -"]);
    assert_holds(&scan.server().findings[1].message, &["Quirks server v1 is ready"]);
}

#[test]
fn early_notifications_and_a_long_log_do_no_harm() {
    quirk("chatty").finds(&[SHOW_IS_PROVEN]).covers_all();
}

#[test]
fn a_tool_that_hangs_or_crashes_is_a_gap_and_the_others_are_audited() {
    let scan = with_options("--call-timeout 2", "unreliable").exits(1).finds(&[SHOW_IS_PROVEN]);
    assert_eq!(scan.gap("tool-hung", &["`call-timeout`"]).tool.as_deref(), Some("freeze"));
    let crash = scan.gap("tool-crashed", &["exited with code 7", "out of flux"]);
    assert_eq!(crash.tool.as_deref(), Some("crash"));
}

#[test]
fn a_server_that_refuses_every_call_does_not_pass() {
    assert!(quirk("unreachable").exits(3).gap("none-reached", &[]).blocking);
}

#[test]
fn variables_that_the_source_reads_get_dummies_which_are_no_leak() {
    let scan = Project::on_sdk("servers/variables.py").scan("--install");
    let scan = scan.proves_marks_in("servers/variables.py", "server.py");
    let dummies = &scan.server().launch.as_ref().unwrap().dummies;
    assert_eq!(dummies.keys().collect::<Vec<_>>(), ["ACME_API_KEY", "ACME_REGION"]);
}

#[test]
fn a_server_with_no_tools_until_configured_is_incomplete() {
    let project = Project::on_sdk("servers/unconfigured.py");
    project.scan("--install").exits(3).gap("no-tools", &["ACME_TOOLSETS", "`--env"]);
    project.scan("--install --env ACME_TOOLSETS=maths").exits(0).covers_all();
}

#[test]
fn tools_that_appear_once_roots_are_given_are_audited() {
    quirk("wants_roots").finds(&[SHOW_IS_PROVEN]).covers_all();
}

#[test]
fn sampling_and_elicitation_are_answered() {
    quirk("asks").covers_all().finds(&[
        "injection/shell critical proven after_sampling label",
        "injection/shell critical proven after_elicitation label",
    ]);
}

#[test]
fn how_a_server_stops_is_no_finding() {
    for name in ["lingers", "exits_badly"] {
        quirk(name).exits(0).finds(&[]).covers_all();
    }
}

#[test]
fn defaults_in_another_order_give_the_same_report() {
    let project = Project::on_wire("servers/quirks.py");
    let scan = || project.scan("-- python3 server.py shuffles").finds(&[SHOW_IS_PROVEN]);
    let first = scan();
    for _ in 0..3 {
        scan().is_same_as(&first);
    }
}

#[test]
fn lookalikes_and_attack_samples_in_tests_are_not_reported() {
    let sample = fixture("proofs/shell.py");
    let project = Project::on_sdk("servers/lookalikes.py")
        .with("tests/test_attacks.py", &sample)
        .with("fixtures/evil.py", &sample);
    let scan = project.scan("--install").exits(0).covers_all();
    assert_eq!(scan.server().tools.len(), 1);
    assert!(
        scan.summaries().iter().all(|one| !one.starts_with("injection/")),
        "{:#?}",
        scan.summaries()
    );
}

#[test]
fn a_tool_that_trips_two_rules_shows_both_in_every_format() {
    let project = Project::on_wire("servers/flawed.py").with("mcpgate.toml", "allow = []");
    let run = project
        .run("scan --output json=r.json --output sarif=r.sarif -- python3 server.py")
        .exits(1);
    let rules = ["injection/shell", "privilege/not-allowed"];
    Scan::parse(project.read("r.json"))
        .finds(&[SHOW_IS_PROVEN, "privilege/not-allowed high proven show"]);

    let sarif: Value = serde_json::from_str(&project.read("r.sarif")).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    assert_eq!(results.iter().map(|result| &result["ruleId"]).collect::<Vec<_>>(), rules);
    assert_eq!(
        rules.map(|rule| run.stdout.matches(&format!("[{rule}]")).count()),
        [1, 1],
        "{}",
        run.stdout
    );
}

#[test]
fn a_command_in_one_string_is_split_as_a_shell_would() {
    let project =
        Project::on_wire("servers/fixed.py").with("my server.py", &fixture("servers/flawed.py"));
    project.scan(r#"-- "python3 'my server.py'""#).finds(&[SHOW_IS_PROVEN]);
    project.run(r#"scan -- "python3 'my server.py""#).refuses_with(&["unclosed quote"]);
}
