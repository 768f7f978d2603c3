//! What a worker's container is allowed, in one place.

use std::collections::BTreeMap;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig,
    ImageInspect,
};
use tracing::level_filters::LevelFilter;

use crate::view::{View, volume};
use crate::worker::WORKER_VERB;

/// An empty volume in the container, for the binary and its cache. No file of the image's is in it.
pub(crate) const OWN_FOLDER: &str = "/.mcpgate";
pub(crate) const HOME: &str = "/.mcpgate/home";
const CAPABILITIES: &[&str] = &[
    // Namespaces, mounts and eBPF.
    "SYS_ADMIN",
    // Running the jail as nobody, and ending it.
    "SETUID",
    "SETGID",
    "KILL",
    // Reading a project whoever owns it, and showing it to nobody as their own.
    "DAC_OVERRIDE",
    "CHOWN",
    "FOWNER",
];

/// Each of the engine's own profiles refuses the mounts that a jail is made of.
const SECURITY_OPTIONS: &[&str] =
    &["seccomp=unconfined", "apparmor=unconfined", "label=disable", "no-new-privileges"];

/// Even a loader that is brought along loads the libraries that this file lists.
pub(crate) const PRELOAD_LIST: &str = "/etc/ld.so.preload";

#[derive(Clone, Copy)]
pub(crate) enum Network {
    None,
    Bridge,
    /// For a registry or proxy on the host's loopback.
    Host,
}

pub(crate) struct Definition<'a> {
    pub(crate) image: &'a ImageInspect,
    /// The words that start mcpgate.
    pub(crate) program: Vec<String>,
    pub(crate) view: &'a View,
    pub(crate) folder: String,
    pub(crate) network: Network,
    /// The user's registry and proxy settings.
    pub(crate) variables: &'a BTreeMap<String, String>,
}

fn owned(words: &[&str]) -> Option<Vec<String>> {
    Some(words.iter().map(|&word| word.to_owned()).collect())
}

impl Definition<'_> {
    pub(crate) fn into_body(self) -> ContainerCreateBody {
        ContainerCreateBody {
            // By its id, so that it is the image whose variables were read.
            image: self.image.id.clone(),
            env: Some(self.environment()),
            host_config: Some(self.host_config()),
            entrypoint: Some(self.program),
            cmd: owned(&[WORKER_VERB]),
            healthcheck: Some(HealthConfig { test: owned(&["NONE"]), ..HealthConfig::default() }),
            user: Some("0:0".into()),
            working_dir: Some(self.folder),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            ..ContainerCreateBody::default()
        }
    }

    fn host_config(&self) -> HostConfig {
        let network = match self.network {
            Network::None => "none",
            Network::Bridge => "bridge",
            Network::Host => "host",
        };
        HostConfig {
            cap_drop: owned(&["ALL"]),
            cap_add: owned(CAPABILITIES),
            security_opt: owned(SECURITY_OPTIONS),
            // These replace the engine's lists for /proc: a jail can mount its own only while the
            // container's is whole.
            masked_paths: Some([&self.view.masked[..], &[PRELOAD_LIST.to_owned()]].concat()),
            readonly_paths: Some(Vec::new()),
            mounts: Some([&self.view.mounts[..], &[volume(OWN_FOLDER)]].concat()),
            network_mode: Some(network.into()),
            cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
            auto_remove: Some(true),
            init: Some(false),
            // Results hold the server's words and the user's variables, not yet masked.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..HostConfig::default()
        }
    }

    /// Of the image's variables only `PATH` stays, to find its runtimes by. A bare name unsets one.
    fn environment(&self) -> Vec<String> {
        let mut variables = self.variables.clone();
        variables.insert("HOME".into(), HOME.into());
        variables.insert("MCPGATE_LOG".into(), LevelFilter::current().to_string());
        let inherited = self.image.config.iter().flat_map(|config| config.env.iter().flatten());
        let names = inherited.filter_map(|variable| variable.split('=').next());
        let unset = names.filter(|name| *name != "PATH" && !variables.contains_key(*name));
        let set = variables.iter().map(|(name, value)| format!("{name}={value}"));
        unset.map(str::to_owned).chain(set).collect()
    }
}
