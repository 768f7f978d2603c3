#![cfg(test)]

use std::path::Path;
use std::process::Command;

use mcpgate_model::*;
use mcpgate_reporter::{Format, Style, plain, render};
use serde_json::{Value, json};

const HOSTILE: &str = "a\u{1b}[2J\r\u{202e}\u{e0041}\u{9b}\n  ::error::x ##[group] [link](0) {0} é";

fn rule(id: &str, title: &str, cwe: u32) -> Rule {
    Rule {
        id: id.to_owned(),
        title: title.to_owned(),
        description: "What it means,\nand why it matters.".to_owned(),
        cwe: vec![cwe],
        owasp: "MCP05:2025".to_owned(),
        severity: Severity::High,
        remedy: "Run a fixed program with an argument list and no shell, and put `--` before the \
                 parameter, so that it is never read as an option."
            .to_owned(),
        remedies: Default::default(),
    }
}

fn rules() -> [Rule; 3] {
    [
        rule("injection/shell", "A parameter reaches a shell line", 78),
        rule("access/path", "A parameter picks any file", 22),
        rule("protocol/stdout-noise", "Stray output", 116),
    ]
}

fn at(path: &str, line: u32, text: &str, marked: &str) -> Location {
    let start = text.find(marked).unwrap();
    let (end, column) = (start + marked.len(), start as u32 + 1);
    let excerpt = Some(Excerpt { text: text.to_owned(), start, end });
    Location {
        path: path.to_owned(),
        line,
        column,
        end_line: line,
        end_column: end as u32 + 1,
        excerpt,
    }
}

fn tool(name: &str, reached: bool, [declared, reachable, observed]: [&[Capability]; 3]) -> Tool {
    let set = |capabilities: &[Capability]| capabilities.iter().copied().collect();
    let capabilities = Capabilities {
        declared: set(declared),
        reachable: set(reachable),
        observed: set(observed),
    };
    let (description, valid_calls) = Default::default();
    Tool { name: name.to_owned(), description, location: None, reached, capabilities, valid_calls }
}

fn proof(name: &str, arguments: Value) -> Proof {
    let call = Call { kind: EntryKind::Tool, name: name.to_owned(), arguments };
    let exec = |argv: &[&str]| Event::Exec {
        path: argv[0].to_owned(),
        argv: argv.iter().map(|&it| it.to_owned()).collect(),
    };
    Proof {
        effect: "the marker program ran".to_owned(),
        plants: Vec::new(),
        upstream: Upstream::Succeeds,
        setup: Vec::new(),
        control: Some(call.clone()),
        calls: vec![call],
        oracle: Oracle::MarkerRan { token: "m1".to_owned() },
        events: vec![exec(&["/bin/sh", "-c", "resize a;m1"]), exec(&["/markers/m1"])],
    }
}

fn server() -> Server {
    use Capability::{CommandExec, EnvAccess, FileRead};
    let [shell, path, noise] = rules();
    let sink =
        at("src/my scale.ts", 52, "  await exec(`resize ${name}`);", "exec(`resize ${name}`)");
    let injection = |severity, evidence, tool: &str| Finding {
        parameter: Some("target.name".to_owned()),
        steps: vec![Step {
            location: at("src/index.ts", 9, "async ({ target }) => {", "target"),
            message: "`target.name` enters here".to_owned(),
        }],
        ..Finding::new(
            &shell,
            severity,
            evidence,
            sink.clone(),
            "`target.name` becomes part of a shell line.",
        )
        .on(EntryKind::Tool, tool)
    };
    let entry = || Location::file("src/index.ts");
    let read =
        Finding::new(&path, Severity::Medium, Evidence::Proven, entry(), "Any file can be read.");
    let mut server = Server::new("demo", "servers/demo");
    server.root = "servers/demo/".to_owned();
    server.observer = Some(Observer::Ebpf);
    server.protocol_version = Some("2025-11-25".to_owned());
    server.startup.reachable.insert(EnvAccess);
    server.findings = vec![
        injection(Severity::High, Evidence::Flow, "stop"),
        Finding {
            proof: Some(proof("scale", json!({ "target": { "name": "a;m1" } }))),
            ..injection(Severity::Critical, Evidence::Proven, "scale")
        },
        read.clone().on(EntryKind::Resource, "notes"),
        Finding { status: Status::Accepted, ..read.on(EntryKind::Tool, "read") },
        Finding::new(&noise, Severity::Low, Evidence::Proven, entry(), "It prints a banner."),
    ];
    server.tools = vec![
        tool("scale", true, [&[], &[CommandExec], &[CommandExec]]),
        tool("read", true, [&[FileRead], &[FileRead, EnvAccess], &[FileRead]]),
        tool("stop", false, [&[], &[CommandExec], &[]]),
    ];
    server.gaps = vec![Gap::advisory("tool-timeout", "It never returned.").on("stop")];
    server
}

