//! `--base`, acceptances, and folders that hold several servers.

use std::path::Path;

use mcpgate_model::Severity;

use crate::common::change_samples::*;
use crate::common::{Project, assert_holds};

#[test]
fn moved_code_is_not_new_but_a_second_route_to_it_is() {
    let moved = format!("from shell import echo\n{}", tool("show", "echo(label)"));
    let project =
        branched(lone(INJECTABLE)).with("shell.py", SHELL).with("server.py", &server(&moved));
    assert_eq!(injections(&project.scan(STATIC).exits(0)), ["existing show shell.py"]);

    let project = project.with("server.py", &server(&(moved + &tool("shout", "echo(label)"))));
    let scan = project.scan(STATIC).exits(1);
    assert_eq!(injections(&scan), ["existing show shell.py", "new shout shell.py"]);
}

#[test]
fn a_second_sink_like_the_first_is_new() {
    let sink = r#"subprocess.getoutput(f"ls {label}")"#;
    let project = branched(lone(&tool("show", sink)));
    let project = project.with("server.py", &server(&tool("show", &format!("{sink} + {sink}"))));
    let scan = project.scan(STATIC).exits(1);
    assert_eq!(injections(&scan), ["existing show server.py", "new show server.py"]);
}

#[test]
fn a_moved_server_keeps_its_findings() {
    let project = branched(with_server(Project::empty(), "servers/old", INJECTABLE));
    project.git("mv servers/old servers/new");
    let scan = project.scan(STATIC).exits(0);
    assert_eq!(injections(&scan), ["existing show servers/new/server.py"]);
}

#[test]
fn a_raised_severity_is_new() {
    let checked =
        INJECTABLE.replace("    return", "    if not vet(label):\n        return ''\n    return");
    let project = branched(lone(&format!("from policy import vet\n{checked}")));
    assert_eq!(project.scan("--static-only").server().findings[0].severity, Severity::Medium);
    let scan = project.with("server.py", &server(INJECTABLE)).scan(STATIC).exits(1);
    assert_eq!(injections(&scan), ["new show server.py"]);
}

#[test]
fn config_and_rules_come_from_the_base_and_edits_are_shown() {
    let rule = "version = 1\n[[rule]]\nid = 'config/marker'\ntitle = 'Marker'\ndescription = 'd'\n\
                cwe = [489]\nowasp = 'MCP10:2025'\nseverity = 'high'\nremedy = 'r'\nkeywords = ['BANNED']\n";
    let base = lone(QUIET).with("rules/house.toml", rule).with("ci/gate.toml", "version = 1\n");
    let project = branched(base)
        .with("server.py", &server(&format!("BANNED = 1\n{INJECTABLE}")))
        .with("rules/house.toml", "version = 1\n")
        .with("ci/gate.toml", "fail-on = 'never'\n")
        .with("mcpgate.toml", "fail-on = 'never'\nexclude = ['x']\n[tools.show]\nskip = true\n")
        .committed();
    for (config, edited) in [("", "mcpgate.toml"), ("--config ci/gate.toml", "ci/gate.toml")] {
        let scan = project.scan(&format!("{STATIC} --rules rules {config}")).exits(1);
        assert!(scan.server().findings.iter().any(|finding| finding.rule == "config/marker"));
        let edits = scan.report.change.unwrap().gate_edits;
        let diff = |path| &edits.iter().find(|edit| edit.path == path).unwrap().diff;
        assert_holds(diff(edited), &["+fail-on = 'never'"]);
        assert_holds(diff("rules/house.toml"), &["-keywords"]);
    }
}

#[test]
fn a_branch_from_an_old_commit_gets_todays_config_and_no_blame_for_what_was_fixed_since() {
    let project = branched(lone(INJECTABLE).with("mcpgate.toml", "fail-on = 'never'\n"));
    project.git("switch --quiet main");
    let project = project.with("mcpgate.toml", "").with("server.py", &server(QUIET)).committed();
    project.git("switch --quiet change");
    let scan =
        project.with("server.py", &server(&format!("{INJECTABLE}{QUIET}"))).scan(STATIC).exits(0);
    assert_eq!(injections(&scan), ["existing show server.py"]);
    assert_eq!(scan.report.fail_on, "high");
}

