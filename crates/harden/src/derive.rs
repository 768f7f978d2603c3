//! From what a server used, and what its source can reach, to what it is granted.

use std::collections::BTreeSet;

use mcpgate_model::{
    Capability, Deployment, EntryKind, Needs, Profile, Runtime, Server, SystemCalls, Tool, Usage,
    UsageError,
};
use mcpgate_project::install::is_time;
use mcpgate_project::package::{Package, Registry, is_plain_requirement};
use mcpgate_sandbox::world::WORKSPACE;

use crate::places::{SCRATCH, is_within};
use crate::risks::{self, Notes};
use crate::rules::{Occasion, RULES, SYSTEM_CALLS};
use crate::screen;

/// Programs and libraries make temporary files on paths that no valid call may have taken.
const NEED_SCRATCH: [Capability; 3] =
    [Capability::CommandExec, Capability::FileWrite, Capability::Database];

pub(crate) fn deployment(
    name: String,
    server: &Server,
    usage: &Usage,
) -> Result<Deployment, UsageError> {
    let mut notes = Notes::default();
    let mut usage = usage.clone();
    screen::screen(&mut usage, &mut notes);
    let Usage { runtime, package, start, mut needs } = usage;
    let seen = needs.clone();
    let names_workspace =
        start.command.iter().chain(start.places.values()).any(|it| it.contains(Needs::WORKSPACE));
    for needs in &mut needs {
        let holder = Holder::of(needs, server);
        if needs.entry.is_none() && names_workspace {
            needs.reads.insert(Needs::WORKSPACE.into());
        }
        holder.widen(needs, &seen, &mut notes);
    }
    share_variables(&mut needs);

    let profile_version = Profile::VERSION;
    let (key, system_calls) = (server.key.clone(), Vec::new());
    let mut profile = Profile { profile_version, server: key, start, needs, system_calls };
    profile.system_calls = allowed_calls(&profile, runtime, server);

    let programs = profile.grants(|needs| &needs.programs).into_keys();
    let packages =
        programs.filter_map(|it| Some((it.clone(), RULES.programs.get(it)?.package.clone())));
    let has_variables = profile.needs.iter().any(|needs| !needs.variables.is_empty());
    let used = profile.grants(|needs| &needs.capabilities).into_keys();
    let used = used.chain(has_variables.then_some(&Capability::EnvAccess));
    let image = RULES.runtimes.iter().find(|row| row.runtime == runtime);
    Ok(Deployment {
        name,
        runtime,
        base_image: image.map(|row| row.image.clone()).unwrap_or_default(),
        requirements: requirements(package.as_deref(), runtime, server)?,
        as_of: server.launch.as_ref().and_then(|it| it.as_of.clone()).filter(|it| is_time(it)),
        is_package: package.is_some(),
        system_packages: packages.collect(),
        advice: used.filter_map(|it| Some((*it, RULES.advice.get(it)?.clone()))).collect(),
        risks: risks::all(&profile, server, notes),
        profile,
    })
}

/// How well one entry point, or the start, was exercised.
struct Holder {
    has_run: bool,
    /// A tool that only asks after a file leaves no event.
    was_given_workspace: bool,
}

impl Holder {
    fn of(needs: &Needs, server: &Server) -> Self {
        let is_own = |tool: &&Tool| needs.entry == Some(EntryKind::Tool) && tool.name == needs.name;
        let tool = server.tools.iter().find(is_own);
        let mut calls = tool.into_iter().flat_map(|tool| &tool.valid_calls);
        Self {
            has_run: tool.map_or(server.observer.is_some(), |tool| tool.reached),
            was_given_workspace: calls.any(|it| it.call.arguments.to_string().contains(WORKSPACE)),
        }
    }

    /// Grants what the source can reach but the run did not show.
    fn widen(&self, needs: &mut Needs, seen: &[Needs], notes: &mut Notes) {
        let capabilities = needs.capabilities.clone();
        let has = |capability| capabilities.contains(&capability);
        if NEED_SCRATCH.into_iter().any(has) {
            needs.writes.insert(SCRATCH.into());
        }
        let lacks_programs = has(Capability::CommandExec) && needs.programs.is_empty();
        let may_be_remote = has(Capability::Database) && !self.has_run;
        let lacks_hosts =
            (has(Capability::NetworkOutbound) || may_be_remote) && needs.hosts.is_empty();
        // Unlike a tool, a start has been run in just the way in which it will be deployed.
        if needs.entry.is_none() && self.has_run {
            notes.unused_at_start.extend(lacks_programs.then_some(Capability::CommandExec));
            notes.unused_at_start.extend(lacks_hosts.then_some(Capability::NetworkOutbound));
            return;
        }
        if lacks_programs {
            needs.programs = borrowed(seen, |other| &other.programs);
            notes.guessed_programs.push(needs.holder());
        }
        if lacks_hosts {
            needs.hosts = borrowed(seen, |other| &other.hosts);
            notes.guessed_hosts.push(needs.holder());
        }
        let may_use_workspace =
            needs.entry.is_some() && (self.was_given_workspace || !self.has_run);
        if may_use_workspace && has(Capability::FileRead) {
            needs.reads.insert(Needs::WORKSPACE.into());
        }
        let writes_nothing = needs.writes.iter().all(|place| is_within(place, SCRATCH));
        if may_use_workspace && has(Capability::FileWrite) && writes_nothing {
            needs.writes.insert(Needs::WORKSPACE.into());
        }
    }
}

