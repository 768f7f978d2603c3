//! What `mcpgate.toml` changes.

use crate::support::{Project, SHOW_IS_PROVEN};

const COMMAND: &str = "command = 'python3 server.py'\n";

fn configured(settings: &str) -> Project {
    Project::on_wire("servers/configured.py").with("mcpgate.toml", &format!("{COMMAND}{settings}"))
}

#[test]
fn a_tool_that_cannot_be_reached_is_a_gap_that_says_how_to_seed_it() {
    let scan = configured("").scan("").exits(1).finds(&[SHOW_IS_PROVEN]);
    let gap = scan.gap("not-reached", &["`arguments`", "[tools.\"licensed\"]"]);
    // Its source was not read either, as the fixture is on no SDK.
    assert_eq!((gap.tool.as_deref(), gap.blocking), (Some("licensed"), true));
}

#[test]
fn seeds_and_canned_replies_reach_further_and_a_skipped_tool_is_not_called() {
    let settings = r#"
        [tools.licensed]
        arguments = { licence = "open-sesame" }
        [tools.show]
        skip = true
        [tools.renamed]
        skip = true
        [[replies]]
        url = "builds.example/state"
        body = { phase = 42 }
    "#;
    let scan = configured(settings).scan("").exits(1).finds(&[
        "injection/shell critical proven licensed label",
        "injection/shell critical proven when_ready label",
    ]);
    assert_eq!(scan.gap("skipped", &[]).tool.as_deref(), Some("show"));
    scan.gap("unknown-tool", &["`renamed`"]);
}

#[test]
fn a_capability_beyond_the_allow_list_fails() {
    let skips =
        "tools.licensed.skip = true\ntools.when_ready.skip = true\ntools.show.skip = true\n";
    let scan = |lists: &str| configured(&format!("{skips}{lists}")).scan("");
    scan("allow = ['file_read']").exits(1).finds(&["privilege/not-allowed high proven uptime"]);
    scan("allow = ['command_exec']").exits(0).finds(&[]);
    scan("allow = []\ntools.uptime.allow = ['command_exec']").exits(0).finds(&[]);
}

#[test]
fn flags_win_over_the_config_and_no_config_ignores_it() {
    let config =
        format!("\u{feff}# written on Windows\n{COMMAND}fail-on = 'never'\n").replace('\n', "\r\n");
    let project = Project::on_wire("servers/flawed.py").with("mcpgate.toml", &config);
    project.scan("").exits(0).finds(&[SHOW_IS_PROVEN]);
    project.scan("--fail-on critical").exits(1);
    project.scan("--no-config -- python3 server.py").exits(1);
}
