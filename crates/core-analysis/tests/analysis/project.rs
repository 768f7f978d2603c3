//! Which files are read, what hostile ones can do, and what is learned besides flows.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::{RULES, analyse_files, analyse_folder, findings, folder, names, script};
use mcpgate_core_analysis::{Analysis, Scope, analyse};
use mcpgate_model::Capability;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn server(tool: &str) -> String {
    format!(
        "import os\nfrom mcp.server import MCPServer\nmcp = MCPServer()\n@mcp.tool()\ndef {tool}(a: str):\n    os.system('ls ' + a)\n"
    )
}

fn gaps(analysis: &Analysis) -> Vec<(&str, bool)> {
    analysis.gaps.iter().map(|gap| (gap.code.as_str(), gap.blocking)).collect()
}

fn unread(analysis: &Analysis) -> Vec<&str> {
    analysis.unread.iter().map(|unread| unread.code.as_str()).collect()
}

#[test]
fn test_vendored_and_ignored_files_count_only_when_imported_or_tracked() {
    let project = folder(&[
        ("main.py", server("own") + "import tests.hidden\n"),
        ("tests/hidden.py", server("imported")),
        ("tests/attack.py", server("attack")),
        ("vendor/other.py", server("vendored")),
        ("scratch.py", server("ignored")),
        ("tracked.py", server("tracked")),
        (".gitignore", "scratch.py\ntracked.py\n".to_owned()),
    ]);
    for words in [&["init", "-q"][..], &["add", "-f", "main.py", "tracked.py"]] {
        assert!(
            Command::new("git").args(words).current_dir(project.path()).status().unwrap().success()
        );
    }
    assert_eq!(names(&analyse_folder(project.path())), ["own", "imported", "tracked"]);
}

#[test]
fn source_is_preferred_to_its_build_output() {
    let script = "import { McpServer } from '@modelcontextprotocol/server'; new McpServer().registerTool('t', {}, () => 1);";
    let project = folder(&[("src/index.ts", script), ("dist/index.js", script)]);
    let scope = Scope {
        root: project.path().to_owned(),
        entry_files: vec!["dist/index.js".into()],
        ..Scope::default()
    };
    assert_eq!(analyse(&scope, &RULES).entry_file.as_deref(), Some("src/index.ts"));
    assert_eq!(
        analyse_files(&[("dist/index.js", script)]).entry_file.as_deref(),
        Some("dist/index.js")
    );
}

#[test]
fn only_restricts_the_analysis_to_one_distribution() {
    let project = folder(&[
        ("own/s.py", server("own") + "import other.s\n"),
        ("other/s.py", server("other")),
    ]);
    let scope =
        Scope { root: project.path().to_owned(), only: vec!["own".into()], ..Scope::default() };
    assert_eq!(names(&analyse(&scope, &RULES)), ["own"]);
}

#[test]
fn encodings_line_endings_and_syntax_errors_do_not_hide_a_flaw() {
    let text = server("t");
    let variants = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        [text.as_bytes(), b"# caf\xe9\n"].concat(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{text}def broken(:\n    ))\n").into_bytes(),
    ];
    for bytes in variants {
        let sink = &analyse_files(&[("s.py", bytes)]).entries[0].flows[0].sink;
        assert_eq!((sink.line, sink.column), (6, 5));
    }
}

#[test]
fn links_out_of_the_root_loops_and_pipes_are_not_opened() {
    let (host, project) = (
        folder(&[("secret.py", server("host"))]),
        folder(&[("s.py", server("own") + "import linked, pipe\n")]),
    );
    symlink(host.path().join("secret.py"), project.path().join("linked.py")).unwrap();
    symlink(".", project.path().join("loop")).unwrap();
    assert!(Command::new("mkfifo").arg(project.path().join("pipe.py")).status().unwrap().success());
    let analysis = analyse_folder(project.path());
    assert_eq!(names(&analysis), ["own"]);
    assert_eq!(unread(&analysis), ["symlink-skipped"]);
    assert_eq!(gaps(&analysis), [("symlink-skipped", false)]);
}

