//! Common ways to quote, join and limit input, each beside its closest flawed twin.

use crate::common::{self, analyse_files, findings, flaws_in};

const SHELL: &str = "high injection/shell";
const SQL: &str = "high injection/sql";
const QUERIES: &str = "medium privilege/runs-queries";

fn function(imports: &str, lines: &[&str]) -> String {
    flaws_in(
        "py",
        &format!("import {imports}\ndef f(word):\n    {}", lines.join("\n    ")),
        "f(word)",
    )
}

#[test]
fn a_list_that_is_quoted_whole_keeps_its_program() {
    let line = |words| format!("os.system(shlex.join({words}))");
    assert_eq!(flaws_in("py", "import os, shlex", &line("['ls', '--', word]")), "");
    assert_eq!(flaws_in("py", "import os, shlex", &line("['sh', '-c', 'ls ' + word]")), SHELL);
    let head = "import { execSync } from 'child_process'; import { quote } from 'shell-quote';";
    assert_eq!(flaws_in("js", head, "execSync(quote(['ls', '--', word]))"), "");
}

#[test]
fn input_that_names_an_option_adds_one() {
    let run =
        |word| flaws_in("py", "import subprocess", &format!("subprocess.run(['tar', {word}])"));
    assert_eq!(run("f'--{word}=1'"), "medium injection/argument");
    assert_eq!(run("f'--label={word}'"), "");
}

#[test]
fn a_named_folder_is_a_promise_also_in_a_project_that_the_caller_chooses() {
    let read = |path: &str| {
        let tool =
            format!("import os\n@mcp.tool()\ndef t(root: str, word: str):\n    open({path})\n");
        let analysis = analyse_files(&[("server.py", format!("{}{tool}", common::PYTHON))]);
        let all = findings(&analysis, None, &common::RULES).into_iter();
        { all }.find(|it| it.parameter.as_deref() == Some("word")).unwrap().severity.to_string()
    };
    assert_eq!(read("f'{root}/.notes/{word}'"), "high");
    assert_eq!(read("f'{root}/{word}'"), "medium");
    assert_eq!(read("os.path.normpath(f'{root}/job-{word}')"), "medium");
    assert_eq!(read("f'{root or \"/srv/notes\"}/{word}'"), "medium");
}

#[test]
fn only_a_reference_that_can_hold_a_host_replaces_that_of_its_base() {
    let get = |it| flaws_in("js", "", &format!("fetch(new URL({it}, 'https://api.test/items/'))"));
    assert_eq!(get("word"), "medium access/ssrf");
    assert_eq!(get("encodeURIComponent(word)"), "");

    let head = "const full = (url) => url.startsWith('http') ? url : `https://api.test${url}`;";
    assert_eq!(flaws_in("js", head, "fetch(full(`/items/${word}`))"), "medium access/url-path");
    let filled =
        "'/teams/{team}/items/{id}'.replace('{team}', process.env.TEAM).replace('{id}', word)";
    assert_eq!(flaws_in("js", head, &format!("fetch(full({filled}))")), "medium access/url-path");
    assert_eq!(flaws_in("js", head, "fetch(full(word))"), "medium access/ssrf");
    let after_base =
        |sign| flaws_in("js", "", &format!("fetch(process.env.API + '{sign}' + word)"));
    assert_eq!(
        [after_base('.'), after_base(':')],
        ["medium access/url-path", "medium access/ssrf"]
    );
}

#[test]
fn a_list_of_forbidden_writes_is_broken_unless_it_knows_the_detours() {
    let denying = |words: &str| {
        let check = format!("if any(it in word.upper() for it in {words}): raise ValueError");
        function("psycopg2", &[&check, "psycopg2.connect().cursor().execute(word)"])
    };
    assert_eq!(denying("('INSERT', 'UPDATE', 'DELETE')"), SQL);
    assert_eq!(denying("('INSERT', 'UPDATE', 'COPY', 'INTO')"), "medium injection/sql");
    assert_eq!(denying("('DROP', 'TRUNCATE')"), "medium injection/sql");
}

