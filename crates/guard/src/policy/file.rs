//! The policy file as it is written.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::arguments::ArgumentRule;
use super::{Mode, Rate};
use crate::attestation::is_url;
use crate::{Error, semantic};

const VERSION: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct File {
    version: i64,
    pub(super) mode: Mode,
    pub(super) log: Option<PathBuf>,
    pub(super) tiers: Option<Vec<String>>,
    pub(super) tier: Option<String>,
    pub(super) rate: Option<Rate>,
    pub(super) filter: Option<bool>,
    pub(super) max_message_bytes: Option<usize>,
    pub(super) methods: Vec<String>,
    pub(super) attestation: Option<Attestation>,
    pub(super) tools: BTreeMap<String, Entry>,
    pub(super) resources: Option<Entry>,
    pub(super) prompts: Option<Entry>,
    pub(super) http: Http,
    pub(super) issuers: Vec<Issuer>,
    pub(super) service_keys: Vec<ServiceKey>,
    pub(super) semantic: Option<semantic::Settings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Entry {
    pub(super) allow: Option<bool>,
    /// Which resources or prompts are meant. With none, all are.
    pub(super) only: Option<Vec<String>>,
    pub(super) tier: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) callers: Option<Vec<String>>,
    pub(super) rate: Option<Rate>,
    pub(super) filter: Option<bool>,
    pub(super) validate: Option<bool>,
    pub(super) arguments: BTreeMap<String, ArgumentRule>,
}

impl Entry {
    /// Whether it keeps nothing from anyone.
    pub(super) fn is_open(&self) -> bool {
        self.allow != Some(false)
            && self.tier.is_none()
            && self.scopes.is_empty()
            && self.callers.is_none()
            && self.arguments.is_empty()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Attestation {
    /// A file or a URL.
    pub(crate) document: Option<String>,
    pub(crate) trust_root: PathBuf,
    pub(crate) require: String,
    pub(crate) id: Option<String>,
    pub(crate) origin: Option<String>,
    pub(crate) code: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Http {
    pub(crate) listen: Option<String>,
    pub(crate) upstream: Option<String>,
    /// Where clients reach the guard.
    pub(crate) url: Option<String>,
    pub(crate) origins: Vec<String>,
    pub(crate) anonymous: Option<bool>,
    pub(crate) upstream_headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Issuer {
    pub(crate) name: String,
    pub(crate) issuer: String,
    /// A file or a URL.
    pub(crate) keys: String,
    pub(crate) audience: Option<String>,
    pub(crate) header: Option<String>,
    pub(crate) tier: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ServiceKey {
    pub(crate) name: String,
    pub(crate) variable: Option<String>,
    pub(crate) sha256: Option<String>,
    pub(crate) header: Option<String>,
    pub(crate) tier: Option<String>,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display();
        let bytes = fs::read(path)
            .map_err(|error| Error(format!("cannot read the policy {name}: {error}")))?;
        let folder = std::path::absolute(path).unwrap_or_default();
        Self::parse(&mcpgate_model::decoded(&bytes), folder.parent().unwrap_or(&folder))
            .map_err(|cause| Error(format!("the policy {name}: {cause}")))
    }

    /// Relative paths start from `folder`, since a client starts the guard anywhere.
    pub(super) fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        // Only the line's number is given, because the line may hold a secret.
        let located = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        };
        match text.parse::<toml::Table>().map_err(located)?.get("version") {
            Some(toml::Value::Integer(VERSION)) => {}
            Some(toml::Value::Integer(later)) if *later > VERSION => {
                return Err(format!(
                    "it has version {later}, and this mcpgate reads {VERSION}; upgrade it"
                ));
            }
            _ => return Err(format!("it has to start with `version = {VERSION}`")),
        }
        let mut file: Self = toml::from_str(text).map_err(located)?;
        file.anchor(folder);
        Ok(file)
    }

    fn anchor(&mut self, folder: &Path) {
        let mut paths: Vec<_> = self.log.iter_mut().collect();
        let mut sources: Vec<_> = self.issuers.iter_mut().map(|issuer| &mut issuer.keys).collect();
        if let Some(attestation) = &mut self.attestation {
            paths.extend(attestation.code.iter_mut().chain([&mut attestation.trust_root]));
            sources.extend(&mut attestation.document);
        }
        let entries = self.tools.values_mut().chain(&mut self.resources).chain(&mut self.prompts);
        let rules = entries.flat_map(|entry| entry.arguments.values_mut());
        paths.extend(rules.flat_map(ArgumentRule::paths));
        for path in paths {
            *path = folder.join(&*path);
        }
        for source in sources.into_iter().filter(|source| !is_url(source)) {
            *source = folder.join(&*source).to_string_lossy().into_owned();
        }
    }
}