#[test]
fn what_passes_a_limit_is_unread() {
    let deep = format!("x = {}1{}\n", "[".repeat(20_000), "]".repeat(20_000));
    assert_eq!(unread(&analyse_files(&[("s.py", server("t") + &deep)])), ["code-too-deep"]);
    let chain: String = (0..3000).map(|n| format!("def f{n}(a):\n    f{}(a)\n", n + 1)).collect();
    let long = analyse_files(&[("s.py", server("t") + "    f0(a)\n" + &chain)]);
    assert_eq!(long.entries[0].unread[0].code.as_str(), "budget-spent");
}

#[test]
fn a_file_that_is_too_large_counts_only_if_the_server_may_run_it() {
    let large = "1,".repeat(3_000_000);
    let beside = |main: String| analyse_files(&[("s.py", main), ("big.py", large.clone())]);
    assert_eq!(unread(&beside(server("t") + "import big\n")), ["file-too-large"]);
    let unused = beside(server("t"));
    assert_eq!((unread(&unused), gaps(&unused)), (vec![], vec![("file-too-large", false)]));
    let bundle = analyse_files(&[("dist/index.js", format!("[{large}]; new McpServer({{}});"))]);
    assert!(bundle.uses_sdk);
    assert_eq!(unread(&bundle), ["file-too-large"]);
}

#[test]
fn all_files_together_have_a_limit_and_the_largest_are_left_out() {
    let comment = |millions: usize| "#".repeat(millions * 1_000_000);
    let mut files = vec![("s.py".to_owned(), server("t") + "import a0, a1, a2, a3, a4, a5, big\n")];
    files.extend((0..6).map(|n| (format!("a{n}.py"), comment(1))));
    files.push(("big.py".to_owned(), comment(2)));
    let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text)).collect();
    let analysis = analyse_files(&files);
    assert_eq!((names(&analysis), unread(&analysis)), (vec!["t"], vec!["file-too-large"]));
    assert!(analysis.unread[0].message.starts_with("big.py takes the source past"));
}

#[test]
fn variables_constants_and_start_up_are_reported() {
    let script = "
        import { McpServer } from '@modelcontextprotocol/server';
        import { execSync } from 'node:child_process';
        const { TOKEN, REGION = 'north' } = process.env;
        if (!TOKEN) process.exit(1);
        const setting = (key) => process.env[key];
        function unused() { return process.env.LATE; }
        execSync('id');
        process.stdin.on('data', () => fetch('https://example.com/'));
        new McpServer().registerTool('t', {}, ({ mode }) => mode === 'fast' && setting('SPEED'));";
    let analysis = analyse_files(&[("s.js", script)]);
    let variables: Vec<_> = analysis
        .variables
        .iter()
        .map(|v| (v.name.as_str(), v.default.as_deref(), v.required))
        .collect();
    assert_eq!(
        variables,
        [
            ("LATE", None, false),
            ("REGION", Some("north"), false),
            ("SPEED", None, false),
            ("TOKEN", None, true)
        ]
    );
    assert_eq!(analysis.entries[0].constants, ["fast"]);
    assert!(analysis.startup.contains_key(&Capability::CommandExec));
    assert!(!analysis.startup.contains_key(&Capability::NetworkOutbound));
    assert!(!analysis.entries[0].reachable.contains_key(&Capability::CommandExec));
}

#[test]
fn a_finding_has_its_steps_and_a_subject_that_survives_reformatting() {
    let scan = |call: &str| {
        let text =
            server("t").replace("os.system('ls ' + a)", &format!("go(a)\ndef go(a):\n    {call}"));
        findings(&analyse_files(&[("s.py", text)]), None, &RULES).remove(0)
    };
    let (first, second) =
        (scan("os.system('ls ' + a)"), scan("\n    os.system(\n \"ls \" + a,\n)"));
    let steps: Vec<_> = first.steps.iter().map(|step| step.location.line).collect();
    assert_eq!(steps, [5, 6, 8]);
    assert_eq!(first.subject, second.subject);
}