fn report(server: Server) -> Report {
    Report {
        mcpgate_version: "1.2.3".to_owned(),
        ..Report::new(vec![server], Threshold::default(), &rules())
    }
}

fn unstarted() -> Report {
    let mut server = Server::new("demo", "npm:demo@1.0.0");
    let message =
        "The server exited with code 1. Its last output was:\nError: no API key\n    at main";
    server.gaps.push(Gap::blocking("start-failed", message));
    report(server)
}

/// Every string that a server can influence is hostile, and no offset is in range.
fn hostile() -> Report {
    let mut server = server();
    let text = || HOSTILE.to_owned();
    (server.name, server.target, server.protocol_version) = (text() + "!", text(), Some(text()));
    server.tools[0].name = text();
    server.gaps.push(Gap::blocking("start-failed", text()).on(HOSTILE));
    for (index, finding) in server.findings.iter_mut().enumerate() {
        let excerpt = Some(Excerpt { text: text(), start: index * 20, end: HOSTILE.len() - 1 });
        finding.location = Location { line: 0, column: 0, excerpt, ..Location::file(HOSTILE) };
        finding.steps = vec![Step { location: finding.location.clone(), message: text() }; 2000];
        (finding.tool, finding.parameter) = (Some(text()), Some(text()));
        finding.message = "a ::b ".repeat(40) + &HOSTILE.repeat(200);
        finding.proof = Some(proof(HOSTILE, json!({ HOSTILE: HOSTILE })));
    }
    report(server)
}

fn parsed(report: &Report, format: Format) -> Value {
    serde_json::from_str(&render(report, format, &Style::default())).unwrap()
}

#[test]
fn text_reads_like_a_compiler_s() {
    let text = |report: Report| render(&report, Format::Text, &Style::default());
    insta::assert_snapshot!("failed", text(report(server())));
    insta::assert_snapshot!("unstarted", text(unstarted()));
    let (findings, gaps) = Default::default();
    insta::assert_snapshot!(
        "static_pass",
        text(report(Server { observer: None, findings, gaps, ..server() }))
    );
}

#[test]
fn the_column_is_the_file_s_even_when_the_excerpt_is_a_window() {
    let mut server = server();
    server.findings[1].location.column = 4009;
    let text = render(&report(server), Format::Text, &Style::default());
    assert!(text.contains("--> servers/demo/src/my scale.ts:52:4009\n"), "{text}");
}

#[test]
fn colour_changes_nothing_but_colour() {
    let [coloured, bare] = [true, false]
        .map(|color| render(&report(server()), Format::Text, &Style { color, width: 80 }));
    let mut pieces = coloured.split('\u{1b}');
    let start = pieces.next().unwrap().to_owned();
    let stripped = pieces.fold(start, |text, piece| text + piece.split_once('m').unwrap().1);
    assert_ne!(coloured, bare);
    assert!(stripped.lines().map(str::trim_end).eq(bare.lines()), "{stripped}");
}

