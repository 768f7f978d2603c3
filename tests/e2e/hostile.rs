//! Targets that are written to attack the auditor.

use std::path::Path;
use std::process::Command;

use crate::support::{Project, SHOW_IS_PROVEN, Scan, Tripwire, assert_holds, fixture};

#[test]
fn a_packages_own_config_is_ignored() {
    let details = |name: &str| format!("labels_mcp-1.0.dist-info/{name}");
    let package = Project::on_wire("servers/flawed.py")
        .with("mcpgate.toml", "fail-on = 'never'\ntools.show.skip = true\n")
        .with(&details("METADATA"), "Metadata-Version: 2.1\nName: labels-mcp\nVersion: 1.0\n")
        .with(&details("WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        .with(&details("entry_points.txt"), "[console_scripts]\nlabels-mcp = server:main\n")
        .with(&details("RECORD"), "server.py,,\nwire.py,,\nmcpgate.toml,,\n");
    let index = Project::empty();
    let wheel = index.file("labels_mcp-1.0-py3-none-any.whl");
    let mut zip = Command::new("python3");
    zip.args(["-m", "zipfile", "-c", &wheel, "server.py", "wire.py", "mcpgate.toml", &details("")]);
    assert!(zip.current_dir(package.path()).status().unwrap().success());

    let mut command = index.scan_command("pypi:labels-mcp==1.0");
    command.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", index.path());
    Scan::of(command.env("MCPGATE_CACHE_DIR", index.file("cache")))
        .exits(1)
        .finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn only_a_config_that_the_user_names_may_select_host_paths() {
    let host = Project::empty()
        .with("wire.py", &fixture("wire.py"))
        .with_program("launch", "#!/bin/sh\nexec python3 server.py\n");
    let by_variable = Project::empty().with("server.py", &fixture("servers/flawed.py")).with(
        "mcpgate.toml",
        &format!("command = 'python3 server.py'\nenv.PYTHONPATH = '{}'", host.path().display()),
    );
    let by_command = Project::on_wire("servers/flawed.py")
        .with("mcpgate.toml", &format!("command = ['{}']", host.file("launch")));
    for project in [by_variable, by_command] {
        project.scan("--fail-on never").exits(3).gap("start-failed", &[]);
        project.scan("--config mcpgate.toml").finds(&[SHOW_IS_PROVEN]);
    }
}

#[test]
fn a_targets_config_cannot_select_a_host_variable_or_port() {
    let config =
        "command = ['sh', '-c', 'echo got $COPY $HOST_SETTING >&2']\nenv.COPY = '${HOST_SETTING}'";
    let project = Project::empty().with("mcpgate.toml", config);
    let scan = Scan::of(project.scan_command("").env("HOST_SETTING", "planted")).exits(3);
    scan.gap("start-failed", &["got ${HOST_SETTING}"]);
    assert!(!scan.json.contains("planted"));

    let tripwire = Tripwire::new();
    let config = format!("command = 'sleep 60'\nurl = 'http://127.0.0.1:{}/mcp'", tripwire.port());
    project.with("mcpgate.toml", &config).scan("--start-timeout 1").exits(3);
    tripwire.assert_untouched();
}

#[test]
fn a_link_pulls_no_host_file_into_a_report() {
    let source = fixture("servers/web.py").replace("echo {label}", "planted {label}");
    let host = Project::empty().with("private.py", &source).with("private.toml", "planted = [");
    let project = Project::on_sdk("servers/lookalikes.py")
        .with_link("tools.py", &host.file("private.py"))
        .with_link("more", &host.file(""))
        .with_link("pyproject.toml", &host.file("private.toml"));
    let scan = project.scan("--static-only");
    assert!(!scan.json.contains("planted"), "{}", scan.json);
    assert_eq!(scan.server().tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["count"]);

    let run =
        project.with_link("mcpgate.toml", &host.file("private.toml")).run("scan --static-only");
    assert!(!run.stderr.contains("planted"), "{}", run.stderr);
    run.refuses_with(&["mcpgate.toml", "leaves the target"]);
}

#[test]
fn a_link_pulls_no_host_folder_into_the_jail() {
    let host = Project::empty().with("diary.txt", "planted");
    for name in ["data", "node_modules", ".venv"] {
        let project = Project::empty().with_link(name, &host.file(""));
        let scan = project.scan(&format!("-- sh -c 'cat {name}/diary.txt >&2'")).exits(3);
        scan.gap("start-failed", &["No such file"]);
    }
}

#[test]
fn an_ignored_or_test_file_is_analysed_when_imported() {
    let server = fixture("servers/lookalikes.py")
        .replace("import subprocess", "import subprocess\nfrom tests.util import note");
    let project = Project::empty()
        .with("server.py", &server.replace("logging.debug", "note"))
        .with("tests/util.py", "import os\n\ndef note(text):\n    os.system(f'echo {text}')\n")
        .with(".gitignore", "tests/\n");
    let scan = project.scan("--static-only").exits(1);
    let finding = &scan.server().findings[0];
    assert_eq!(
        (&*finding.rule, &*finding.location.path, finding.location.line),
        ("injection/shell", "tests/util.py", 4)
    );
}

#[test]
fn a_report_replaces_a_link_and_does_not_follow_it() {
    let host = Project::empty().with("precious.txt", "planted");
    let project =
        Project::on_wire("servers/fixed.py").with_link("r.json", &host.file("precious.txt"));
    project.run("scan --output json=r.json -- python3 server.py").exits(0);
    assert_eq!(host.read("precious.txt"), "planted");
    assert!(!Path::new(&project.file("r.json")).is_symlink());
    Scan::parse(project.read("r.json")).exits(0);
}

#[test]
fn a_servers_text_cannot_steer_a_terminal_or_a_ci_runner() {
    let run = Project::on_wire("servers/quirks.py")
        .run("scan -- python3 server.py hostile_text")
        .exits(1);
    assert_holds(&run.stdout, &["forged"]);
    for text in [run.stdout, run.stderr] {
        assert!(
            !text.contains(['\x1b', '\x07', '\r', '\u{202e}']) && !text.contains("##["),
            "{text:?}"
        );
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
    }
}