#[test]
fn a_read_only_transaction_holds_only_against_one_statement() {
    let head = "import pg from 'pg'; const pool = new pg.Pool();";
    let after_begin = |call| {
        let body = format!("{{ await pool.query('BEGIN READ ONLY'); await pool.query({call}); }}");
        flaws_in("js", head, &body)
    };
    assert_eq!(after_begin("word"), SQL);
    assert_eq!(after_begin("{ name: 'one', text: word }"), QUERIES);
    assert_eq!(flaws_in("js", head, "pool.query(word)"), QUERIES);
}

#[test]
fn names_and_values_that_the_driver_or_the_code_escapes() {
    let query = |it| {
        let head = "import mssql from 'mssql'; import format from 'pg-format';";
        flaws_in("js", head, &format!("mssql.query({it})"))
    };
    assert_eq!(query("`SELECT * FROM [${word}]`"), SQL);
    assert_eq!(query("`SELECT * FROM [${word.replace(/]/g, ']]')}]`"), "");
    assert_eq!(query("format('SELECT * FROM %s', word)"), SQL);
    assert_eq!(query("format('SELECT * FROM %I', word)"), "");
    let cursor = "cursor = psycopg2.connect().cursor()";
    let bound = "cursor.execute(b'INSERT INTO t VALUES ' + cursor.mogrify('(%s)', [word]))";
    assert_eq!(function("psycopg2", &[cursor, bound]), "");
}

#[test]
fn a_driver_that_is_made_by_calling_its_module_takes_queries() {
    let head = "import start from 'pg-promise'; const db = start()(process.env.DATABASE);";
    assert_eq!(flaws_in("js", head, "db.any(`SELECT * FROM t WHERE a = '${word}'`)"), SQL);
    assert_eq!(flaws_in("js", head, "db.any('SELECT * FROM t WHERE a = $1', [word])"), "");
}

#[test]
fn a_table_of_the_servers_own_is_no_database() {
    assert_eq!(flaws_in("js", "const seen = new Map();", "seen.get(`select ${word}`)"), "");
}

#[test]
fn a_generator_gives_its_items() {
    let head = "import { execSync } from 'child_process';
function* words(last) { yield 'ls'; yield last; }";
    assert_eq!(flaws_in("js", head, "execSync([...words(word)].join(' '))"), SHELL);
    let lines =
        ["def jobs(): yield {'line': 'ls ' + word}", "for job in jobs(): os.system(job['line'])"];
    assert_eq!(function("os", &lines), SHELL);
    let manager = ["@contextlib.contextmanager", "def job(): yield {'line': 'ls ' + word}"];
    let lines = [&manager[..], &["with job() as it: os.system(it['line'])"]].concat();
    assert_eq!(function("os, contextlib", &lines), SHELL);
}

#[test]
fn the_constructor_of_a_function_evaluates_code() {
    let head = "const Async = Object.getPrototypeOf(async function () {}).constructor;";
    assert_eq!(flaws_in("js", head, "new Async(`return 1 + ${word}`)()"), "high injection/code");
}

#[test]
fn the_last_part_of_a_parsed_path_stays_in_its_folder() {
    let head = "import fs from 'fs'; import path from 'path';";
    let read =
        |part| flaws_in("js", head, &format!("fs.readFileSync('/srv/' + path.parse(word).{part})"));
    assert_eq!([read("base"), read("dir")], ["", "high access/path"]);
}

#[test]
fn a_class_that_extends_the_frameworks_tool_is_one() {
    let tool = "import { z } from 'zod'; import { MCPTool } from 'mcp-framework';
import { execSync } from 'child_process';
export default class Ping extends MCPTool {
  name = 'ping';
  schema = {
    host: { type: z.string(), description: 'Where to' },
    mode: { type: z.enum(['4', '6']), description: 'Which protocol' },
  };
  execute({ host, mode }) { return execSync(`ping -${mode} ${host}`); }
}";
    let analysis = analyse_files(&[("tools/ping.js", tool)]);
    assert_eq!(common::names(&analysis), ["ping"]);
    let flows = analysis.entries[0].flows.iter().map(|flow| flow.parameter.as_str());
    assert_eq!(flows.collect::<Vec<_>>(), ["host"]);
}

