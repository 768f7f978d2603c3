//! A worker's container as the engine sees it, and what is left when mcpgate is interrupted.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::{SERVER, in_docker};
use crate::lifecycle::{AS_IN_A_TERMINAL, eventually};
use crate::support::engine::{Engine, IMAGE, engine};
use crate::support::{Project, Run, Scan};

/// A scan whose server will never answer.
struct Stuck {
    engine: &'static Engine,
    project: Project,
    mcpgate: Child,
    container: Value,
}

impl Stuck {
    /// Returns once the container exists.
    fn start(engine: &'static Engine, host: &str) -> Self {
        let project = Project::on_wire("servers/daemon.py").with(".env", "KEY=planted").committed();
        let mcpgate = Command::new("python3")
            .args(["-c", AS_IN_A_TERMINAL, env!("CARGO_BIN_EXE_mcpgate")])
            .args(
                shlex::split(&format!("scan --sandbox docker --start-timeout 100 {SERVER}"))
                    .unwrap(),
            )
            .envs([
                ("DOCKER_HOST", host),
                ("GITHUB_TOKEN", "planted"),
                ("PIP_INDEX_URL", "planted"),
            ])
            .current_dir(project.path())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut stuck = Self { engine, project, mcpgate, container: Value::Null };
        eventually("the container exists", || !containers_of(engine, &stuck.project).is_empty());
        let all = engine.docker(&format!("inspect {}", containers_of(engine, &stuck.project)));
        stuck.container = serde_json::from_str::<Value>(&all).unwrap()[0].take();
        stuck
    }

    fn running(engine: &'static Engine) -> Self {
        let stuck = Self::start(engine, &engine.host());
        let top = || Run::of(&mut engine.command(&format!("top {}", stuck.id()))).stdout;
        eventually("the server runs", || top().contains("sleep 120"));
        stuck
    }

    fn id(&self) -> &str {
        self.container["Id"].as_str().unwrap()
    }

    /// Runs a command beside the worker.
    fn shell(&self, line: &str) -> Run {
        Run::of(self.engine.command(&format!("exec {} sh -c", self.id())).arg(line))
    }

    fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.mcpgate), signal).unwrap();
    }

    fn leaves_nothing(&self) {
        let mounts = self.container["Mounts"].as_array().unwrap();
        let volumes: Vec<_> = mounts.iter().filter_map(|mount| mount["Name"].as_str()).collect();
        assert!(!volumes.is_empty());
        eventually("the container and its volumes are gone", || {
            let left = self.engine.docker("volume ls --quiet");
            containers_of(self.engine, &self.project).is_empty()
                && !volumes.iter().any(|volume| left.contains(volume))
        });
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        let _ = self.mcpgate.kill();
        let _ = self.mcpgate.wait();
    }
}

fn containers_of(engine: &Engine, project: &Project) -> String {
    engine.docker(&format!("ps --all --quiet --filter volume={}", project.path().display()))
}

/// The engine on a TCP port, as a remote one is. A request that holds `withheld` is never passed
/// on, and its connection comes out of the receiver.
fn remote(engine: &'static Engine, withheld: &'static str) -> (String, Receiver<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("tcp://{}", listener.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut start = [0; 512];
            let length = client.read(&mut start).unwrap_or(0);
            if String::from_utf8_lossy(&start[..length]).contains(withheld) {
                let _ = sender.send(client);
                continue;
            }
            let mut server = UnixStream::connect(engine.socket()).unwrap();
            server.write_all(&start[..length]).unwrap();
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            thread::spawn(move || {
                (io::copy(&mut client, &mut server), server.shutdown(Shutdown::Write))
            });
        }
    });
    (host, receiver)
}

#[test]
fn the_container_has_few_capabilities_no_network_and_no_secret() {
    let Some(engine) = engine() else { return };
    let stuck = Stuck::running(engine);
    let host = &stuck.container["HostConfig"];
    let limits = ["Privileged", "CapDrop", "NetworkMode", "PidMode"].map(|name| &host[name]);
    assert_eq!(json!(limits), json!([false, ["ALL"], "none", ""]));
    assert!(!stuck.container.to_string().contains("planted"), "{:#}", stuck.container);
    let mounts = stuck.container["Mounts"].as_array().unwrap();
    let bound = mounts.iter().filter(|mount| mount["Type"] == "bind");
    let bound: Vec<_> = bound.map(|mount| [&mount["Source"], &mount["RW"]]).collect();
    assert_eq!(json!(bound), json!([[stuck.project.path(), false]]));

    assert_eq!(stuck.shell("cat .env; ls -A .git").exits(0).stdout, "index\n");
    let maps = stuck.shell("grep -o ' /.*' /proc/1/maps").exits(0).stdout;
    assert!(maps.lines().all(|file| file.starts_with(" /.mcpgate/")), "{maps}");
}

#[test]
fn nothing_is_left_after_a_signal() {
    let Some(engine) = engine() else { return };
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let stuck = Stuck::running(engine);
        stuck.signal(signal);
        stuck.leaves_nothing();
    }
}

#[test]
fn nothing_is_left_after_a_signal_before_the_container_starts() {
    let Some(engine) = engine() else { return };
    let (host, withheld) = remote(engine, "/start");
    let stuck = Stuck::start(engine, &host);
    let _request = withheld.recv().unwrap();
    stuck.signal(Signal::KILL);
    stuck.leaves_nothing();
}

#[test]
fn an_uploaded_project_is_read_only_and_its_worker_ends_with_the_client() {
    let Some(engine) = engine() else { return };
    let (host, _withheld) = remote(engine, "DELETE ");
    let stuck = Stuck::start(engine, &host);
    eventually("the project is sealed", || {
        stuck.shell("touch server.py").stderr.contains("Read-only")
    });
    assert_eq!(
        stuck.shell("ls -A . .git").exits(0).stdout,
        ".:\n.git\nserver.py\nwire.py\n\n.git:\nindex\n"
    );
    stuck.signal(Signal::KILL);
    stuck.leaves_nothing();
}

#[test]
fn a_worker_that_dies_or_never_starts_makes_the_audit_incomplete() {
    let Some(engine) = engine() else { return };
    let mut stuck = Stuck::running(engine);
    engine.docker(&format!("kill {}", stuck.id()));
    assert_eq!(stuck.mcpgate.wait().unwrap().code(), Some(3));
    stuck.leaves_nothing();

    let (host, withheld) = remote(engine, "/start");
    thread::spawn(move || withheld.iter().for_each(drop));
    let project = Project::on_wire("servers/fixed.py");
    let scan = Scan::of(in_docker(engine, &project, SERVER).env("DOCKER_HOST", host)).exits(3);
    scan.gap("container-failed", &["starting the container failed"]);
    assert_eq!(containers_of(engine, &project), "");
}

#[test]
fn a_run_removes_its_own_container_and_stale_ones_and_spares_the_rest() {
    let Some(engine) = engine() else { return };
    let create = |label: &str| engine.docker(&format!("create --label {label} {IMAGE}"));
    let stale = create("mcpgate.start-by=1");
    let others = ["mcpgate.start-by=99999999999", "unrelated=1"].map(create);
    let project = Project::on_wire("servers/fixed.py");
    Scan::of(&mut in_docker(engine, &project, &format!("--observer seccomp {SERVER}"))).exits(0);

    assert_eq!(containers_of(engine, &project), "");
    let left = engine.docker("ps --all --quiet --no-trunc");
    assert!(!left.contains(&stale) && others.iter().all(|id| left.contains(id)), "{left}");
}
