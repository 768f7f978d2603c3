//! A URL, as the target or as a config's entry. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::{gap_codes, server};
use crate::support::{Project, Scan, Tripwire, fixture};

const HEADER: &str = "--header 'Authorization: Bearer made-up-token'";

struct Remote {
    project: Project,
    process: Child,
    port: String,
}

impl Remote {
    fn start(project: Project, arguments: &[&str]) -> Self {
        let project = project.with("remote.py", &fixture("servers/remote.py"));
        let mut command = Command::new("python3");
        command.arg("remote.py").args(arguments).current_dir(project.path());
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { project, process, port }
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn scan(&self, path: &str, options: &str) -> Scan {
        self.project.scan(&format!("{} {options}", self.url(path)))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_url_is_listed_to_its_last_page_and_never_called() {
    let remote = Remote::start(Project::empty(), &[]);
    let scan = remote.scan("/mcp", "").exits(1);
    scan.gap("only-listed", &["no tool was called"]);
    for name in ["sum", "greet"] {
        assert!(scan.server().findings.iter().any(|it| it.tool.as_deref() == Some(name)), "{name}");
    }
    let requests = remote.project.read("requests.jsonl");
    assert!(!requests.contains("tools/call") && !requests.contains("prompts/get"), "{requests}");
}

#[test]
fn a_tool_for_clients_with_an_extension_is_listed_too() {
    let scan = Remote::start(Project::empty(), &[]).scan("/apps", "").exits(1);
    let names: Vec<_> = scan.server().tools.iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(names, ["add", "chart", "sum"]);
    assert!(scan.server().findings.iter().any(|it| it.tool.as_deref() == Some("chart")));
}

#[test]
fn credentials_are_asked_for_and_go_nowhere_else() {
    let (remote, elsewhere) = (Remote::start(Project::empty(), &[]), Tripwire::new());
    remote
        .scan("/guarded", "")
        .exits(3)
        .gap("needs-credentials", &["needs credentials", "--header"]);
    let scan = remote.scan("/guarded?token=swordfish", HEADER).exits(1);
    assert!(!scan.json.contains("made-up-token") && !scan.json.contains("swordfish"));
    remote
        .scan(&format!("/moved?{}", elsewhere.port()), HEADER)
        .exits(3)
        .gap("unreachable", &["redirects"]);
    elsewhere.assert_untouched();
}

#[test]
fn a_key_in_the_path_is_in_neither_the_report_nor_the_progress() {
    let remote = Remote::start(Project::empty(), &[]);
    let run = remote.project.run(&format!("scan --format json {}", remote.url("/sword-fish/mcp")));
    assert!(remote.project.read("requests.jsonl").contains("/sword-fish/mcp"));
    assert!(run.stdout.contains(&remote.url("/**********/mcp")), "{}", run.stdout);
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("fish"), "{}", run.stdout);
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let remote = Remote::start(Project::empty(), &[]);
    remote.scan("/slow", "--start-timeout 1").exits(3).gap("unreachable", &["--start-timeout"]);
}

#[test]
fn a_configs_url_gets_nobodys_credentials_and_no_other_page_is_quoted() {
    let remote = Remote::start(Project::empty(), &[]);
    let config = json!({ "servers": {
        "open": { "url": remote.url("/mcp?v=2&token=swordfish") },
        "guarded": { "httpUrl": remote.url("/guarded"), "headers": { "Authorization": "Bearer made-up-token" } },
        "bridged": { "command": "npx", "args": ["mcp-remote@0.1.30", remote.url("/mcp")] },
        "other": { "url": remote.url("/other") },
    } });
    let scan =
        Project::empty().with("mcp.json", &config.to_string()).scan(&format!("mcp.json {HEADER}"));
    assert_eq!(gap_codes(server(&scan, "open")), ["only-listed"]);
    assert_eq!(gap_codes(server(&scan, "guarded")), ["needs-credentials"]);
    assert_eq!(gap_codes(server(&scan, "bridged")), ["bridge", "only-listed"]);
    assert_eq!(gap_codes(server(&scan, "other")), ["unreachable"]);
    assert!(server(&scan, "open").findings.iter().all(|it| it.location.path == "mcp.json"));
    assert!(!scan.json.contains("another service"));
    let requests = remote.project.read("requests.jsonl");
    assert!(requests.contains("/mcp?v=2\"") && !requests.contains("token"), "{requests}");
}

#[test]
fn https_needs_a_trusted_certificate() {
    let project = Project::empty().with_certificate("localhost");
    let remote = Remote::start(project, &["site.pem", "site.key"]);
    let command = || remote.project.scan_command(&format!("https://localhost:{}/mcp", remote.port));
    Scan::of(&mut command()).exits(3).gap("unreachable", &["TLS", "SSL_CERT_FILE"]);
    Scan::of(command().env("SSL_CERT_FILE", "authority.pem")).exits(1).gap("only-listed", &[]);
}
