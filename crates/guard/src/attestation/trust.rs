//! The trust root: a host's levels, and the public keys that may sign for them.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::VerifyingKey;
use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{Error, Signer, canonical, folder_of, parse_time, source};

const DEFAULT_LEVELS: [(&str, i64); 4] =
    [("public", 0), ("internal", 10), ("confidential", 20), ("secret", 30)];

#[derive(Clone, Debug, Deserialize)]
pub struct TrustRoot {
    scheme: Scheme,
    keys: Vec<TrustedKey>,
}

#[derive(Clone, Debug, Deserialize)]
struct Scheme {
    levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub name: String,
    /// A higher rank meets every demand for a lower one.
    pub rank: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TrustedKey {
    id: String,
    #[serde(deserialize_with = "public_key")]
    pub(super) public_key: VerifyingKey,
    /// Names, never aliases.
    pub(super) approved_clearances: Vec<String>,
    #[serde(default, deserialize_with = "time")]
    pub(super) not_after: Option<Timestamp>,
}

fn public_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<VerifyingKey, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
    let key = bytes.and_then(|bytes| VerifyingKey::try_from(&bytes[..]).ok());
    key.filter(|key| !key.is_weak())
        .ok_or_else(|| D::Error::custom("a `publicKey` is not an Ed25519 key in base64"))
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| parse_time(&text)).transpose().map_err(D::Error::custom)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error(format!("cannot use the trust root {}: {cause}", path.display()))
}

impl TrustRoot {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = source::read_file(path).map_err(|error| unusable(path, error))?;
        let json = canonical::parse(&bytes).map_err(|error| unusable(path, error))?;
        Self::of(&json).map_err(|cause| unusable(path, cause))
    }

    pub(super) fn of(json: &Value) -> Result<Self, String> {
        let root = Self::deserialize(json).map_err(|error| error.to_string())?;
        let levels = &root.scheme.levels;
        let names = levels.iter().flat_map(|level| level.aliases.iter().chain([&level.name]));
        distinct("level", names.cloned())?;
        distinct("rank", levels.iter().map(|level| level.rank.to_string()))?;
        distinct("key", root.keys.iter().map(|key| key.id.clone()))?;
        Ok(root)
    }

    /// By a level's name or alias.
    pub fn rank(&self, level: &str) -> Option<i64> {
        self.level(level).map(|level| level.rank)
    }

    /// As [`Self::rank`], for a level that the user named.
    pub fn known_level(&self, name: &str) -> Result<&Level, Error> {
        self.level(name).ok_or_else(|| {
            let names: Vec<_> = self.scheme.levels.iter().map(|it| it.name.as_str()).collect();
            Error(format!("the trust root has no level `{name}`; it has {}", names.join(", ")))
        })
    }

    pub(super) fn level(&self, name: &str) -> Option<&Level> {
        let is_meant = |it: &&Level| it.name == name || it.aliases.iter().any(|it| it == name);
        self.scheme.levels.iter().find(is_meant)
    }

    pub(super) fn key(&self, id: &str) -> Option<&TrustedKey> {
        self.keys.iter().find(|key| key.id == id)
    }
}

fn distinct(kind: &str, mut all: impl Iterator<Item = String>) -> Result<(), String> {
    let mut seen = HashSet::new();
    match all.find_map(|name| seen.replace(name)) {
        Some(name) => Err(format!("the {kind} `{name}` is there twice")),
        None => Ok(()),
    }
}

/// What a trust root is to allow a key.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// The levels of a new root. With none it gets the usual four.
    pub levels: Vec<Level>,
    /// With none, the key may sign for every level.
    pub approved: Vec<String>,
    pub not_after: Option<Timestamp>,
}

/// A trust root with one more key: checked, and not yet written.
#[derive(Debug)]
pub struct Enrolment {
    path: PathBuf,
    /// What the file held. `None` for a new one.
    before: Option<Vec<u8>>,
    after: Value,
    /// The levels that the key may sign for.
    pub approved: Vec<String>,
}

impl Enrolment {
    /// Keeps all that the file holds, fields that mcpgate does not know included.
    pub fn new(path: &Path, signer: &Signer, grant: &Grant) -> Result<Self, Error> {
        let before = present(path).map_err(|error| unusable(path, error))?;
        let mut json = match &before {
            Some(bytes) => canonical::parse(bytes).map_err(|error| unusable(path, error))?,
            None => fresh(&grant.levels),
        };
        let root = TrustRoot::of(&json).map_err(|cause| unusable(path, cause))?;
        if !grant.levels.is_empty() && grant.levels != root.scheme.levels {
            return Err(unusable(
                path,
                "it has other levels already; edit the file to change them",
            ));
        }
        if root.key(signer.id()).is_some() {
            return Err(unusable(path, format!("it has a key `{}` already", signer.id())));
        }
        let named = grant.approved.iter().map(|name| root.known_level(name));
        let named = named.collect::<Result<Vec<_>, _>>()?;
        let levels = root.scheme.levels.iter().filter(|it| named.is_empty() || named.contains(it));
        let approved: Vec<_> = levels.map(|level| level.name.clone()).collect();
        let mut key = json!({
            "id": signer.id(),
            "publicKey": signer.public_key(),
            "approvedClearances": approved,
        });
        if let Some(end) = grant.not_after {
            key["notAfter"] = end.to_string().into();
        }
        let keys = json.get_mut("keys").and_then(Value::as_array_mut);
        keys.ok_or_else(|| unusable(path, "it is not a JSON object"))?.push(key);
        Ok(Self { path: path.into(), before, after: json, approved })
    }

    pub fn write(&self) -> Result<(), Error> {
        // The user's own link, such as one into a shared folder, stays a link.
        let path = &self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let write = || {
            fs::create_dir_all(folder_of(path))?;
            // Held to the end. Not every system can lock a folder.
            let _lock = fs::File::open(folder_of(path)).and_then(|it| it.lock().map(|()| it));
            if present(path)? != self.before {
                return Err(io::Error::other("another program changed it meanwhile"));
            }
            let mut file = tempfile::Builder::new();
            #[cfg(unix)]
            file.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
            let mut file = file.prefix(".mcpgate-").tempfile_in(folder_of(path))?;
            if let Ok(old) = fs::metadata(path) {
                file.as_file().set_permissions(old.permissions())?;
            }
            writeln!(file, "{:#}", self.after)?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| {
            Error(format!("cannot write the trust root {}: {error}", self.path.display()))
        })
    }
}

fn present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match source::read_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

fn fresh(levels: &[Level]) -> Value {
    let usual = DEFAULT_LEVELS.map(|(name, rank)| json!({ "name": name, "rank": rank }));
    let levels = if levels.is_empty() { json!(usual) } else { json!(levels) };
    json!({ "scheme": { "name": "mcpgate", "levels": levels }, "keys": [] })
}
