//! Rule files: the embedded ones, their samples and their page, and a user's own.

use std::path::Path;
use std::{env, fs};

use crate::common::{RULES, analyse_files, findings, folder};
use mcpgate_core_analysis::{Rules, Scope, analyse};
use mcpgate_model::Flaw;

#[test]
fn every_flaw_has_its_rules() {
    for id in Flaw::ALL.iter().flat_map(|flaw| flaw.power_rule().into_iter().chain([flaw.rule()])) {
        assert!(
            RULES
                .explain(id)
                .is_some_and(|page| page.contains("Flawed:") && page.contains("Safe:")),
            "{id}"
        );
    }
}

#[test]
fn the_reference_page_is_current() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/rules.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&page, RULES.reference()).unwrap();
    }
    assert!(
        fs::read_to_string(page).unwrap() == RULES.reference(),
        "run this test with UPDATE_DOCS=1"
    );
}

const HOUSE_RULES: &str = "\u{feff}version = 1\r
language = 'python'\r
[[sink]]\r
names = ['acme.{run,sudo}']\r
capability = 'command_exec'\r
flaw = 'shell'\r
args = ['0']\r
[[call]]\r
names = ['acme.quote']\r
does = 'keep'\r
clears = ['shell']\r
[[rule]]\r
id = 'config/debug'\r
title = 'Debug mode is on'\r
description = 'It shows stack traces.'\r
cwe = [489]\r
owasp = 'MCP10:2025'\r
severity = 'low'\r
remedy = 'Turn it off.'\r
keywords = ['DEBUG_ALL']\r
regex = 'debug\\s*=\\s*True'\r
";

#[test]
fn a_folder_of_rules_adds_models_and_text_rules() {
    let server = "import acme\nfrom mcp.server import MCPServer\nmcp = MCPServer(debug=True)\nNO_DEBUG_ALL = 1\n\
        @mcp.tool()\ndef command(a: str, b: str):\n    acme.run(f'x {a} {acme.quote(b)}')\n";
    let (house, project) =
        (folder(&[("deep/house.toml", HOUSE_RULES)]), folder(&[("s.py", server)]));
    let rules = Rules::load(&[house.path().to_owned()]).unwrap();
    let analysis = analyse(&Scope { root: project.path().to_owned(), ..Scope::default() }, &rules);
    let found: Vec<_> = findings(&analysis, None, &rules)
        .into_iter()
        .map(|f| (f.rule, f.location.line, f.parameter))
        .collect();
    assert_eq!(
        found,
        [("config/debug".into(), 3, None), ("injection/shell".into(), 7, Some("a".into()))]
    );
}

#[test]
fn a_mistake_in_a_rule_file_names_its_line() {
    let cases = [
        ("version = 2", "bad.toml:1: this mcpgate reads `version = 1`"),
        (
            "version = 1\nlanguage = 'go'\n\n[[sink]]\nnames = ['x']\nflaw = 'shell'",
            "bad.toml:4: a sink with a `flaw` needs `args`",
        ),
        (
            "version = 1\nlanguage = 'go'\n[[call]]\nnames = ['x']\ndoes = 'dance'",
            "bad.toml:5: unknown variant `dance`",
        ),
        (
            "version = 1\n[[call]]\nnames = ['x']\ndoes = 'keep'",
            "bad.toml:1: library models need `language",
        ),
    ];
    for (text, expected) in cases {
        let error = Rules::load(&[folder(&[("bad.toml", text)]).path().to_owned()]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_remedy_is_the_safe_form_of_the_very_call() {
    let python = |call: &str| {
        let head = "import asyncio, os, subprocess, yaml\nfrom mcp.server import MCPServer\nmcp = MCPServer()";
        ("s.py", format!("{head}\n@mcp.tool()\ndef show(label: str):\n    {call}\n"))
    };
    let script = |call: &str| {
        let head = "import cp from 'node:child_process'; import { McpServer } from '@modelcontextprotocol/server';";
        (
            "s.js",
            format!("{head} new McpServer().registerTool('show', {{}}, ({{ label }}) => {call});"),
        )
    };
    for ((file, source), safe_form) in [
        (python("os.system('ls ' + label)"), "Replace `os.system(line)`"),
        (python("asyncio.create_subprocess_shell('ls ' + label)"), "create_subprocess_exec"),
        (python("subprocess.run('ls ' + label, shell=True)"), "without `shell=True`"),
        (python("yaml.unsafe_load(label)"), "`yaml.safe_load`, or"),
        (script("cp.exec('ls ' + label)"), "`execFile(program"),
        (script("cp.execSync('ls ' + label)"), "`execFileSync(program"),
    ] {
        let found = findings(&analyse_files(&[(file, source.as_str())]), None, &RULES);
        let flaw = found.iter().find(|finding| finding.rule.starts_with("injection/")).unwrap();
        assert!(flaw.remedy.contains(safe_form), "{source}\n{}", flaw.remedy);
    }
}
