//! Starts a jail, and says why when this machine allows none.

use std::fs;
use std::path::Path;

use mcpgate_model::{Event, Gap, GapCode, Observer};
use tokio::io::DuplexStream;

use crate::{Exit, Jail, Mount, MountMode, Spec, Watch, world};

const LOG_TAIL_LINES: usize = 20;
const LOG_LINE_CHARS: usize = 300;
/// Settings by which a kernel refuses user namespaces: the name, the refusing value, and a good one.
const SWITCHES: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

/// Changes a file, and remakes a folder that held one.
const WRITE_TRIAL: &str =
    "echo new >folder/file && rm -r folder && mkdir folder && ! test -e folder/file";

pub async fn start_jail(spec: Spec) -> Result<(Jail, DuplexStream), Gap> {
    Jail::start(spec).await.map_err(|error| {
        let remedy = jail_remedy()
            .unwrap_or_else(|| "`mcpgate doctor` says what this machine allows".into());
        Gap::new(
            GapCode::NoJail,
            format!(
                "no jail could be built, and a server never runs without one: {error}; {remedy}"
            ),
        )
    })
}

/// For a jail whose command cannot change its project as it could outside.
pub fn unwritable_project(jail: &Jail) -> Option<Gap> {
    jail.hindrance().map(|cause| Gap::new(GapCode::ProjectUnwritable, cause.to_string()))
}

/// The end of a log, to quote in a message.
pub fn log_tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].iter();
    let tail: Vec<_> =
        tail.map(|line| line.chars().take(LOG_LINE_CHARS).collect::<String>()).collect();
    if tail.is_empty() {
        "it wrote nothing to standard error".into()
    } else {
        format!("the end of its standard error:\n{}", tail.join("\n"))
    }
}

/// Why user namespaces are refused here, if a known cause applies.
pub fn jail_remedy() -> Option<String> {
    let read =
        |name: &str| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok();
    remedy(read, Path::new("/.dockerenv").exists() || Path::new("/run/.containerenv").exists())
}

fn remedy(read_setting: impl Fn(&str) -> Option<String>, is_container: bool) -> Option<String> {
    let refusing = SWITCHES.iter().find(|(name, refusing, _)| {
        read_setting(name).is_some_and(|value| value.trim() == *refusing)
    });
    match refusing {
        Some((name, _, good)) => Some(format!("this machine restricts user namespaces; allow them with `sudo sysctl -w {name}={good}`, or run mcpgate with sudo")),
        None => is_container.then(|| "a container needs `--cap-add SYS_ADMIN`, and seccomp, apparmor and systempaths unconfined".to_owned()),
    }
}

pub async fn best_observer() -> Result<Observer, String> {
    if trial(Watch::With(Observer::Ebpf)).await.is_ok() {
        return Ok(Observer::Ebpf);
    }
    trial(Watch::With(Observer::Seccomp)).await.map(|()| Observer::Seccomp)
}

pub async fn trial(watch: Watch) -> Result<(), String> {
    trial_of(Spec { watch, ..Spec::default() }).await
}

/// Runs a shell in a jail and, with an observer, expects to see it start a program.
pub async fn trial_of(spec: Spec) -> Result<(), String> {
    let watch = spec.watch;
    let spec = Spec { folder: "/".into(), plants: world::plants(), ..spec };
    let (mut jail, exit) = run_shell("/bin/sh -c : && :", spec).await?;
    let batch = jail.drain().await;
    jail.stop().await;
    let saw_exec = batch.is_ok_and(|batch| {
        batch.events.iter().any(|seen| matches!(seen.event, Event::Exec { .. }))
    });
    match exit {
        Exit::Code(0) if saw_exec || watch == Watch::Nothing => Ok(()),
        Exit::Code(0) => Err("it did not see a program start".into()),
        exit => Err(format!("a shell in the jail {exit}")),
    }
}

/// Shows `project`, an empty folder, under an overlay, and changes it there.
pub async fn write_trial(project: &Path) -> Result<(), String> {
    fs::create_dir(project.join("folder"))
        .and_then(|()| fs::write(project.join("folder/file"), "old"))
        .map_err(|error| format!("making a project to try it on: {error}"))?;
    let mount =
        Mount { source: project.into(), target: "/project".into(), mode: MountMode::Overlay };
    let (jail, exit) = run_shell(
        WRITE_TRIAL,
        Spec { folder: mount.target.clone(), mounts: vec![mount], ..Spec::default() },
    )
    .await?;
    let (hindrance, log) = (jail.hindrance(), jail.log());
    jail.stop().await;
    match (hindrance, exit) {
        (Some(cause), _) => Err(cause.to_string()),
        (None, Exit::Code(0)) => Ok(()),
        (None, exit) => Err(format!("a shell that changes its project {exit}; {}", log_tail(&log))),
    }
}

/// Whether a jail gets cgroups that limit its memory and processes.
pub async fn limits_trial() -> Result<bool, String> {
    let (jail, _) = run_shell(":", Spec { folder: "/".into(), ..Spec::default() }).await?;
    let has_limits = jail.has_cgroup_limits();
    jail.stop().await;
    Ok(has_limits)
}

async fn run_shell(line: &str, spec: Spec) -> Result<(Jail, Exit), String> {
    let command = ["/bin/sh", "-c", line].map(String::from).to_vec();
    let started = Jail::start(Spec { command, ..spec }).await;
    let (jail, _input) = started.map_err(|error| error.to_string())?;
    let exit = jail.wait().await.map_err(|error| error.to_string())?;
    Ok((jail, exit))
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn ubuntus_apparmor_limit_gets_its_fix() {
        let ubuntu =
            |name: &str| Some(if name.starts_with("user") { "63000\n" } else { "1\n" }.to_owned());
        assert!(
            remedy(ubuntu, false)
                .unwrap()
                .contains("sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0")
        );
        assert_eq!(remedy(|_| None, false), None);
    }
}
