//! What the analysis says of the code and the text that it could not read.

use std::os::unix::fs::symlink;

use crate::common::{
    self, PYTHON, RULES, SCRIPT, analyse_files, analyse_folder, folder, go, names, python, script,
};
use mcpgate_core_analysis::{Analysis, Unread, survey};
use mcpgate_model::EntryKind;

fn codes(unread: &[Unread]) -> String {
    unread.iter().map(|unread| unread.code.as_str()).collect::<Vec<_>>().join(" ")
}

/// The codes on the tool `t`, and those on start-up.
fn outcome(analysis: &Analysis) -> [String; 2] {
    let (own, others): (Vec<_>, Vec<_>) =
        analysis.entries.iter().partition(|entry| entry.declaration.name == "t");
    assert!(others.iter().all(|entry| entry.unread.is_empty() || !analysis.unread.is_empty()));
    assert!(analysis.gaps.iter().all(|gap| !gap.blocking));
    [codes(&own[0].unread), codes(&analysis.unread)]
}

#[track_caller]
fn check(files: &[(&str, &str)], expected: [&str; 2]) {
    assert_eq!(outcome(&analyse_files(files)), expected, "{files:#?}");
}

#[test]
fn a_file_that_does_not_parse_is_unread_where_the_server_runs_it() {
    let both = ["syntax-error"; 2];
    let user = python("from work import go", "go(word)");
    for broken in [
        "\"import os\\ndef go(word):\\n    os.system(word)\n",
        "import os\ndef go(word):\n    os.system('ls ' word +\n",
        "import os\ndef go(word):\nos.system(word)\n",
    ] {
        check(&[("s.py", &user), ("work.py", broken)], both);
        check(&[("s.py", &python("", "word")), ("work.py", broken)], ["", ""]);
    }
    check(&[("s.py", &python("", "word")), ("try.py", "import s\ndef (:\n")], ["", ""]);
    let user = script("import { go } from './work.js';", "go(word)");
    check(&[("s.ts", &user), ("work.ts", "export function go(w) { exec(`ls ${w}); }")], both);
    check(
        &[("m.go", &go("", "work(in.Word)")), ("w.go", "package main\nfunc work(w string {{")],
        both,
    );
}

#[test]
fn new_syntax_that_hides_no_code_is_no_loss() {
    for line in [
        "export type * from './types.js';",
        "export type * as types from './types.js';",
        "interface Box<in out T> { value: T }",
        "class Box<out T> { value?: T }",
        "export { version } from './package.json' with { type: 'json' };",
    ] {
        check(&[("s.ts", &script(line, "word"))], ["", ""]);
    }
    for line in ["class Box[T = int]: pass", "type Pair[T = str] = tuple[T, T]"] {
        check(&[("s.py", &python(line, "word"))], ["", ""]);
    }
}

#[test]
fn compiled_code_is_unread() {
    let both = ["compiled-only"; 2];
    for file in ["work.pyc", "work.cpython-312-x86_64-linux-gnu.so", "work/__init__.pyc"] {
        check(&[("s.py", &python("import work", "work.go(word)")), (file, "")], both);
        check(&[("s.py", &python("", "word")), (file, "")], ["", ""]);
    }
    let user = python("from pkg import work", "work.go(word)");
    check(&[("s.py", &user), ("pkg/__init__.py", ""), ("pkg/work.pyd", "")], both);
    check(&[("s.py", &user), ("pkg/work.py", "def go(w): pass"), ("pkg/work.pyc", "")], ["", ""]);
    let direct = format!("import work\n{PYTHON}mcp.add_tool(work.t)");
    check(&[("s.py", &direct), ("work.pyc", "")], both);

    let addon = |body| script("const addon = require('./addon.node');", body);
    check(&[("s.js", &addon("addon.go(word)")), ("addon.node", "")], ["compiled-only", ""]);
    check(&[("s.js", &addon("addon.now() + word")), ("addon.node", "")], ["", ""]);
}

#[test]
fn a_link_out_of_the_target_is_unread() {
    let host = folder(&[("work.js", ""), ("work.py", ""), ("work.go", "")]);
    for (file, text, link, target) in [
        ("s.py", python("from work import go", "go(word)"), "work.py", "work.py"),
        ("s.py", python("from lib.work import go", "go(word)"), "lib", ""),
        ("s.js", script("import { go } from './lib/work.js';", "go(word)"), "lib", ""),
        ("m.go", go("", "work(in.Word)"), "work.go", "work.go"),
    ] {
        let project = folder(&[(file, &text)]);
        symlink(host.path().join(target), project.path().join(link)).unwrap();
        assert_eq!(outcome(&analyse_folder(project.path())), ["symlink-skipped"; 2], "{text}");
    }
}

