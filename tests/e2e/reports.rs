//! `mcpgate report`, on reports that `scan` saved.

use std::fs;

use mcpgate_model::{Change, Gap, GapCode, Report};
use serde_json::Value;

use crate::support::{Project, Run, Scan, assert_holds, fixture};

const SAFE: &str = "from mcp.server import MCPServer
server = MCPServer('safe')

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
";

/// A folder with the reports `flawed.json` and `safe.json`.
fn saved() -> Project {
    let project = Project::empty()
        .with("flawed/server.py", &fixture("servers/flawed.py"))
        .with("safe/server.py", SAFE);
    project.run("scan flawed --static-only --output json=flawed.json").exits(1);
    project.run("scan safe --static-only --output json=safe.json").exits(0);
    project
}

fn edited(project: Project, from: &str, to: &str, edit: impl Fn(&mut Report)) -> Project {
    let mut report = Scan::parse(project.read(from)).report;
    edit(&mut report);
    project.with(to, &serde_json::to_string(&report).unwrap())
}

#[track_caller]
fn merged(project: &Project, arguments: &str) -> Scan {
    Scan::of(&mut project.command(&format!("report --format json {arguments}")))
}

/// Three servers in `shards/`, one report each, as CI unpacks them.
fn sharded() -> Project {
    let project = Project::empty()
        .with("servers/a/server.py", SAFE)
        .with("servers/b/server.py", SAFE)
        .with("servers/c/server.py", SAFE);
    let project = ["a", "b", "c"].iter().fold(project, |project, name| {
        let manifest = format!("[project]\nname = '{name}'\ndependencies = ['mcp']\n");
        project.with(&format!("servers/{name}/pyproject.toml"), &manifest)
    });
    for index in 1..=3 {
        let output = format!("--output json=shards/{index}/r.json");
        project.run(&format!("scan servers --static-only --shard {index}/3 {output}")).exits(0);
    }
    project
}

#[test]
fn a_saved_report_renders_as_the_scan_did_in_every_format() {
    let project = saved();
    for format in mcpgate_reporter::Format::ALL.iter().map(|format| format.as_str()) {
        let run = |verb: &str| {
            let mut command = project.command(&format!("{verb} --format {format}"));
            Run::of(command.env("SOURCE_DATE_EPOCH", "86400")).exits(1).stdout
        };
        let shown = run(&format!("report flawed.json --output {format}=out/{format}"));
        assert_eq!(shown, run("scan flawed --static-only"));
        assert_eq!(shown, project.read(&format!("out/{format}")));
        assert_holds(&shown, &["injection/shell"]);
        assert_holds(&project.run("report --help").stdout, &[format]);
    }
    assert_holds(&project.read("out/gitlab-sast"), &["\"start_time\": \"1970-01-02T00:00:00\""]);
}

#[test]
fn the_verdict_is_worked_out_again() {
    let mut forged: Value = serde_json::from_str(&saved().read("flawed.json")).unwrap();
    let honest = Scan::parse(forged.to_string());
    for holder in ["", "/servers/0"] {
        let holder = forged.pointer_mut(holder).unwrap();
        (holder["verdict"], holder["score"]) = ("pass".into(), 0.into());
    }
    let project = Project::empty().with("r.json", &forged.to_string());
    assert_eq!(merged(&project, "r.json").exits(1).report, honest.report);
}

#[test]
fn the_threshold_is_the_flag_else_the_strictest_saved() {
    let project = edited(saved(), "flawed.json", "lax.json", |it| it.fail_on = "never".into());
    let project = edited(project, "safe.json", "30.json", |it| it.fail_on = "30".into());
    merged(&project, "lax.json").exits(0);
    merged(&project, "lax.json --fail-on high").exits(1);
    merged(&project, "flawed.json --fail-on never").exits(0);
    assert_eq!(merged(&project, "lax.json safe.json 30.json").exits(1).report.fail_on, "30");
}

#[test]
fn order_and_repeats_change_nothing() {
    let project = saved().with("package.json", "{}").with("quality.json", "[]");
    let both = merged(&project, "flawed.json safe.json").exits(1);
    assert_eq!(both.report.servers.len(), 2);
    both.is_same_as(&merged(&project, "safe.json flawed.json ./flawed.json"));
    both.is_same_as(&merged(&project, "."));
}

