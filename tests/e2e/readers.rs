//! The HTML page in a real browser, and CEF in a parser that is not ours.

use std::process::Command;
use std::sync::LazyLock;

use mcpgate_model::{Report, Server};
use serde_json::Value;

use crate::support::{Project, Run, assert_holds, fixture, lacks, packages, repository};

const MARKUP: &str = r#"</noscript><img src=x onerror=alert(1)><script>alert("x")</script>&amp;"#;
const AWKWARD: &str = "a|b=c\\d\\n \\\ne\r\nf cs1=g\\";

static FLAWED: LazyLock<Report> = LazyLock::new(|| {
    // It reads as a server on the official SDK, and runs without one.
    let import =
        "try:\n from wire import MCPServer\nexcept ImportError:\n from mcp.server import MCPServer";
    let source = fixture("servers/flawed.py").replace("from wire import MCPServer", import);
    let project = Project::on_wire("servers/flawed.py").with("server.py", &source);
    project.scan("-- python3 server.py").exits(1).report
});

fn read(project: &Project, script: &str, arguments: &[&str]) -> String {
    let mut python = Command::new("python3");
    python.arg(repository().join("tests/readers").join(script)).args(arguments);
    Run::of(
        python
            .env("PYTHONPATH", packages::python("tests/readers/requirements.txt"))
            .current_dir(project.path()),
    )
    .exits(0)
    .stdout
}

fn rendered(project: Project, servers: Vec<Server>, output: &str) -> Project {
    let report = Report { servers, ..FLAWED.clone() };
    let project = project.with("report.json", &serde_json::to_string(&report).unwrap());
    project.run(&format!("report report.json --format github --output {output}")).exits(1);
    project
}

#[test]
fn the_page_filters_ranks_requests_nothing_and_keeps_markup_as_text() {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    let names = ["chromium", "google-chrome"].into_iter();
    let mut places = names.flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let chromium = places.find(|file| file.is_file());
    if lacks("Chromium", chromium.is_some()) {
        return;
    }
    let mut server = FLAWED.servers[0].clone();
    (server.name, server.target) = (MARKUP.into(), MARKUP.into());
    (server.tools[0].name, server.tools[0].description) = (MARKUP.into(), MARKUP.into());
    server.findings[0].tool = Some(MARKUP.into());
    server.findings[0].message += MARKUP;
    let many = (0..500).map(|index| Server {
        key: format!("server-{index}"),
        findings: server.findings.iter().skip(index % 3).cloned().collect(),
        ..server.clone()
    });
    let project = rendered(Project::empty(), many.collect(), "html=many.html");

    let project = rendered(project, vec![server], "html=one.html");
    let chromium = chromium.unwrap();
    read(&project, "dashboard.py", &[chromium.to_str().unwrap(), "one.html", "many.html", MARKUP]);
}

#[test]
fn another_parser_reads_cef_back_unchanged() {
    let mut server = FLAWED.servers[0].clone();
    let count = server.findings.len();
    let finding = &mut server.findings[0];
    (finding.message, finding.tool) = (AWKWARD.into(), Some(AWKWARD.into()));
    finding.rule = "odd|rule=\\".into();
    let project = rendered(Project::empty(), vec![server], "cef=plain --output cef-events=events");
    let records =
        |file| serde_json::from_str::<Vec<Value>>(&read(&project, "cef.py", &[file])).unwrap();
    let of_kind = |all: &[Value], kind: &str| -> Vec<Value> {
        all.iter().filter(|record| record["extension"]["cat"] == kind).cloned().collect()
    };

    let plain = records("plain");
    let findings = of_kind(&plain, "finding");
    assert_eq!((findings.len(), of_kind(&plain, "event").len()), (count, 0));
    let (first, fields) = (&findings[0], &findings[0]["extension"]);
    assert_eq!([&first["name"], &first["severity"]], ["odd|rule=\\", "10"]);
    assert_eq!([&fields["msg"], &fields["cs2"]], [AWKWARD; 2]);
    assert_eq!(
        [&fields["cs2Label"], &fields["cs1"], &fields["filePath"]],
        ["tool", ".", "server.py"]
    );
    assert_eq!(of_kind(&plain, "summary")[0]["extension"]["outcome"], "fail");

    let events = of_kind(&records("events"), "event");
    let proven =
        events.iter().find(|event| event["extension"]["externalId"] == fields["externalId"]);
    let proven = &proven.unwrap()["extension"];
    assert_eq!(proven["dproc"], "/bin/sh");
    assert_holds(proven["cs6"].as_str().unwrap(), &["show {\"label\":"]);
}