/// What the other entry points were seen to use or, failing that, anything.
fn borrowed(seen: &[Needs], kind: impl Fn(&Needs) -> &BTreeSet<String>) -> BTreeSet<String> {
    let others = seen.iter().filter(|other| other.entry.is_some());
    let known: BTreeSet<_> = others.flat_map(|other| kind(other).iter().cloned()).collect();
    if known.is_empty() { [Needs::ANY.to_owned()].into() } else { known }
}

/// The source tells which variables are read and who reads any, but not who reads which.
fn share_variables(all: &mut [Needs]) {
    let read: BTreeSet<_> = all.iter().flat_map(|needs| needs.variables.clone()).collect();
    for needs in all {
        if needs.capabilities.contains(&Capability::EnvAccess) {
            needs.variables.clone_from(&read);
        }
        let named = needs.hosts.iter().filter_map(|host| host.strip_prefix('$'));
        needs.variables.extend(named.filter(|name| read.contains(*name)).map(str::to_owned));
        let known = needs.programs.iter().filter_map(|name| RULES.programs.get(name));
        needs.variables.extend(known.flat_map(|program| program.variables.keys().cloned()));
    }
}

fn allowed_calls(profile: &Profile, runtime: Runtime, server: &Server) -> Vec<SystemCalls> {
    let listens_at_start = profile.start.port.is_some()
        || server.startup.observed.contains(&Capability::NetworkInbound)
        || server.observer.is_none();
    let those = |has: &dyn Fn(&Needs) -> bool| {
        profile.needs.iter().filter(|needs| has(needs)).map(Needs::holder).collect()
    };
    let holders = |occasion: &Occasion| -> Vec<String> {
        match *occasion {
            Occasion::Always => vec!["every server".to_owned()],
            Occasion::Runs(own) => {
                (own == runtime).then(|| format!("the {own} runtime")).into_iter().collect()
            }
            Occasion::Programs => those(&|needs| !needs.programs.is_empty()),
            Occasion::Writes => those(&|needs| !needs.writes.is_empty()),
            Occasion::Connects => those(&|needs| !needs.hosts.is_empty()),
            Occasion::Listens => those(&|needs| {
                let can = needs.capabilities.contains(&Capability::NetworkInbound);
                match needs.entry {
                    Some(_) => can,
                    None => listens_at_start && (can || profile.start.port.is_some()),
                }
            }),
        }
    };
    let groups = SYSTEM_CALLS.group.iter().map(|group| {
        group.calls(Vec::from_iter(group.when.iter().flat_map(holders).collect::<BTreeSet<_>>()))
    });
    groups.filter(|group| !group.needed_by.is_empty()).collect()
}

fn requirements(
    package: Option<&str>,
    runtime: Runtime,
    server: &Server,
) -> Result<Vec<String>, UsageError> {
    let is_npm = runtime == Runtime::Node;
    let (scheme, registry) =
        if is_npm { ("npm:", Registry::Npm) } else { ("pypi:", Registry::Pypi) };
    let parse = |text: &str| {
        let package = Package::of_launcher(registry, text.strip_prefix(scheme)?, None)?;
        matches!(runtime, Runtime::Node | Runtime::Python).then(|| package.requirement())
    };
    let refuse =
        |text: &str| UsageError(format!("the report's `{text}` is not a package with a version"));
    let own = package.map(|text| parse(text).ok_or_else(|| refuse(text))).transpose()?;
    let pins = server.launch.iter().flat_map(|launch| &launch.with);
    let is_plain = |pin: &str| is_plain_requirement(pin, is_npm) && !pin.contains(char::is_control);
    let pins = pins.map(|pin| if is_plain(pin) { Ok(pin.clone()) } else { Err(refuse(pin)) });
    own.into_iter().map(Ok).chain(pins).collect()
}
