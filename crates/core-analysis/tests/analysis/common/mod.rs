//! Runs the analysis on files written to a scratch folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use mcpgate_core_analysis::{Analysis, Rules, Scope, analyse, judge_capabilities, judge_flow};
use mcpgate_model::{Capability, Finding};
use tempfile::TempDir;

pub(crate) static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(&[]).unwrap());

pub(crate) fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

pub(crate) fn analyse_folder(root: &Path) -> Analysis {
    analyse(&Scope { root: root.to_owned(), ..Scope::default() }, &RULES)
}

pub(crate) fn analyse_files<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Analysis {
    analyse_folder(folder(files).path())
}

pub(crate) fn names(analysis: &Analysis) -> Vec<&str> {
    analysis.entries.iter().map(|entry| entry.declaration.name.as_str()).collect()
}

/// Every finding that the source analysis makes.
pub(crate) fn findings(
    analysis: &Analysis,
    allowed: Option<&BTreeSet<Capability>>,
    rules: &Rules,
) -> Vec<Finding> {
    let mut findings = analysis.findings.clone();

    for entry in &analysis.entries {
        let (holder, observed) = (&entry.declaration, BTreeSet::new());
        findings.extend(entry.flows.iter().filter_map(|flow| judge_flow(holder, flow, rules)));
        findings.extend(judge_capabilities(
            Some(holder),
            &entry.reachable,
            &observed,
            allowed,
            &entry.location,
            rules,
        ));
    }
    findings
}

pub(crate) const PYTHON: &str = "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP('demo')\n";
pub(crate) const SCRIPT: &str =
    "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { z } from 'zod';\nconst server = new McpServer({ name: 'demo' });\n";

/// A tool `t` that runs `body` on `word`, and one that does nothing.
pub(crate) fn python(head: &str, body: &str) -> String {
    format!(
        "{head}\n{PYTHON}@mcp.tool()\ndef t(word: str):\n    return {body}\n@mcp.tool()\ndef idle():\n    return 1\n"
    )
}

pub(crate) fn script(head: &str, body: &str) -> String {
    format!(
        "{head}\n{SCRIPT}server.tool('t', {{ word: z.string() }}, async ({{ word }}) => {body});\n"
    )
}

pub(crate) fn go(import: &str, body: &str) -> String {
    format!(
        "package main\nimport (\n\"github.com/modelcontextprotocol/go-sdk/mcp\"\n{import}\n)
type In struct {{ Word string }}
func t(c context.Context, r *mcp.CallToolRequest, in In) {{ {body} }}
func main() {{ mcp.AddTool(mcp.NewServer(nil, nil), &mcp.Tool{{Name: \"t\"}}, t) }}\n"
    )
}

/// The flaws in a tool that runs `body` on its parameter `word`, each as `SEVERITY RULE`. `language`
/// is a file's ending, and `head` stands at the top of the file.
pub(crate) fn flaws_in(language: &str, head: &str, body: &str) -> String {
    let source = match language {
        "py" => python(head, body),
        "go" => go(head, body),
        _ => script(head, body),
    };
    let analysis = analyse_files(&[(&format!("server.{language}"), source)]);
    assert!(
        names(&analysis).contains(&"t") && analysis.entries[0].unread.is_empty(),
        "{analysis:#?}"
    );
    let flaws = findings(&analysis, None, &RULES).into_iter().filter(|it| it.parameter.is_some());
    flaws.map(|it| format!("{} {}", it.severity, it.rule)).collect::<Vec<_>>().join(", ")
}