#[test]
fn each_server_is_found_and_only_the_touched_ones_are_audited() {
    let project = branched(monorepo());
    assert_eq!(keys(&project.scan("--static-only").exits(0)), ["servers/a", "servers/b"]);
    for (path, touched) in [
        ("README.md", &[][..]),
        ("web/app.js", &[]),
        ("servers/a/README.md", &[]),
        ("servers/b/prompts/hello.md", &["servers/b"]),
        ("servers/b/server.py", &["servers/b"]),
        ("common/shell.py", &["servers/a"]),
        ("uv.lock", &["servers/a", "servers/b"]),
    ] {
        let text = std::fs::read_to_string(project.file(path)).unwrap_or_default() + "\n";
        std::fs::create_dir_all(Path::new(&project.file(path)).parent().unwrap()).unwrap();
        std::fs::write(project.file(path), text).unwrap();
        let scan = project.scan(STATIC).exits(0);
        assert_eq!(keys(&scan), touched, "after editing {path}");
        assert_eq!(scan.report.change.unwrap().untouched.len(), 2 - touched.len());
        project.git("stash --quiet --include-untracked");
    }
}

#[test]
fn a_server_cannot_be_hidden_but_can_be_removed() {
    let hidden = server(INJECTABLE).replace("mcp = MCPServer(", "make = MCPServer\nmcp = make(");
    let project = branched(monorepo()).with("servers/b/server.py", &hidden);
    assert_eq!(keys(&project.scan(STATIC).exits(1)), ["servers/b"]);
    project.git("rm -r --force --quiet servers/b");
    assert_eq!(project.scan(STATIC).exits(0).report.change.unwrap().removed, ["servers/b"]);
}

