//! Input that goes through lists, tables and templates.

use crate::common::{PYTHON, RULES, analyse_files, findings, flaws_in};

const SHELL: &str = "high injection/shell";

fn script(line: &str) -> String {
    flaws_in("js", "import { execSync } from 'child_process';", &format!("execSync({line})"))
}

#[test]
fn a_list_keeps_its_input_through_its_methods() {
    for list in [
        "['ls', word].slice()",
        "[].slice.call(['ls', word], 0)",
        "Array.prototype.concat.call(['ls'], [word])",
        "Array.from(['ls', 'x'], (it) => it + word)",
    ] {
        assert_eq!(script(&format!("'ls ' + {list}.join(' ')")), SHELL, "{list}");
    }
    let python = "os.system(' '.join(filter(None, ['ls', word])))";
    assert_eq!(flaws_in("py", "import os", python), SHELL);
}

#[test]
fn a_method_with_no_model_may_give_back_what_the_list_holds() {
    assert_eq!(script("'ls ' + [word].unheardOf().join(' ')"), "medium injection/shell");
    assert_eq!(script("'ls ' + ['a'].unheardOf().join(' ')"), "");
}

#[test]
fn go_hands_input_on_in_later_results_and_in_copies() {
    let go = |lines| {
        let body = format!(r#"{lines}; exec.Command("sh", "-c", "ls "+it).Run()"#);
        flaws_in("go", "\"os/exec\"\n\"strings\"", &body)
    };
    assert_eq!(go(r#"_, it, _ := strings.Cut(in.Word, "=")"#), SHELL);
    let copied =
        r#"all := make([]string, 1); copy(all, []string{in.Word}); it := strings.Join(all, " ")"#;
    assert_eq!(go(copied), SHELL);
}

#[test]
fn a_function_fills_each_placeholder_with_what_it_gives_for_that_one() {
    let filled = |template| {
        let values = "{ own: '.', given: word }";
        script(&format!("'{template}'.replace(/{{(\\w+)}}/g, (_, key) => ({values})[key])"))
    };
    assert_eq!([filled("ls {own} {given}"), filled("ls {own}")], [SHELL, ""]);
    let python = r"os.system(re.sub(r'<\w+>', lambda found: word, 'ls <name>'))";
    assert_eq!(flaws_in("py", "import os, re", python), SHELL);
}

#[test]
fn locals_holds_the_parameters() {
    assert_eq!(flaws_in("py", "import os", "os.system('ls {word}'.format(**locals()))"), SHELL);
    assert_eq!(
        flaws_in("py", "import os", "os.system('ls {own}'.format(own='.', **locals()))"),
        ""
    );
}

#[test]
fn the_keys_and_the_values_of_a_table_are_checked_apart() {
    let flaws = |kind, each, refused, used| {
        let source = format!(
            "import os\n{PYTHON}@mcp.tool()\ndef t(given: {kind}):
    for {each}:
        if {refused}: raise ValueError()
        os.system(f'ls {used}')"
        );
        let all = findings(&analyse_files(&[("server.py", source)]), None, &RULES);
        all.iter().filter(|it| it.rule == "injection/shell").count()
    };
    let (pairs, unlisted) = ("key, value in given.items()", "key not in ('a', 'b')");
    assert_eq!(flaws("dict", pairs, unlisted, "{key}"), 0);
    assert_eq!(flaws("dict", pairs, unlisted, "{value}"), 1);
    assert_eq!(flaws("dict", "key in given", unlisted, "{given[key]}"), 1);
    assert_eq!(flaws("dict", pairs, "not value.isalnum()", "{given[key]}"), 0);
    assert_eq!(flaws("dict", pairs, "not value.isalnum()", "{key}"), 1);
    assert_eq!(flaws("dict[str, int]", pairs, "False", "{value}"), 0);
    assert_eq!(flaws("dict[str, int]", pairs, "False", "{key}"), 1);
}
