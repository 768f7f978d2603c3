//! Says what this machine allows. Each thing is tried, since version numbers cannot tell.

use mcpgate_harden::rules;
use mcpgate_model::Observer;
use mcpgate_project::cache;
use mcpgate_project::runtime::Runtimes;
use mcpgate_sandbox::health::{jail_remedy, limits_trial, trial, trial_of, write_trial};
use mcpgate_sandbox::{Confinement, Spec, Watch};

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

pub async fn doctor() -> Vec<Check> {
    let check = |name, otherwise, result: Result<String, String>| match result {
        Ok(detail) => Check { name, health: Health::Works, detail },
        Err(detail) => Check { name, health: otherwise, detail },
    };
    let advise = |advice: String| move |cause: String| format!("{cause}\n{advice}");
    let general = "mcpgate needs Linux 5.14 or later with user namespaces; on Ubuntu, AppArmor limits them (see docs/security.md)";
    let jail = trial(Watch::Nothing)
        .await
        .map(|()| "user, mount, PID, network, IPC and UTS namespaces".into());
    let ebpf = trial(Watch::With(Observer::Ebpf))
        .await
        .map(|()| "the probes load and see the jail".into());
    let seccomp =
        trial(Watch::With(Observer::Seccomp)).await.map(|()| "user notification works".into());
    let system_calls = rules::all_system_calls();
    let confinement = Some(Confinement { system_calls, ..Confinement::default() });
    let landlock = trial_of(Spec { confinement, ..Spec::default() }).await;
    let docker = mcpgate_container::try_jail().await;
    let without_jail = if docker.is_ok() { Health::Unavailable } else { Health::Broken };
    let without_seccomp = if ebpf.is_ok() { Health::Unavailable } else { without_jail };
    let cache = cache::cache_root()
        .map(|root| root.display().to_string())
        .map_err(|error| error.to_string());

    let mut checks = vec![
        check("jail", without_jail, jail.map_err(advise(jail_remedy().unwrap_or(general.into())))),
        check("overlay", Health::Unavailable, try_overlay().await),
        check("limits", Health::Unavailable, try_limits().await),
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

async fn try_overlay() -> Result<String, String> {
    let project = tempfile::tempdir().map_err(|error| format!("no temporary folder: {error}"))?;
    write_trial(project.path()).await?;
    Ok("a server can change its project, and the changes are thrown away".into())
}

async fn try_limits() -> Result<String, String> {
    if limits_trial().await? {
        return Ok("cgroups limit memory and processes".into());
    }
    Err("no cgroup can be given limits, so they rest on rlimits and a watchdog\nrun as root; in a CI job's own container, also set MCPGATE_CLAIM_CGROUPS=true".into())
}
