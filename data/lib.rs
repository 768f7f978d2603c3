//! Internal to mcpgate: the files that the binary embeds.
//!
//! A package holds only files below its manifest, so this one's is at the repository's root.

/// The name and text of each file in `rules/catalog` and `rules/libraries`.
pub static SOURCE_RULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/source_rules.rs"));
/// Of every file in `rules`, so that a report can say which rules judged it.
pub const RULES_DIGEST: &str = env!("MCPGATE_RULES_DIGEST");

pub static CHAINS: &str = include_str!("../rules/chains.toml");
pub static GITLAB_TEMPLATE: &str = include_str!("../templates/mcpgate.yml");
pub static GUARD_CALLS: &str = include_str!("../rules/guard/calls.json");
pub static METADATA_ENGLISH: &str = include_str!("../rules/metadata/english.toml");
pub static METADATA_LANGUAGES: &str = include_str!("../rules/metadata/languages.toml");
pub static METADATA_SIGNS: &str = include_str!("../rules/metadata/signs.toml");
pub static METADATA_WARNINGS: &str = include_str!("../rules/metadata/warnings.toml");
pub static METADATA_WEIGHTS: &[u8] = include_bytes!("../rules/metadata/weights.bin");
pub static REVIEW_PROMPTS: &str = include_str!("../rules/review/prompts.toml");
pub static RUNTIME_AUTH: &str = include_str!("../rules/runtime/auth.toml");
pub static RUNTIME_CLIENTS: &str = include_str!("../rules/runtime/clients.toml");
pub static RUNTIME_HARDENING: &str = include_str!("../rules/runtime/hardening.toml");
pub static RUNTIME_INSTALL: &str = include_str!("../rules/runtime/install.toml");
pub static RUNTIME_PROBES: &str = include_str!("../rules/runtime/probes.toml");
pub static RUNTIME_READS: &str = include_str!("../rules/runtime/reads.toml");
pub static RUNTIME_SIGNS: &str = include_str!("../rules/runtime/signs.toml");
pub static RUNTIME_START: &str = include_str!("../rules/runtime/start.toml");
pub static RUNTIME_SYSTEM_CALLS: &str = include_str!("../rules/runtime/system-calls.toml");
pub static RUNTIME_VALUES: &str = include_str!("../rules/runtime/values.toml");
pub static SECRETS: &str = include_str!("../rules/secrets.toml");

/// An object file is parsed in place, which needs its headers aligned.
#[repr(C, align(32))]
pub struct Aligned<Bytes: ?Sized>(pub Bytes);

#[cfg(target_arch = "x86_64")]
pub static PROBES: &Aligned<[u8]> = &Aligned(*include_bytes!("../ebpf/probes.x86_64.o"));
#[cfg(target_arch = "aarch64")]
pub static PROBES: &Aligned<[u8]> = &Aligned(*include_bytes!("../ebpf/probes.aarch64.o"));