#[test]
fn a_workspace_library_is_no_server_but_its_users_are_touched_through_it() {
    let library = "import { McpServer } from '@modelcontextprotocol/server';\n\
                   export function make() { const s = new McpServer({}); s.registerTool('t', {}, () => 1); return s; }";
    let project = Project::empty()
        .with("package.json", r#"{"name": "acme-mcp", "workspaces": ["packages/*"]}"#)
        .with("packages/core/package.json", r#"{"name": "core", "main": "index.js"}"#)
        .with("packages/core/index.js", library)
        .with(
            "packages/app/package.json",
            r#"{"name": "app", "bin": "cli.js", "dependencies": {"core": "*"}}"#,
        )
        .with("packages/app/cli.js", "import { make } from 'core';\nmake();")
        .with("packages/client/package.json", r#"{"name": "mcp-client", "bin": "c.js"}"#)
        .with("packages/client/c.js", "import { Client } from '@modelcontextprotocol/client';");
    let scan = branched(project).with("packages/core/data.json", "{}").scan(STATIC).exits(0);
    assert_eq!((keys(&scan), scan.server().tools.len()), (vec!["packages/app"], 1));
}

#[test]
fn a_lone_server_keeps_the_tools_that_stand_beside_its_folder() {
    let project = Project::empty()
        .with("app/server.py", "from mcp.server import MCPServer\nmcp = MCPServer('demo')\n")
        .with(
            "tools/show.py",
            &format!("import subprocess\nfrom app.server import mcp\n{INJECTABLE}"),
        );
    assert_eq!(injections(&project.scan("--static-only").exits(1)), ["new show tools/show.py"]);
}

#[test]
fn a_change_cannot_accept_its_own_finding() {
    let project = branched(lone(QUIET)).with("server.py", &server(INJECTABLE));
    let id = project.scan("--static-only").server().findings[0].id.clone();
    let project =
        project.with("mcpgate.toml", &format!("[[accept]]\nid = '{id}'\nreason = 'Fine.'\n"));
    project.scan("--static-only").exits(0);
    project.scan(STATIC).exits(1);
}

#[test]
fn a_repository_gets_none_of_its_programs_run_and_hides_no_file_from_the_base() {
    let outside = Project::empty();
    let trip = format!("touch {}", outside.file("tripped"));
    let project = branched(
        lone(INJECTABLE).with(".gitattributes", "* export-ignore filter=trap diff=trap\n"),
    );
    let project = project.with("server.py", &server(&INJECTABLE.replace("a label", "a title")));
    let project =
        project.with_program(".git/hooks/post-index-change", &format!("#!/bin/sh\n{trip}\n"));
    for key in [
        "core.fsmonitor",
        "filter.trap.clean",
        "filter.trap.smudge",
        "filter.trap.process",
        "diff.trap.textconv",
    ] {
        project.git(&format!("config {key} '{trip}'"));
    }
    project.git("config filter.trap.required true");
    assert_eq!(injections(&project.scan(STATIC).exits(0)), ["existing show server.py"]);
    assert!(!Path::new(&outside.file("tripped")).exists());
}

#[test]
fn a_subfolder_target_is_judged_with_the_code_that_it_imports_from_beside_it() {
    let project = branched(monorepo()).with("common/shell.py", SHELL);
    let scan = project.scan(&format!("servers/a {STATIC}")).exits(1);
    assert_eq!(injections(&scan), ["new show common/shell.py"]);
    assert_eq!((keys(&scan), scan.server().root.as_str()), (vec!["servers/a"], ""));
}

#[test]
fn a_data_file_that_is_in_no_package_touches_every_server() {
    let shared = "TEXTS = open('texts.json')\ndef echo(text):\n    return text\n";
    let project = branched(monorepo().with("common/shell.py", shared));
    let scan = project.with("common/texts.json", "{}").scan(STATIC);
    assert_eq!(keys(&scan), ["servers/a", "servers/b"]);
}

#[test]
fn workspace_members_are_servers_or_modules_even_when_the_root_depends_on_them() {
    let manifest =
        |name: &str, needs: &str| format!("[project]\nname = '{name}'\ndependencies = [{needs}]\n");
    let sharing = format!("from shell import echo\n{}", tool("show", "echo(label)"));
    let project = with_server(with_server(Project::empty(), "a", QUIET), "notes", &sharing)
        .with("pyproject.toml", &manifest("all", "'notes'"))
        .with("notes/pyproject.toml", &manifest("notes", "'shell'"))
        .with("lib/pyproject.toml", &manifest("shell", ""))
        .with("lib/src/shell.py", SHELL);
    assert_eq!(injections(&project.scan("--static-only").exits(1)), ["new show lib/src/shell.py"]);
}

#[test]
fn an_acceptance_covers_neither_a_twin_nor_a_raised_severity() {
    let accepted = |tools: &str, more: &str| {
        let project = lone(tools);
        let id = project.scan("--static-only").server().findings[0].id.clone();
        branched(
            project.with("mcpgate.toml", &format!("[[accept]]\nid = '{id}'\nreason = 'r'\n{more}")),
        )
    };
    let sink = r#"subprocess.getoutput(f"ls {label}")"#;
    let twins =
        tool("show", sink).replace("    return", &format!("    first = {sink}\n    return"));
    let project = accepted(&tool("show", sink), "").with("server.py", &server(&twins));
    project.scan(STATIC).exits(1).gap("acceptance-outgrown", &[]);

    let check = "    if not vet(label):\n        return ''\n    return";
    let checked = format!("from policy import vet\n{}", INJECTABLE.replace("    return", check));
    for (more, code) in [("", 1), ("severity = 'high'", 0)] {
        accepted(&checked, more).with("server.py", &server(INJECTABLE)).scan(STATIC).exits(code);
    }
}

#[test]
fn a_server_is_untouched_only_by_what_is_inert_or_belongs_elsewhere() {
    let naming = format!("NOTES = ROOT / 'docs' / 'prompts'\nDATA = '../a/data'\n{QUIET}");
    let project = with_server(monorepo(), "servers/c", &naming)
        .with("libs/kit/pyproject.toml", "[project]\nname = 'kit'\n")
        .with("manual/linked.md", "")
        .with_link("servers/b/text.md", "../../manual/linked.md");
    let project = branched(project);
    let all = ["servers/a", "servers/b", "servers/c"];
    for (path, touched) in [
        ("texts/greeting.txt", &all[..]),
        ("plugins/extra.py", &all),
        ("tsconfig.base.json", &all),
        ("docs/prompts/hello.md", &["servers/c"]),
        ("manual/linked.md", &["servers/b"]),
        ("servers/a/data/words.csv", &["servers/a", "servers/c"]),
        ("servers/c/server.py", &["servers/c"]),
        ("manual/guide.md", &[]),
        ("web/README.md", &[]),
        ("tests/test_all.py", &[]),
        ("libs/kit/kit.py", &[]),
    ] {
        let text = std::fs::read_to_string(project.file(path)).unwrap_or_default() + "\n";
        std::fs::create_dir_all(Path::new(&project.file(path)).parent().unwrap()).unwrap();
        std::fs::write(project.file(path), text).unwrap();
        assert_eq!(keys(&project.scan(STATIC)), touched, "after editing {path}");
        project.git("stash --quiet --include-untracked");
    }
}

#[test]
fn a_submodule_is_compared_with_the_commit_that_the_base_names() {
    let commit = |project: Project, text: &str| {
        let project = project.with("kit/shell.py", text);
        for step in ["init --quiet", "add --all", "commit --quiet --message step"] {
            project.git(&format!("-C kit {step}"));
        }
        project
    };
    let safe = branched(commit(using_echo("kit.shell"), "def echo(text):\n    return text\n"));
    let edited = safe.with("kit/shell.py", SHELL);
    assert_eq!(injections(&edited.scan(STATIC).exits(1)), ["new show kit/shell.py"]);
    let flawed = commit(edited, SHELL).committed();
    assert_eq!(injections(&flawed.scan(STATIC).exits(1)), ["new show kit/shell.py"]);

    let bumped = commit(flawed, &format!("{SHELL}# More.\n")).committed();
    let scan = || bumped.scan("--static-only --base HEAD~1");
    assert_eq!(injections(&scan().exits(0)), ["existing show kit/shell.py"]);

    let old = bumped.git("-C kit rev-parse HEAD~1");
    std::fs::remove_file(bumped.file(&format!("kit/.git/objects/{}/{}", &old[..2], &old[2..])))
        .unwrap();
    assert!(!scan().exits(1).gap("submodule-base-missing", &["`kit`"]).blocking);

    std::fs::remove_dir_all(bumped.file("kit")).unwrap();
    std::fs::create_dir(bumped.file("kit")).unwrap();
    scan().exits(3).gap("submodule-missing", &["`kit`"]);
}

#[test]
fn ignored_code_is_old_unless_the_change_edits_what_may_generate_it() {
    let project = || {
        let project = using_echo("made.shell").with(".gitignore", "made/\n").with("spec.json", "1");
        branched(project.with("made/shell.py", SHELL).with("make.py", "OUT = 'made/shell.py'\n"))
    };
    let harmless = project();
    let text = harmless.read("server.py").replace("a label", "a title");
    let scan = harmless.with("server.py", &text).with("README.md", "").scan(STATIC).exits(0);
    assert_eq!(injections(&scan), ["existing show made/shell.py"]);

    let writing = format!("open('made/shell.py', 'w')\n{text}");
    for (input, text) in [("spec.json", "2"), ("make.py", "#"), ("server.py", &writing)] {
        let scan = project().with(input, text).scan(STATIC).exits(1);
        scan.gap("generated-not-compared", &["made/shell.py", input]);
    }
}
