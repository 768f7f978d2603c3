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