#[test]
fn plain_shows_what_would_act_or_hide() {
    let expected =
        "a\\u{1b}[2J\\r\\u{202e}\\u{e0041}\\u{9b}\n  \\::error::x ##\\[group] [link](0) {0} é";
    assert_eq!(plain(HOSTILE), expected);
    assert_eq!(plain(expected), expected);
    assert_eq!(plain("std::fs ⚠️ 日本語\r\n##vso[x]"), "std::fs ⚠️ 日本語\n##vso\\[x]");
}

#[test]
fn every_format_is_inert() {
    let report = hostile();
    for (&format, width) in
        Format::ALL.iter().flat_map(|format| [0, 61, 100].map(|width| (format, width)))
    {
        let output = render(&report, format, &Style { color: false, width });
        assert!(output.chars().all(|c| matches!(c, '\n' | ' '..='~' | 'é' | '…')), "{format}");
        assert!(!output.contains("##["), "{format}");
        assert!(!output.lines().any(|line| line.trim_start().starts_with("::")), "{format}");
    }
    assert_eq!(serde_json::from_value::<Report>(parsed(&report, Format::Json)).unwrap(), report);
}

#[test]
fn sarif_has_a_result_for_each_open_finding() {
    insta::assert_snapshot!("sarif", render(&report(server()), Format::Sarif, &Style::default()));
    let invocation = &parsed(&unstarted(), Format::Sarif)["runs"][0]["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], false);
    assert_eq!(invocation["toolExecutionNotifications"][0]["descriptor"]["id"], "start-failed");
}

#[test]
fn sarif_stays_within_the_hosts_limits() {
    let log = parsed(&hostile(), Format::Sarif);
    for result in log["runs"][0]["results"].as_array().unwrap() {
        let text = result["message"]["text"].as_str().unwrap();
        assert!(text.len() <= 2048 && text.contains(r"\[link\](0) {{0}}"), "{text}");
        assert!(
            result["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap().len() <= 1000
        );
    }
    let mut crowded = server();
    crowded.findings.extend(vec![crowded.findings[4].clone(); 5000]);
    let run = &parsed(&report(crowded), Format::Sarif)["runs"][0];
    assert_eq!(run["results"].as_array().unwrap().len(), 5000);
    assert_eq!(run["results"][0]["properties"]["severity"], "critical");
    assert!(run["invocations"].to_string().contains("The 4 least severe"));
}

/// OASIS's schema is not ours to redistribute, so this reads the copy that serde-sarif ships.
fn sarif_schema() -> Value {
    let arguments = ["metadata", "--format-version=1", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "serde-sarif").unwrap();
    let path =
        Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json");
    // That copy predates the erratum which took a stray bracket out of a pattern.
    serde_json::from_str(&std::fs::read_to_string(path).unwrap().replace("{2}]?$", "{2}$")).unwrap()
}

#[test]
fn sarif_follows_its_schema() {
    let validator =
        jsonschema::options().should_validate_formats(true).build(&sarif_schema()).unwrap();
    let mut compared = server();
    compared.findings[0].status = Status::Existing;
    for report in [report(server()), report(compared), unstarted(), hostile()] {
        validator.validate(&parsed(&report, Format::Sarif)).unwrap();
    }
}

#[test]
fn the_published_json_schema_is_current() {
    let settings = schemars::generate::SchemaSettings::draft2020_12().for_serialize();
    let schema = settings.into_generator().into_root_schema_for::<Report>().to_value();
    jsonschema::validate(&schema, &parsed(&report(server()), Format::Json)).unwrap();

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/report.schema.json");
    let current = format!("{schema:#}\n");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|published| published == current),
        "docs/report.schema.json is stale: run `UPDATE_SCHEMA=1 cargo test -p mcpgate-reporter`"
    );
}

#[test]
fn an_unknown_format_lists_the_choices() {
    assert_eq!("sarif".parse(), Ok(Format::Sarif));
    assert_eq!("xml".parse::<Format>().unwrap_err(), "expected one of text, json, sarif");
}
