//! Code in installed packages is read when input enters it.

use crate::common::{RULES, findings, folder, names, python, script};
use mcpgate_core_analysis::{Analysis, Scope, analyse};

fn with_installed(project: (&str, String), installed: &[(&str, &str)]) -> Analysis {
    let (project, installed) = (folder(&[project]), folder(installed));
    let installed = vec![(installed.path().to_owned(), Default::default())];
    analyse(&Scope { root: project.path().to_owned(), installed, ..Scope::default() }, &RULES)
}

fn flaws(analysis: &Analysis) -> Vec<String> {
    let found = findings(analysis, None, &RULES).into_iter().filter(|it| it.parameter.is_some());
    found.map(|it| format!("{} {} {}", it.severity, it.rule, it.location.path)).collect()
}

const MANIFEST: (&str, &str) = ("node_modules/acme/package.json", r#"{"main": "lib.js"}"#);

#[test]
fn a_sink_in_a_package_is_reported_where_the_project_calls_it() {
    let server = ("server.js", script("import { show } from 'acme';", "show(word)"));
    let code = "exports.show = (name) => require('child_process').execSync('show ' + name);";
    let analysis = with_installed(server, &[MANIFEST, ("node_modules/acme/lib.js", code)]);
    assert_eq!(flaws(&analysis), ["high injection/shell server.js"]);
    assert!(analysis.entries[0].unknown_libraries.is_empty());
}

#[test]
fn a_python_package_that_quotes_its_input_is_safe() {
    for (word, expected) in [("name", 1), ("shlex.quote(name)", 0)] {
        let code = format!("import os, shlex\ndef show(name):\n    os.system('show ' + {word})");
        let package = (".venv/lib/python3.11/site-packages/acme/__init__.py", code.as_str());
        let server = ("server.py", python("import acme", "acme.show(word)"));
        assert_eq!(flaws(&with_installed(server, &[package])).len(), expected, "{word}");
    }
}

#[test]
fn a_package_that_is_not_there_is_listed_for_the_tool_whose_input_enters_it() {
    let analysis = with_installed(("server.py", python("import acme", "acme.show(word)")), &[]);
    assert_eq!(names(&analysis), ["t", "idle"]);
    let listed = analysis.entries.iter().map(|entry| entry.unknown_libraries.len());
    assert_eq!(listed.collect::<Vec<_>>(), [1, 0]);
}

#[test]
fn tools_that_a_package_defines_are_found() {
    let server = ("server.js", "import { serve } from 'acme';\nserve();".to_owned());
    let tools =
        script("import { execSync } from 'node:child_process';", "execSync(`show ${word}`)");
    let code = format!("{tools}export function serve() {{ server.connect(); }}");
    let analysis = with_installed(server, &[MANIFEST, ("node_modules/acme/lib.js", &code)]);
    assert_eq!(names(&analysis), ["t"]);
    assert_eq!(flaws(&analysis), ["high injection/shell node_modules/acme/lib.js"]);
}

#[test]
fn a_base_class_in_a_package_registers_each_of_its_subclasses() {
    let server = ("server.js", "import { serve } from 'acme';\nserve();".to_owned());
    let code = "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { execSync } from 'node:child_process';
class Base {
  constructor(server) { this.server = server; this.name = this.constructor.toolName; }
  register() { this.server.registerTool(this.name, {}, (given) => this.execute(given)); }
}
export class Show extends Base {
  static toolName = 'show';
  execute({ word }) { execSync(`show\0${word}`); }
}
export class Count extends Base { static toolName = 'count'; execute() {} }
export const serve = () => framework.run(new McpServer({}), [Show, Count]);";
    let analysis = with_installed(server, &[MANIFEST, ("node_modules/acme/lib.js", code)]);
    assert_eq!(names(&analysis), ["show", "count"]);
    assert_eq!(flaws(&analysis), ["high injection/shell node_modules/acme/lib.js"]);
    assert_eq!(analysis.unread, []);
}

/// A package whose `show` takes so many steps before it comes to its sink.
fn after_steps(count: usize) -> Analysis {
    let work = "name.a.b;".repeat(count / 3);
    let code = format!(
        "exports.show = (name) => {{ {work} require('child_process').execSync('show ' + name); }};"
    );
    let server = ("server.js", script("import { show } from 'acme';", "show(word)"));
    with_installed(server, &[MANIFEST, ("node_modules/acme/lib.js", &code)])
}

#[test]
fn a_long_way_through_a_package_does_not_block_and_a_very_long_one_leaves_it_unknown() {
    assert_eq!(flaws(&after_steps(40_000)), ["medium injection/shell server.js"]);
    let cut = &after_steps(420_000).entries[0];
    assert_eq!((cut.unknown_libraries.len(), &cut.unread[..]), (1, &[][..]));
}

#[test]
fn input_that_a_package_stores_for_another_of_its_tools_is_one_step_lower() {
    let server = ("server.js", "import { serve } from 'acme';\nserve();".to_owned());
    let head = "import { execSync } from 'node:child_process'; let kept = '';";
    let code = format!(
        "{}server.tool('u', {{}}, () => execSync(`show ${{kept}}`));
        export function serve() {{ server.connect(); }}",
        script(head, "(kept = word)")
    );
    let analysis = with_installed(server, &[MANIFEST, ("node_modules/acme/lib.js", &code)]);
    assert_eq!(flaws(&analysis), ["medium injection/shell node_modules/acme/lib.js"]);
}
