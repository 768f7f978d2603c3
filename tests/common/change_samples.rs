//! Servers and projects for the tests of `--base`.

use std::path::Path;

use mcpgate_model::{Capability, Difference, Severity, Status};

use crate::common::{Project, Scan, assert_holds, fixture};

pub(crate) const QUIET: &str = r#"
@mcp.tool()
def greet(name: str) -> str:
    """Say hello."""
    return f"Hello, {name}"
"#;
pub(crate) const INJECTABLE: &str = r#"
@mcp.tool()
def show(label: str) -> str:
    """Show a label."""
    return subprocess.run(f"echo {label}", shell=True, capture_output=True, text=True).stdout
"#;
pub(crate) const SHELL: &str = "import subprocess\n
def echo(text):
    return subprocess.run(f'echo {text}', shell=True, capture_output=True, text=True).stdout
";
pub(crate) const STATIC: &str = "--static-only --base main";

/// It reads as a server on the official SDK, and runs without one.
pub(crate) fn server(tools: &str) -> String {
    let import =
        "try:\n from wire import MCPServer\nexcept ImportError:\n from mcp.server import MCPServer";
    format!("import subprocess\n{import}\nmcp = MCPServer('demo')\n{tools}\nmcp.run()\n")
}

pub(crate) fn tool(name: &str, body: &str) -> String {
    format!(
        "\n@mcp.tool()\ndef {name}(label: str) -> str:\n    '''Show a label.'''\n    return {body}\n"
    )
}

pub(crate) fn with_server(project: Project, folder: &str, tools: &str) -> Project {
    project
        .with(&format!("{folder}/server.py"), &server(tools))
        .with(&format!("{folder}/wire.py"), &fixture("wire.py"))
}

pub(crate) fn lone(tools: &str) -> Project {
    with_server(Project::empty(), ".", tools)
}

/// Commits the project as the base, and moves to a branch for the change.
pub(crate) fn branched(project: Project) -> Project {
    let project = project.committed();
    project.git("switch --quiet --create change");
    project
}

pub(crate) fn injections(scan: &Scan) -> Vec<String> {
    let all = scan.report.servers.iter().flat_map(|server| &server.findings);
    let injections = all.filter(|finding| finding.rule.starts_with("injection/"));
    let mut lines: Vec<_> = injections
        .map(|it| format!("{} {} {}", it.status, it.tool.as_deref().unwrap(), it.location.path))
        .collect();
    lines.sort();
    lines
}

pub(crate) fn keys(scan: &Scan) -> Vec<&str> {
    scan.report.servers.iter().map(|server| server.key.as_str()).collect()
}

pub(crate) fn monorepo() -> Project {
    let sharing = format!(
        "import sys\nsys.path.insert(0, '../../common')\nfrom shell import echo\n{}",
        tool("show", "echo(label)")
    );
    let project =
        with_server(with_server(Project::empty(), "servers/a", &sharing), "servers/b", QUIET);
    let project = with_server(project, "tests/fixtures/attack", INJECTABLE);
    project.with("common/shell.py", "def echo(text):\n    return text\n").with("web/app.js", "1")
}

pub(crate) fn using_echo(module: &str) -> Project {
    lone(&format!("from {module} import echo\n{}", tool("show", "echo(label)")))
}
