//! Input that reaches its sink by way of a queue, an event, a thread, a variable or a file.

use crate::common::{self, flaws_in};

const SHELL: &str = "high injection/shell";
const CODE: &str = "high injection/code";

#[test]
fn a_worker_takes_what_a_tool_has_queued() {
    let head = "import os, queue, threading
jobs, notes = queue.Queue(), queue.Queue()
def work(source):
    while True:
        os.system('convert ' + source.get())
threading.Thread(target=work, args=(jobs,)).start()";
    assert_eq!(flaws_in("py", head, "jobs.put(word)"), SHELL);
    assert_eq!(flaws_in("py", head, "notes.put(word)"), "");

    let head = "import { exec } from 'child_process'; const jobs = [], notes = [];
setInterval(() => { const job = jobs.shift(); if (job) exec('convert ' + job); }, 100);";
    assert_eq!(flaws_in("js", head, "jobs.push(word)"), SHELL);
    assert_eq!(flaws_in("js", head, "notes.push(word)"), "");
}

#[test]
fn a_channel_gives_what_was_sent_to_it() {
    let run = |receive: &str, sent: &str| {
        let body = format!(
            r#"c := make(chan string, 1); c <- {sent}; {receive} {{ exec.Command("sh", "-c", "ls " + job).Run() }}"#
        );
        flaws_in("go", "\"os/exec\"", &body)
    };
    assert_eq!(run("for job := range c", "in.Word"), SHELL);
    assert_eq!(run("job := <-c;", "in.Word"), SHELL);
    assert_eq!(run("job := <-c;", "\"a\""), "");
}

#[test]
fn only_the_listeners_of_its_event_get_the_input() {
    let head = "import { exec } from 'child_process'; import { EventEmitter } from 'node:events';
class Jobs extends EventEmitter {}
const plain = new EventEmitter(), own = new Jobs();
for (const bus of [plain, own]) { bus.on('job', (job) => exec('ls ' + job.file)); bus.on('log', console.error); }";
    for bus in ["plain", "own"] {
        assert_eq!(flaws_in("js", head, &format!("{bus}.emit('job', {{ file: word }})")), SHELL);
        assert_eq!(flaws_in("js", head, &format!("{bus}.emit('log', {{ file: word }})")), "");
    }
}

#[test]
fn a_thread_gets_each_argument_in_its_place() {
    let head = "import os, threading\ndef work(name, label):\n    os.system('ls ' + name)";
    let start =
        |given: &str| flaws_in("py", head, &format!("threading.Thread(target=work, {given})"));
    assert_eq!(start("args=(word, 'a')"), SHELL);
    assert_eq!(start("kwargs={'name': word, 'label': 'a'}"), SHELL);
    assert_eq!(start("args=('a', word)"), "");
}

#[test]
fn the_standard_containers_keep_their_input() {
    let head = "import collections, io, itertools, os
groups, line = collections.defaultdict(list), collections.deque()
text = io.StringIO()";
    for (put, take) in [
        ("groups['a'].append(word)", "groups['a'][0]"),
        ("line.appendleft(word)", "line.popleft()"),
        ("text.write(word)", "text.getvalue()"),
        ("0", "next(zip([word], [1]))[0]"),
        ("0", "' '.join(itertools.chain(['-l'], [word]))"),
    ] {
        assert_eq!(
            flaws_in("py", head, &format!("({put}, os.system('ls ' + {take}))")),
            SHELL,
            "{take}"
        );
    }
    assert_eq!(flaws_in("py", head, "os.system('ls ' + next(zip([word], ['a']))[1])"), "");
}

#[test]
fn a_variable_of_the_environment_keeps_its_input() {
    let head = "import { exec } from 'child_process';";
    let run = |name: &str| {
        flaws_in(
            "js",
            head,
            &format!("{{ process.env.HOST = word; exec('ping ' + process.env.{name}); }}"),
        )
    };
    assert_eq!((run("HOST"), run("OTHER")), (SHELL.into(), "".into()));
}

#[test]
fn a_file_is_code_only_if_it_is_run() {
    let head = "import fs from 'fs'; import { execSync } from 'child_process';";
    let then = |file: &str, command: &str| {
        let body = format!(
            "{{ fs.writeFileSync('/tmp/{file}', `print('${{word}}')`); execSync('{command}'); }}"
        );
        flaws_in("js", head, &body)
    };
    assert_eq!(then("job.py", "cd /tmp && python3 -u /tmp/job.py"), CODE);
    assert_eq!(then("job.sh", "/tmp/job.sh"), SHELL);
    assert_eq!(then("job.py", "git add /tmp/job.py"), "");
    assert_eq!(then("job.py", "python3 other.py"), "");
    assert_eq!(then("job.txt", "python3 count.py /tmp/job.txt"), "");

    let head = "import subprocess, sys, tempfile
def run(word, ending, *before):
    with tempfile.NamedTemporaryFile('w', suffix=ending) as file:
        file.write(f'print(\"{word}\")')
        subprocess.run([sys.executable, *before, file.name])";
    assert!(flaws_in("py", head, "run(word, '.py')").contains(CODE));
    assert!(!flaws_in("py", head, "run(word, '.py', '-m', 'black')").contains(CODE));
}

#[test]
fn a_field_of_a_url_or_a_command_takes_input() {
    let with = |change: &str| {
        flaws_in(
            "js",
            "",
            &format!("{{ const url = new URL('https://api.example'); {change}; fetch(url); }}"),
        )
    };
    assert_eq!(with("url.pathname = `/items/${word}`"), "medium access/url-path");
    assert_eq!(with("url.hostname = word"), "medium access/ssrf");
    assert_eq!(with("url.hash = word"), "");

    let feed = |program: &str| {
        let body = format!(
            r#"c := exec.Command("{program}"); c.Stdin = strings.NewReader("ls " + in.Word)"#
        );
        flaws_in("go", "\"os/exec\"\n\"strings\"", &body)
    };
    assert_eq!((feed("sh"), feed("wc")), (SHELL.into(), "".into()));
}

#[test]
fn both_ends_of_a_channel_are_one_queue() {
    let source = |sent: &str| {
        format!(
            r#"use rmcp::{{tool, handler::server::wrapper::Parameters}};
struct In {{ word: String }}
struct Server;
impl Server {{
    #[tool(description = "Lists")]
    fn t(&self, Parameters(input): Parameters<In>) {{
        let (sender, receiver) = std::sync::mpsc::channel();
        sender.send({sent});
        let line = format!("ls {{}}", receiver.recv().unwrap());
        std::process::Command::new("sh").arg("-c").arg(line).output();
    }}
}}
fn main() {{}}"#
        )
    };
    let flows = |sent| common::analyse_files(&[("main.rs", source(sent))]).entries[0].flows.len();
    assert_eq!((flows("input.word"), flows("\"a\"")), (1, 0));
}
