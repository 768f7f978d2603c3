//! Each way in which a server reaches code beside its folder. The flaw there has to be found.

use std::collections::BTreeSet;
use std::path::Path;

use mcpgate_core_analysis::{Part, Scope, analyse};

use crate::common::{RULES, folder};

const PYTHON: &str = "import os\ndef show(label):\n    return os.popen('echo ' + label).read()\n";
const SCRIPT: &str = "import { execSync } from 'node:child_process';\nexport const show = (label) => execSync('echo ' + label);\n";

type Files<'a> = &'a [(&'a str, &'a str)];

/// The files of the shell sinks that the server in `apps/a` reaches.
fn sinks(root: &Path) -> BTreeSet<String> {
    let part = Part { folder: "apps/a".into(), apart: Vec::new() };
    let analysis = analyse(&Scope { root: root.to_owned(), part, ..Scope::default() }, &RULES);
    assert_eq!(analysis.entries.len(), 1);
    analysis.entries[0].flows.iter().map(|flow| flow.sink.path.clone()).collect()
}

#[track_caller]
fn assert_reaches(server: (&str, &str), sink: (&str, &str), more: Files) {
    let found = sinks(folder(&[&[server, sink], more].concat()).path());
    assert_eq!(Vec::from_iter(found), [sink.0], "{} with {more:?}", server.1);
}

fn python(setup: &str) -> String {
    format!(
        "import sys, os, importlib.util\nfrom mcp.server.fastmcp import FastMCP\n{setup}\nmcp = FastMCP('a')\n\
         @mcp.tool()\ndef tool(label: str):\n    return show(label)\n"
    )
}

fn script(setup: &str) -> String {
    format!(
        "import {{ McpServer }} from '@modelcontextprotocol/sdk/server/mcp.js';\nimport path from 'node:path';\n{setup}\n\
         new McpServer({{}}).tool('tool', {{ label: z.string() }}, ({{ label }}) => show(label));\n"
    )
}

