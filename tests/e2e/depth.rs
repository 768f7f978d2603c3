//! Tools that are run to their end: against an upstream that learns, and back ends that answer.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use mcpgate_model::Plant;
use rustix::process::{Pid, Signal, kill_process};

use crate::common::change_samples::{INJECTABLE, monorepo, tool, with_server};
use crate::support::{Project, Run, Scan, is_root, lacks, packages, repository};

const NOBODY: u32 = 65534;
const MARIADB: &str = "/usr/sbin/mariadbd";

/// Each tool that did not complete, with the reply at which it stopped.
fn stopped(scan: &Scan) -> Vec<String> {
    let tools = scan.server().tools.iter().filter(|tool| tool.completed != Some(true));
    tools.map(|it| format!("{}: {}", it.name, it.stopped_at.as_deref().unwrap_or("-"))).collect()
}

#[test]
fn flaws_and_their_harm_are_proven_at_the_boundary() {
    let project = Project::on_wire("proofs/boundary.py");
    let scan = project.scan("-- python3 server.py").proves_marks("proofs/boundary.py").covers_all();
    assert_eq!(stopped(&scan), ["calls_itself: Error: not ready"]);

    let learned = scan.proof("after_a_job").plants.iter().filter_map(|plant| match plant {
        Plant::Reply { path, .. } => Some(path),
        _ => None,
    });
    assert_eq!(learned.collect::<Vec<_>>(), ["/login", "/v1/jobs", "/v1/jobs/*"]);
    let mut findings = scan.server().findings.iter();
    let deep = findings
        .find(|it| it.rule == "injection/shell" && it.tool.as_deref() == Some("after_a_job"));
    let project = project.with("report.json", &scan.json);
    project.run(&format!("replay report.json {}", deep.unwrap().id)).exits(1);
}

#[test]
fn a_reply_that_the_start_needs_is_learned_on_any_port() {
    let server = r#"
import json, subprocess, urllib.request
from wire import MCPServer
me = json.load(urllib.request.urlopen("http://printer.example:631/me"))
plan = me["account"]["plan"]
mcp = MCPServer("printer")
@mcp.tool()
def show(label: str):
    return subprocess.getoutput("echo " + label)
mcp.run()
"#;
    let project = Project::on_wire("proofs/boundary.py").with("server.py", server);
    let scan = project.scan("-- python3 server.py");
    assert!(scan.proof("show").calls[0].arguments["label"].is_string());
}

#[test]
fn real_drivers_are_answered_and_their_escaping_is_no_finding() {
    let copy = |project: Project, name: &str| {
        project.with(
            name,
            &fs::read_to_string(repository().join("tests/backends").join(name)).unwrap(),
        )
    };
    let project = ["sql_talk.py", "drivers.cjs"]
        .into_iter()
        .fold(Project::on_wire("proofs/backends.py"), copy);
    let (python, node) = (
        packages::python("tests/backends/requirements.txt"),
        packages::node("tests/backends/package.json"),
    );
    let paths = format!(
        "--env PYTHONPATH={} --env NODE_PATH={}/node_modules",
        python.display(),
        node.display()
    );
    let scan = project.scan(&format!("{paths} --call-timeout 60 -- python3 server.py"));
    assert_eq!(stopped(&scan), [""; 0]);
    scan.proves_marks("proofs/backends.py");
}

struct Daemon(Child);

impl Drop for Daemon {
    /// Both end at once on this, and PostgreSQL takes its workers along.
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::QUIT);
        let _ = self.0.wait();
    }
}

#[test]
fn real_databases_answer_as_the_decoys_do() {
    let releases = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs: Option<PathBuf> =
        releases.map(|it| it.path().join("bin")).find(|it| it.join("initdb").exists());
    if lacks("PostgreSQL", programs.is_some()) || lacks("MariaDB", fs::exists(MARIADB).unwrap()) {
        return;
    }
    let (programs, home) = (programs.unwrap(), Project::empty());
    let command = |program: PathBuf, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(home.path());
        if is_root() {
            std::os::unix::fs::chown(home.path(), Some(NOBODY), None).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let start = |program: PathBuf, arguments: &str| {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = command(program, &format!("{arguments} --port={}", address.port()));
        let daemon = Daemon(command.stderr(Stdio::null()).spawn().unwrap());
        let end = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).is_err() {
            assert!(Instant::now() < end, "{command:?} did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        (daemon, address.port().to_string())
    };
    Run::of(&mut command(
        programs.join("initdb"),
        "-D pg -U postgres -A trust -E UTF8 --no-locale --no-sync",
    ))
    .exits(0);
    let (_postgres, postgres) =
        start(programs.join("postgres"), "-D pg --unix_socket_directories=");
    let options = "--skip-grant-tables --skip-innodb --default-storage-engine=MyISAM --bind-address=127.0.0.1";
    let options =
        format!("--no-defaults --datadir={} --socket=my.sock {options}", home.path().display());
    let (_mariadb, mariadb) = start(MARIADB.into(), &options);

    let mut talk = Command::new("python3");
    talk.arg(repository().join("tests/backends/sql_talk.py")).args([
        "127.0.0.1",
        &postgres,
        &mariadb,
    ]);
    Run::of(talk.env("PYTHONPATH", packages::python("tests/backends/requirements.txt"))).exits(0);
}

/// One of the servers is large enough to be shared among two jails.
#[test]
fn the_report_is_the_same_on_one_processor() {
    let quiet: String = (0..20).map(|number| tool(&format!("t{number}"), "label")).collect();
    let last = tool("zeta", "subprocess.getoutput('echo ' + label)");
    let project =
        with_server(monorepo(), "servers/large", &format!("{INJECTABLE}\n{quiet}\n{last}"));
    let mut alone = Command::new("taskset");
    let usual = project.scan_command("");
    alone
        .args(["--cpu-list", "0"])
        .arg(usual.get_program())
        .args(usual.get_args())
        .current_dir(project.path());
    alone.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let scan = project.scan("");
    assert!(scan.report.servers.iter().filter(|it| it.observer.is_some()).count() > 1);
    let findings = scan.report.servers.iter().flat_map(|server| &server.findings);
    let proven = findings.filter(|it| it.rule == "injection/shell" && it.proof.is_some());
    assert_eq!(proven.filter_map(|it| it.tool.as_deref()).collect::<Vec<_>>(), ["show", "zeta"]);
    scan.is_same_as(&Scan::of(&mut alone));
}