const SEEDS: [(&str, &str); 6] = [
    ("s.py", include_str!("samples/python_guards.txt")),
    ("s.py", include_str!("samples/python_discovery.txt")),
    ("s.ts", include_str!("samples/script_guards.txt")),
    ("s.js", include_str!("samples/script_discovery.txt")),
    ("s.go", include_str!("samples/go.txt")),
    ("s.rs", include_str!("samples/rust.txt")),
];

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arbitrary_bytes_never_panic(seed in 0..SEEDS.len(), bytes in prop::collection::vec(any::<u8>(), 0..400)) {
        prop_assert_eq!(analyse_files(&[(SEEDS[seed].0, bytes)]).digest.len(), 64);
    }

    #[test]
    fn damaged_code_never_panics_and_gives_one_result(
        seed in 0..SEEDS.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..12usize, "[(){}\\[\\]\"'`é,.:=!\\\\]{0,2}"), 1..25),
    ) {
        let (path, mut bytes) = (SEEDS[seed].0, SEEDS[seed].1.as_bytes().to_vec());
        for (to, from, length, noise) in edits {
            let (to, from) = (to.index(bytes.len() - 12), from.index(bytes.len() - 12));
            let patch = [&bytes[from..from + length], noise.as_bytes()].concat();
            bytes.splice(to..to + length, patch);
        }
        prop_assert_eq!(analyse_files(&[(path, &bytes)]), analyse_files(&[(path, &bytes)]));
    }
}

#[test]
fn definitions_that_lead_to_no_handler_are_a_gap() {
    let with_definitions = |count: usize| {
        let table: String =
            (0..count).map(|n| format!("{{'name': 't{n}', 'inputSchema': {{}}}}, ")).collect();
        analyse_files(&[(
            "s.py",
            format!("{}import plugins\nplugins.install(mcp, [{table}])\n", server("t")),
        )])
    };
    assert_eq!(unread(&with_definitions(6)), ["tools-not-followed"]);
    assert_eq!(with_definitions(1).unread, []);
}

#[test]
fn a_member_that_stands_where_a_secret_would_is_none() {
    let secrets = |value| {
        let source = format!("export const keys = {{ privateKey: {value} }};");
        analyse_files(&[("server.js", source)]).findings.len()
    };
    assert_eq!(
        [secrets("curve256k1.randomPrivateKey"), secrets("'qT7xm2Lp9vKd.w4Rz8NbY3sHj'")],
        [0, 1]
    );
}

#[test]
fn a_bundled_package_that_costs_too_much_is_an_unknown_library() {
    let slow = format!("[{}];", "word,".repeat(320_000));
    let entry = |comment: &str, body: &str| {
        let head = format!(
            "import {{ execSync }} from 'node:child_process';
{comment}
function trace(word, done) {{ {body} return done(); }}
// src/server.ts"
        );
        let source = script(&head, "trace(word, () => execSync('ls ' + word))");
        let mut analysis = analyse_files(&[("server.js", source)]);
        let entry = analysis.entries.swap_remove(0);
        assert!(entry.unread.is_empty() && entry.flows.len() == 1, "{:?}", entry.unread);
        Vec::from_iter(entry.unknown_libraries).join(" ")
    };
    let esbuild = "// node_modules/@acme/trace/index.js";
    assert_eq!(entry(esbuild, ""), "");
    assert_eq!(entry(esbuild, &slow), "@acme/trace");
    assert_eq!(entry("//#region ../node_modules/.pnpm/t@1/node_modules/t/index.mjs", &slow), "t");
    assert_eq!(entry("// src/trace.ts", &slow), "");
}

#[test]
fn a_bundled_package_that_is_cut_short_is_listed_when_only_its_object_holds_input() {
    let head = format!(
        "// node_modules/jobs/index.js
class Job {{ constructor(line) {{ this.line = line; }} run(a) {{ [{}]; }} }}
// src/server.ts",
        "a,".repeat(320_000)
    );
    let analysis = analyse_files(&[("server.js", script(&head, "new Job(word).run(1)"))]);
    assert_eq!(Vec::from_iter(&analysis.entries[0].unknown_libraries), ["jobs"]);
}
