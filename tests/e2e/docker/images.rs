//! The project's image, and those of users.

use std::io::{Read, Write};
use std::process::Command;
use std::thread;

use super::{SERVER, in_docker};
use crate::support::engine::{IMAGE, SYSTEM_IMAGE, engine};
use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds};

#[test]
fn the_image_has_mcpgate_a_shell_and_each_runtime() {
    let Some(engine) = engine() else { return };
    assert_holds(&engine.docker(&format!("run --rm {IMAGE} --version")), &["mcpgate"]);
    let tools = "git --version && node -v && npm -v && npx -v && uv -V && python3 -m pip -V \
                 && python3 -c 'import ensurepip, venv' && test -s /etc/ssl/certs/ca-certificates.crt";
    engine.docker(&format!("run --rm --entrypoint sh {IMAGE} -c \"{tools}\""));
}

/// Ends any process of root's that loads it.
const LIBRARY: &str = "#include <unistd.h>
__attribute__((constructor)) static void stop(void) { if (getuid() == 0) _exit(97); }";

#[test]
fn an_image_lends_its_runtime_and_nothing_of_it_runs_outside_the_jail() {
    let Some(engine) = engine() else { return };
    let dockerfile = format!(
        "FROM {SYSTEM_IMAGE}
         RUN mkdir -p /opt/manager/versions/1/bin && cp /usr/bin/python3 /opt/manager/versions/1/bin/python-own
         COPY shim /opt/manager/shims/python-own
         COPY stop.so /opt/stop.so
         COPY stop.so /.mcpgate/glibc-hwcaps/x86-64-v2/libc.so.6
         COPY stop.so /opt/libraries/libc.so.6
         RUN echo /opt/stop.so > /etc/ld.so.preload
         ENV PATH=/opt/manager/shims:/usr/bin LD_PRELOAD=/opt/stop.so LD_AUDIT=/opt/stop.so
         ENV LD_LIBRARY_PATH=/opt/libraries MCPGATE_CACHE_DIR=/proc/none
         USER 1234
         HEALTHCHECK --interval=1s CMD true
         ENTRYPOINT [\"false\"]"
    );
    let context = Project::empty()
        .with("Dockerfile", &dockerfile)
        .with("stop.c", LIBRARY)
        .with_program("shim", "#!/bin/sh\necho /usr/bin/false\n");
    let compile = ["-shared", "-fPIC", "-o", "stop.so", "stop.c"];
    Run::of(Command::new("cc").args(compile).current_dir(context.path())).exits(0);
    engine.build(&context, "--tag own-runtime");
    Run::of(&mut engine.command("run --rm --user 0 --env LD_LIBRARY_PATH= own-runtime")).exits(97);

    let project = Project::on_wire("servers/flawed.py");
    let mut command = project.scan_command("--image own-runtime -- python-own server.py");
    Scan::of(command.env("DOCKER_HOST", engine.host())).finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn an_image_that_cannot_be_pulled_is_a_gap() {
    let Some(engine) = engine() else { return };
    let registry = engine.listen();
    let image = format!("{}/missing", registry.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in registry.incoming().flatten() {
            let _ = connection.read(&mut [0; 8192]);
            let _ = connection.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n");
        }
    });
    let project = Project::on_wire("servers/fixed.py");
    let scan = Scan::of(&mut in_docker(engine, &project, &format!("--image {image} {SERVER}")));
    assert!(scan.exits(3).gap("no-image", &[&image, "could not pull", "docker pull"]).blocking);
}
