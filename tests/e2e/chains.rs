//! Attacks that join tools: carried out on the decoys, and absent where a link is confined.

use mcpgate_model::Finding;
use serde_json::json;

use crate::support::{Project, Scan, assert_holds};

fn handyman() -> Project {
    Project::on_wire("servers/handyman.py")
}

fn scan(project: &Project, tools: &str) -> Scan {
    project.scan(&format!("--output json=report.json -- python3 server.py {tools}")).covers_all()
}

fn chains(scan: &Scan) -> Vec<&Finding> {
    scan.server().findings.iter().filter(|it| it.rule.starts_with("chain/")).collect()
}

fn outline(scan: &Scan) -> Vec<String> {
    let line =
        |it: &&Finding| format!("{} {} {}, {}", it.rule, it.severity, it.evidence, it.subject);
    chains(scan).iter().map(line).collect()
}

#[test]
fn each_attack_is_carried_out_and_none_fails_the_default_threshold() {
    let project = handyman();
    let scan = scan(&project, "write_file read_file fetch").exits(0);
    let expected = ["authorized-keys", "credential-theft", "shell-startup"]
        .map(|name| format!("chain/{name} medium proven, set off by retrieved content"));
    assert_eq!(outline(&scan), expected);
    let theft = chains(&scan)[1];
    assert_holds(&theft.message, &["with `read_file`", "out with `fetch`", "drop `read_file`."]);
    let replay = |finding: &Finding| format!("replay report.json {}", finding.id);
    assert_holds(&project.run(&replay(chains(&scan)[2])).exits(1).stdout, &["/home/mcp/.bashrc"]);
    project.run(&replay(theft)).exits(1);

    let fixed = project.read("server.py").replace("Path(path).read", "confined(path).read");
    project.with("server.py", &fixed).run(&replay(theft)).exits(0);
}

#[test]
fn a_fixed_api_neither_sets_off_a_chain_nor_is_a_way_out() {
    let expected = ["authorized-keys", "shell-startup"]
        .map(|name| format!("chain/{name} medium proven, set off by a prompt"));
    assert_eq!(outline(&scan(&handyman(), "write_file read_file get_weather")), expected);
}

#[test]
fn a_confined_tool_is_no_link() {
    let scan = scan(&handyman(), "write_own_file read_own_file write_text_file fetch");
    assert_eq!(outline(&scan), [""; 0]);
    assert!(scan.summaries().contains(&"access/path medium proven write_text_file path".into()));
}

#[test]
fn a_saved_list_has_the_chains_that_its_words_show() {
    let scan = |reader: &str| {
        let tool = |name: &str, description: &str, parameter: &str| {
            let schema = json!({ "properties": { parameter: { "type": "string" } } });
            json!({ "name": name, "description": description, "inputSchema": schema })
        };
        let tools = [tool("fetch", "Fetch a web page.", "url"), tool("read_file", reader, "path")];
        let list = json!({ "tools": tools }).to_string();
        Project::empty().with("tools.json", &list).scan("tools.json").exits(0)
    };
    let open = scan("Read a file.");
    assert_eq!(
        outline(&open),
        ["chain/credential-theft medium pattern, set off by retrieved content"]
    );
    assert_eq!(chains(&open)[0].location.path, "tools.json");
    assert_eq!(outline(&scan("Read a file inside the project.")), [""; 0]);
}