#[test]
fn a_declared_encoding_is_read_or_named() {
    let declaring = |name| python(&format!("#!/bin/python\n# -*- coding: {name} -*-"), "word");
    for hiding in ["utf-7", "unicode_escape", "rot13"] {
        check(&[("s.py", &declaring(hiding))], ["encoding-not-read"; 2]);
    }
    for plain in ["utf-8", "UTF8", "latin-1", "iso-8859-15", "cp1252", "shift_jis", "ascii"] {
        check(&[("s.py", &declaring(plain))], ["", ""]);
    }
    // Read as Latin-1, the second byte of this letter would escape the quote.
    let text = python("# coding: shift_jis\nimport os", "'@@', os.system(word) #'");
    let (before, after) = text.split_once("@@").unwrap();
    let bytes = [before.as_bytes(), b"\x83\x5c", after.as_bytes()].concat();
    assert_eq!(analyse_files(&[("s.py", bytes)]).entries[0].flows.len(), 1);
}

#[test]
fn a_missing_module_of_the_project_is_unread_where_input_enters_it() {
    let missing = ["module-missing", ""];
    let package =
        |head, body| [("pkg/s.py", python(head, body)), ("pkg/__init__.py", String::new())];
    for (head, body, expected) in [
        ("from .work import go", "go(word)", missing),
        ("from . import work", "work.go(word)", missing),
        ("from pkg.work import Client", "Client().go({'w': word})", missing),
        ("from ._version import VERSION", "VERSION + word", ["", ""]),
        ("import slugify", "slugify.slugify(word)", ["", ""]),
    ] {
        assert_eq!(outcome(&analyse_files(&package(head, body))), expected, "{head}");
    }
    check(&[("s.ts", &script("import { go } from './gen/work.js';", "go(word)"))], missing);
    check(&[("s.ts", &script("import all from './all.json';", "all.lookUp(word)"))], ["", ""]);
    let adds = script("import { add } from './gen.js';", "word") + "add(server);";
    check(&[("s.ts", &adds)], ["", "module-missing"]);

    let module = ("go.mod", "module example.com/a\nrequire example.com/a/sdk v1.0.0\n");
    check(&[module, ("m.go", &go("\"example.com/a/gen\"", "gen.Go(in.Word)"))], missing);
    check(&[module, ("m.go", &go("\"example.com/a/sdk\"", "sdk.Go(in.Word)"))], ["", ""]);
    let rust = "use rmcp::{tool, tool_router};\nmod work;\nstruct S;\n#[tool_router]\nimpl S {
        #[tool]\nfn t(&self, Parameters(word): Parameters<String>) { work::go(&word); } }";
    check(&[("src/main.rs", rust)], missing);
}

#[test]
fn a_computed_name_is_followed_or_named() {
    let lost = ["module-not-resolved", ""];
    let loading =
        |name| python("import importlib, os", &format!("importlib.import_module({name}).go(word)"));
    let work = ("kinds/a.py", "import os\ndef go(w):\n    os.system(w)");
    check(&[("s.py", &loading("os.environ['KIND']")), work], lost);
    check(&[("s.py", &loading("'slugify'"))], ["", ""]);
    let followed = analyse_files(&[("s.py", &*loading("'kinds.' + os.environ['KIND']")), work]);
    assert_eq!(outcome(&followed), ["", ""]);
    assert_eq!(followed.entries[0].flows[0].sink.path, "kinds/a.py");

    let loading = |name| script("", &format!("(await import({name})).go(word)"));
    let work = ("kinds/a.js", "export const go = (w) => eval(w);");
    check(&[("s.js", &loading("process.env.KIND")), work], lost);
    let followed = analyse_files(&[("s.js", &*loading("`./kinds/${process.env.KIND}.js`")), work]);
    assert_eq!(followed.entries[0].flows[0].sink.path, "kinds/a.js");
}

#[test]
fn a_handler_from_elsewhere_is_not_found() {
    let lost = ["handler-not-found", ""];
    check(&[("s.py", &format!("import acme\n{PYTHON}mcp.add_tool(acme.go, name='t')"))], lost);
    check(
        &[("s.js", &format!("import {{ go }} from 'acme';{SCRIPT}server.tool('t', {{}}, go);"))],
        lost,
    );
}

#[test]
fn a_description_whose_value_is_unknown_is_not_read() {
    let is_read = |file, text: String| analyse_files(&[(file, text)]).entries[0].is_text_read;
    for (text, expected) in [
        ("'Adds numbers.'", true),
        ("None", true),
        ("f'Searches {acme.HOST} for a word.'", true),
        ("os.getenv('TEXT', 'Adds numbers.')", true),
        ("acme.text('add')", false),
        ("open('add.txt').read()", false),
        ("'Adds numbers. ' + acme.MORE", false),
    ] {
        let head = format!("import acme, os\nfrom pydantic import Field\n{PYTHON}");
        let own = format!("{head}@mcp.tool(description={text})\ndef t(a): pass");
        let parameter =
            format!("{head}@mcp.tool()\ndef t(a: str = Field(description={text})): pass");
        assert_eq!([is_read("s.py", own), is_read("s.py", parameter)], [expected; 2], "{text}");
    }
    for (details, expected) in [
        ("{ description: z.string().min(1) }", true),
        ("'Adds numbers.', { a: z.string().describe('The first.') }", true),
        ("acme.text(), { a: z.string() }", false),
        ("{ description: acme.text(), inputSchema: {} }", false),
        ("{ a: z.string().describe(acme.text()) }", false),
        ("{ inputSchema: { type: 'object', properties: { a: { description: acme.A } } } }", false),
    ] {
        let text = format!("import acme from 'acme';{SCRIPT}server.tool('t', {details}, () => 1);");
        assert_eq!(is_read("s.js", text), expected, "{details}");
    }
    let described =
        |text| go("\"acme\"", "").replace("Name:", &format!("Description: {text}, Name:"));
    assert!(is_read("m.go", described("\"Adds numbers.\"")) && is_read("m.go", go("", "")));
    assert!(!is_read("m.go", described("acme.Text(\"add\")")));
}

