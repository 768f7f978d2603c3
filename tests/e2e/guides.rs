//! Runs the `mcpgate` commands that the README and the guides show, as a reader would.

use std::fs;

use crate::support::{Project, fixture, repository};

/// A command's comment gives its exit code, when that is not 0.
fn follow(page: &str, project: &Project, stand_ins: impl Fn(&str) -> String) {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let lines: Vec<_> =
        blocks.flat_map(str::lines).filter(|it| it.starts_with("mcpgate ")).collect();
    assert!(!lines.is_empty());
    for line in lines {
        let (command, comment) =
            line["mcpgate ".len()..].split_once(" # ").unwrap_or((&line["mcpgate ".len()..], ""));
        project.run(&stand_ins(command)).exits(i32::from(comment.starts_with("exits 1")));
    }
}

fn installable(source: &str) -> Project {
    Project::on_stand_in(source)
        .with("pyproject.toml", "[project]\nname = 'words'\nversion = '1'\n")
}

#[test]
fn the_maintainers_guide_ends_with_a_pass_and_a_new_flaw_fails_it() {
    let tools = r#"
@server.tool()
def find(word: str) -> str:
    """Run grep to find a word."""
    return subprocess.getoutput(f"grep -c '{word}' pyproject.toml")

@server.tool()
def count(word: str) -> str:
    """Run grep to count the lines with a word."""
    return subprocess.getoutput(f"grep '{word}' pyproject.toml | wc -l")

def main():"#;
    let source = fixture("servers/fixed.py").replace("\ndef main():", tools);
    let project = installable(&source).committed();
    follow("docs/guide-maintainer.md", &project, |command| {
        if command.contains("--base") {
            project.git("add .");
            project.git("commit -m gate");
        }
        let id = || project.scan("--static-only").server().findings[0].id.clone();
        if command.contains(" ID ") { command.replace("ID", &id()) } else { command.to_owned() }
    });
    let flawed = project.read("server.py").replace("shlex.quote(label)", "label");
    project.with("server.py", &flawed).run("scan --install --base main").exits(1);
}

#[test]
fn the_vetters_guide_works() {
    let config = r#"{"servers": {"time": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-sequential-thinking@2025.7.1"]}}}"#;
    follow(
        "docs/guide-vetter.md",
        &Project::empty().with(".vscode/mcp.json", config),
        str::to_owned,
    );
}

#[test]
fn the_readmes_commands_work() {
    follow("README.md", &installable(&fixture("servers/fixed.py")), str::to_owned);
}
