//! Starts a jail, and says why when this machine allows none.

use std::fs;
use std::path::Path;

use mcpgate_model::{Event, Gap, GapCode, Observer};
use tokio::io::DuplexStream;

use crate::{Exit, Jail, Spec, Watch, world};

const LOG_TAIL_LINES: usize = 20;
const LOG_LINE_CHARS: usize = 300;
/// Settings by which a kernel refuses user namespaces: the name, the refusing value, and a good one.
const SWITCHES: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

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
    let command = ["/bin/sh", "-c", "/bin/sh -c : && :"].map(String::from).to_vec();
    let watch = spec.watch;
    let spec = Spec { command, folder: "/".into(), plants: world::plants(), ..spec };
    let (mut jail, _input) = Jail::start(spec).await.map_err(|error| error.to_string())?;
    let (exit, batch) = (jail.wait().await, jail.drain().await);
    jail.stop().await;
    let saw_exec = batch.is_ok_and(|batch| {
        batch.events.iter().any(|seen| matches!(seen.event, Event::Exec { .. }))
    });
    match exit.map_err(|error| error.to_string())? {
        Exit::Code(0) if saw_exec || watch == Watch::Nothing => Ok(()),
        Exit::Code(0) => Err("it did not see a program start".into()),
        exit => Err(format!("a shell in the jail {exit}")),
    }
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
