//! One line of code each, beside its closest safe twin.

#![cfg(test)]

mod common;

use common::flaws_in;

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