#[test]
fn all_shards_together_are_the_whole_scan() {
    let project = sharded();
    let whole = project.scan("servers --static-only").exits(0);
    assert_eq!(whole.report.servers.len(), 3);
    whole.is_same_as(&merged(&project, "shards shards/2/r.json"));
}

#[test]
fn a_missing_shard_is_incomplete_and_stays_so() {
    let project = sharded();
    let arguments = "shards/2 shards/2 --fail-on never --output json=part.json";
    let part = merged(&project, arguments).exits(3);
    assert_eq!(part.report.gaps[0].code.as_str(), "shard-missing");
    assert_holds(&project.run("report part.json").exits(3).stdout, &["shards 1/3, 3/3"]);
}

#[test]
fn of_two_reports_on_one_shard_the_worse_counts() {
    let broken = |it: &mut Report| it.servers[0].gaps.push(Gap::new(GapCode::StartFailed, "no"));
    let project = edited(sharded(), "shards/1/r.json", "again.json", broken);
    for arguments in ["again.json shards", "shards again.json"] {
        assert_eq!(merged(&project, arguments).exits(3).report.servers.len(), 3);
    }
}

#[test]
fn shards_of_different_runs_are_refused() {
    let on = |commit: &str| Some(Change { commit: commit.into(), ..Change::default() });
    let project =
        edited(sharded(), "shards/1/r.json", "half.json", |it| it.shard = "1/2".parse().ok());
    let project = edited(project, "shards/1/r.json", "a.json", |it| it.change = on("aaaa"));
    let project = edited(project, "shards/2/r.json", "b.json", |it| it.change = on("bbbb"));
    project.run("report half.json shards").refuses_with(&["half.json is shard 1/2", "1/3"]);
    project.run("report a.json b.json").refuses_with(&["a.json", "aaaa", "b.json", "bbbb"]);
    project.run("report a.json shards/2").refuses_with(&["aaaa", "no base commit"]);
}

#[test]
fn a_report_on_nothing_passes_only_for_a_change() {
    let project = edited(saved(), "safe.json", "none.json", |it| it.servers.clear());
    let project =
        edited(project, "none.json", "idle.json", |it| it.change = Some(Change::default()));
    assert_eq!(merged(&project, "none.json").exits(3).report.gaps[0].code.as_str(), "no-servers");
    assert_holds(&project.run("report idle.json").exits(0).stdout, &["touches no MCP server"]);
}

#[test]
fn what_is_no_report_is_refused_with_the_cause() {
    let project = edited(saved(), "safe.json", "new.json", |it| it.schema_version = 99);
    let project = edited(project, "safe.json", "odd.json", |it| it.fail_on = "severe".into());
    let zero = Some(mcpgate_model::Shard { index: 1, count: 0 });
    let project = edited(project, "safe.json", "zero.json", |it| it.shard = zero);
    let cut = project.read("flawed.json")[..500].to_owned();
    let project = project
        .with("cut/r.json", &cut)
        .with("sarif.json", "{\"runs\": []}")
        .with("bare.json", "{\"schema_version\": 1}");
    for (argument, cause) in [
        ("missing.json", "No such file"),
        ("safe/server.py", "is not a report"),
        ("sarif.json", "no `schema_version`"),
        ("bare.json", "missing field"),
        ("new.json", "schema version 99"),
        ("odd.json", "threshold `severe`"),
        ("zero.json", "shard 1/0"),
        ("cut", "EOF"),
        ("flawed", "holds no report"),
    ] {
        project.run(&format!("report safe.json {argument}")).refuses_with(&[argument, cause]);
    }
}

#[test]
fn encoding_and_size_change_nothing() {
    let project = saved();
    let expected = merged(&project, "flawed.json");
    let windows = format!("\u{feff}{}", project.read("flawed.json").replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    let large = " ".repeat(33 << 20) + &project.read("flawed.json");
    for bytes in [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        windows.clone().into_bytes(),
        large.into_bytes(),
    ] {
        fs::write(project.file("other.json"), bytes).unwrap();
        expected.is_same_as(&merged(&project, "other.json"));
    }
}
