//! What `rules/runtime/start.toml` says about a server that does not start.

use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) static RULES: LazyLock<StartRules> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_START).expect("the embedded start rules are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StartRules {
    pub(crate) extensions: serde_json::Map<String, serde_json::Value>,
    pub(crate) engine_clients: Vec<String>,
    pub(crate) missing: Vec<Missing>,
    pub(crate) arguments: Vec<Arguments>,
    pub(crate) subcommands: Arguments,
    pub(crate) remedy: Vec<Remedy>,
}

#[derive(Deserialize)]
pub(crate) struct Missing {
    pub(crate) log: Pattern,
    #[serde(default)]
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// Those with dashes are options, and the others positional.
    #[default]
    AsWritten,
    Options,
    Switches,
}

#[derive(Deserialize)]
pub(crate) struct Arguments {
    pub(crate) log: Pattern,
    pub(crate) words: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Remedy {
    pub(crate) log: Pattern,
    pub(crate) advice: String,
    pub(crate) installed: Option<String>,
    #[serde(default)]
    pub(crate) is_certain: bool,
}

/// The known ones, and those that a server with these capabilities says it has.
pub fn every_extension(capabilities: &Value) -> Map<String, Value> {
    let mut extensions = RULES.extensions.clone();
    for name in capabilities["extensions"].as_object().into_iter().flat_map(Map::keys) {
        extensions.entry(name).or_insert(json!({}));
    }
    extensions
}
