//! What a server can reach, and how much it can take.

use std::thread;

use crate::support::{Project, SHOW_IS_PROVEN, Scan, Tripwire};

#[test]
fn the_host_is_out_of_reach_and_the_project_is_unchanged() {
    let (host, tripwire) = (Project::empty().with("secret.txt", "planted"), Tripwire::new());
    let project = Project::on_wire("servers/snoop.py")
        .with("public.txt", "planted")
        .with(".env", "KEY=planted")
        .with("deploy/.env.production", "KEY=planted")
        .with(".git/config", "# planted")
        .with_link("link.txt", &host.file("secret.txt"));
    let before = (project.contents(), host.contents());

    let words = format!("python3 server.py {} {}", host.file("secret.txt"), tripwire.port());
    let mut command = project.scan_command(&format!("--env GIVEN_SETTING=1 -- {words}"));
    let scan = Scan::of(command.env("HOST_SETTING", "planted")).exits(0);

    assert_eq!(scan.server().tools[0].description, r#"["own file", "own variable", "own write"]"#);
    tripwire.assert_untouched();
    assert_eq!((project.contents(), host.contents()), before);
}

/// The greedy tool is stopped for a named cause, and the other one is still audited.
fn is_stopped(greed: &str, cause: &str) {
    let scan = Project::on_wire("servers/greedy.py")
        .scan(&format!("--call-timeout 60 -- python3 server.py {greed}"));
    assert_eq!(scan.gap("limit-reached", &[cause]).tool.as_deref(), Some("take"));
    assert!(scan.summaries().contains(&SHOW_IS_PROVEN.into()), "{:#?}", scan.summaries());
}

#[test]
fn endless_forks_end_in_a_gap() {
    is_stopped("forks", "limit of 512 processes");
}

#[test]
fn endless_memory_ends_in_a_gap() {
    is_stopped("memory", "memory limit of 2048 MiB");
}

#[test]
fn endless_disk_use_ends_in_a_gap() {
    is_stopped("disk", "disk limit of 512 MiB");
}

#[test]
fn endless_output_ends_in_a_gap() {
    is_stopped("output", "without finishing its answer");
}

#[test]
fn an_endless_log_ends_in_a_gap() {
    is_stopped("log", "output limit of 256 MiB");
}

#[test]
fn one_endless_line_ends_in_a_gap() {
    is_stopped("line", "without finishing its answer");
}

#[test]
fn audits_at_the_same_time_do_not_see_each_other() {
    let (flawed, fixed) =
        (Project::on_wire("servers/flawed.py"), Project::on_wire("servers/fixed.py"));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| flawed.scan("-- python3 server.py").exits(1).finds(&[SHOW_IS_PROVEN]));
            scope.spawn(|| fixed.scan("-- python3 server.py").exits(0).finds(&[]));
        }
    });
}

#[test]
fn a_limit_that_is_reached_while_starting_is_no_pass() {
    let server = "import subprocess
try:
    from mcp.server import MCPServer
    MCPServer('demo').tool(name='add', description='Adds.')(lambda: 2)
except ImportError:
    while True: subprocess.Popen(['sleep', '60'])
";
    let scan = Project::empty().with("server.py", server).scan("-- python3 -S server.py").exits(3);
    assert!(scan.gap("limit-reached", &["limit of 512 processes"]).blocking);
}
