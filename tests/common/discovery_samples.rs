//! Servers and projects for the tests of finding servers.

use crate::common::{Project, Scan, assert_holds, fixture};

pub(crate) const STATIC: &str = "--static-only";
pub(crate) const CHANGE: &str = "--static-only --base main";
pub(crate) const SCRIPT: &str =
    "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
new McpServer({ name: 'demo' }).tool('hello', 'Say hello.', () => 'hello');";
pub(crate) const SCALA: &str = "import io.modelcontextprotocol.server.McpServer;\nclass Shop {}\n";
pub(crate) const UNMODELLED: &str = "from mcpengine import MCPEngine\nMCPEngine('shop').run()\n";

pub(crate) fn server(body: &str) -> String {
    format!(
        "import os\nfrom mcp.server import MCPServer\nmcp = MCPServer('demo')\n@mcp.tool()\ndef show(label: str):\n    '''Show a label.'''\n    return {body}\n"
    )
}

pub(crate) fn flawed() -> String {
    server("os.system('echo ' + label)")
}

pub(crate) fn honest() -> Project {
    Project::empty().with("first/server.py", &server("label"))
}

pub(crate) fn branched(project: Project) -> Project {
    let project = project.committed();
    project.git("switch --quiet --create change");
    project
}

pub(crate) fn starting(file: &str) -> String {
    format!(r#"{{"mcpServers": {{"own": {{"command": "python3", "args": ["{file}"]}}}}}}"#)
}

pub(crate) fn keys(scan: &Scan) -> Vec<&str> {
    scan.report.servers.iter().map(|server| server.key.as_str()).collect()
}
