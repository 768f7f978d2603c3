//! `rules/chains.toml`.

use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use serde::Deserialize;

pub(super) static WORDS: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(mcpgate_data::CHAINS).expect("the embedded words are valid"));

#[derive(Deserialize)]
pub(super) struct Vocabulary {
    pub(super) parameters: Parameters,
    pub(super) purposes: Purposes,
    pub(super) names: Names,
    pub(super) limits: Limits,
    pub(super) sinks: Sinks,
}

#[derive(Deserialize)]
pub(super) struct Parameters {
    pub(super) path: Vec<String>,
    pub(super) content: Vec<String>,
    pub(super) address: Vec<String>,
    pub(super) recipient: Vec<String>,
    pub(super) variable: Vec<String>,
    pub(super) remote: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Purposes {
    pub(super) write: Vec<String>,
    pub(super) read: Vec<String>,
    pub(super) show: Vec<String>,
    pub(super) environment: Vec<String>,
    pub(super) request: Vec<String>,
    pub(super) deliver: Vec<String>,
    pub(super) retrieve: Vec<String>,
    pub(super) outside: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Names {
    pub(super) other_formats: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Limits {
    pub(super) server: Vec<String>,
    pub(super) files: Vec<String>,
    pub(super) hosts: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Sinks {
    pub(super) write: Pattern,
}
