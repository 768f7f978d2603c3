//! What `rules/runtime/install.toml` says about package managers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use serde::Deserialize;
use serde_json::Value;

pub(super) static RULES: LazyLock<InstallRules> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_INSTALL).expect("the embedded install rules are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct InstallRules {
    pub(super) interpreter_folders: Vec<String>,
    pub(super) other_locks: Vec<String>,
    stale_lock: Pattern,
    broken_lock: Pattern,
    causes: Vec<Cause>,
    pub(super) releases: BTreeMap<String, String>,
    lock_formats: Vec<LockFormat>,
    pub(super) settings: Settings,
}

#[derive(Deserialize)]
struct Cause {
    log: Pattern,
    advice: String,
}

#[derive(Deserialize)]
struct LockFormat {
    file: String,
    releases: Vec<Writer>,
}

#[derive(Deserialize)]
struct Writer {
    start: Pattern,
    release: String,
}

#[derive(Deserialize)]
pub(super) struct Settings {
    pub(super) node: Allowed,
    pub(super) uv: Allowed,
    pub(super) poetry: Allowed,
}

#[derive(Deserialize)]
pub(super) struct Allowed(Vec<String>);

impl Allowed {
    /// A manager fills `${NAME}` from its variables, which hold the user's credentials.
    pub(super) fn has(&self, key: &str, value: &str) -> bool {
        let plain = |key: &str| key.trim_end_matches("[]").replace('-', "").to_lowercase();
        self.0.iter().any(|own| plain(own) == plain(key)) && !value.contains("${")
    }

    pub(super) fn of(&self, table: &Value) -> Value {
        let settings = table.as_object().into_iter().flatten();
        let kept = settings.filter(|(key, value)| self.has(key, &value.to_string()));
        kept.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

impl InstallRules {
    pub(super) fn says_stale(&self, log: &str) -> bool {
        self.stale_lock.is_match(log) && !self.broken_lock.is_match(log)
    }

    pub(super) fn advice(&self, log: &str) -> Option<&str> {
        Some(&self.causes.iter().find(|cause| cause.log.is_match(log))?.advice)
    }

    /// The manager's release for a lock file whose format the usual one does not write.
    pub(super) fn writer_of(&self, file: &str, text: &str) -> Option<&str> {
        let start = &text[..text.floor_char_boundary(1000)];
        let format = self.lock_formats.iter().find(|format| format.file == file)?;
        Some(&format.releases.iter().find(|row| row.start.is_match(start))?.release)
    }
}
