//! One line of code each, beside its closest safe twin.

use crate::common::{self, flaws_in};

const SHELL: &str = "high injection/shell";

#[test]
fn python() {
    assert_eq!(flaws_in("py", "import os", "os.system('ls ' + word)"), SHELL);
    assert_eq!(flaws_in("py", "import os, shlex", "os.system('echo ' + shlex.quote(word))"), "");
    assert_eq!(flaws_in("py", "import os", "os.system(f'echo {bool(word)}')"), "");
    assert_eq!(flaws_in("py", "", "open('/srv/notes/' + word)"), "high access/path");
    assert_eq!(flaws_in("py", "import os", "open('/srv/notes/' + os.path.basename(word))"), "");
}

#[test]
fn javascript() {
    let head = "import { execSync } from 'node:child_process';";
    assert_eq!(flaws_in("js", head, "execSync(`ls ${word}`)"), SHELL);
    assert_eq!(flaws_in("js", head, "execSync(`ls ${Boolean(word)}`)"), "");
    assert_eq!(flaws_in("js", head, "Boolean(/^\\d+$/.test(word)) && execSync(`ls ${word}`)"), "");
}

#[test]
fn go() {
    let head = "\"os/exec\"";
    assert_eq!(flaws_in("go", head, r#"exec.Command("sh", "-c", "ls " + in.Word).Run()"#), SHELL);
    assert_eq!(flaws_in("go", head, r#"exec.Command("ls", "--", in.Word).Run()"#), "");
}

#[test]
fn any_item_of_a_loop_may_be_the_last() {
    let head = "import os, acme
def last(word):
    for item in [word] + acme.more():
        kept = item
    return kept";
    assert_eq!(flaws_in("py", head, "os.system('ls ' + last(word))"), SHELL);
}

#[test]
fn a_folder_from_the_settings_is_a_promise_unless_the_caller_may_go_without_it() {
    let head = "import os\nBASE = os.environ['NOTES']";
    assert_eq!(flaws_in("py", head, "open(os.path.join(BASE, word))"), "high access/path");
    assert_eq!(flaws_in("py", head, "open(os.path.join(os.getcwd(), word))"), "medium access/path");
    let both = "open(word if os.path.isabs(word) else f'{BASE}/{word}')";
    assert_eq!(flaws_in("py", head, both), "medium access/path");
    let apart = "(os.makedirs(word), open(f'{BASE}/{word}'))";
    assert!(!flaws_in("py", head, apart).contains("high"));

    let head = "import fs from 'fs'; import path from 'path'; const base = process.env.NOTES;";
    assert_eq!(flaws_in("js", head, "fs.readFileSync(path.join(base, word))"), "high access/path");
    let resolved = "fs.readFileSync(path.resolve(base, word))";
    assert_eq!(flaws_in("js", head, resolved), "medium access/path");
    let here = "dir, _ := os.Getwd(); os.ReadFile(dir + \"/\" + in.Word)";
    assert_eq!(flaws_in("go", "\"os\"", here), "medium access/path");
}

#[test]
fn a_word_is_inserted_where_its_index_says() {
    let run = |at: &str| {
        let head = format!(
            "import subprocess\ndef run(word):\n    line = ['git', 'grep', '--']\n    line.insert({at}, word)\n    subprocess.run(line)"
        );
        flaws_in("py", &head, "run(word)")
    };
    assert_eq!([run("0"), run("-1"), run("3")], [SHELL, "medium injection/argument", ""]);
}

#[test]
fn a_list_of_problems_counts_when_it_is_copied_joined_or_built_from_matches() {
    let check = "import os, re
def problems(word):
    return [it for it in [word] if not re.fullmatch('[a-z]+', it)]
def matches(word):
    return list({it.lower() for it in re.findall('[^a-z]', word)})
def extended(word):
    found = []
    found.extend(problems(word))
    return found";
    for list in ["problems(word) + []", "matches(word)", "extended(word)"] {
        assert_eq!(flaws_in("py", check, &format!("{list} or os.system('echo ' + word)")), "");
        assert_eq!(flaws_in("py", check, &format!("{list} and os.system('echo ' + word)")), SHELL);
    }
}

#[test]
fn a_check_holds_for_a_member_of_arguments_that_may_be_missing() {
    let head = "import { execSync } from 'node:child_process';
        const run = (all = {}, test) => { const { word } = all || {};
            if (word && !test.test(word)) throw new Error(); execSync(`ls ${word}`); };";
    let flaws = |test: &str| {
        let tool =
            format!("server.tool('u', {{ word: z.string() }}, (all) => run(all || {{}}, {test}));");
        let analysis = common::analyse_files(&[("s.js", common::script(head, "0") + &tool)]);
        analysis.entries[1].flows.len()
    };
    assert_eq!([flaws("/^[a-z]+$/"), flaws("/[a-z]/")], [0, 1]);
}

#[test]
fn a_string_takes_no_branch_that_is_meant_for_options() {
    let head = "import { execSync } from 'node:child_process';
        const show = (it) => typeof it === 'string' ? it : execSync(`ls ${it.folder}`);";
    assert_eq!(flaws_in("js", head, "show(word)"), "");
    assert_eq!(flaws_in("js", head, "show({ folder: word })"), SHELL);
}

#[test]
fn a_shell_line_in_a_list_is_seen_whatever_the_method_is_called() {
    let head = "import { Pods } from 'acme';";
    let call = "new Pods().exec('box', ['sh', '-c', `ls ${word}`])";
    assert_eq!(flaws_in("js", head, call), "medium injection/shell");
}

#[test]
fn a_text_that_starts_with_a_slash_cannot_lengthen_the_host_before_it() {
    let head = "const rooted = (path) => path.startsWith('/') ? path : `/${path}`;";
    let flaws = |url: &str| flaws_in("js", head, &format!("fetch({url})"));
    assert_eq!(flaws("'https://api.example' + rooted(word)"), "medium access/url-path");
    assert_eq!(flaws("'https://api.example' + word"), "medium access/ssrf");
    assert!(flaws("new URL(rooted(word), 'https://api.example')").contains("access/ssrf"));
}

#[test]
fn a_check_that_is_not_awaited_lets_everything_through() {
    let head =
        "import { exec } from 'child_process'; async function ok(it) { return /^\\w+$/.test(it); }";
    let run = |test: &str| {
        flaws_in("js", head, &format!("{{ if (!{test}) throw new Error(); exec('ls ' + word); }}"))
    };
    assert_eq!((run("ok(word)"), run("(await ok(word))")), (SHELL.into(), "".into()));

    let head = "import anyio, os\nasync def ok(it):\n    return it.isalnum()";
    assert_eq!(flaws_in("py", head, "os.system('ls ' + word) if anyio.run(ok, word) else 0"), "");
    assert_eq!(flaws_in("py", head, "os.system('ls ' + word) if ok(word) else 0"), SHELL);
}

#[test]
fn a_table_that_was_looked_up_is_checked_only_if_the_answer_is_tested() {
    let run = |test: &str| {
        let head = format!(
            "import sqlite3
def run(word):
    cursor = sqlite3.connect('a.db').cursor()
    cursor.execute('SELECT 1 FROM sqlite_master WHERE name = ?', (word,))
    found = cursor.fetchone()
    {test}
    cursor.execute(f'SELECT * FROM {{word}}')"
        );
        flaws_in("py", &head, "run(word)")
    };
    assert_eq!(run("if not found: return"), "medium injection/sql");
    assert_eq!(run("print(found)"), "high injection/sql");
}

#[test]
fn a_refusal_of_one_item_is_not_held_against_the_next() {
    let head = "import fs from 'fs'; import vet from 'vet';
function check(url) { if (new URL(url).hostname !== 'a.example' && !vet(url)) throw new Error(); }";
    let body =
        "{ for (const url of word.split(',')) try { check(url); fs.readFileSync(url); } catch {} }";
    assert!(!flaws_in("js", head, body).contains("high"));
}

#[test]
fn a_limit_that_cannot_be_judged_is_no_stated_power() {
    let head = "import acme, re, sqlite3\nBANNED = re.compile(acme.words())";
    let run = "sqlite3.connect('a.db').execute(word)";
    assert_eq!(flaws_in("py", head, run), "medium privilege/runs-queries");
    assert_eq!(
        flaws_in("py", head, &format!("BANNED.search(word) or {run}")),
        "medium injection/sql"
    );
}

#[test]
fn the_words_after_a_shells_line_are_no_options() {
    let line = "subprocess.run(['sh', '-c', 'ls -- \"$1\"', 'sh', word])";
    assert_eq!(flaws_in("py", "import subprocess", line), "");
}

#[test]
fn that_an_unknown_key_is_a_certain_one_is_a_guess() {
    let head = "import acme, os\ndef run(key, word):\n    options = {}\n    options[key] = word\n    os.system('ls ' + options['folder'])";
    assert_eq!(flaws_in("py", head, "run(acme.key(), word)"), "medium injection/shell");
    assert_eq!(flaws_in("py", head, "run(word, word)"), SHELL);
}
