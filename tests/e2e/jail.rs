//! What a server can reach, and how much it can take.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, thread};

use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, Tripwire, assert_holds, is_root, lacks};

const ROOT: u32 = 0;
const USER: u32 = 65534;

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

/// A user's own copy of the binary, and their folder for temporary files.
struct Account {
    id: u32,
    home: Project,
    temporary: Project,
}

impl Account {
    /// `None` when the test has to be skipped.
    fn new(id: u32) -> Option<Self> {
        if lacks("root", is_root()) {
            return None;
        }
        let (home, temporary) = (Project::empty(), owned_by(id, Project::empty()));
        // A file that this process wrote could still be open in another test's child, and so not run.
        Run::of(Command::new("install").arg(env!("CARGO_BIN_EXE_mcpgate")).arg(home.path()))
            .exits(0);
        Some(Self { id, home, temporary })
    }

    fn command(&self, project: &Project, arguments: &str) -> Command {
        let mut command = Command::new(self.home.file("mcpgate"));
        command.args(arguments.split(' ')).current_dir(project.path()).uid(self.id).gid(self.id);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("TMPDIR", self.temporary.path());
        command.env("DOCKER_HOST", "unix:///nonexistent/docker.sock");
        command
    }

    fn scan(&self, project: &Project) -> Scan {
        Scan::of(&mut self.command(project, "scan --format json -- python3 server.py"))
    }
}

fn owned_by(id: u32, project: Project) -> Project {
    Run::of(Command::new("chown").args(["-R", &format!("{id}:{id}")]).arg(project.path())).exits(0);
    project
}

fn writer() -> Project {
    let files = "changed/file changed/old changed/remade remade/deep/file moved/file node_modules/package/file";
    files.split(' ').fold(Project::on_wire("servers/writer.py"), |it, name| it.with(name, "old"))
}

fn description<'a>(scan: &'a Scan, tool: &str) -> &'a str {
    &scan.server().tools.iter().find(|it| it.name == tool).unwrap().description
}

/// The jail knows a kernel before 6.6 by a file in memory that refuses `fsetxattr`.
fn as_on_an_old_kernel<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let filter = r#"{"old": {"mismatch_action": "allow", "match_action": {"errno": 95}, "filter": [{"syscall": "fsetxattr"}]}}"#;
    let processor = std::env::consts::ARCH.try_into().unwrap();
    let filters = seccompiler::compile_from_json(filter.as_bytes(), processor).unwrap();
    let filtered = || {
        seccompiler::apply_filter(&filters["old"]).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

#[test]
fn a_server_can_change_its_project_on_new_and_old_kernels() {
    for id in [ROOT, USER] {
        let Some(account) = Account::new(id) else { return };
        let project = owned_by(id, writer());
        let before = project.contents();
        let new = account.scan(&project);
        let old = as_on_an_old_kernel(|| account.scan(&project));
        for scan in [&new, &old] {
            assert_eq!(description(scan, "failed"), "[]");
            assert!(!scan.json.contains("project-unwritable"), "{}", scan.json);
        }
        let options = description(&old, "overlay");
        assert_holds(options, &["/work"]);
        assert_eq!(options.contains("userxattr"), id == USER, "{options}");
        assert_eq!(options.contains("/disk/"), id == USER, "{options}");
        assert_eq!(project.contents(), before);
        assert_eq!(fs::read_dir(account.temporary.path()).unwrap().count(), 0);
    }
}

#[test]
fn the_disk_limit_holds_on_old_kernels() {
    let server = "import os, time
for name in range(65):
    os.posix_fallocate(os.open(str(name), os.O_CREAT | os.O_WRONLY), 0, 8 << 20)
time.sleep(30)
";
    for id in [ROOT, USER] {
        let Some(account) = Account::new(id) else { return };
        let project = owned_by(id, Project::empty().with("server.py", server));
        let scan = as_on_an_old_kernel(|| account.scan(&project));
        scan.gap("limit-reached", &["disk limit of 512 MiB"]);
    }
}

#[test]
fn only_the_layers_of_a_killed_run_are_removed_by_the_next() {
    let Some(account) = Account::new(USER) else { return };
    let left = ["mcpgate-layers-1-0/layers/file", "mcpgate-layers-2-0/layers/file", "other/file"];
    let temporary = left.iter().fold(Project::empty(), |it, name| it.with(name, "left"));
    let temporary = temporary.with_link("mcpgate-layers-3-0", "other");
    let account = Account { temporary: owned_by(USER, temporary), ..account };
    let running = fs::File::open(account.temporary.file("mcpgate-layers-2-0")).unwrap();
    running.lock().unwrap();
    let doctor = as_on_an_old_kernel(|| Run::of(&mut account.command(&account.home, "doctor")));
    assert_holds(&doctor.stdout, &["ok    overlay"]);
    assert_eq!(left.map(|name| account.temporary.path().join(name).exists()), [false, true, true]);
}

#[test]
fn a_project_that_cannot_be_changed_is_a_gap() {
    let Some(account) = Account::new(USER) else { return };
    let scan = account.scan(&writer());
    assert_holds(description(&scan, "failed"), &["change_file"]);
    scan.gap("project-unwritable", &["their owner or group"]);

    let failing = Project::on_wire("servers/writer.py").with("wire.py", "open('server.py', 'w')");
    account.scan(&failing).gap("start-failed", &["their owner or group"]);

    let project = owned_by(USER, writer());
    let line = format!(
        "mount -t tmpfs tmpfs moved && exec setpriv --reuid {USER} --regid {USER} --clear-groups \
         {} scan --format json -- python3 server.py",
        account.home.file("mcpgate"),
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", &line]).current_dir(project.path());
    Scan::of(command.env("PATH", "/usr/bin:/bin")).gap("project-unwritable", &["a mount inside"]);
}
