//! `mcpgate guard --profile`: what a server in real use can reach.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::thread;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::lifecycle::{eventually, family, is_running};
use crate::support::peer::Peer;
use crate::support::{Project, Run, Tripwire, assert_holds, is_root, lacks};

const SERVER: &str = "-- python3 server.py";

/// From `harden`, for a server whose source can write, run programs and connect.
static PROFILE: LazyLock<Value> = LazyLock::new(|| {
    let project = Project::on_sdk("servers/tenant.py");
    project.run("scan --static-only --fail-on never --output json=r.json").exits(0);
    project.run("harden r.json --out out").exits(0);
    serde_json::from_str(&project.read("out/profile.json")).unwrap()
});

fn lacks_python() -> bool {
    lacks("/usr/bin/python3", Path::new("/usr/bin/python3").exists())
}

/// A server, and a user whose home holds a secret and the workspace `notes`.
struct Machine {
    project: Project,
    home: Project,
}

impl Machine {
    fn granting(needs: Value) -> Self {
        let mut profile = PROFILE.clone();
        profile["needs"] = json!([needs]);
        profile["start"]["command"] = json!(["python3", "{project}/server.py"]);
        let project = Project::on_wire("servers/tenant.py").with(".env", "KEY=planted");
        let home = Project::empty().with("secret.txt", "planted").with("notes/a.txt", "a note");
        Self { project: project.with("profile.json", &profile.to_string()), home }
    }

    fn command(&self, arguments: &str) -> Command {
        let notes = self.home.file("notes");
        let options = format!("--profile profile.json --workspace {notes} --allow '*'");
        let mut command = self.project.command(&format!("guard {options} {arguments}"));
        // A version manager looks for its runtimes in the home folder.
        command.env("PATH", "/usr/bin:/bin").env("HOME", self.home.path());
        command.env_remove("XDG_STATE_HOME").env_remove("XDG_CONFIG_HOME");
        command
    }

    fn start(&self, arguments: &str) -> Guarded {
        Guarded::start(&mut self.command(arguments))
    }
}

struct Guarded(Peer);

impl Guarded {
    fn start(command: &mut Command) -> Self {
        let mut peer = Peer::start(command);
        peer.request("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {} }));
        Self(peer)
    }

    /// Only an empty answer fits an empty `expected`.
    #[track_caller]
    fn answers(&mut self, tool: &str, what: &str, expected: &str) {
        let text = self.0.call(tool, json!({ "what": what }));
        let fits = text.contains(expected) && text.is_empty() == expected.is_empty();
        assert!(fits, "{tool} {what}: {text}");
    }

    /// Each on a later line of standard error than the one before.
    #[track_caller]
    fn says(&self, parts: &[&str]) {
        parts.iter().for_each(|part| drop(self.0.says(part)));
    }
}

#[test]
fn a_server_has_what_is_granted_and_nothing_else() {
    if lacks_python() {
        return;
    }
    let machine = Machine::granting(json!({
        "writes": ["{workspace}", "{project}/history", "{home}/.cache/tenant"],
        "programs": ["true"],
        "variables": ["GRANTED"],
    }));
    let (home, tripwire) = (&machine.home, Tripwire::new());
    let mut server =
        Guarded::start(machine.command(SERVER).env("GRANTED", "given").env("OTHER", "1"));

    server.answers("read", &home.file("notes/a.txt"), "a note");
    for path in
        [home.file("notes/b"), home.file(".cache/tenant/b"), machine.project.file("history/b")]
    {
        server.answers("write", &path, "done");
        assert_eq!(fs::read_to_string(&path).unwrap(), "written");
        assert_eq!(fs::metadata(path).unwrap().uid(), fs::metadata(home.path()).unwrap().uid());
    }
    server.answers("run", "true", "done");
    server.answers("variable", "GRANTED", "given");

    server.answers("read", &home.file("secret.txt"), "No such file");
    server.answers("read", ".env", "");
    server.answers("write", "server.py", "Read-only");
    server.answers("write", "~/.profile", "Permission denied");
    server.answers("set_user_id", &home.file("notes/b"), "not permitted");
    server.answers("run", "id", "Permission denied");
    server.answers("variable", "OTHER", "Error");
    server.answers("fetch", &format!("127.0.0.1:{}", tripwire.port()), "unreachable");
    tripwire.assert_untouched();

    server.answers("log", "at once\u{1b}[2J", "done");
    server.says(&["programs: true; variables: GRANTED; network: none", "at once\\u{1b}[2J"]);
}

#[test]
fn a_workspace_is_read_only_unless_granted_and_a_whole_home_is_never_shared() {
    if lacks_python() {
        return;
    }
    let machine = Machine::granting(json!({ "writes": ["{home}", "{project}"] }));
    let mut server = machine.start("");
    server.answers("write", &machine.home.file("notes/a.txt"), "Read-only");
    server.answers("write", "server.py", "Read-only");
    server.answers("read", "~/secret.txt", "No such file");
    server.answers("write", "~/kept", "done");
    server.says(&["a home of its own", "the project stays read-only"]);
    machine.start("").answers("read", "~/kept", "written");
}

#[test]
fn an_ordinary_users_files_stay_theirs() {
    const USER: u32 = 12345;
    if lacks("root", is_root()) || lacks_python() {
        return;
    }
    let machine = Machine::granting(json!({ "writes": ["{workspace}"] }));
    chown(machine.home.file("notes"), Some(USER), Some(USER)).unwrap();
    // The build folder may be closed to other users.
    let binary = machine.home.file("mcpgate");
    fs::copy(env!("CARGO_BIN_EXE_mcpgate"), &binary).unwrap();
    let (as_root, mut as_user) = (machine.command(SERVER), Command::new(binary));
    as_user.args(as_root.get_args()).current_dir(machine.project.path()).uid(USER).gid(USER);
    as_user.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", machine.home.path());
    for (mut command, name) in [(as_root, "notes/by-root"), (as_user, "notes/by-user")] {
        Guarded::start(&mut command).answers("write", &machine.home.file(name), "done");
        assert_eq!(fs::metadata(machine.home.file(name)).unwrap().uid(), USER);
    }
}

#[test]
fn only_the_granted_hosts_and_ports_are_reached() {
    if lacks_python() {
        return;
    }
    let (service, tripwire) = (TcpListener::bind("127.0.0.1:0").unwrap(), Tripwire::new());
    let port = service.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut connection in service.incoming().flatten() {
            let mut heard = String::new();
            connection.read_to_string(&mut heard).unwrap();
            write!(connection, "heard {heard}").unwrap();
        }
    });
    // Its port has a listener in the jail, but for another address.
    let elsewhere = format!("127.0.0.9:{}", tripwire.port());
    let machine = Machine::granting(json!({ "hosts": ["$SERVICE_URL", elsewhere] }));
    let url = format!("http://localhost:{port}/v1");
    let mut server = Guarded::start(machine.command(SERVER).env("SERVICE_URL", url));

    server.answers("fetch", &format!("localhost:{port}"), "heard ping");
    server.answers("fetch", &format!("127.0.0.1:{}", tripwire.port()), "Error");
    server.answers("fetch", &format!("other.example:{port}"), "not known");
    tripwire.assert_untouched();
    let reached = format!("network: TCP to localhost:{port}, {elsewhere} only");
    server.says(&[&reached, "does not grant 127.0.0.1:", "does not grant other.example"]);

    let open = Machine::granting(json!({ "hosts": ["*"] }));
    let mut server = open.start(SERVER);
    server.answers("fetch", &format!("127.0.0.1:{port}"), "heard ping");
    server.says(&["warning: the profile grants any host", "unfiltered"]);
}

