//! The official clients, unchanged, through the guard.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::peer::Peer;
use crate::support::{Project, Run, assert_holds, fixture, packages, repository};

const TOOLS: [&str; 5] = [
    "echo",
    "get-roots-list",
    "trigger-elicitation-request",
    "trigger-long-running-operation",
    "trigger-sampling-request",
];
const CANCELLED: &str = "a call was cancelled";
const EVERYTHING: &str = "node_modules/@modelcontextprotocol/server-everything";

/// Scripts find their packages by lying beside them.
static NODE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = packages::node("tests/clients/package.json");
    for script in ["client.mjs", "watch.cjs"] {
        fs::copy(repository().join("tests/clients").join(script), folder.join(script)).unwrap();
    }
    folder
});

fn python() -> Command {
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", packages::python("tests/clients/requirements.txt"));
    python
}

fn clients() -> [Command; 2] {
    let (mut python, mut node) = (python(), Command::new("node"));
    python.arg(repository().join("tests/clients/client.py"));
    node.arg(NODE.join("client.mjs"));
    [python, node]
}

fn guard(project: &Project, options: &str) -> Command {
    let allowed = TOOLS.map(|tool| format!("--allow {tool}")).join(" ");
    project.command(&format!("guard {allowed} --allow-resource 'demo://*' --allow-prompt simple-prompt --log {} {options}", project.file("log")))
}

#[track_caller]
fn assert_all_works(run: &Run, version: &str) {
    let mut seen: Value = serde_json::from_str(&run.stdout).unwrap();
    seen["tools"].as_array_mut().unwrap().sort_by_key(Value::to_string);
    // The last notice of progress races the result in both clients.
    seen["progress"].as_array_mut().unwrap().truncate(2);
    let expected = json!({
        "version": version, "tools": TOOLS, "echo": "Echo: héllo", "hidden": "tool_not_admitted",
        "progress": [1, 2], "resources": 1, "prompts": 1,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&seen[key], value, "{key} in {seen}\n{}", run.stderr);
    }
    for (key, answer) in
        [("sampling", "sampled"), ("elicitation", "elicited"), ("roots", "/rooted")]
    {
        assert_holds(seen[key].as_str().unwrap(), &[answer]);
    }
}

fn over_stdio(mut client: Command, guard: &Command, version: &str) {
    let run = Run::of(client.arg(guard.get_program()).args(guard.get_args())).exits(0);
    assert_all_works(&run, version);
    assert_holds(&run.stderr, &[CANCELLED]);
}

fn over_http(project: &Project, server: &Peer, version: &str) {
    let options = format!("--listen 0 --upstream http://{}/mcp", server.address());
    let guard = Peer::start(&mut guard(project, &options));
    let url = format!("http://{}/mcp", guard.address());
    for mut client in clients() {
        assert_all_works(&Run::of(client.arg(&url)).exits(0), version);
        server.says(CANCELLED);
    }
    project.run("verify --log log").exits(0);
}

/// The guard's options that run the `everything` server, which is not ours, in the jail.
fn jailed_everything(project: &Project, hosts: &[&str], transport: &str) -> String {
    let target = NODE.join(EVERYTHING);
    project
        .run(&format!(
            "scan {} --static-only --fail-on never --output json=report.json",
            target.display()
        ))
        .exits(0);
    project.run("harden report.json --out hardened").exits(0);
    let mut profile: Value = serde_json::from_str(&project.read("hardened/profile.json")).unwrap();
    profile["needs"] = json!([{ "hosts": hosts }]);
    fs::write(project.file("profile.json"), profile.to_string()).unwrap();
    let (profile, folder) = (project.file("profile.json"), NODE.display());
    let command = format!("node --require ./watch.cjs {EVERYTHING}/dist/index.js {transport}");
    format!("--profile {profile} --project {folder} -- {command}")
}

#[test]
fn both_clients_use_the_everything_server_over_stdio() {
    let project = Project::empty();
    let guard = guard(&project, &jailed_everything(&project, &[], "stdio"));
    clients().into_iter().for_each(|client| over_stdio(client, &guard, "2025-11-25"));
}

#[test]
fn both_clients_use_the_everything_server_over_http() {
    let project = Project::empty();
    // This guard only lends its jail. With any host granted, the server's port is on our loopback.
    let options = jailed_everything(&project, &["*"], "streamableHttp");
    let server = Peer::start(&mut project.command(&format!("guard {options}")));
    over_http(&project, &server, "2025-11-25");
}

#[test]
fn the_stateless_revision_passes_through_both_transports() {
    let project = Project::empty().with("server.py", &fixture("servers/stateless.py"));
    let server = Peer::start(python().arg(project.file("server.py")).arg("--http"));
    let packages = packages::python("tests/clients/requirements.txt");
    let command =
        format!("env PYTHONPATH={} python3 {}", packages.display(), project.file("server.py"));
    let [python, _] = clients();
    over_stdio(python, &guard(&project, &format!("-- {command}")), "2026-07-28");
    over_http(&project, &server, "2026-07-28");
}
