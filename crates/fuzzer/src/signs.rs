//! The patterns of `rules/runtime/signs.toml`.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

pub(crate) static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    toml::from_str(include_str!("../rules/runtime/signs.toml"))
        .expect("the embedded signs are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Signs {
    pub(crate) creating_tool: Sign,
    pub(crate) listing_tool: Sign,
    pub(crate) destroying_tool: Sign,
    pub(crate) configuring_tool: Sign,
    pub(crate) sign_in_tool: Sign,
    pub(crate) failure: Sign,
    pub(crate) sign_in_wanted: Sign,
    pub(crate) explained_refusal: Sign,
    pub(crate) no_such_file: Sign,
    pub(crate) bad_content: Sign,
    pub(crate) sql_syntax_error: Sign,
    pub(crate) code_syntax_error: Sign,
    pub(crate) shell: Sign,
    pub(crate) launcher: Sign,
    pub(crate) incidental_program: Sign,
    pub(crate) incidental_file: Sign,
    pub(crate) bookkeeping_file: Sign,
    pub(crate) database_file: Sign,
}

pub(crate) struct Sign(Regex);

impl Sign {
    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl<'de> Deserialize<'de> for Sign {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether `path` is `folder` or lies below it.
pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `getUserId` as `get user id`, so that one pattern reads every naming style.
pub(crate) fn words(name: &str) -> String {
    mcpgate_model::words(name).join(" ")
}
