//! `run.sh` and `compose.yaml`, which start the same container.

use super::layout::{self, Kind, Layout, MEMORY_MIB, SCRATCH_MIB, TASKS, USER};
use super::quote::{comment, compose as quoted, needed_by, word};

const WORKSPACE_VARIABLE: &str =
    "${MCPGATE_WORKSPACE:?set it to the absolute path of the folder that the tools work on}";

fn scratch(path: &str) -> String {
    format!("{path}:rw,noexec,nosuid,nodev,mode=1777,size={SCRATCH_MIB}m")
}

pub(super) fn run_script(layout: &Layout) -> String {
    let mut text = "#!/bin/sh\n".to_owned();
    text += &comment(0, "Starts the server with no more than it needs. See README.md.");
    for (permission, holders) in layout.permissions() {
        text += &needed_by(0, &permission, holders);
    }
    let mut options = vec![
        format!("--user \"${{MCPGATE_USER:-{USER}:{USER}}}\" --read-only --cap-drop ALL"),
        "--security-opt no-new-privileges --security-opt \"seccomp=$(dirname \"$0\")/seccomp.json\"".into(),
        format!("--memory {MEMORY_MIB}m --pids-limit {TASKS} --cpus 1"),
    ];
    options.push(match layout.profile.start.port {
        Some(port) => format!("--publish 127.0.0.1:{port}:{port}"),
        None => "--interactive".into(),
    });
    options.extend((!layout.has_network()).then(|| "--network none".into()));
    options.extend((!layout.programs.is_empty()).then(|| "--init".into()));
    options.extend(layout.mounts.iter().map(|mount| match &mount.kind {
        Kind::Workspace { is_writable } => format!(
            "--mount \"type=bind,\\\"source={WORKSPACE_VARIABLE}\\\",target={}{}\"",
            layout::WORKSPACE,
            if *is_writable { "" } else { ",readonly" }
        ),
        Kind::Scratch => format!("--tmpfs {}", scratch(layout::SCRATCH)),
        Kind::Volume { name } => {
            format!("--mount {}", word(&format!("type=volume,source={name},target={}", mount.path)))
        }
    }));
    options.extend(layout.variables.keys().map(|name| format!("--env {}", word(name))));
    options.push(format!("\"${{MCPGATE_SERVER_IMAGE:-{}}}\" \"$@\"", layout.deployment.name));
    text + "exec docker run --rm --pull never \\\n  " + &options.join(" \\\n  ") + "\n"
}

pub(super) fn compose(layout: &Layout) -> String {
    let name = &layout.deployment.name;
    let mut text = comment(0, "The server with no more than it needs. See README.md.");
    text += &format!(
        r#"name: {name}
services:
  server:
    image: "${{MCPGATE_SERVER_IMAGE:-{name}}}"
    pull_policy: never
    user: "${{MCPGATE_USER:-{USER}:{USER}}}"
    read_only: true
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      - seccomp=./seccomp.json
    mem_limit: {MEMORY_MIB}m
    pids_limit: {TASKS}
    cpus: 1
"#
    );
    text += &match layout.profile.start.port {
        Some(port) => format!("    ports: [\"127.0.0.1:{port}:{port}\"]\n"),
        None => "    stdin_open: true\n".into(),
    };
    for (program, holders) in &layout.programs {
        text += &needed_by(4, &layout::program_phrase(program), holders);
    }
    if !layout.programs.is_empty() {
        text += "    init: true\n";
    }
    for (host, holders) in &layout.hosts {
        text += &needed_by(4, &layout::host_phrase(host), holders);
    }
    text +=
        if layout.has_network() { "    networks: [default]\n" } else { "    network_mode: none\n" };
    text += &compose_mounts(layout);
    if !layout.variables.is_empty() {
        text += "    environment:\n";
    }
    for (variable, holders) in &layout.variables {
        text += &needed_by(6, variable, holders);
        text += &format!("      - {}\n", quoted(variable));
    }
    let volumes: String =
        layout.volumes().map(|(it, _)| format!("  {it}:\n    name: {it}\n")).collect();
    if volumes.is_empty() { text } else { format!("{text}volumes:\n{volumes}") }
}

fn compose_mounts(layout: &Layout) -> String {
    let (mut volumes, mut temporary) = (String::new(), String::new());
    for mount in &layout.mounts {
        let (reason, target) = (mount.reasons(6), quoted(&mount.path));
        match &mount.kind {
            Kind::Scratch => {
                temporary =
                    format!("    tmpfs:\n{reason}      - {}\n", quoted(&scratch(&mount.path)));
            }
            Kind::Volume { name } => {
                volumes += &format!(
                    "{reason}      - {{ type: volume, source: {name}, target: {target} }}\n"
                );
            }
            Kind::Workspace { is_writable } => {
                volumes += &format!(
                    r#"{reason}      - type: bind
        source: "{WORKSPACE_VARIABLE}"
        target: {target}
        read_only: {}
        bind: {{ create_host_path: false }}
"#,
                    !is_writable
                );
            }
        }
    }
    if volumes.is_empty() { temporary } else { format!("{temporary}    volumes:\n{volumes}") }
}
