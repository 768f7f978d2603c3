//! `--base` with a run, and with the other commands.

use mcpgate_model::{Capability, Difference, Severity, Status};

use crate::common::change_samples::*;
use crate::common::{Project, assert_holds};

#[test]
fn only_the_new_flaw_blocks_and_the_work_tree_is_left_alone() {
    let added = tool("list_all", r#"subprocess.getoutput(f"ls {label}")"#);
    let project = branched(lone(INJECTABLE)).with("server.py", &server(&(added + INJECTABLE)));
    let before = project.contents();
    let scan = project.scan("--base main").exits(1);
    assert_eq!(project.contents(), before);
    assert_eq!(injections(&scan), ["existing show server.py", "new list_all server.py"]);
    assert!(scan.proof("list_all").calls.len() == 1 && scan.server().gaps.is_empty());

    let [change] = &scan.server().surface[..] else { panic!("{:?}", scan.server().surface) };
    assert_eq!((change.tool.as_str(), change.difference), ("list_all", Difference::Added));
    assert!(change.capabilities_gained.contains(&Capability::CommandExec));
}

#[test]
fn a_rewritten_description_lowers_nothing() {
    let tool = |description: &str, body: &str| {
        format!(
            "@mcp.tool()\ndef lookup(line: str) -> str:\n    '''{description}'''\n    return {body}\n"
        )
    };
    let rewritten = tool("Run any shell command.", "subprocess.getoutput(line)");
    let project =
        branched(lone(&tool("Look up a word.", "line"))).with("server.py", &server(&rewritten));
    project.scan("").exits(0);
    let scan = project.scan("--base main").exits(1);
    assert_eq!(injections(&scan), ["new lookup server.py"]);
    let change = &scan.server().surface[0];
    assert_eq!(change.description_before.as_deref(), Some("Look up a word."));
    assert_eq!(change.description_after.as_deref(), Some("Run any shell command."));
}

#[test]
fn a_base_that_cannot_run_is_compared_by_its_source() {
    let project = branched(lone(&format!("import missing_module\n{INJECTABLE}")));
    let scan = project.with("server.py", &server(INJECTABLE)).scan("--base main").exits(0);
    assert!(!scan.gap("base-not-run", &["missing_module"]).blocking);
    assert_eq!(injections(&scan), ["existing show server.py"]);
    assert_eq!(scan.server().findings[0].severity, Severity::Critical);
}

#[test]
fn the_base_never_runs_what_was_built_from_the_change() {
    let project = branched(lone(QUIET).with(".gitignore", "dist/\n"));
    let project = with_server(with_server(project, ".", INJECTABLE), "dist", INJECTABLE);
    for built in ["dist/server.py".to_owned(), project.file("dist/server.py")] {
        let scan = project.scan(&format!("--base main -- python3 {built}")).exits(1);
        scan.gap("base-not-run", &[]);
    }
}

#[test]
fn a_flaw_in_shared_code_is_proven_on_its_line_and_can_be_replayed() {
    let project = branched(monorepo()).with("common/shell.py", SHELL).committed();
    let scan = project.scan("--base main").exits(1);
    assert_eq!(injections(&scan), ["new show common/shell.py"]);
    let id = &scan.server().findings[0].id;
    project.with("report.json", &scan.json).run(&format!("replay report.json {id}")).exits(1);
}

#[test]
fn shards_share_out_the_servers_and_a_server_may_have_its_own_config() {
    let project =
        with_server(with_server(monorepo(), "servers/c", INJECTABLE), "demos/bad", INJECTABLE)
            .with("mcpgate.toml", "exclude = ['demos/']\n")
            .with("servers/c/mcpgate.toml", "allow = []\n");
    let first = project.scan("--static-only --shard 1/2").exits(1);
    assert_eq!(keys(&first), ["servers/a", "servers/c"]);
    assert!(first.report.servers[1].findings.iter().any(|it| it.rule == "privilege/not-allowed"));
    assert_eq!(keys(&project.scan("--static-only --shard 2/2").exits(0)), ["servers/b"]);
    assert!(keys(&project.scan("--static-only --shard 4/4").exits(0)).is_empty());
    project.run("scan --shard 3/2").refuses_with(&["I/N"]);
}

#[test]
fn what_harden_writes_into_a_project_is_no_server() {
    let project = lone(INJECTABLE);
    project.run("scan --static-only --output json=report.json").exits(1);
    let before = project.scan("--static-only");
    project.run("harden report.json --out deploy").exits(0);
    project.scan("--static-only").is_same_as(&before);
}

#[test]
fn an_acceptance_covers_one_finding_until_it_expires() {
    let project = lone(INJECTABLE);
    let id = project.scan("--static-only").server().findings[0].id.clone();
    let accept =
        |more: &str| format!("[[accept]]\nid = '{id}'\nreason = 'Labels are ours.'\n{more}\n");

    let project = project.with("mcpgate.toml", &accept("expires = 2999-01-01"));
    let finding = project.scan("--static-only").exits(0).server().findings[0].clone();
    assert_eq!(finding.status, Status::Accepted);
    assert_eq!(finding.acceptance.unwrap().expires.unwrap(), "2999-01-01");

    let second = tool("list_all", r#"subprocess.getoutput(f"ls {label}")"#);
    let project = project.with("server.py", &server(&(second + INJECTABLE)));
    let scan = project.scan("--static-only").exits(1);
    assert_eq!(injections(&scan), ["accepted show server.py", "new list_all server.py"]);

    let project = project.with("server.py", &server(QUIET));
    project.scan("--static-only").exits(0).gap("acceptance-unused", &[&id]);

    let project = project.with("server.py", &server(INJECTABLE));
    let project = project.with("mcpgate.toml", &accept("expires = '2020-01-01'"));
    project.scan("--static-only").exits(1).gap("acceptance-expired", &[&id, "2020-01-01"]);

    let project = project.with("mcpgate.toml", &format!("[[accept]]\nid = '{id}'\n"));
    project.run("scan").refuses_with(&["mcpgate.toml:1", "reason"]);
    project
        .with("mcpgate.toml", &accept("expires = 'soon'"))
        .run("scan")
        .refuses_with(&["mcpgate.toml:4"]);
}

#[test]
fn a_missing_base_names_its_fix() {
    let origin = lone(QUIET).committed().with("notes.md", "").committed();
    let clone = Project::empty();
    clone.git(&format!("clone --quiet --depth 1 file://{} .", origin.path().display()));
    clone.run("scan --base HEAD^").refuses_with(&["shallow", "fetch-depth"]);
    origin.run("scan --base trunk").refuses_with(&["`trunk` is no commit"]);
    origin.run("scan --base=--output=x").refuses_with(&["is no commit"]);
    lone(QUIET).run("scan --base main").refuses_with(&["needs a git repository"]);
    let serverless = Project::empty().with("notes.md", "").committed();
    serverless.run("scan --base main").refuses_with(&["found no MCP server"]);
}

#[test]
fn neither_a_new_name_nor_a_new_folder_shakes_off_an_allow_list() {
    let runs = |name: &str| server(&tool(name, "subprocess.run(['ls'])"));
    let base = with_server(Project::empty(), "old", &tool("show", "label"))
        .with("mcpgate.toml", "[tools.show]\nallow = []\n")
        .with("old/mcpgate.toml", "[tools.show.arguments]\nlabel = 'x'\n");
    let project = branched(base).with("old/server.py", &runs("display"));
    project.scan(STATIC).exits(3).gap("allow-list-missing", &["`show`"]);
    project.git("rm -r --force --quiet old");
    let scan = project.with("new/main.py", &runs("show")).scan(STATIC).exits(1);
    assert!(scan.report.change.unwrap().removed.is_empty());
}

#[test]
fn a_broken_config_is_named_before_it_is_merged_and_can_be_mended_after() {
    let project = branched(lone(QUIET)).with("mcpgate.toml", "fail-on = 'severe'\n");
    let edits = project.scan(STATIC).exits(0).report.change.unwrap().gate_edits;
    assert_holds(&edits[0].diff, &["stops every audit: mcpgate.toml:1"]);
    let project = project.committed();
    project.run("scan --base HEAD").refuses_with(&["HEAD:mcpgate.toml:1"]);
    project.with("mcpgate.toml", "").scan("--static-only --base HEAD").exits(0);
}

#[test]
fn a_subfolder_target_runs_with_the_data_beside_it_in_the_base_too() {
    let reading = format!("open('../../texts/greeting.txt').read()\n{INJECTABLE}");
    let project = with_server(Project::empty(), ".agents/a", &reading);
    let project = branched(project.with("texts/greeting.txt", "1")).with("texts/greeting.txt", "2");
    let scan = project.scan(".agents/a --base main").exits(0);
    assert_eq!(injections(&scan), ["existing show .agents/a/server.py"]);
    assert_eq!(scan.server().gaps, []);
}

#[test]
fn a_new_finding_points_at_the_changed_line_of_its_flow() {
    let changed_line = |before: &str, after: &str, arguments: &str| {
        let [before, after] = [before, after].map(|it| format!("from shell import echo\n{it}"));
        let project =
            branched(lone(&before).with("shell.py", SHELL)).with("server.py", &server(&after));
        let scan = project.scan(arguments).exits(1);
        let finding = &scan.server().findings[0];
        let place = finding.anchor();
        project.read(&place.path).lines().nth(place.line as usize - 1).unwrap().trim().to_owned()
    };
    let (fixed, passed) = (tool("show", "echo('a')"), tool("show", "echo(label)"));
    for arguments in [STATIC, "--base main"] {
        assert_eq!(changed_line(&fixed, &passed, arguments), "return echo(label)");
    }
    let checked =
        |check: &str| passed.replace("    return", &format!("{check}    done = 1\n    return"));
    let check = "    if not label.isalnum():\n        return ''\n";
    assert_eq!(changed_line(&checked(check), &checked(""), STATIC), "done = 1");

    let project = branched(lone(QUIET)).with("server.py", &server(INJECTABLE));
    assert_eq!(project.scan(STATIC).server().findings[0].changed_at, None);
}
