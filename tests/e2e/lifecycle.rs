//! A running jail as the host sees it, and what is left when mcpgate is interrupted.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Project, Scan, lacks_ebpf};

/// A shell's background job inherits an ignored SIGINT, which a terminal's would not.
pub(crate) const AS_IN_A_TERMINAL: &str = "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])";

/// A scan whose server has left a daemon, and will never answer.
struct Stuck {
    project: Project,
    mcpgate: Child,
    processes: Vec<u32>,
    daemon: u32,
}

impl Stuck {
    fn start() -> Self {
        let project = Project::on_wire("servers/daemon.py");
        let mcpgate = Command::new("python3")
            .args(["-c", AS_IN_A_TERMINAL, env!("CARGO_BIN_EXE_mcpgate")])
            .args(["scan", "--start-timeout", "100", "--", "python3", "server.py"])
            .current_dir(project.path())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut stuck = Self { project, mcpgate, processes: Vec::new(), daemon: 0 };
        eventually("the daemon starts", || {
            stuck.processes = family(stuck.mcpgate.id());
            let daemon = stuck
                .processes
                .iter()
                .find(|&&pid| status(pid, "Name").as_deref() == Some("sleep"));
            daemon.map(|&pid| stuck.daemon = pid).is_some()
        });
        stuck
    }

    fn cgroups(&self) -> Vec<PathBuf> {
        let memberships = fs::read_to_string(format!("/proc/{}/cgroup", self.daemon)).unwrap();
        let names = memberships.lines().filter_map(|line| line.rsplit('/').next());
        let own: Vec<_> = names.filter(|name| name.starts_with("mcpgate-")).collect();
        let all = walkdir::WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
        all.filter(|entry| own.iter().any(|name| entry.file_name() == *name))
            .map(|entry| entry.into_path())
            .collect()
    }

    fn leaves_nothing_after(mut self, stop: impl FnOnce(&mut Child)) {
        let cgroups = self.cgroups();
        stop(&mut self.mcpgate);
        eventually("every process ends", || !self.processes.iter().any(|&pid| is_running(pid)));
        assert!(!self.mcpgate.wait().unwrap().success());
        assert!(cgroups.iter().all(|cgroup| !cgroup.exists()), "{cgroups:?}");
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(self.project.path().to_str().unwrap()), "{mounts}");
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        let _ = self.mcpgate.kill();
        let _ = self.mcpgate.wait();
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let end = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < end, "waited in vain until {what}");
        sleep(Duration::from_millis(50));
    }
}

fn status(pid: u32, field: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}

pub(crate) fn is_running(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with('Z'))
}

/// A process and all below it.
pub(crate) fn family(pid: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").unwrap().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = all.filter(|&other| status(other, "PPid") == Some(pid.to_string()));
    children.flat_map(family).chain([pid]).collect()
}

#[test]
fn the_server_is_never_the_hosts_root_and_has_no_privilege() {
    let stuck = Stuck::start();
    let field = |name| status(stuck.daemon, name).unwrap();
    assert!(field("Uid").split_whitespace().all(|id| id != "0"), "{}", field("Uid"));
    assert_eq!(["CapPrm", "CapEff", "CapBnd"].map(field), ["0000000000000000"; 3]);
    assert_eq!(["NoNewPrivs", "Seccomp"].map(field), ["1", "2"]);
}

#[test]
fn nothing_is_left_after_ctrl_c() {
    Stuck::start().leaves_nothing_after(|mcpgate| {
        kill_process_group(Pid::from_child(mcpgate), Signal::INT).unwrap()
    });
}

#[test]
fn nothing_is_left_after_sigkill() {
    Stuck::start().leaves_nothing_after(|mcpgate| mcpgate.kill().unwrap());
}

#[test]
fn the_next_run_clears_a_stale_cgroup_and_spares_a_live_one() {
    if lacks_ebpf() {
        return;
    }
    let stuck = Stuck::start();
    let live = stuck.cgroups();
    assert!(!live.is_empty());
    let name = format!("mcpgate-{}-stale", std::process::id());
    let stale: Vec<_> = live.iter().map(|cgroup| cgroup.with_file_name(&name)).collect();
    stale.iter().for_each(|cgroup| fs::create_dir(cgroup).unwrap());

    Project::on_wire("servers/fixed.py").scan("-- python3 server.py").exits(0);
    assert!(stale.iter().all(|cgroup| !cgroup.exists()), "{stale:?}");
    assert!(is_running(stuck.daemon) && live.iter().all(|cgroup| cgroup.exists()));
}

#[test]
fn a_cancelled_scan_reports_what_it_found_and_leaves_no_copy() {
    let server = "import os, sys\nfrom mcp.server import MCPServer\nos.system('sleep 100')\nserver = MCPServer('a')\n";
    let flaw = "@server.tool()\ndef show(label: str):\n    os.system(f'echo {label}')\n";
    let sdk = Project::sdk_stand_in();
    for signal in [Signal::TERM, Signal::INT] {
        let project = Project::empty().with("server.py", server).committed();
        let project = project.with("server.py", &format!("{server}{flaw}"));
        let scratch = Project::empty();
        let options = format!("--base HEAD --start-timeout 100 --env PYTHONPATH={}", sdk.file(""));
        let mut command = project.scan_command(&format!("{options} -- python3 server.py"));
        command.env("TMPDIR", scratch.path()).process_group(0).stdout(Stdio::piped());
        let scan = command.spawn().unwrap();
        let is_asleep = |pid: &u32| status(*pid, "Name").as_deref() == Some("sleep");
        eventually("the base starts", || family(scan.id()).iter().any(is_asleep));
        kill_process_group(Pid::from_child(&scan), signal).unwrap();

        let output = scan.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let scan = Scan::parse(String::from_utf8(output.stdout).unwrap());
        assert!(scan.summaries().contains(&"injection/shell high flow show label".into()));
        assert!(scan.gap("interrupted", &[]).blocking);
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