#[test]
fn scripts_are_found_through_aliases_and_packages_that_are_not_installed() {
    let kit = |fields: &str| format!(r#"{{"name": "kit", {fields}}}"#);
    let rows: [(&str, &str, Files); 14] = [
        (
            "@x/run",
            "libs/run.ts",
            &[
                ("apps/a/tsconfig.json", r#"{"extends": "../../base.json", /* a comment */}"#),
                (
                    "base.json",
                    r#"{"compilerOptions": {"paths": {"@x/*": ["./none/*", "./libs/*"]}}}"#,
                ),
            ],
        ),
        (
            "libs/run.js",
            "libs/run.ts",
            &[("apps/a/jsconfig.json", r#"{"compilerOptions": {"baseUrl": "../.."}}"#)],
        ),
        (
            "run",
            "libs/run.ts",
            &[(
                "apps/a/tsconfig.json",
                r#"{"extends": "not-installed", "compilerOptions": {"paths": {"run": ["../../libs/run"]}}}"#,
            )],
        ),
        ("../../libs/run.js", "libs/run.ts", &[("apps/a/tsconfig.json", "{ broken")]),
        (
            "#run",
            "apps/a/x/run.js",
            &[("apps/a/package.json", r##"{"imports": {"#run": "./x/run.js"}}"##)],
        ),
        ("kit", "kit/x/run.js", &[("kit/package.json", &kit(r#""main": "x/run.js""#))]),
        (
            "kit/go",
            "kit/x/go.mjs",
            &[(
                "kit/package.json",
                &kit(
                    r#""exports": {"./*": {"types": "./t.d.ts", "require": "./c.cjs", "import": "./x/*.mjs"}}"#,
                ),
            )],
        ),
        ("kit", "kit/src/run.ts", &[("kit/package.json", &kit(r#""exports": "./dist/run.js""#))]),
        (
            "kit",
            "lib/kit/src/run.ts",
            &[("lib/kit/package.json", &kit(r#""main": "dist/esm/run.mjs""#))],
        ),
        ("kit", "kit/src/index.ts", &[("kit/package.json", &kit(r#""main": "bundle.js""#))]),
        (
            "other",
            ".shared/k/index.js",
            &[
                ("apps/a/package.json", r#"{"dependencies": {"other": "file:../../.shared/k"}}"#),
                (".shared/k/package.json", &kit(r#""version": "1.0.0""#)),
            ],
        ),
        (
            "kit",
            "vendor/k/index.js",
            &[
                ("pnpm-workspace.yaml", "packages:\n  - vendor/*\n"),
                ("vendor/k/package.json", &kit(r#""version": "1.0.0""#)),
            ],
        ),
        (
            "@x/run",
            "libs/run.ts",
            &[("apps/a/vite.config.js", "const alias = { '@x': resolve(here, '../../libs') };")],
        ),
        ("@/run", "apps/a/src/run.ts", &[("apps/a/package.json", "{}")]),
    ];
    for (specifier, sink, more) in rows {
        let server = script(&format!("import {{ show }} from '{specifier}';"));
        assert_reaches(("apps/a/server.ts", &server), (sink, SCRIPT), more);
    }
}

#[test]
fn a_script_with_a_computed_path_is_followed() {
    for load in [
        "await import(path.join(import.meta.dirname, '..', '..', 'libs', 'run.js'))",
        "await import(new URL('../../libs/run.js', import.meta.url))",
        "require(`../../libs/${process.env.KIND}.js`)",
    ] {
        let server = script(&format!("const {{ show }} = {load};"));
        assert_reaches(("apps/a/server.js", &server), ("libs/run.js", SCRIPT), &[]);
    }
}

#[test]
fn python_modules_are_found_wherever_the_search_path_is_set() {
    let import = "from run import show";
    let rows: [(&str, &str, Files); 10] = [
        (
            "import paths\nfrom run import show",
            ".x/y/run.py",
            &[("apps/a/paths.py", "import sys\nsys.path += [ROOT / '.x' / 'y']")],
        ),
        (
            import,
            "vendor/run.py",
            &[("apps/a/mcpgate.toml", "env = { PYTHONPATH = '../../vendor' }")],
        ),
        (import, "libs/run.py", &[]),
        ("import run as r\nshow = r.show", "libs/run.py", &[]),
        (import, "run/run.py", &[]),
        (
            import,
            "third_party/k/src/run.py",
            &[("apps/a/requirements.txt", "-e ../../third_party/k")],
        ),
        ("show = importlib.import_module('libs.run').show", "libs/run.py", &[]),
        ("show = importlib.import_module(f'libs.{os.environ[\"K\"]}').show", "libs/run.py", &[]),
        ("sys.path.append(ROOT / 'libs')\nshow = __import__('run').show", "libs/run.py", &[]),
        (
            "spec = importlib.util.spec_from_file_location('m', ROOT / 'libs' / 'run.py')\n\
             m = importlib.util.module_from_spec(spec)\nspec.loader.exec_module(m)\nshow = m.show",
            "libs/run.py",
            &[],
        ),
    ];
    for (setup, sink, more) in rows {
        assert_reaches(("apps/a/server.py", &python(setup)), (sink, PYTHON), more);
    }
}

#[test]
fn a_namesake_in_the_repository_does_not_hide_a_library() {
    let server = python("import subprocess\nshow = lambda it: subprocess.getoutput('ls ' + it)");
    let files =
        [("apps/a/server.py", &*server), ("scripts/subprocess.py", "def main():\n    pass\n")];
    assert_eq!(Vec::from_iter(sinks(folder(&files).path())), ["apps/a/server.py"]);
}

#[test]
fn go_modules_are_found_through_replace_and_workspaces() {
    let server = r#"package main
import ("context"; "example.com/kit"; "github.com/mark3labs/mcp-go/mcp"; "github.com/mark3labs/mcp-go/server")
func main() {
    server.NewMCPServer("a", "1").AddTool(mcp.NewTool("tool"), func(c context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
        kit.Show(r.GetString("label", ""))
        return nil, nil
    })
}"#;
    let sink = "package kit\nimport \"os/exec\"\nfunc Show(label string) { exec.Command(\"sh\", \"-c\", \"echo \"+label).Run() }\n";
    let rows: [Files; 2] = [
        &[
            ("apps/a/go.mod", "module a\nreplace example.com/kit v1.0.0 => ../../third_party/k\n"),
            ("third_party/k/go.mod", "module fork\n"),
        ],
        &[
            ("go.work", "use (\n\t./apps/a\n\t./third_party/k\n)\n"),
            ("third_party/k/go.mod", "module example.com/kit\n"),
        ],
    ];
    for more in rows {
        assert_reaches(("apps/a/main.go", server), ("third_party/k/kit.go", sink), more);
    }
}

#[test]
fn rust_code_is_found_through_paths() {
    let server = |setup: &str| {
        format!(
            "use rmcp::{{tool, tool_router, handler::server::wrapper::Parameters}};\n{setup}\nstruct Input {{ label: String }}\nstruct Server;\n\
             #[tool_router]\nimpl Server {{\n#[tool]\nfn tool(&self, Parameters(input): Parameters<Input>) {{ kit::show(&input.label) }}\n}}\n"
        )
    };
    let sink = r#"pub fn show(label: &str) { std::process::Command::new("sh").arg("-c").arg(format!("echo {label}")).output(); }"#;
    let manifests = [
        (
            "apps/a/Cargo.toml",
            "[dependencies]\nkit = { path = '../../vendor/k', package = 'other' }",
        ),
        ("vendor/k/Cargo.toml", "[package]\nname = 'other'\n[lib]\npath = 'run.rs'"),
    ];
    assert_reaches(("apps/a/src/main.rs", &server("")), ("vendor/k/run.rs", sink), &manifests);
    let by_attribute = server("#[path = \"../../../libs/run.rs\"]\nmod kit;");
    assert_reaches(("apps/a/src/main.rs", &by_attribute), ("libs/run.rs", sink), &[]);
}

#[cfg(unix)]
#[test]
fn an_alias_opens_nothing_beyond_the_root_and_no_pipe() {
    let config = r#"{"extends": "./pipe.json", "compilerOptions": {"paths": {"run": ["../../../run.ts", "./link.ts"]}}}"#;
    let server = script("import { show } from 'run';");
    let files = [
        ("root/apps/a/server.ts", &*server),
        ("root/apps/a/tsconfig.json", config),
        ("run.ts", SCRIPT),
    ];
    let outer = folder(&files);
    let own = outer.path().join("root/apps/a");
    std::os::unix::fs::symlink("../../../run.ts", own.join("link.ts")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(own.join("pipe.json")).status().unwrap().success()
    );
    assert_eq!(sinks(&outer.path().join("root")), BTreeSet::new());
}

#[test]
fn a_function_is_found_through_a_cycle_that_only_a_type_checker_sees() {
    let first = format!("import typing\nif typing.TYPE_CHECKING:\n    import second\n{PYTHON}");
    let second = "from first import show as inner\ndef show(label):\n    return inner(label)\n";
    let server = python("import first\nfrom second import show");
    let more = [("apps/a/second.py", second)];
    assert_reaches(("apps/a/server.py", &server), ("apps/a/first.py", &first), &more);
}
