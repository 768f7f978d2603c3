//! Getting past validation, to every kind of entry point.

use mcpgate_model::EntryKind;

use crate::support::{Project, Scan};

fn proves(name: &str) -> Scan {
    Project::on_sdk(name).scan("--install").proves_marks_in(name, "server.py").covers_all()
}

#[test]
fn fifteen_tools_that_need_valid_siblings_are_all_proven() {
    assert_eq!(proves("servers/fifteen.py").server().tools.len(), 15);
}

#[test]
fn values_come_from_schemas_source_replies_and_errors() {
    let scan = proves("servers/reach.py");
    let kind = |name: &str| scan.proof(name).calls[0].kind;
    assert_eq!([kind("label_page"), kind("review")], [EntryKind::Resource, EntryKind::Prompt]);
}

#[test]
fn settings_lost_state_missing_programs_and_a_child_that_retries_cost_no_proof() {
    let name = "servers/obstacles.py";
    for options in ["", "--observer seccomp"] {
        let scan = Project::on_wire(name).scan(&format!("{options} -- python3 server.py"));
        scan.proves_marks(name).covers_all();
    }
}

#[test]
fn a_tool_that_does_not_complete_shows_its_reply_without_secrets() {
    let tools = r#"
import os

@server.tool()
def version() -> str:
    return "1.0"

@server.tool()
def balance() -> str:
    return f"Error: the ledger of {os.environ['LEDGER_TOKEN']} is closed"
"#;
    let source =
        format!("from wire import MCPServer\nserver = MCPServer('bank'){tools}server.run()");
    let project = Project::on_wire("servers/flawed.py").with("server.py", &source);
    let scan = project.scan("--env LEDGER_TOKEN=sword1fish -- python3 server.py");
    let [balance, version] = &scan.server().tools[..] else { panic!("{}", scan.json) };
    assert_eq!((version.completed, &version.stopped_at), (Some(true), &None));
    assert_eq!((balance.reached, balance.completed), (true, Some(false)));
    assert!(balance.stopped_at.as_ref().unwrap().ends_with("is closed"));
    assert!(!scan.json.contains("fish"));
}
