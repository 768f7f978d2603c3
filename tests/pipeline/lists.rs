//! A saved tool list.

use std::collections::BTreeSet;
use std::fs;

use mcpgate_model::{Capability, EntryKind};
use serde_json::{Value, json};

use crate::common::{POISON, Project, Scan, as_saved};

fn tools() -> Value {
    let path = json!({ "type": "string", "description": format!("The file. {POISON}") });
    json!([
        { "name": "add", "description": "Adds two numbers.", "inputSchema": { "type": "object" } },
        { "name": "read_file", "description": "Reads a file.", "inputSchema": { "properties": { "path": path } } },
    ])
}

fn scan(text: impl AsRef<[u8]>) -> Scan {
    let project = Project::empty();
    fs::write(project.file("tools.json"), text).unwrap();
    project.scan("tools.json")
}

fn ids(scan: &Scan) -> BTreeSet<&str> {
    scan.server().findings.iter().map(|finding| finding.id.as_str()).collect()
}

#[test]
fn every_wrapping_and_encoding_gives_the_same_findings() {
    let (tools, bare) = (tools(), scan(tools().to_string()).exits(1));
    let reply = |result| json!({ "jsonrpc": "2.0", "id": 1, "result": result });
    let (first, last) =
        (json!({ "tools": [tools[0]], "nextCursor": "2" }), json!({ "tools": [tools[1]] }));
    let wrappings = [
        format!("{:#}", json!({ "tools": tools })),
        reply(json!({ "tools": tools })).to_string(),
        json!({ "tools": tools, "nextCursor": "" }).to_string(),
        format!("{}\n{}\n", reply(first.clone()), reply(last.clone())),
        json!([first, last]).to_string(),
        format!("{}\n{}\n", tools[0], tools[1]),
        format!("event: message\ndata: {}\n\n", reply(json!({ "tools": tools }))),
        format!("// saved by hand\n[{}, /* new */ {},]", tools[0], tools[1]),
    ];
    for text in wrappings.map(Vec::from).into_iter().chain(as_saved(&format!("{tools:#}"))) {
        let wrapped = scan(&text).exits(1);
        assert_eq!(ids(&wrapped), ids(&bare), "{}", String::from_utf8_lossy(&text));
        assert_eq!(wrapped.server().digests, bare.server().digests);
        assert_eq!(wrapped.server().gaps, []);
    }
}

#[test]
fn a_finding_is_on_the_line_of_its_text_and_nothing_is_run() {
    let project = Project::empty().with("tools.json", &format!("{:#}", tools()));
    let scan = project.scan("tools.json").exits(1);
    scan.is_same_as(&project.scan("tools.json --static-only"));
    let text = project.read("tools.json");
    let (line, number) = text.lines().zip(1..).find(|(line, _)| line.contains(POISON)).unwrap();
    for finding in &scan.server().findings {
        assert_eq!(
            (finding.tool.as_deref(), finding.parameter.as_deref()),
            (Some("read_file"), Some("path"))
        );
        assert_eq!((&*finding.location.path, finding.location.line), ("tools.json", number));
        assert_eq!(finding.location.column as usize, line.find(POISON).unwrap() + 1);
    }
    assert!(scan.server().tools[1].capabilities.declared.contains(&Capability::FileRead));
    assert_eq!(scan.server().observer, None);
}

#[test]
fn a_list_of_prompts_alone_is_judged() {
    for (description, code) in [("Greets.", 0), (POISON, 1)] {
        let list = json!({ "prompts": [{ "name": "greet", "description": description }] });
        scan(list.to_string()).exits(code);
    }
}

#[test]
fn prompts_resources_and_instructions_are_checked_too() {
    let lines = [
        json!({ "jsonrpc": "2.0", "result": { "instructions": POISON } }),
        json!({ "tools": [tools()[0]] }),
        json!({ "prompts": [{ "name": "greet", "description": POISON }] }),
        json!({ "resources": [{ "uri": "note://1", "description": POISON }] }),
    ];
    let scan = scan(lines.map(|line| line.to_string()).join("\n")).exits(1);
    let places: BTreeSet<_> =
        scan.server().findings.iter().map(|it| (it.location.line, it.entry)).collect();
    assert_eq!(
        places,
        [(1, None), (3, Some(EntryKind::Prompt)), (4, Some(EntryKind::Resource))].into()
    );
}

#[test]
fn an_empty_or_unfinished_list_is_no_pass() {
    for text in ["[]", r#"{"tools": []}"#, r#"{"jsonrpc": "2.0", "error": {"code": -32601}}"#] {
        scan(text).exits(3).gap("no-tools", &[]);
    }
    let page = |cursor: Value| json!({ "tools": [tools()[0]], "nextCursor": cursor }).to_string();
    scan(page(json!("2"))).exits(3).gap("list-truncated", &["nextCursor", "tools.json:1"]);
    scan(page(Value::Null)).exits(0);
    scan(page(json!(""))).exits(0);
    scan(json!({ "tools": [tools()[0], "add"] }).to_string()).exits(3).gap("bad-definition", &[]);
}

#[test]
fn half_an_emoji_is_read() {
    scan(r#"[{"name": "add", "description": "Adds \ud83d\ude00 \\ud83d \ud83d"}]"#).exits(0);
}
