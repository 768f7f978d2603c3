//! Finding the command, the runtime and the transport.

use std::process::Command;

use crate::support::{Project, SHOW_IS_PROVEN, Scan, assert_holds, fixture};

const PYPROJECT: &str = "[project]\nname = 'labels-mcp'\nscripts.labels-mcp = 'labels.app:main'\n";

fn command(scan: &Scan) -> String {
    scan.server().launch.as_ref().unwrap().command.join(" ")
}

fn url(scan: &Scan) -> &str {
    scan.server().launch.as_ref().unwrap().url.as_deref().unwrap()
}

/// Makes a virtual environment, the only place from which `wire` can be imported.
fn make_environment(folder: &str) {
    let script = "import glob, sys, venv
venv.create(sys.argv[1], symlinks=True)
open(glob.glob(sys.argv[1] + '/lib/*/site-packages')[0] + '/wire.py', 'w').write(sys.argv[2])";
    let made = Command::new("python3").args(["-c", script, folder, &fixture("wire.py")]).status();
    assert!(made.unwrap().success());
}

#[test]
fn the_command_comes_from_package_json() {
    for field in [
        r#""bin": {"labels-mcp": "lib/app.js"}"#,
        r#""scripts": {"start": "node lib/app.js"}"#,
        r#""main": "lib/app.js""#,
    ] {
        let manifest = format!(r#"{{"name": "labels-mcp", {field}}}"#);
        let project = Project::empty()
            .with("package.json", &manifest)
            .with("lib/app.js", &fixture("servers/flawed.js"));
        assert_eq!(command(&project.scan("").finds(&[SHOW_IS_PROVEN])), "node lib/app.js");
    }
}

#[test]
fn main_is_tried_when_the_executable_is_no_server() {
    let manifest = r#"{"name": "labels-mcp", "bin": "cli.js", "main": "./lib/app.js"}"#;
    let project = Project::empty()
        .with("package.json", manifest)
        .with("cli.js", "console.error('Prints labels.');")
        .with("lib/app.js", &fixture("servers/flawed.js"));
    assert_eq!(command(&project.scan("").finds(&[SHOW_IS_PROVEN])), "node lib/app.js");
}

#[test]
fn required_arguments_get_dummies_unless_the_command_was_given() {
    let parser = "import argparse
parser = argparse.ArgumentParser()
parser.add_argument('-k', '--api-key', required=True)
parser.add_argument('--mode', choices=['fast', 'safe'], required=True)
parser.add_argument('root')
parser.parse_args()
";
    let project = Project::empty()
        .with(
            "pyproject.toml",
            "[project]\nname = 'labels-mcp'\nscripts.labels-mcp = 'server:main'",
        )
        .with("wire.py", &fixture("wire.py"))
        .with("server.py", &format!("{parser}{}", fixture("servers/flawed.py")));
    let started = command(&project.scan("").finds(&[SHOW_IS_PROVEN]));
    assert_holds(&started, &[" --api-key ", " --mode fast /srv/mcp/workspace"]);
    project.scan("-- python3 server.py").gap("start-failed", &["seems to need arguments"]);
}

#[test]
fn a_missing_subcommand_is_guessed() {
    let check = "if (process.argv[2] !== 'serve') { console.log('usage: app {init,serve} ...'); process.exit(); }";
    let project = Project::empty()
        .with("package.json", r#"{"name": "labels-mcp", "bin": "app.js"}"#)
        .with("app.js", &format!("{check}\n{}", fixture("servers/flawed.js")));
    assert_eq!(command(&project.scan("")), "node app.js serve");
}

#[test]
fn the_command_comes_from_pyproject_toml() {
    let project = Project::empty()
        .with("pyproject.toml", PYPROJECT)
        .with("src/labels/__init__.py", "")
        .with("src/labels/app.py", &fixture("servers/flawed.py"))
        .with("src/wire.py", &fixture("wire.py"));
    assert_holds(&command(&project.scan("").finds(&[SHOW_IS_PROVEN])), &["labels.app"]);
}

#[test]
fn the_package_and_its_arguments_come_from_server_json() {
    let entry = r#"{"name": "io.example/files", "description": "Files", "version": "1.0.0", "packages": [{
        "registryType": "npm", "identifier": "@modelcontextprotocol/server-filesystem",
        "version": "2025.7.1", "transport": {"type": "stdio"},
        "packageArguments": [{"type": "positional", "valueHint": "folder", "format": "filepath", "isRequired": true}],
        "environmentVariables": [{"name": "FILES_TOKEN", "isRequired": true, "isSecret": true}]}]}"#;
    let scan = Project::empty().with("server.json", entry).scan("").exits(0).covers_all();
    assert_holds(&command(&scan), &["server-filesystem/dist/index.js /srv/mcp/workspace"]);
    assert!(scan.server().launch.as_ref().unwrap().dummies.contains_key("FILES_TOKEN"));
}

#[test]
fn the_projects_own_environment_is_used() {
    let project = Project::empty().with("server.py", &fixture("servers/flawed.py"));
    project
        .scan("--fail-on never -- python3 server.py")
        .exits(3)
        .gap("start-failed", &["No module named 'wire'", "`--install`"]);
    make_environment(&project.file(".venv"));
    project.scan("-- python3 server.py").finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn an_environment_outside_the_project_is_used_when_named_or_active() {
    let outside = Project::empty();
    make_environment(&outside.file("env"));
    let project = Project::empty().with("server.py", &fixture("servers/flawed.py"));
    project
        .scan(&format!("-- {} server.py", outside.file("env/bin/python")))
        .finds(&[SHOW_IS_PROVEN]);

    let path = format!("{}:/usr/bin:/bin", outside.file("env/bin"));
    Scan::of(project.scan_command("-- python server.py").env("PATH", path))
        .finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn a_missing_program_is_named() {
    let scan = Project::empty().scan("-- no-such-runtime server").exits(3);
    scan.gap("start-failed", &["could not be started", "command: no-such-runtime server"]);
}

const IS_OPEN: &str = "auth/no-credential medium proven -";

fn over_http(options: &str, transport: &str) -> Scan {
    Project::on_sdk("servers/web.py")
        .scan(&format!("--install {options} -- python3 server.py {transport}"))
}

#[test]
fn streamable_http_is_found_on_its_port() {
    let scan = over_http("", "streamable-http").finds(&[SHOW_IS_PROVEN, IS_OPEN]).covers_all();
    assert_eq!(url(&scan), "http://127.0.0.1:8431/mcp");
}

#[test]
fn legacy_sse_is_found_on_its_port() {
    let scan = over_http("", "sse").finds(&[SHOW_IS_PROVEN, IS_OPEN]).covers_all();
    assert_eq!(url(&scan), "http://127.0.0.1:8431/sse");
}

#[test]
fn a_401_asks_for_credentials_and_a_header_gives_them() {
    over_http("--fail-on never", "guarded")
        .exits(3)
        .gap("needs-credentials", &["needs credentials", "--header"]);
    let options = "--url http://localhost:8431/mcp --header 'Authorization: Bearer made-up-token'";
    let scan =
        over_http(options, "guarded").finds(&[SHOW_IS_PROVEN, "auth/no-metadata low proven -"]);
    assert!(!scan.json.contains("made-up-token"));
}
