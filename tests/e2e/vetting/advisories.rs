//! `--advisories`, from a folder and from a stand-in for the service.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use mcpgate_core_analysis::Rules;
use serde_json::{Value, json};

use crate::support::{Project, Run, Scan, assert_holds, fixture};

/// Each is about the releases before 1.0.1.
fn records() -> [Value; 6] {
    let record = |id: &str, name: &str| {
        let ranges =
            json!([{ "type": "SEMVER", "events": [{ "introduced": "0" }, { "fixed": "1.0.1" }] }]);
        let affected =
            json!([{ "package": { "ecosystem": "npm", "name": name }, "ranges": ranges }]);
        json!({ "id": id, "summary": "A made-up flaw", "affected": affected, "database_specific": { "severity": "CRITICAL" } })
    };
    let mut all = [
        record("TEST-1", "example-notes"),
        record("TEST-2", "example-parser"),
        record("TEST-3", "example-unused"),
        record("MAL-4", "example-parsre"),
        record("TEST-5", "example-notes"),
        record("TEST-6", "example-notes"),
    ];
    (all[4]["withdrawn"], all[5]["aliases"]) = (json!("2026-01-01T00:00:00Z"), json!(["TEST-1"]));
    all
}

fn folder() -> Project {
    let file = |it: &Value| format!("npm/{}.json", it["id"].as_str().unwrap());
    records().iter().fold(Project::empty(), |folder, it| folder.with(&file(it), &it.to_string()))
}

/// It gives one id to a page.
fn answer(mut stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let asked: Value =
        serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let page = |query: &Value| {
        let own = records().into_iter().filter(|it| {
            it["affected"][0]["package"] == query["package"] && query["version"] == "1.0.0"
        });
        let at = query["page_token"].as_str().map_or(0, |it| it.parse().unwrap());
        let found = own.into_iter().nth(at);
        found.map_or(
            json!({}),
            |it| json!({ "vulns": [{ "id": it["id"] }], "next_page_token": (at + 1).to_string() }),
        )
    };
    let is_wanted =
        |it: &Value| head.starts_with(&format!("GET /v1/vulns/{} ", it["id"].as_str().unwrap()));
    let body =
        match asked["queries"].as_array().filter(|_| head.starts_with("POST /v1/querybatch ")) {
            Some(queries) => Some(json!({ "results": Vec::from_iter(queries.iter().map(page)) })),
            None => records().into_iter().find(is_wanted),
        };
    let (status, body) = body.map_or((404, String::new()), |it| (200, it.to_string()));
    write!(
        stream,
        "HTTP/1.1 {status} Scripted\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn advised(scan: &Scan) -> Vec<String> {
    let own = scan.server().findings.iter().filter(|it| it.rule.starts_with("advisory/"));
    own.map(|it| format!("{} {}", it.severity, it.subject)).collect()
}

#[test]
fn a_folder_an_archive_and_the_service_agree_and_say_what_was_loaded() {
    let manifest = |name: &str| json!({ "name": name, "version": "1.0.0" }).to_string();
    let source = format!("require('example-parser');\n{}", fixture("servers/flawed.js"));
    let mut project = Project::empty()
        .with("package.json", &manifest("example-notes"))
        .with("server.js", &source);
    for name in ["example-parser", "example-unused"] {
        project = project
            .with(&format!("node_modules/{name}/package.json"), &manifest(name))
            .with(&format!("node_modules/{name}/index.js"), "");
    }
    let (loose, packed, listener) =
        (folder(), Project::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    Run::of(Command::new("python3").args([
        "-m",
        "zipfile",
        "-c",
        &packed.file("all.zip"),
        &loose.file("npm"),
    ]))
    .exits(0);
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = answer(it)));

    let run = project.scan(&format!("--advisories {url} -- node server.js"));
    assert_eq!(
        advised(&run),
        ["high example-notes TEST-1", "medium example-parser TEST-2", "low example-unused TEST-3"]
    );
    assert_holds(
        &run.json,
        &["which the run loaded", "which the run did not load", "fixed in 1.0.1"],
    );
    for source in [loose.file(""), packed.file(""), url.clone()] {
        let read = project.scan(&format!("--static-only --advisories {source} -- node server.js"));
        assert_eq!(
            advised(&read),
            [
                "high example-notes TEST-1",
                "medium example-parser TEST-2",
                "medium example-unused TEST-3"
            ]
        );
    }
    let failed = project.scan(&format!("--static-only --advisories {url}/other -- node server.js"));
    assert!(failed.gap("advisories-unchecked", &["404"]).blocking);
    assert!(project.scan("--static-only -- node server.js").server().components.is_empty());
}

#[test]
fn each_rule_reports_its_flawed_sample_and_not_the_safe_one() {
    let (rules, folder) = (Rules::load(&[]).unwrap(), folder());
    for id in rules.iter().map(|rule| &rule.id).filter(|id| id.starts_with("advisory/")) {
        let sample = rules.sample(id).unwrap();
        let fires = |text| {
            let scan = Project::empty()
                .with(&sample.file, text)
                .scan(&format!("--static-only --advisories {} -- run", folder.file("")));
            scan.server().findings.iter().any(|it| it.rule == *id)
        };
        assert!(fires(&sample.flawed) && !fires(&sample.safe), "{id}");
    }
}

#[test]
fn what_could_not_be_looked_up_is_no_pass() {
    let (folder, project) = (folder(), Project::on_wire("servers/fixed.py"));
    let arguments = format!("--static-only --advisories {} -- python3 server.py", folder.file(""));
    assert!(project.scan(&arguments).gap("advisories-unchecked", &["lock file"]).blocking);
    let project = project.with("requirements.txt", "example-parser==1.0.0");
    assert!(project.scan(&arguments).gap("advisories-unchecked", &["no record for PyPI"]).blocking);
    let _broken = folder.with("npm/cut.json", "{");
    project.run(&format!("scan {arguments}")).refuses_with(&["cut.json"]);
    project.run("scan --advisories missing").refuses_with(&["missing"]);
}
