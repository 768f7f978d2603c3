//! What each kind of mend writes, and what it leaves alone.

#![cfg(test)]

use std::collections::BTreeMap;

use mcpgate_model::{Finding, Location};
use mcpgate_repair::{applied, candidates};
use serde_json::json;

/// The file after each candidate. `«` and `»` mark the sink.
fn mended(rule: &str, path: &str, marked: &str) -> Vec<String> {
    let place = |mark: char| {
        let before = marked[..marked.find(mark).unwrap()].replace(['«', '\u{feff}'], "");
        let column = before.rsplit('\n').next().unwrap().chars().count();
        (before.matches('\n').count() as u32 + 1, column as u32 + 1)
    };
    let ((line, column), (end_line, end_column)) = (place('«'), place('»'));
    let location = Location { line, column, end_line, end_column, ..Location::file(path) };
    let finding: Finding = serde_json::from_value(json!({
        "id": "", "rule": rule, "cwe": [], "severity": "high", "evidence": "proven", "status": "new",
        "location": location, "subject": "", "message": "", "remedy": "", "steps": [],
    }))
    .unwrap();
    let text = marked.replace(['«', '»'], "");
    let texts = BTreeMap::from([(path.to_owned(), text.clone())]);
    let found = candidates(&finding, &["item_id"], &texts).into_iter();
    found.map(|edits| applied(path, &text, &edits.into_iter().collect())).collect()
}

#[track_caller]
fn python(rule: &str, import: &str, body: &str) -> Option<String> {
    let start = format!("import {import}\ndef f(x):\n    ");
    let first = mended(rule, "a.py", &format!("{start}{body}")).into_iter().next();
    first.map(|text| text.replace(&start, ""))
}

