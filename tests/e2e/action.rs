//! The GitHub Action, against a stand-in for the API.

mod api;
mod container;
mod inputs;
mod runner;

use self::runner::Origin;
use crate::support::{Project, fixture};

/// A fixture whose `show` tool is injectable, or its fixed twin. Its source names the official SDK,
/// for the analysis, and it runs on `wire.py`, so that nothing needs installing.
fn server(name: &str) -> String {
    let sdk = "import sys, wire\nsys.modules['mcp.server'] = wire\nfrom mcp.server ";
    fixture(&format!("servers/{name}.py")).replace("from wire ", sdk)
}

/// Adds a sound server in `folder`.
fn with_server(project: Project, folder: &str) -> Project {
    project
        .with(&format!("{folder}/server.py"), &server("fixed"))
        .with(&format!("{folder}/wire.py"), &fixture("wire.py"))
}

fn sound_origin() -> Origin {
    Origin::new(with_server(Project::empty(), "labels"))
}

/// The pull request adds an injection.
fn flawed_origin() -> Origin {
    sound_origin().commit(&[("labels/server.py", &server("flawed"))])
}

fn fixed(origin: Origin) -> Origin {
    origin.commit(&[("labels/server.py", &format!("{}# Quoted.\n", server("fixed")))])
}
