//! Makes a jail hold its server to a profile.

use std::path::{Path, PathBuf};

use mcpgate_model::{Capability, Needs, Plant, Profile};
use mcpgate_project::program::Program;
use mcpgate_sandbox::{Confinement, MountMode, Network, Spec, world};

use crate::places::Places;
use crate::rules::RULES;

/// Empty, as a container's is. The decoy home stands for the user's own, which is out of reach.
pub(crate) const OWN_HOME: &str = "/srv/mcp/home";

/// `spec` is what would run `program` with no profile.
pub(crate) fn enforce(profile: &Profile, program: &Program, spec: &mut Spec) {
    let places = Places::new(program, OWN_HOME);
    let paths = |kind: fn(&Needs) -> &_| -> Vec<PathBuf> {
        profile.grants(kind).into_keys().map(|it: &String| places.path(it).into()).collect()
    };
    let (mut readable, writable) = (paths(|needs| &needs.reads), paths(|needs| &needs.writes));
    readable.push(OWN_HOME.into());
    spec.plants.push(Plant::Folder { path: OWN_HOME.into() });

    // A right covers all that is below its folder, and a project may lie below /tmp.
    for mount in &mut spec.mounts {
        let is_covered = writable.iter().any(|place| mount.target.starts_with(place));
        if is_covered && !writable.iter().any(|place| place.starts_with(&mount.target)) {
            mount.mode = MountMode::ReadOnly;
        }
    }

    let listed: Vec<_> = profile.grants(|needs| &needs.programs).into_keys().collect();
    let programs = listed.iter().map(|program| places.path(program)).collect();
    // What the machine lacks was stood in for during the audit. They come last on `PATH`.
    let named = listed.iter().filter(|name| Path::new(name).file_name() == Some(name.as_ref()));
    spec.plants.extend(named.filter(|name| **name != Needs::ANY).map(|name| world::stand_in(name)));

    let is_online = profile.start.port.is_some()
        || profile.needs.iter().any(|needs| !needs.hosts.is_empty())
        || !profile.holders(&[Capability::NetworkInbound]).is_empty();
    if !is_online {
        spec.network = Network::None;
    }
    restrict_variables(profile, spec);
    spec.confinement = Some(Confinement {
        readable,
        writable,
        programs: listed.iter().all(|name| *name != Needs::ANY).then_some(programs),
        system_calls: profile.system_calls.clone(),
    });
}

fn restrict_variables(profile: &Profile, spec: &mut Spec) {
    let (granted, jails_own) = (profile.grants(|needs| &needs.variables), world::environment());
    let is_decoy =
        |name: &str| world::SECRETS.iter().any(|it| it.name.strip_prefix('$') == Some(name));
    spec.environment.retain(|name, _| {
        granted.contains_key(name)
            || profile.start.places.contains_key(name)
            || RULES.system_variable.is_match(name)
            || jails_own.contains_key(name) && !is_decoy(name)
    });
    let settings = RULES.programs.values().flat_map(|program| &program.variables);
    for (name, value) in settings.filter(|(name, _)| granted.contains_key(name)) {
        spec.environment.entry(name.clone()).or_insert_with(|| value.clone());
    }
    spec.environment.insert("HOME".into(), OWN_HOME.into());
}
