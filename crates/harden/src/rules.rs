//! `rules/runtime/hardening.toml` and `system-calls.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use mcpgate_model::{ArgumentBits, Capability, Runtime, SystemCalls};
use serde::Deserialize;

pub(crate) static RULES: LazyLock<HardeningRules> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_HARDENING).expect("the embedded hardening rules are valid")
});

pub(crate) static SYSTEM_CALLS: LazyLock<Groups> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_SYSTEM_CALLS).expect("the embedded system calls are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct HardeningRules {
    pub(crate) shell: Pattern,
    pub(crate) system_variable: Pattern,
    pub(crate) system_place: Pattern,
    pub(crate) optional_file: Pattern,
    pub(crate) common_program: Pattern,
    pub(crate) runtimes: Vec<RuntimeRow>,
    pub(crate) programs: BTreeMap<String, KnownProgram>,
    pub(crate) advice: BTreeMap<Capability, String>,
}

#[derive(Deserialize)]
pub(crate) struct RuntimeRow {
    pub(crate) runtime: Runtime,
    pub(crate) command: Pattern,
    pub(crate) source: Pattern,
    pub(crate) image: String,
}

#[derive(Deserialize)]
pub(crate) struct KnownProgram {
    pub(crate) package: String,
    #[serde(default)]
    pub(crate) variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(crate) struct Groups {
    pub(crate) group: Vec<Group>,
}

#[derive(Deserialize)]
pub(crate) struct Group {
    pub(crate) purpose: String,
    pub(crate) when: Vec<Occasion>,
    pub(crate) names: Vec<String>,
    #[serde(default)]
    pub(crate) conditions: Vec<ArgumentBits>,
}

impl Group {
    pub(crate) fn calls(&self, needed_by: Vec<String>) -> SystemCalls {
        let (purpose, names) = (self.purpose.clone(), self.names.clone());
        SystemCalls { purpose, needed_by, names, conditions: self.conditions.clone() }
    }
}

/// All that any profile may allow.
pub fn all_system_calls() -> Vec<SystemCalls> {
    SYSTEM_CALLS.group.iter().map(|group| group.calls(Vec::new())).collect()
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Occasion {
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
