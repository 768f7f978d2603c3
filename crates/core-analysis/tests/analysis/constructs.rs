//! Input that travels by a construct of the language, and not by a plain argument or variable.

use crate::common::{self, flaws_in};

const SHELL: &str = "high injection/shell";
const EXEC: &str = "import { execSync } from 'node:child_process';";

#[test]
fn a_function_reads_its_arguments_as_a_list() {
    let head = format!(
        "{EXEC} function second() {{ return (() => execSync('ls ' + arguments[1]))(); }}
        const logged = (run) => function () {{ return run.apply(this, arguments); }};"
    );
    assert_eq!(flaws_in("js", &head, "second('a', word)"), SHELL);
    assert_eq!(flaws_in("js", &head, "second(word, 'a')"), "");
    assert_eq!(flaws_in("js", &head, "logged(second)('a', word)"), SHELL);
}

#[test]
fn a_compiled_async_function_gets_its_arguments() {
    for helper in ["__awaiter(this, arguments, void 0,", "__async(this, arguments,"] {
        let head = format!(
            "{EXEC} function list(_a) {{
                return {helper} function* ({{ folder }}) {{ execSync('ls ' + folder); }}); }}"
        );
        assert_eq!(flaws_in("js", &head, "list({ folder: word })"), SHELL);
        assert_eq!(flaws_in("js", &head, "list({ folder: '.', label: word })"), "");
    }
}

#[test]
fn a_setter_runs_when_its_member_is_assigned() {
    let script = |kept: &str| {
        let head = format!(
            "{EXEC} class Job {{ set dir(it) {{ this.kept = {kept}; }} }}
            const run = (it) => {{ const job = new Job(); job.dir = it; execSync('ls ' + job.kept); }};"
        );
        flaws_in("js", &head, "run(word)")
    };
    assert_eq!([script("it"), script("Number(it)")], [SHELL, ""]);
    let python = |kept: &str| {
        let head = format!(
            "import os, shlex
class Job:
    @property
    def dir(self): return self.kept
    @dir.setter
    def dir(self, it): self.kept = {kept}
def run(it):
    job = Job()
    job.dir = it
    os.system('ls ' + job.dir)"
        );
        flaws_in("py", &head, "run(word)")
    };
    assert_eq!([python("it"), python("shlex.quote(it)")], [SHELL, ""]);
}

#[test]
fn an_object_makes_its_methods_on_demand() {
    let head = "import os
class Cli:
    def __getattr__(self, verb): return lambda it: os.system(f'tool {verb} {it}')
    def version(self, it): return os.system('tool version')";
    assert_eq!(flaws_in("py", head, "Cli().status(word)"), SHELL);
    assert_eq!(flaws_in("py", head, "Cli().version(word)"), "");
}

#[test]
fn a_decorator_may_hand_its_function_to_a_library() {
    let source = format!(
        "import os, acme\n{}def checked(run): return acme.validate(strict=True)(run)
@mcp.tool()
@checked
def t(word: str):
    return {{'code': os.system('ls ' + word)}}",
        common::PYTHON
    );
    let analysis = common::analyse_files(&[("server.py", source)]);
    assert_eq!((analysis.entries[0].flows.len(), analysis.entries[0].unread.len()), (1, 0));
}

#[test]
fn the_last_piece_of_a_split_text_lacks_the_separator() {
    let head = "import fs from 'fs'; const read = (it) => fs.readFileSync(`/srv/notes/${it}`);";
    let flaws =
        |index| flaws_in("js", head, &format!("((it) => read(it[{index}]))(word.split('/'))"));
    assert_eq!([flaws("it.length - 1"), flaws("Date.now()")], ["", "high access/path"]);
    let go = r#"it := strings.Split(in.Word, "/"); os.ReadFile("/srv/notes/" + it[len(it)-1])"#;
    assert_eq!(flaws_in("go", "\"os\"\n\"strings\"", go), "");
}

#[test]
fn only_a_resource_with_variables_in_its_address_is_given_any() {
    let flows = |address: &str| {
        let tool =
            format!("server.resource('r', {address}, (uri, it) => execSync('ls ' + it.name));");
        let analysis = common::analyse_files(&[("s.js", common::script(EXEC, "0") + &tool)]);
        analysis.entries.iter().map(|entry| entry.flows.len()).sum::<usize>()
    };
    assert_eq!([flows("new ResourceTemplate('notes://{name}')"), flows("'notes://all'")], [1, 0]);
}

#[test]
fn a_proxy_keeps_its_own_credential() {
    let flaws = |options| {
        flaws_in("js", "import axios from 'axios';", &format!("axios.get(word, {options})"))
    };
    assert_eq!(flaws("{ auth: { password: process.env.KEY } }"), "high access/ssrf");
    assert_eq!(
        flaws("{ proxy: { host: 'p', auth: { password: process.env.KEY } } }"),
        "medium access/ssrf"
    );
}

#[test]
fn a_credential_goes_only_with_the_request_or_client_that_was_given_it() {
    let head = "import os, httpx, requests
API, KEY = 'https://api.example.com', {'Authorization': os.environ['KEY']}
def get(url, headers): return httpx.get(url, headers=headers)
def connect(headers): return httpx.Client(headers=headers)
plain, signed, updated, assigned = connect({}), connect(KEY), requests.Session(), requests.Session()
updated.headers.update(KEY)
assigned.headers['Authorization'] = os.environ['KEY']
get(API, KEY)
plain.get(API, headers=KEY)";
    for (body, severity) in [
        ("get(word, KEY)", "high"),
        ("get(word, {})", "medium"),
        ("get(API, KEY), get(word, {})", "medium"),
        ("get(word, {}), get(word, KEY)", "high"),
        ("plain.get(word)", "medium"),
        ("plain.get(word, headers=KEY)", "high"),
        ("signed.get(word)", "high"),
        ("updated.get(word)", "high"),
        ("assigned.get(word)", "high"),
    ] {
        assert_eq!(flaws_in("py", head, body), format!("{severity} access/ssrf"), "{body}");
    }
}
