//! Ways to build, escape and hand on a text, each beside its closest twin.

use crate::common::{self, flaws_in};

const SHELL: &str = "high injection/shell";
const SQL: &str = "high injection/sql";
const PATH: &str = "high access/path";

#[test]
fn a_go_builder_holds_what_was_written_to_it() {
    let head = r#""bytes"; "fmt"; "os/exec"; "strings""#;
    for (build, expected) in [
        (r#"var b strings.Builder; b.WriteString("ls "); b.WriteString(in.Word)"#, SHELL),
        (r#"b := &bytes.Buffer{}; fmt.Fprintf(b, "ls %s", in.Word)"#, SHELL),
        (r#"b := bytes.NewBufferString("ls "); b.WriteString(in.Word)"#, SHELL),
        (r#"var b strings.Builder; fmt.Fprintf(&b, "ls %d", len(in.Word))"#, ""),
    ] {
        let body = format!(r#"{build}; exec.Command("sh", "-c", b.String()).Run()"#);
        assert_eq!(flaws_in("go", head, &body), expected, "{build}");
    }
}

#[test]
fn a_library_function_keeps_the_arguments_that_were_set_for_it() {
    let head = "import functools, subprocess\nrun = functools.partial(subprocess.run, shell=True)";
    assert_eq!(flaws_in("py", head, "run('ls ' + word)"), SHELL);
    assert_eq!(flaws_in("py", head, "functools.partial(run, 'ls ' + word)()"), SHELL);
    assert_eq!(flaws_in("py", head, "run('cat', input=word)"), "");
}

#[test]
fn an_object_gives_its_own_text() {
    let head = "import os
class Line:
    def __init__(self, word, note): self.word, self.note = word, note
    def __str__(self): return 'ls ' + self.word";
    assert_eq!(flaws_in("py", head, "os.system(str(Line(word, 'a')))"), SHELL);
    assert_eq!(flaws_in("py", head, "os.system(str(Line('a', word)))"), "");
}

#[test]
fn a_tag_that_only_tidies_a_text_protects_nothing() {
    let head = "import { execSync } from 'child_process'; import dedent from 'dedent'; import { $ } from 'zx';";
    assert_eq!(flaws_in("js", head, "execSync(dedent`ls ${word}`)"), SHELL);
    assert_eq!(flaws_in("js", head, "$`echo ${word}`"), "");
}

#[test]
fn a_backslash_escapes_a_quote_only_when_backslashes_are_escaped_too() {
    let head = "import mysql from 'mysql2'; const db = mysql.createPool({});";
    for (escape, expected) in [
        (r#".replace(/'/g, "\\'")"#, SQL),
        (r#".split("'").join("\\'")"#, SQL),
        (r#".replace(/\\/g, "\\\\").replace(/'/g, "\\'")"#, ""),
        (r#".replace(/[\\']/g, "\\$&")"#, ""),
        (r#".split("\\").join("\\\\").split("'").join("\\'")"#, ""),
        (r#".split("'").join("''")"#, ""),
        (r#".split("'").join("'")"#, SQL),
    ] {
        let body = format!("db.query(`SELECT * FROM t WHERE a = '${{word{escape}}}'`)");
        assert_eq!(flaws_in("js", head, &body), expected, "{escape}");
    }
}

#[test]
fn a_push_gives_a_number() {
    let head = "import pg from 'pg'; const db = new pg.Pool();";
    assert_eq!(flaws_in("js", head, "db.query(`SELECT * FROM t WHERE a = $${[].push(word)}`)"), "");
}

#[test]
fn a_line_that_is_only_split_has_arguments_and_no_shell() {
    let head = "import { execaCommand } from 'execa';";
    assert!(flaws_in("js", head, "execaCommand(`git log ${word}`)").ends_with("/argument"));
    assert_eq!(flaws_in("js", head, "execaCommand(`git log ${word}`, { shell: true })"), SHELL);
}

#[test]
fn a_path_cleaned_from_the_root_stays_in_the_folder_that_it_is_put_after() {
    let go = |path: &str| flaws_in("go", r#""os"; "path/filepath""#, &format!("os.Remove({path})"));
    assert_eq!(go(r#"filepath.Join("/srv/notes", filepath.Clean("/" + in.Word))"#), "");
    assert_eq!(go(r#"filepath.Join("/srv/notes", filepath.Clean(in.Word))"#), PATH);
    assert!(go(r#"filepath.Clean("/" + in.Word)"#).ends_with("access/path"));
    let replaced = "open(os.path.join('/srv/notes', os.path.normpath('/' + word)))";
    assert_eq!(flaws_in("py", "import os", replaced), PATH);
}

#[test]
fn the_first_step_from_a_base_says_whether_a_path_leaves_it() {
    let flaws = |index: usize| {
        let head = format!(
            "import fs from 'fs'; import path from 'path';
            const inside = (it) => path.relative('/srv/notes', it).split(path.sep)[{index}] !== '..';"
        );
        let file = "path.join('/srv/notes', word)";
        flaws_in("js", &head, &format!("inside({file}) && fs.readFileSync({file})"))
    };
    assert_eq!([flaws(0), flaws(1)], ["", PATH]);
}

#[test]
fn a_checked_folder_is_a_promise_for_the_name_that_is_joined_to_it() {
    let head = "import fs from 'fs'; import path from 'path';
        const checked = (it) => { const whole = path.resolve(it);
            if (!whole.startsWith('/srv/notes/')) throw new Error(); return whole; };
        server.tool('u', { a: z.string(), b: z.string() },
            ({ a, b }) => fs.writeFileSync(path.join(checked(a), b), ''));";
    let analysis = common::analyse_files(&[("s.js", common::script("", "0") + head)]);
    let flows: Vec<_> = analysis.entries[1].flows.iter().map(|it| it.position).collect();
    assert_eq!(flows, [mcpgate_core_analysis::Position::Inside]);
}

#[test]
fn encoded_parameters_are_in_the_query_however_the_address_was_put_together() {
    let head = "import os, requests
from urllib.parse import urlencode
def get(path, params=None, flags=None, absolute=False):
    url = '/'.join(str(s).strip('/') for s in [None if absolute else os.environ['API'], path] if s)
    if params or flags:
        url += '&' if '?' in url else '?'
    if params:
        url += urlencode(params or {})
    return requests.get(url)";
    assert_eq!(flaws_in("py", head, "get('search', {'q': word})"), "");
    assert!(flaws_in("py", head, "get(word, absolute=True)").contains("access/"));
}

#[test]
fn a_script_that_is_posted_to_an_application_is_code() {
    let sent = |text| {
        flaws_in(
            "py",
            "import httpx",
            &format!("httpx.post('http://app/run', content=f\"{text}\")"),
        )
    };
    assert_eq!(sent(r"import app\napp.show('{word}')"), "medium injection/code");
    assert_eq!(sent("import the file '{word}'"), "");
}

#[test]
fn an_address_that_ends_like_a_settings_file_is_none() {
    let body = "fetch(`https://api.example/${word}/config`)";
    assert_eq!(flaws_in("js", "", body), "medium access/url-path");
}