#[test]
fn input_that_is_spread_over_defaults_replaces_those_that_it_declares() {
    let listing = |options: &str| {
        let tool = format!(
            "server.tool('t', {{ dir: z.string() }}, (args) => {{
  const options = {options}; execSync(`${{options.program}} ${{options.dir}}`); }});"
        );
        let source =
            format!("import {{ execSync }} from 'child_process';\n{}{tool}", common::SCRIPT);
        let flows = analyse_files(&[("server.js", source)]).entries.remove(0).flows;
        flows.into_iter().map(|flow| flow.parameter).collect::<Vec<_>>()
    };
    assert_eq!(listing("{ program: 'ls', dir: '.', ...args }"), ["dir"]);
    assert_eq!(listing("Object.assign({ program: 'ls', dir: '.' }, args)"), ["dir"]);
    assert_eq!(listing("{ ...args, program: 'ls', dir: '.' }"), [""; 0]);
}

#[test]
fn a_with_statement_gives_what_its_manager_hands_out() {
    let head = "import os
class Shell:
    def list(self, name): os.system('ls ' + name)
class Session:
    def __enter__(self): return Shell()
    def list(self, name): pass
def f(word):
    with Session() as shell: shell.list(word)";
    assert_eq!(flaws_in("py", head, "f(word)"), SHELL);
}

#[test]
fn a_cache_gives_back_what_was_put_in() {
    let head = "import { execSync } from 'child_process'; import { LRUCache } from 'lru-cache';
const cache = new LRUCache({ max: 9 });";
    assert_eq!(
        flaws_in("js", head, "(cache.set('a', word), execSync(`ls ${cache.get('a')}`))"),
        SHELL
    );
}

#[test]
fn a_library_function_is_the_same_sink_through_call_apply_and_bind() {
    for run in [
        "cp.execSync.call(null, 'ls ' + word)",
        "cp.execSync.apply(cp, ['ls ' + word])",
        "cp.execSync.bind(cp)('ls ' + word)",
        "Reflect.apply(cp.execSync, cp, ['ls ' + word])",
    ] {
        assert_eq!(flaws_in("js", "import cp from 'child_process';", run), SHELL, "{run}");
    }
}

#[test]
fn the_working_folder_is_a_base_like_any_other() {
    let script = |made: &str, base: &str| {
        let body = format!("((it) => it.startsWith({base}) && fs.readFileSync(it))({made})");
        flaws_in("js", "import fs from 'fs'; import path from 'path';", &body)
    };
    for made in ["path.resolve(word)", "path.join(process.cwd(), word)"] {
        assert_eq!(script(made, "process.cwd()"), "high access/path", "{made}");
        assert_eq!(script(made, "process.cwd() + path.sep"), "", "{made}");
    }
    let shared = "if os.path.commonpath([it, os.getcwd()]) == os.getcwd(): open(it)";
    assert_eq!(function("os", &["it = os.path.realpath(word)", shared]), "");
    let home = "if it.startswith(os.path.expanduser('~/notes/')): open(it)";
    assert_eq!(function("os", &["it = os.path.realpath(word)", home]), "");
}

#[test]
fn words_that_are_each_checked_for_a_dash_hold_no_option() {
    let run = |refused| {
        let check = format!("if {refused}: return");
        function("subprocess", &[&check, "subprocess.run(['make', *word.split()])"])
    };
    assert_eq!(run("any(it.startswith('-') for it in word.split())"), "");
    assert_eq!(run("word.startswith('-')"), "medium injection/argument");
}

#[test]
fn a_client_of_another_server_starts_a_program_or_contacts_a_host() {
    let opened =
        |call| flaws_in("py", "import mcp as sdk; from mcp.client.sse import sse_client", call);
    assert_eq!(opened("sdk.StdioServerParameters(command='sh', args=['-c', 'ls ' + word])"), SHELL);
    assert_eq!(opened("sse_client(word)"), "medium access/ssrf");
}