#[test]
fn the_guards_own_files_are_safe_in_a_writable_folder() {
    if lacks_python() {
        return;
    }
    let mut machine = Machine::granting(json!({ "writes": ["{workspace}"] }));
    machine.home = machine.home.with("notes/guard/policy.toml", "version = 1\n");
    let [folder, policy, log] =
        ["notes/guard", "notes/guard/policy.toml", "notes/log"].map(|name| machine.home.file(name));
    let mut server = machine.start(&format!("--policy {policy} --log {log} {SERVER}"));
    for file in [&policy, &log] {
        server.answers("write", file, "Read-only");
        server.answers("read", file, "");
        server.answers("move", file, "busy");
    }
    server.answers("move", &folder, "busy");
    assert_eq!(machine.home.read("notes/guard/policy.toml"), "version = 1\n");
    assert_holds(&machine.home.read("notes/log"), &["\"move\""]);

    machine.home = machine.home.with_link("notes/link.toml", &policy);
    let linked = format!("--policy {} {SERVER}", machine.home.file("notes/link.toml"));
    Run::of(&mut machine.command(&linked)).refuses_with(&["could replace a link"]);
}

#[test]
fn a_grant_that_would_undo_the_jail_is_refused() {
    if lacks_python() {
        return;
    }
    for (needs, cause) in [
        (json!({ "reads": ["{home}"] }), "your whole home folder"),
        (json!({ "writes": ["{home}/.ssh"] }), "is run outside the jail"),
        (json!({ "writes": ["{workspace}/../other"] }), "has no `..`"),
        (json!({ "writes": ["{project}/link"] }), "may have made the link"),
        (json!({ "variables": ["MCPGATE_MODEL_KEY"] }), "the guard's own"),
        (json!({ "hosts": ["$MCPGATE_MODEL_KEY"] }), "the guard's own"),
        (json!({ "reads": ["{home}/.config"] }), "the key that signs attestations"),
        (json!({ "hosts": ["https://a.example/"] }), "is not HOST"),
    ] {
        let mut machine = Machine::granting(needs);
        machine.project = machine.project.with_link("link", &machine.home.file("notes"));
        machine.home = machine.home.with(".config/mcpgate/signing.key", "planted");
        let before = machine.home.contents();
        Run::of(&mut machine.command(SERVER)).refuses_with(&[cause]);
        assert_eq!(machine.home.contents(), before);
    }
    let machine = Machine::granting(json!({}));
    Run::of(&mut machine.command("-- no-such-program")).refuses_with(&["no-such-program"]);
}

#[test]
fn nothing_is_left_after_a_stop_or_a_kill() {
    if lacks_python() {
        return;
    }
    let machine = Machine::granting(json!({}));
    for is_killed in [false, true] {
        let mut server = machine.start(&format!("{SERVER} stubborn"));
        let processes = family(server.0.pid().as_raw_nonzero().get().cast_unsigned());
        assert!(processes.len() > 2, "{processes:?}");
        if is_killed {
            kill_process(server.0.pid(), Signal::KILL).unwrap();
        } else {
            assert_eq!(server.0.finish(), Some(0));
            server.says(&["ignored SIGTERM"]);
        }
        eventually("every process ends", || !processes.iter().any(|&pid| is_running(pid)));
    }
}
