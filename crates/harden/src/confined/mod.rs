//! Runs a server for real use, in the jail and under a profile from `harden`.
//!
//! The profile's places become the user's real `folders`, unless they are among the `hazards`. Its
//! `hosts` become what the jail's network reaches, and the rest says how to `launch` the server.

mod folders;
mod hazards;
mod hosts;
mod launch;
mod protection;
mod roots;

use std::collections::BTreeSet;
use std::path::PathBuf;

use mcpgate_model::{Needs, Profile, UsageError};
use mcpgate_sandbox::{Confinement, OnRefusal, Service, Spec, Streams};

use self::folders::Folders;
use self::roots::Roots;
use crate::hardening::load_profile;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Confine {
    pub profile: PathBuf,
    /// Empty for the profile's own.
    pub command: Vec<String>,
    pub workspace: Option<PathBuf>,
    /// The current folder by default.
    pub project: Option<PathBuf>,
    /// The folder whose code was checked against an attestation.
    pub attested: Option<PathBuf>,
    /// Files that the server must neither read nor change, beside the profile. They have to exist.
    pub protected: Vec<PathBuf>,
    /// Variables that no profile may grant, beside mcpgate's own.
    pub secret_variables: Vec<String>,
}

/// A server that is ready to start. Its texts may quote the profile, which a server has shaped.
pub struct Confined {
    /// What is enforced, in one line.
    pub summary: String,
    /// Grants that weaken the jail, or that it does not honour as written.
    pub warnings: Vec<String>,
    spec: Spec,
}

impl Confined {
    /// Makes the granted folders that are missing.
    pub fn new(request: &Confine) -> Result<Self, UsageError> {
        if !cfg!(target_os = "linux") {
            return Err(UsageError("--profile needs Linux; on this system, use the container that `mcpgate harden` describes".into()));
        }
        let profile = load_profile(&request.profile)?;
        let is_own = |name: &&str| {
            name.starts_with("MCPGATE_") || request.secret_variables.iter().any(|it| it == name)
        };
        let named = granted(&profile, |needs| &needs.hosts).filter_map(|it| it.strip_prefix('$'));
        if let Some(name) = granted(&profile, |needs| &needs.variables).chain(named).find(is_own) {
            return Err(UsageError(format!(
                "refusing to grant {name}: that variable is the guard's own"
            )));
        }
        let mut warnings = Vec::new();
        let roots = Roots::new(request, &profile, &mut warnings)?;
        let (mut spec, programs) = launch::spec(&profile, &request.command, &roots)?;
        let folders = Folders::granted(&profile, &roots, &mut warnings)?;
        folders.show(&roots, &mut spec, &mut warnings);
        warnings.extend(request.attested.iter().flat_map(|code| folders.changing(code)));
        if request.project.is_none() && request.attested.is_none() && !request.command.is_empty() {
            warnings.extend(launch::unused_project(&spec, &roots));
        }
        let own = [request.profile.clone()].into_iter().chain(std::env::current_exe());
        let protected: Vec<_> = request.protected.iter().cloned().chain(own).collect();
        protection::protect(&protected, &mut spec, &mut warnings)?;
        warnings.extend(launch::unseen_files(&spec).chain(unusable_grants(&profile)));

        let network = hosts::connect(&profile, &mut spec, &mut warnings)?;
        let runs = programs.as_ref().map_or("any".into(), |names| listed(names.iter().cloned()));
        let passed = granted(&profile, |needs| &needs.variables)
            .filter(|name| spec.environment.contains_key(*name));
        let summary = format!(
            "jailed; {}; other programs: {runs}; variables: {}; network: {network}",
            folders.summary(&roots),
            listed(passed.map(str::to_owned)),
        );
        spec.confinement = Some(Confinement {
            readable: vec![roots.home.clone()],
            writable: folders.writable(),
            programs,
            system_calls: profile.system_calls,
        });
        Ok(Self { summary, warnings, spec })
    }

    /// There is no way to start it without the jail.
    pub async fn start(self, on_refusal: OnRefusal) -> Result<(Service, Streams), UsageError> {
        Service::start(self.spec, on_refusal).await.map_err(|error| match error {
            mcpgate_sandbox::Error::NotStarted(_) => UsageError(error.to_string()),
            _ => UsageError(format!(
                "the server was not started, because its jail could not be built: {error}; `mcpgate doctor` checks what this machine needs"
            )),
        })
    }
}

/// A grant that was added by hand does nothing without the system calls that go with it.
fn unusable_grants(profile: &Profile) -> impl Iterator<Item = String> {
    let has = |kind| granted(profile, kind).next().is_some();
    let allows =
        |call: &str| profile.system_calls.iter().flat_map(|it| &it.names).any(|it| it == call);
    let kinds = [
        (has(|needs| &needs.writes), "writes", "mkdirat"),
        (has(|needs| &needs.programs), "programs", "wait4"),
        (has(|needs| &needs.hosts), "hosts", "connect"),
    ];
    kinds.into_iter().filter(move |(is_granted, _, call)| *is_granted && !allows(call)).map(|(_, kind, call)| {
        format!("the profile grants {kind}, but its `system_calls` lack `{call}` and may lack more, so using them will fail")
    })
}

fn granted(profile: &Profile, kind: fn(&Needs) -> &BTreeSet<String>) -> impl Iterator<Item = &str> {
    profile.grants(kind).into_keys().map(String::as_str)
}

fn listed(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}