#[test]
fn a_python_shell_line_becomes_a_list() {
    for (before, after) in [
        (
            r#"«run(f"grep -F '{x}' .", shell=True, cwd=d)»"#,
            r#"run(["grep", "-F", "--", x, "."], cwd=d)"#,
        ),
        (
            r#"«run("git log --author=" + x, shell=True)»"#,
            r#"run(["git", "log", f"--author={x}"])"#,
        ),
        (r#"«run(f"find {x} -name ''", shell=True)»"#, r#"run(["find", x, "-name", ""])"#),
        ("c = f'ls {x}'\n    «run(c, shell=True)»", "c = [\"ls\", \"--\", x]\n    run(c)"),
        (
            "c = f'ls -- {x}'\n    log(c)\n    «run(c, shell=True)»",
            "c = f'ls -- {x}'\n    log(c)\n    run([\"ls\", \"--\", x])",
        ),
    ] {
        assert_eq!(python("injection/shell", "os", before).as_deref(), Some(after));
    }
}

#[test]
fn a_python_function_that_always_has_a_shell_gives_way_to_its_twin() {
    assert_eq!(
        python(
            "injection/shell",
            "asyncio",
            "«asyncio.create_subprocess_shell(f'ls {x}', stdout=o)»"
        )
        .unwrap(),
        r#"asyncio.create_subprocess_exec(*["ls", "--", x], stdout=o)"#
    );
    assert_eq!(
        python("injection/shell", "os", "«os.popen(f'ls {x}')».read()").unwrap(),
        "import subprocess\nsubprocess.Popen([\"ls\", \"--\", x], stdout=subprocess.PIPE, text=True).stdout.read()"
    );
}

#[test]
fn a_line_that_needs_its_shell_is_left_alone() {
    for line in [
        "f'ls {x} | wc'",
        "f'ls {x} > out'",
        "f'ls *.{x}'",
        r#"f'ls "$HOME/{x}"'"#,
        "f'A=1 ls {x}'",
        "f'{x} -l'",
        "f'ls {x!r}'",
        "'ls ' + ' '.join(x)",
        "f'ls \"{x}'",
    ] {
        assert_eq!(python("injection/shell", "os", &format!("«run({line}, shell=True)»")), None);
    }
}

#[test]
fn node_calls_the_twin_of_exec_and_keeps_what_others_use() {
    for (before, after) in [
        (
            "import { execSync } from 'c'; x => «execSync(`ls \"${x}/a\"`, o)»",
            r#"import { execFileSync } from 'c'; x => execFileSync("ls", ["--", `${x}/a`], o)"#,
        ),
        (
            "const { exec } = require('c'); exec('a'); x => «exec('ls -l' + x)»",
            r#"const { execFile, exec } = require('c'); exec('a'); x => execFile("ls", [`-l${x}`])"#,
        ),
        (
            "import { exec as e } from 'c'; const run = p(e); x => { const c = `ls ${x}`; «run(c)» }",
            r#"import { execFile } from 'c'; const run = p(execFile); x => { const c = ["--", x]; run("ls", c) }"#,
        ),
        (
            "const run = p(cp.exec); run('a'); x => «run(`ls ${x}`)»",
            r#"const runFile = p(cp.execFile), run = p(cp.exec); run('a'); x => runFile("ls", ["--", x])"#,
        ),
    ] {
        assert_eq!(mended("injection/shell", "a.ts", before)[0], after);
    }
}

#[test]
fn spliced_values_are_bound_as_the_driver_wants() {
    let query =
        r#"«c.execute(f"select 5 % 2 from {t} where a like '%{x}%' and b = 'c' limit {n}")»"#;
    for (driver, after) in [
        (
            "sqlite3",
            r#"f"select 5 % 2 from {t} where a like ? and b = 'c' limit ?", (f"%{x}%", n)"#,
        ),
        (
            "psycopg",
            r#"f"select 5 %% 2 from {t} where a like %s and b = 'c' limit %s", (f"%{x}%", n)"#,
        ),
        (
            "asyncpg",
            r#"f"select 5 % 2 from {t} where a like $1 and b = 'c' limit $2", f"%{x}%", n"#,
        ),
    ] {
        assert_eq!(python("injection/sql", driver, query), Some(format!("c.execute({after})")));
    }
    assert_eq!(python("injection/sql", "unknown", query), None);
    assert_eq!(python("injection/sql", "psycopg", "«c.execute(f'select * from {x}')»"), None);
    assert_eq!(python("injection/sql", "sqlite3", "«c.execute(f'select ?, 1 = {x}', y)»"), None);

    let node = |text: &str| mended("injection/sql", "a.js", text).remove(0);
    assert_eq!(
        node("import 'pg'; x => «db.query(`select 1 where a = '${x}'`)»"),
        r#"import 'pg'; x => db.query("select 1 where a = $1", [x])"#
    );
    assert_eq!(
        node("import 'sqlite'; x => «db.prepare('select 1 where a = ' + x)».all()"),
        r#"import 'sqlite'; x => db.prepare("select 1 where a = ?").all(x)"#
    );
}

#[test]
fn ids_in_a_path_are_encoded_but_not_the_host_or_the_query() {
    let text = "a => «get(`https://${h}/${v}/items/${a.itemId}?q=/${q}`)»";
    assert_eq!(
        mended("access/url-path", "a.js", text),
        [
            "a => get(`https://${h}/${v}/items/${encodeURIComponent(a.itemId)}?q=/${q}`)",
            "a => get(`https://${h}/${encodeURIComponent(v)}/items/${encodeURIComponent(a.itemId)}?q=/${q}`)",
        ]
    );
}

#[test]
fn a_file_keeps_its_byte_order_mark_and_line_endings() {
    let text = "\u{feff}import x\r\ndef f(é):\r\n    «get(f'{B}/é/{é}')»\r\n";
    assert_eq!(
        mended("access/url-path", "a.py", text),
        [
            "\u{feff}from urllib.parse import quote\r\nimport x\r\ndef f(é):\r\n    get(f'{B}/é/{quote(str(é), safe=\"\")}')\r\n"
        ]
    );
}

#[test]
fn the_checks_in_a_functions_callbacks_are_mended_together() {
    let text = "import 'a'; function f(x) { B.some(b => x.startsWith(b)); B.some(b => «r(x).startsWith(b)») }";
    assert_eq!(mended("access/path", "a.js", text)[0].matches("path.resolve(b)").count(), 2);
}

#[test]
fn a_check_of_a_prefix_compares_resolved_paths() {
    let text =
        "import p from 'path'; x => { if (!x.startsWith('.') && x.startsWith(B)) «read(x)» }";
    assert_eq!(
        mended("access/path", "a.js", text)[0],
        "import p from 'path'; x => { if (!x.startsWith('.') && p.join(p.resolve(x), p.sep).startsWith(p.join(p.resolve(B), p.sep))) read(x) }"
    );
    assert_eq!(
        python("access/path", "os", "assert x.startswith(B)\n    «open(x)»").unwrap(),
        "assert os.path.join(os.path.realpath(x), \"\").startswith(os.path.join(os.path.realpath(B), \"\"))\n    open(x)"
    );
}

#[test]
fn a_line_that_is_built_in_steps_is_split_unless_it_needs_a_shell() {
    let built = |more: &str| {
        let body = format!("line = 'git log'\n    line += {more} + x\n    «run(line, shell=True)»");
        python("injection/shell", "shlex", &body)
    };
    assert!(built("' -- '").unwrap().ends_with("run(shlex.split(line))"));
    assert_eq!(built("' | grep '"), None);
}

#[test]
fn a_tables_name_is_quoted_where_that_keeps_its_meaning() {
    let read =
        |driver| python("injection/sql", driver, r#"«db.execute(f"SELECT * FROM {x} LIMIT 9")»"#);
    assert_eq!(
        read("pymysql").unwrap(),
        r#"db.execute("SELECT * FROM `" + str(x).replace('`', '``').replace('.', '`.`') + "` LIMIT 9")"#
    );
    assert!(read("sqlite3").unwrap().contains(r#"FROM \"" + str(x).replace('"', '""')"#));
    assert_eq!(read("psycopg"), None);
}

#[test]
fn a_word_that_could_be_an_option_is_refused_before_the_call() {
    let mended_by = |body| python("injection/argument", "subprocess", body);
    assert_eq!(
        mended_by("return «run(['git', 'show', item_id], cwd=x)»").unwrap(),
        "if str(item_id).startswith(\"-\"):
        raise ValueError(\"item_id must not start with a dash\")
    return run(['git', 'show', item_id], cwd=x)"
    );
    assert_eq!(mended_by("«run(['git', 'show', x])»"), None);
    let script = "function f(itemId) {\r\n  «execFile('git', ['show', itemId])»;\r\n}";
    let check = "(String(itemId).startsWith(\"-\")) throw new Error(\"itemId must not start with a dash\");";
    assert!(
        mended("injection/argument", "a.js", script)[0]
            .contains(&format!("  if {check}\r\n  execFile("))
    );
}
