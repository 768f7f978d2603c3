//! `mcpgate accept`, and the snippet that does the same from a comment.

use crate::common::as_saved;
use crate::support::{Project, assert_holds};

/// One sink, which two parameters reach.
const SERVER: &str = r#"import os
from mcp.server import MCPServer
server = MCPServer("files")

@server.tool()
def compare(old: str, new: str) -> int:
    """Run diff on two names."""
    return os.system(f"diff {old} {new}")
"#;

fn flawed() -> (Project, String) {
    let project = Project::empty().with("server.py", SERVER);
    let id = project.scan("--static-only").exits(1).server().findings[0].id.clone();
    (project, id)
}

#[test]
fn one_id_accepts_the_whole_flaw_and_the_config_keeps_its_text() {
    let (project, id) = flawed();
    let config = "# Ours.\nfail-on   = 'high' # for now\n\n[env]\nA = 'b'\n\n# B = 'c'\n";
    for saved in as_saved(config) {
        std::fs::write(project.file("mcpgate.toml"), saved).unwrap();
        project.run(&format!("accept {id:.8} --static-only --reason 'Say \"why\"'")).exits(0);
        let written = project.read("mcpgate.toml").replace("\r\n", "\n");
        assert!(written.trim_start().starts_with(config.trim_end()), "{written}");
        assert_eq!(written.matches("[[accept]]").count(), 2);
        project.scan("--static-only").exits(0);
    }
}

#[test]
fn accepting_again_renews_the_entries() {
    for start in ["", "accept = []\n"] {
        let (project, id) = flawed();
        let project = project.with("mcpgate.toml", start);
        project.run(&format!("accept {id} --static-only --reason old")).exits(0);
        project
            .run(&format!("accept {id} --static-only --reason new --expires 2999-01-31"))
            .exits(0);
        let written = project.read("mcpgate.toml");
        assert_eq!(["old", "new", "2999-01-31"].map(|it| written.matches(it).count()), [0, 2, 2]);
        project.scan("--static-only").exits(0);
    }
}

#[test]
fn the_snippet_in_a_comment_works_as_pasted() {
    let (project, _) = flawed();
    let comment = project.run("scan --static-only --format markdown").exits(1).stdout;
    let snippet = comment.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    project.with("mcpgate.toml", snippet).scan("--static-only").exits(0);
}

#[test]
fn bad_input_names_its_cause_and_writes_nothing() {
    let (project, id) = flawed();
    for (arguments, cause) in [
        ("0123456789abcdef --reason x".to_owned(), "has no finding"),
        (format!("{id} --reason ' '"), "say why"),
        (format!("{id} --reason x --expires 2020-01-01"), "is past"),
        (format!("{id} --reason x --expires soon"), "expected a day"),
        (format!("{id} --reason x --no-config"), "`--config`"),
    ] {
        project.run(&format!("accept --static-only {arguments}")).refuses_with(&[cause]);
    }
    assert!(!project.path().join("mcpgate.toml").exists());
    let broken = project.with("mcpgate.toml", "fail-on = ");
    assert_holds(&broken.run(&format!("accept {id} --reason x")).exits(2).stderr, &["bad config"]);
}
