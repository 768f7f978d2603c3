//! The image, and `--sandbox docker`, on a real engine.

mod containers;
mod images;

use std::io::{Read, Write};
use std::process::Command;
use std::{fs, thread};

use mcpgate_model::Observer;

use crate::support::engine::{Engine, IMAGE, engine};
use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, fixture, mcpgate};

const SERVER: &str = "-- python3 server.py";

fn in_docker(engine: &Engine, project: &Project, arguments: &str) -> Command {
    let mut command = project.scan_command(&format!("--sandbox docker {arguments}"));
    command.env("DOCKER_HOST", engine.host());
    command
}

/// mcpgate in a container of its own, which has the socket and `mounts`.
fn from_container(engine: &Engine, mounts: &str, script: &str) -> Command {
    let socket = format!("--volume {}:/var/run/docker.sock", engine.socket());
    let mut command =
        engine.command(&format!("run --rm {socket} {mounts} --entrypoint sh {IMAGE} -c"));
    command.arg(script);
    command
}

/// Such as `python3.12`.
fn images_python(engine: &Engine) -> String {
    let version = "import sys; print('python%d.%d' % sys.version_info[:2], end='')";
    engine.docker(&format!("run --rm --entrypoint python3 {IMAGE} -c \"{version}\""))
}

/// A server that needs `wire`, which the project does not hold.
fn needing_wire() -> Project {
    Project::empty().with("server.py", &fixture("servers/flawed.py"))
}

#[test]
fn the_report_is_the_native_one_and_its_proof_replays() {
    let Some(engine) = engine() else { return };
    // Only git's index says that the ignored file is part of the server, and where its root is.
    let project = Project::empty()
        .with("inner/server.py", &fixture("servers/flawed.py"))
        .with("inner/wire.py", &fixture("wire.py"))
        .with("inner/tracked.py", "")
        .committed()
        .with("inner/.gitignore", "tracked.py\nloose.py\n")
        .with("inner/loose.py", "");
    let arguments = "inner -- /usr/bin/python3 server.py";
    let scan = Scan::of(&mut in_docker(engine, &project, arguments)).finds(&[SHOW_IS_PROVEN]);
    assert_eq!(scan.server().observer, Some(Observer::Ebpf));
    scan.is_same_as(&project.scan(arguments));

    let replay = format!("replay r.json {} --sandbox docker", scan.server().findings[0].id);
    let project = project.with("r.json", &scan.json);
    let replay =
        |project: &Project| Run::of(project.command(&replay).env("DOCKER_HOST", engine.host()));
    assert_holds(&replay(&project).exits(1).stdout, &["The proof still holds."]);
    replay(&project.with("inner/server.py", &fixture("servers/fixed.py"))).exits(0);
}

