//! `rules/runtime/hardening.toml` and `system-calls.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_model::{ArgumentBits, Capability, Runtime, SystemCalls};
use regex::Regex;
use serde::Deserialize;

use crate::live::pattern;

pub(super) static RULES: LazyLock<HardeningRules> = LazyLock::new(|| {
    toml::from_str(include_str!("../../rules/runtime/hardening.toml"))
        .expect("the embedded hardening rules are valid")
});

pub(super) static SYSTEM_CALLS: LazyLock<Groups> = LazyLock::new(|| {
    toml::from_str(include_str!("../../rules/runtime/system-calls.toml"))
        .expect("the embedded system calls are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct HardeningRules {
    #[serde(deserialize_with = "pattern")]
    pub(super) shell: Regex,
    #[serde(deserialize_with = "pattern")]
    pub(super) system_variable: Regex,
    #[serde(deserialize_with = "pattern")]
    pub(super) system_place: Regex,
    #[serde(deserialize_with = "pattern")]
    pub(super) optional_file: Regex,
    #[serde(deserialize_with = "pattern")]
    pub(super) common_program: Regex,
    pub(super) runtimes: Vec<RuntimeRow>,
    pub(super) programs: BTreeMap<String, KnownProgram>,
    pub(super) advice: BTreeMap<Capability, String>,
}

#[derive(Deserialize)]
pub(super) struct RuntimeRow {
    pub(super) runtime: Runtime,
    #[serde(deserialize_with = "pattern")]
    pub(super) command: Regex,
    #[serde(deserialize_with = "pattern")]
    pub(super) source: Regex,
    pub(super) image: String,
}

#[derive(Deserialize)]
pub(super) struct KnownProgram {
    pub(super) package: String,
    #[serde(default)]
    pub(super) variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(super) struct Groups {
    pub(super) group: Vec<Group>,
}

#[derive(Deserialize)]
pub(super) struct Group {
    pub(super) purpose: String,
    pub(super) when: Vec<Occasion>,
    pub(super) names: Vec<String>,
    #[serde(default)]
    pub(super) conditions: Vec<ArgumentBits>,
}

impl Group {
    pub(super) fn calls(&self, needed_by: Vec<String>) -> SystemCalls {
        let (purpose, names) = (self.purpose.clone(), self.names.clone());
        SystemCalls { purpose, needed_by, names, conditions: self.conditions.clone() }
    }
}

/// All that any profile may allow.
pub(crate) fn all_system_calls() -> Vec<SystemCalls> {
    SYSTEM_CALLS.group.iter().map(|group| group.calls(Vec::new())).collect()
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Occasion {
    Always,
    Programs,
    Writes,
    Connects,
    Listens,
    #[serde(untagged)]
    Runs(Runtime),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_capability_has_advice_and_every_runtime_an_image() {
        assert_eq!(RULES.advice.keys().copied().collect::<Vec<_>>(), Capability::ALL);
        assert_eq!(RULES.runtimes.iter().map(|row| row.runtime).collect::<Vec<_>>(), Runtime::ALL);
    }

    #[test]
    fn no_call_is_allowed_both_with_and_without_conditions() {
        let (free, bound): (Vec<_>, Vec<_>) =
            SYSTEM_CALLS.group.iter().partition(|group| group.conditions.is_empty());
        for name in bound.iter().flat_map(|group| &group.names) {
            assert!(free.iter().all(|group| !group.names.contains(name)), "{name}");
        }
    }
}
