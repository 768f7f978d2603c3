//! Signs of servers whose language or framework the analysis does not read.

use std::sync::OnceLock;

use regex::RegexSet;
use serde::Deserialize;

use super::Rules;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OtherServer {
    /// Completes "an MCP server ...".
    pub what: String,
    /// How the names of the files end.
    files: Vec<String>,
    /// Regular expressions, all of which the text must match.
    pub(crate) signs: Vec<String>,
    /// How the names end of the files that mark the top of its project.
    #[serde(default)]
    pub manifests: Vec<String>,
    /// Such a file may also be the library on which a server that can be read is built.
    #[serde(default)]
    pub may_be_library: bool,
    #[serde(skip)]
    compiled: OnceLock<RegexSet>,
}

impl OtherServer {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.signs.is_empty() {
            return Err("`signs` is empty".to_owned());
        }
        let mistake = self.signs.iter().find_map(|sign| regex_syntax::parse(sign).err());
        mistake.map_or(Ok(()), |error| Err(format!("`signs` is not valid: {error}")))
    }

    fn is_for(&self, path: &str) -> bool {
        self.files.iter().any(|ending| path.ends_with(ending))
    }

    fn matches(&self, text: &str) -> bool {
        let signs = self.compiled.get_or_init(|| RegexSet::new(&self.signs).unwrap_or_default());
        !signs.is_empty() && signs.matches(text).matched_all()
    }
}

impl Rules {
    /// The kind of server that the file makes, if it is one that the analysis does not read.
    pub fn other_server(&self, path: &str, text: &str) -> Option<&OtherServer> {
        self.other_servers.iter().find(|row| row.is_for(path) && row.matches(text))
    }

    /// Whether a file of this name could make such a server.
    pub fn may_be_other_server(&self, path: &str) -> bool {
        self.other_servers.iter().any(|row| row.is_for(path))
    }

    /// Whether a private package of this name is there to test or evaluate another.
    pub fn is_test_package(&self, name: &str) -> bool {
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
        let name = format!("-{}", words.join("-").to_lowercase());
        self.test_packages.iter().any(|ending| name.ends_with(&format!("-{ending}")))
    }
}