#[test]
fn a_server_sees_its_own_files_and_no_secret_whether_mounted_or_uploaded() {
    let Some(engine) = engine() else { return };
    let host = Project::empty().with("secret.txt", "planted");
    let project = Project::on_wire("servers/snoop.py")
        .with("public.txt", "planted")
        .with(".env", "KEY=planted")
        .with("deploy/.env.production", "KEY=planted")
        .with(".git/config", "# planted")
        .with_link("link.txt", &host.file("secret.txt"));
    let before = project.contents();
    let arguments = format!("--env GIVEN_SETTING=1 {SERVER} {} 9", host.file("secret.txt"));
    let scan =
        format!("HOST_SETTING=planted mcpgate scan --format json --sandbox docker {arguments}");
    let mounts =
        format!("--volume {}:/elsewhere --volume {1}:{1}", project.file(""), host.file(""));

    for mut command in [
        in_docker(engine, &project, &arguments),
        from_container(engine, &mounts, &format!("cd /elsewhere && {scan}")),
        from_container(
            engine,
            &mounts,
            &format!("cp -a /elsewhere /unseen && cd /unseen && {scan}"),
        ),
    ] {
        let scan = Scan::of(command.env("HOST_SETTING", "planted")).exits(0);
        let found = &scan.server().tools[0].description;
        assert_eq!(found, r#"["own file", "own variable", "own write"]"#);
    }
    assert_eq!(project.contents(), before);
}

#[test]
fn a_change_is_judged_with_the_dependencies_of_a_work_tree_that_only_its_owner_can_read() {
    let Some(engine) = engine() else { return };
    let python = images_python(engine);
    let project = needing_wire()
        .with(".gitignore", ".venv\n")
        .with(".venv/pyvenv.cfg", "home = /opt/gone/bin\n")
        .with(&format!(".venv/lib/{python}/site-packages/wire.py"), &fixture("wire.py"))
        .with_program(".venv/bin/python3", "made for another machine")
        .committed();
    let project = project.with("server.py", &format!("# Moved.\n{}", fixture("servers/flawed.py")));
    let give_away = "chown -R 1001:1001 . && chmod -R go= .";
    Run::of(Command::new("sh").args(["-c", give_away]).current_dir(project.path())).exits(0);

    let mounts = format!("--volume {}:/elsewhere --workdir /elsewhere", project.file(""));
    let scan = format!("mcpgate scan --format json --sandbox docker --base HEAD {SERVER}");
    Scan::of(&mut from_container(engine, &mounts, &scan))
        .finds(&[SHOW_IS_PROVEN])
        .covers_all()
        .exits(0);
}

#[test]
fn a_virtual_environment_runs_on_the_images_python_if_its_version_fits() {
    let Some(engine) = engine() else { return };
    let python = images_python(engine);
    let project = needing_wire()
        .with(".venv/pyvenv.cfg", "home = /opt/gone/bin\n")
        .with(&format!(".venv/lib/{python}/site-packages/wire.py"), &fixture("wire.py"));
    let script = format!(
        "#!{}\nimport runpy\nrunpy.run_path('server.py')['main']()\n",
        project.file(".venv/bin/python")
    );
    let project = project
        .with_program(".venv/bin/labels", &script)
        .with_link(".venv/bin/python", "/opt/gone/bin/python3")
        .with_link(".venv/bin/python3", "python");
    // As in the GitHub Action, the script knows the project by another path than mcpgate does.
    let mounts = format!("--volume {}:/elsewhere --workdir /elsewhere", project.file(""));
    let scan = "mcpgate scan --format json --sandbox docker -- labels";
    Scan::of(&mut from_container(engine, &mounts, scan)).finds(&[SHOW_IS_PROVEN]);

    fs::rename(project.file(&format!(".venv/lib/{python}")), project.file(".venv/lib/python3.1"))
        .unwrap();
    let scan = Scan::of(&mut in_docker(engine, &project, SERVER));
    assert_eq!(scan.server().observer, None);
    scan.gap("environment-unused", &["`python3.1`", "`--install`"]);
}

#[test]
fn an_install_follows_the_users_own_registry_settings() {
    let Some(engine) = engine() else { return };
    let wheel = Project::empty()
        .with("wire.py", &fixture("wire.py"))
        .with("wire-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: wire\nVersion: 1\n")
        .with("wire-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        .with("wire-1.dist-info/RECORD", "");
    let zip = ["-m", "zipfile", "-c", "wheel.zip", "wire.py", "wire-1.dist-info"];
    Run::of(Command::new("python3").args(zip).current_dir(wheel.path())).exits(0);
    let (wheel, registry) = (fs::read(wheel.file("wheel.zip")).unwrap(), engine.listen());
    let url = format!("http://{}/wire-1-py3-none-any.whl", registry.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in registry.incoming().flatten() {
            let _ = connection.read(&mut [0; 8192]);
            let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", wheel.len());
            let _ = connection.write_all(&[head.as_bytes(), &wheel].concat());
        }
    });

    let home =
        Project::empty().with(".config/pip/pip.conf", &format!("[global]\nfind-links = {url}\n"));
    let project = needing_wire().with("requirements.txt", "wire==1\n");
    let mut command = in_docker(engine, &project, &format!("--install {SERVER}"));
    command.env_clear().env("DOCKER_HOST", engine.host());
    Scan::of(command.env("HOME", home.path()).env("PIP_NO_INDEX", "1")).finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn without_an_engine_only_a_static_scan_of_a_folder_is_complete() {
    let project = Project::on_sdk("servers/fixed.py");
    let scan = project.scan(&format!("--sandbox docker {SERVER}")).exits(3);
    assert!(scan.gap("no-docker", &["/nonexistent/docker.sock", "DOCKER_HOST"]).blocking);
    project.scan("--sandbox docker --static-only").exits(0);
    project.scan("npm:demo@1.0.0 --image node --static-only").exits(3).gap("no-docker", &[]);
    assert_holds(&Run::of(mcpgate().arg("doctor")).stdout, &["no    docker   no Docker engine"]);
}

#[test]
fn doctor_tries_a_jail_on_the_engine_of_the_current_context() {
    let Some(engine) = engine() else { return };
    let settings = Project::empty();
    for change in [&format!("create private --docker host={}", engine.host()), "use private"] {
        engine.docker(&format!("--config {} context {change}", settings.file("")));
    }
    let mounts =
        format!("--volume {}:/root/.docker --volume {1}:{1}", settings.file(""), engine.socket());
    let report = engine.docker(&format!("run --rm {mounts} {IMAGE} doctor"));
    assert_holds(&report, &["no    jail", "ok    docker   a jail runs in", "watched by ebpf"]);
}

#[test]
fn a_bad_choice_of_sandbox_or_image_exits_2() {
    let project = Project::on_wire("servers/fixed.py");
    let run = |options| project.run(&format!("scan {options} {SERVER}"));
    run("--sandbox podman").refuses_with(&["`native` or `docker`"]);
    run("--sandbox native --image node").refuses_with(&["`--image` needs `--sandbox docker`"]);
    run("--image '../containers?all'").refuses_with(&["not the name of an image"]);
    project
        .with("mcpgate.toml", "version = 1\nimage = 'node'\n")
        .run("scan")
        .refuses_with(&["image"]);
}
