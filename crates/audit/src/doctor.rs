//! Says what this machine allows. Each thing is tried, since version numbers cannot tell.

use std::fs;
use std::path::Path;

use mcpgate_model::{Event, Observer};
use mcpgate_sandbox::{Confinement, Exit, Jail, Spec, Watch, world};

use crate::prepare::runtime::Runtimes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Works,
    /// Audits still run without it.
    Unavailable,
    /// No server can be run.
    Broken,
}

pub struct Check {
    pub name: &'static str,
    pub health: Health,
    /// What was found and, if it falls short, how to fix that.
    pub detail: String,
}

/// Settings by which a kernel refuses user namespaces: the name, the refusing value, and a good one.
const SWITCHES: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

/// Why user namespaces are refused here, if a known cause applies.
pub(crate) fn jail_remedy() -> Option<String> {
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

pub async fn doctor() -> Vec<Check> {
    let check = |name, otherwise, result: Result<String, String>| match result {
        Ok(detail) => Check { name, health: Health::Works, detail },
        Err(detail) => Check { name, health: otherwise, detail },
    };
    let advise = |advice: String| move |cause: String| format!("{cause}\n{advice}");
    let general = "mcpgate needs Linux 5.12 or later with user namespaces; on Ubuntu, AppArmor limits them (see docs/security.md)";
    let jail = trial(Watch::Nothing)
        .await
        .map(|()| "user, mount, PID, network, IPC and UTS namespaces".into());
    let ebpf = trial(Watch::With(Observer::Ebpf))
        .await
        .map(|()| "the probes load and see the jail".into());
    let seccomp =
        trial(Watch::With(Observer::Seccomp)).await.map(|()| "user notification works".into());
    let system_calls = crate::harden::all_system_calls();
    let confinement = Some(Confinement { system_calls, ..Confinement::default() });
    let landlock = trial_of(Spec { confinement, ..Spec::default() }).await;
    let docker = crate::container::try_jail().await;
    let without_jail = if docker.is_ok() { Health::Unavailable } else { Health::Broken };
    let without_seccomp = if ebpf.is_ok() { Health::Unavailable } else { without_jail };
    let cache = crate::install::cache_root()
        .map(|root| root.display().to_string())
        .map_err(|error| error.to_string());

    let mut checks = vec![
        check("jail", without_jail, jail.map_err(advise(jail_remedy().unwrap_or(general.into())))),
        check(
            "ebpf",
            Health::Unavailable,
            ebpf.map_err(advise(
                "run as root to use it; the seccomp observer gives the same findings".into(),
            )),
        ),
        check(
            "seccomp",
            without_seccomp,
            seccomp.map_err(advise("run as root to use eBPF instead".into())),
        ),
        check(
            "landlock",
            Health::Unavailable,
            landlock
                .map(|()| "a profile can be enforced".into())
                .map_err(advise("needed for `harden --verify` and `guard --profile`".into())),
        ),
        check(
            "docker",
            Health::Unavailable,
            docker.map_err(advise(
                "needed for `--sandbox docker`, and to run a server on macOS or Windows".into(),
            )),
        ),
        check(
            "cache",
            Health::Unavailable,
            cache.map_err(advise("set MCPGATE_CACHE_DIR to a writable folder".into())),
        ),
    ];
    for (program, needed_for) in [
        ("node", "JavaScript servers"),
        ("npm", "npm packages"),
        ("python3", "Python servers"),
        ("git", "servers that use git"),
    ] {
        let found = Runtimes::default().add_program(program).map(|path| path.display().to_string());
        checks.push(check(
            program,
            Health::Unavailable,
            found.ok_or(format!("not on PATH; needed for {needed_for}")),
        ));
    }
    checks
}

pub(crate) async fn best_observer() -> Result<Observer, String> {
    if trial(Watch::With(Observer::Ebpf)).await.is_ok() {
        return Ok(Observer::Ebpf);
    }
    trial(Watch::With(Observer::Seccomp)).await.map(|()| Observer::Seccomp)
}

async fn trial(watch: Watch) -> Result<(), String> {
    trial_of(Spec { watch, ..Spec::default() }).await
}

/// Runs a shell in a jail and, with an observer, expects to see it start a program.
async fn trial_of(spec: Spec) -> Result<(), String> {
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
