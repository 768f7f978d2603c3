//! Checks and escapes that look sound, and that a flag, a decoder or a second language undoes.

use crate::common::{analyse_files, flaws_in};

const SHELL: &str = "high injection/shell";
const PATH: &str = "high access/path";
const NODE: &str = "import { execSync } from 'node:child_process'; import fs from 'fs';
    import path from 'path'; import assert from 'node:assert';
    const read = (it) => fs.readFileSync(path.join('/srv/notes', it));";

fn script(body: &str) -> String {
    flaws_in("js", NODE, body)
}

#[test]
fn a_pattern_for_lines_lets_further_lines_through() {
    let python =
        |test| flaws_in("py", "import os, re", &format!("{test} and os.system('ls ' + word)"));
    assert_eq!(python("re.match('^[a-z]+$', word, re.I)"), "");
    assert_eq!(python("re.match('^[a-z]+$', word, re.MULTILINE)"), SHELL);
    assert_eq!(python("re.compile('^[a-z]+$', flags=re.I | re.M).match(word)"), SHELL);
    let built = |flags| {
        script(&format!("new RegExp('^[a-z]+$', '{flags}').test(word) && execSync('ls ' + word)"))
    };
    assert_eq!([built("i"), built("im")], ["", SHELL]);
}

#[test]
fn dots_that_are_refused_at_the_start_can_come_later() {
    assert_eq!(script(r"/^\.\./.test(word) || read(word)"), PATH);
    assert_eq!(script(r"/^\.\./.test(path.normalize(word)) || read(word)"), "");
    assert_eq!(script(r"/^(?!\.\.)[\w./]+$/.test(word) && read(word)"), PATH);
    assert_eq!(script(r"/^(?!.*\.\.)[\w./]+$/.test(word) && read(word)"), "");
    assert_eq!(script(r"read(word.replace(/^(\.\.\/)+/, ''))"), PATH);
    assert_eq!(script(r"read(path.normalize(word).replace(/^(\.\.\/)+/, ''))"), "");
}

#[test]
fn a_check_of_encoded_text_says_nothing_of_what_it_stands_for() {
    let checked =
        |used| script(&format!("/^[a-zA-Z0-9]+$/.test(word) && execSync('ls ' + {used})"));
    assert_eq!(checked("Buffer.from(word).toString()"), "");
    assert_eq!(
        [checked("Buffer.from(word, 'base64').toString()"), checked("atob(word)")],
        [SHELL; 2]
    );
    assert_eq!(script("((it) => /^[a-z]+$/.test(it) && execSync('ls ' + it))(atob(word))"), "");
    let python = "word.isalnum() and os.system('ls ' + bytes.fromhex(word).decode())";
    assert_eq!(flaws_in("py", "import os", python), SHELL);
    let go = |used| {
        let body = format!(
            r#"if regexp.MustCompile("^[a-zA-Z0-9]+$").MatchString(in.Word) {{
                it, _ := {used}; exec.Command("sh", "-c", "ls "+string(it)).Run() }}"#
        );
        flaws_in("go", "\"encoding/base64\"\n\"os/exec\"\n\"regexp\"", &body)
    };
    assert_eq!([go("in.Word, 0"), go("base64.StdEncoding.DecodeString(in.Word)")], ["", SHELL]);
}

#[test]
fn the_same_holds_for_the_decoders_of_java_and_dotnet() {
    let flows = |path, source: String| analyse_files(&[(path, source)]).entries[0].flows.len();
    let java = |used| {
        let source = format!(
            r#"import java.util.Base64; import org.springframework.ai.tool.annotation.Tool;
            class Tools {{ @Tool void t(String word) {{ if (word.matches("[a-zA-Z0-9]+"))
                new ProcessBuilder("sh", "-c", "ls " + {used}).start(); }} }}"#
        );
        flows("Tools.java", source)
    };
    assert_eq!([java("word"), java("new String(Base64.getDecoder().decode(word))")], [0, 1]);
    let sharp = |used| {
        let source = format!(
            r#"using ModelContextProtocol.Server;
            [McpServerToolType] class Tools {{ [McpServerTool] void T(string word) {{
                if (Regex.IsMatch(word, @"\A[a-zA-Z0-9]+\z"))
                    Process.Start("sh", ["-c", "ls " + {used}]); }} }}"#
        );
        flows("Tools.cs", source)
    };
    let decoded = "Encoding.UTF8.GetString(Convert.FromBase64String(word))";
    assert_eq!([sharp("word"), sharp(decoded)], [0, 1]);
}

#[test]
fn a_copy_made_through_json_is_not_escaped() {
    assert_eq!(script("eval(`find(${JSON.stringify(word)})`)"), "");
    let copied = r#"eval(`find("${JSON.parse(JSON.stringify({ word })).word}")`)"#;
    assert_eq!(script(copied), "high injection/code");
}

#[test]
fn only_a_path_has_a_base_name() {
    assert_eq!(
        [script("read(path.parse(word).base)"), script("read(JSON.parse(word).base)")],
        ["", PATH]
    );
    let python =
        |name| flaws_in("py", "import pathlib, yaml", &format!("open('/srv/notes/' + {name})"));
    assert_eq!(
        [python("pathlib.Path(word).name"), python("yaml.safe_load(word).name")],
        ["", PATH]
    );
}

#[test]
fn a_backslash_does_not_keep_a_single_quote_from_the_shell() {
    let escaped = |quote| {
        script(&format!(
            r#"execSync(`echo '${{word.replace(/\\/g, '\\\\').replace(/'/g, "{quote}")}}'`)"#
        ))
    };
    assert_eq!([escaped(r"\\'"), escaped(r"'\\''")], [SHELL, ""]);
}

#[test]
fn input_that_stays_in_its_shell_word_can_still_leave_a_string_of_the_script_there() {
    let line = |start, removed| {
        script(&format!(r#"execSync(`{start} 'say "${{word.replace(/[{removed}]/g, '')}}"'`)"#))
    };
    assert_eq!(line("osascript -e", "'"), "high injection/code");
    assert_eq!([line("osascript -e", r#"'"\\"#), line("echo", "'")], ["", ""]);
}

#[test]
fn an_assertion_is_a_check() {
    let asserted = |check| script(&format!("({check}, execSync('ls ' + word))"));
    assert_eq!(
        [asserted("assert.match(word, /^[a-z]+$/)"), asserted("assert(/^[a-z]+$/.test(word))")],
        ["", ""]
    );
    assert_eq!([asserted("assert.match(word, /[a-z]/)"), asserted("assert.ok(word)")], [SHELL; 2]);
}
