//! Images as targets. They are built here from this machine's programs, and no engine runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpgate_model::Status;
use serde_json::{Value, json};

use super::server;
use crate::support::peer::Peer;
use crate::support::{
    Project, Run, SHOW_IS_PROVEN, Scan, Tripwire, fixture, lacks_program, repository,
};

/// `tester` with the password that `build.py` has.
const USERS: &str = "tester:$2b$04$abcdefghijklmnopqrstuuO1jF9ESPL.ukSEZLHaNkHI8/ztECE2C";

fn build(files: &Project, config: &Value, destination: &str, programs: &[&str]) {
    let mut python = Command::new("python3");
    python.arg(repository().join("tests/images/build.py")).arg(files.path());
    Run::of(python.args([&config.to_string(), destination]).args(programs)).exits(0);
}

/// With a cache that goes with the test, since an image would push the others' installs out.
fn command(here: &Project, arguments: &str) -> Command {
    let mut command = here.command(arguments);
    command.env("MCPGATE_CACHE_DIR", here.file("cache")).env("DOCKER_CONFIG", here.file("docker"));
    command
}

fn scan(here: &Project, arguments: &str) -> Scan {
    Scan::of(&mut command(here, &format!("scan --format json {arguments}")))
}

#[test]
fn a_node_image_is_pulled_with_the_user_s_login_and_compared_with_its_last_tag() {
    if lacks_program("docker-registry") {
        return;
    }
    let here = Project::empty().with("users", USERS);
    let settings = json!({
        "version": 0.1,
        "storage": { "filesystem": { "rootdirectory": here.file("storage") } },
        "auth": { "htpasswd": { "realm": "tests", "path": here.file("users") } },
        "http": { "addr": "127.0.0.1:0" },
    });
    let here = here.with("registry.yml", &settings.to_string());
    let registry =
        Peer::start(Command::new("docker-registry").arg("serve").arg(here.file("registry.yml")));
    let said = registry.says("listening on ");
    let address = said.split('"').next().unwrap();

    let flawed = fixture("servers/flawed.js");
    let config = json!({ "Entrypoint": ["node"], "Cmd": ["server.js"], "WorkingDir": "/app" });
    let fixed = flawed.replace("execSync(`echo ${call.arguments.label}`)", "call.arguments.label");
    for (tag, source) in [("1", &fixed), ("2", &flawed)] {
        let files = Project::empty().with("app/server.js", source);
        build(
            &files,
            &config,
            &format!("http://{address}/team/labels:{tag}"),
            &["node", "/bin/sh"],
        );
    }
    let name = format!("{address}/team/labels");
    assert!(
        scan(&here, &format!("oci:{name}:2"))
            .exits(3)
            .gap("image-unusable", &["docker save"])
            .blocking
    );

    let login = json!({ "auths": { address: { "auth": BASE64_STANDARD.encode("tester:made-up-password") } } });
    let here = here.with("docker/config.json", &login.to_string());
    let compared = scan(&here, &format!("oci:{name}:2 --base 1 --output json=out.json")).exits(1);
    let proven = &compared.server().findings[0];
    assert_eq!((&*compared.summaries()[0], proven.status), (SHOW_IS_PROVEN, Status::New));
    assert_eq!((&*proven.location.path, &compared.server().key), ("server.js", &name));
    assert!(compared.server().activity_changes.iter().any(|it| it.name == "sh"));
    Run::of(&mut command(&here, &format!("replay out.json {} oci:{name}:1", proven.id))).exits(0);

    let line = format!(
        "docker run -i --rm -e TOKEN -v /home/me:/data --entrypoint=node {name}:2 /app/server.js /data"
    );
    let here = here
        .with("mcp.json", &json!({ "mcpServers": { "boxed": { "command": line } } }).to_string());
    let entry = scan(&here, "mcp.json --output json=out.json").exits(1);
    let launch = server(&entry, "boxed").launch.as_ref().unwrap();
    assert_eq!(launch.command, ["node", "/app/server.js", "/srv/mcp/workspace"]);
    assert!(launch.variables.contains(&"TOKEN".into()));
    Run::of(&mut command(&here, &format!("replay out.json {}", entry.server().findings[0].id)))
        .exits(1);
}

#[test]
fn a_saved_python_image_is_read_and_run_with_its_own_settings() {
    let here = Project::empty();
    let library = Run::of(
        Command::new("/usr/bin/python3").args(["-c", "import os; print(os.__file__[:-6])"]),
    );
    let source = "import os\nfrom mcp.server import MCPServer\nmcp = MCPServer(os.environ['OWN_NAME'])\n@mcp.tool()\ndef show(label: str):\n    'Run the echo command on a label.'\n    return os.popen(f'echo {label}').read()\nmcp.run()\n";
    let files = Project::empty()
        .with("opt/site-packages/labels/__main__.py", source)
        .with("opt/site-packages/mcp/server.py", &fixture("wire.py"));
    let config = json!({ "Cmd": ["python3", "-m", "labels"], "Env": ["PYTHONPATH=/opt/site-packages", "OWN_NAME=boxed"] });
    build(
        &files,
        &config,
        &here.file("labels.tar"),
        &["/usr/bin/python3", "/bin/sh", library.stdout.trim()],
    );

    let run = scan(&here, "labels.tar")
        .exits(1)
        .finds_placed(&[&format!("{SHOW_IS_PROVEN} at labels/__main__.py:7")]);
    assert_eq!((&*run.server().name, run.server().digests["image"].len()), ("boxed", 64));
}

#[test]
fn an_image_of_one_static_program_is_run_and_is_no_pass_when_only_read() {
    let (here, files) = (Project::empty(), Project::empty().with("notes/notes.txt", "A note."));
    let source = repository().join("tests/fixtures/servers/reader.c");
    Run::of(Command::new("cc").args(["-static", "-o", &files.file("reader")]).arg(source)).exits(0);
    build(&files, &json!({ "Entrypoint": ["/reader"] }), &here.file("layout"), &[]);
    let found = scan(&here, "oci:layout").exits(1).summaries();
    assert!(found.contains(&"access/path high proven read_note file".into()), "{found:?}");
    scan(&here, "--static-only oci:layout").exits(3);
}

#[test]
fn a_registry_cannot_lead_a_pull_to_another_local_port() {
    let (elsewhere, listener) = (Tripwire::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, port) = (listener.local_addr().unwrap(), elsewhere.port());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            if reader.fill_buf().is_ok_and(|start| start.starts_with(b"GET")) {
                reader.lines().map_while(Result::ok).find(String::is_empty);
                let head = format!(
                    "Location: http://127.0.0.1:{port}/\r\nContent-Length: 0\r\nConnection: close"
                );
                let _ = write!(stream, "HTTP/1.1 307 Moved\r\n{head}\r\n\r\n");
            }
        }
    });
    let refused = scan(&Project::empty(), &format!("oci:{address}/labels:1")).exits(3);
    refused.gap("image-unusable", &[&format!("127.0.0.1:{port}"), "not contacted"]);
    elsewhere.assert_untouched();
}

#[test]
fn what_is_no_image_is_refused_by_name() {
    let here = Project::empty().with("notes.txt", "");
    Run::of(Command::new("tar").args(["-cf", "notes.tar", "notes.txt"]).current_dir(here.path()))
        .exits(0);
    Run::of(&mut command(&here, "scan notes.tar")).refuses_with(&["notes.tar", "manifest.json"]);
    here.run("scan oci:./missing.tar").refuses_with(&["missing.tar", "docker save"]);
    here.run("scan notes.tar --base 1").refuses_with(&["no tag"]);
}
