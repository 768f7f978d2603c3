//! A profile as a container has it: the same for Docker, Compose and Kubernetes.

use std::collections::BTreeMap;
use std::path::Path;

use mcpgate_model::{Deployment, Needs, Profile};

use super::quote::needed_by;

pub(super) const PROJECT: &str = "/app";
pub(super) const WORKSPACE: &str = "/workspace";
pub(super) const HOME: &str = "/home/mcp";
pub(super) const SCRATCH: &str = "/tmp";
pub(super) const USER: u32 = 1000;

// The jail's limits, within which the audit saw the server work.
pub(super) const MEMORY_MIB: u32 = 2048;
pub(super) const TASKS: u32 = 512;
pub(super) const SCRATCH_MIB: u32 = 512;

pub(super) type Grants<'a> = BTreeMap<&'a String, Vec<String>>;

pub(super) struct Layout<'a> {
    pub(super) deployment: &'a Deployment,
    pub(super) profile: &'a Profile,
    pub(super) mounts: Vec<Mount>,
    pub(super) hosts: Grants<'a>,
    pub(super) programs: Grants<'a>,
    pub(super) variables: Grants<'a>,
}

pub(super) struct Mount {
    pub(super) path: String,
    pub(super) kind: Kind,
    /// Each way in which it is used, as a phrase, with those who need that.
    uses: Vec<(String, Vec<String>)>,
}

pub(super) enum Kind {
    /// The one folder of the host's, which the user names.
    Workspace {
        is_writable: bool,
    },
    Scratch,
    /// Starts as a copy of what the image has there.
    Volume {
        name: String,
    },
}

impl<'a> Layout<'a> {
    pub(super) fn new(deployment: &'a Deployment) -> Self {
        let profile = &deployment.profile;
        Self {
            deployment,
            profile,
            mounts: mounts(deployment),
            hosts: profile.grants(|needs| &needs.hosts),
            programs: profile.grants(|needs| &needs.programs),
            variables: profile.grants(|needs| &needs.variables),
        }
    }

    pub(super) fn has_network(&self) -> bool {
        !self.hosts.is_empty() || self.profile.start.port.is_some()
    }

    pub(super) fn has_workspace(&self) -> bool {
        self.mounts.iter().any(|mount| matches!(mount.kind, Kind::Workspace { .. }))
    }

    pub(super) fn volumes(&self) -> impl Iterator<Item = (&String, &Mount)> {
        self.mounts.iter().filter_map(|mount| match &mount.kind {
            Kind::Volume { name } => Some((name, mount)),
            _ => None,
        })
    }

    /// Every permission, as a phrase, with those who need it.
    pub(super) fn permissions(&self) -> Vec<(String, &Vec<String>)> {
        let mounts =
            self.mounts.iter().flat_map(|mount| &mount.uses).map(|(it, who)| (it.clone(), who));
        let programs = self.programs.iter().map(|(name, who)| (program_phrase(name), who));
        let hosts = self.hosts.iter().map(|(host, who)| (host_phrase(host), who));
        let variables = self.variables.iter().map(|(name, who)| (format!("Variable {name}"), who));
        mounts.chain(programs).chain(hosts).chain(variables).collect()
    }
}

impl Mount {
    /// Comments that say who needs it.
    pub(super) fn reasons(&self, indent: usize) -> String {
        self.uses.iter().map(|(phrase, holders)| needed_by(indent, phrase, holders)).collect()
    }
}

pub(super) fn program_phrase(name: &str) -> String {
    format!("Run {}", if name == Needs::ANY { "any program".into() } else { in_container(name) })
}

pub(super) fn host_phrase(host: &str) -> String {
    match host.strip_prefix('$') {
        Some(variable) => format!("Connect to the host in {variable}"),
        None if host == Needs::ANY => "Connect to any host".into(),
        None => format!("Connect to {host}"),
    }
}

pub(super) fn in_container(text: &str) -> String {
    let names = [(Needs::PROJECT, PROJECT), (Needs::WORKSPACE, WORKSPACE), (Needs::HOME, HOME)];
    names.iter().fold(text.to_owned(), |text, (name, path)| text.replace(name, path))
}

fn mounts(deployment: &Deployment) -> Vec<Mount> {
    let profile = &deployment.profile;
    let mut written = BTreeMap::<String, Vec<String>>::new();
    for (place, holders) in profile.grants(|needs| &needs.writes) {
        let path = in_container(place);
        let outer = written.keys().find(|outer| Path::new(&path).starts_with(outer)).cloned();
        written.entry(outer.unwrap_or(path)).or_default().extend(holders);
    }
    let mut readers = profile.grants(|needs| &needs.reads).remove(&Needs::WORKSPACE.to_owned());
    if readers.is_some() {
        written.entry(WORKSPACE.into()).or_default();
    }
    let mount = |(path, mut writers): (String, Vec<String>)| {
        writers.sort();
        writers.dedup();
        let kind = match path.as_str() {
            WORKSPACE => Kind::Workspace { is_writable: !writers.is_empty() },
            SCRATCH => Kind::Scratch,
            _ => Kind::Volume {
                name: format!("{}-{}", deployment.name, &mcpgate_model::digest([&path])[..8]),
            },
        };
        let readers = readers.take_if(|_| path == WORKSPACE).unwrap_or_default();
        let mut uses = vec![(format!("Read {path}"), readers), (format!("Write {path}"), writers)];
        uses.retain(|(_, holders)| !holders.is_empty());
        Mount { path, kind, uses }
    };
    written.into_iter().map(mount).collect()
}