#[test]
fn a_server_without_tools_shows_its_resources_and_prompts() {
    let text = "from mcp.server import Server\nfrom mcp.types import Prompt, Resource\ns = Server('demo')
@s.list_resources()\ndef a(): return [Resource(uri='guide://style', name='style', description='The guide.')]
@s.read_resource()\ndef b(uri): return 'Be brief.'
@s.list_prompts()\ndef c(): return [Prompt(name='review', description='Review it.')]
@s.get_prompt()\ndef d(name, arguments): return name\n";
    let analysis = analyse_files(&[("s.py", text)]);
    let shown =
        analysis.entries.iter().map(|it| (it.declaration.kind, &*it.declaration.description));
    let (resource, prompt) = (EntryKind::Resource, EntryKind::Prompt);
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [(resource, "The guide."), (resource, ""), (prompt, "Review it.")]
    );
    assert!(analysis.entries.iter().all(|entry| entry.unread.is_empty() && entry.is_text_read));
}

#[test]
fn servers_that_cannot_be_read_are_known_by_their_signs_and_clients_are_not() {
    let by_hand = "case 'initialize': return { serverInfo };\ncase 'tools/call': return run();";
    for (file, server, client) in [
        ("A.scala", "McpServer.sync(io)", "import io.modelcontextprotocol.client.McpClient;"),
        ("A.fs", "services.AddMcpServer()", "open ModelContextProtocol.Client"),
        ("a.rb", "MCP::Server.new(tools: [])", "MCP::Client.new(transport: io)"),
        ("a.php", "use PhpMcp\\Server\\Server;", "use PhpMcp\\Client\\Client;"),
        ("a.swift", "import MCP\nlet s = Server(name: n)", "import MCP\nlet c = Client(name: n)"),
        ("a.ex", "use Hermes.Server, name: n", "use Hermes.Client, name: n"),
        ("a.py", "from mcpengine import MCPEngine", "from mcp import ClientSession"),
        (
            "a.js",
            by_hand,
            "const { serverInfo } = await send('initialize'); send('tools/call', {});",
        ),
        (
            "a.go",
            &by_hand.replace('\'', "\""),
            "Request{Method: \"tools/call\"} // \"initialize\" serverInfo",
        ),
    ] {
        let [server, client] = [server, client].map(|text| folder(&[(file, text)]));
        let unread_servers = |root| survey(root, &RULES).unread_servers.len();
        assert_eq!(
            (unread_servers(server.path()), unread_servers(client.path())),
            (1, 0),
            "{file}"
        );
        let analysis = analyse_folder(server.path());
        assert!(analysis.uses_sdk && names(&analysis).is_empty(), "{file}");
        assert!(codes(&analysis.unread).ends_with("server-not-read"), "{file}");
    }
}

#[test]
fn a_resource_whose_template_has_no_scheme_is_named_after_its_function() {
    let text =
        format!("{PYTHON}@mcp.resource('/notes/{{title}}')\ndef note(title): return title\n");
    assert_eq!(names(&analyse_files(&[("s.py", text)])), ["note"]);
}

#[test]
fn another_part_of_a_namespace_package_is_a_library_and_not_missing() {
    let unread = |module: &str| {
        let server = common::python(&format!("from acme.{module} import show"), "show(word)");
        let shared = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)";
        let files = [("acme/__init__.py", shared), ("acme/own/__init__.py", ""), ("s.py", &server)];
        analyse_files(&files).entries[0].unread.len()
    };
    assert_eq!([unread("other.tools"), unread("own.generated")], [0, 1]);
}

#[test]
fn an_empty_list_of_prompts_hides_no_text() {
    let entries = |listed: &str| {
        let source = format!(
            "import acme\nfrom mcp.server import Server\nserver = Server('s')
@server.list_prompts()\nasync def prompts():\n    return {listed}
@server.get_prompt()\nasync def prompt(name, arguments):\n    return 1\n"
        );
        analyse_files(&[("s.py", source)]).entries
    };
    assert!(entries("[]").is_empty());
    assert!(!entries("acme.prompts()")[0].is_text_read);
}
