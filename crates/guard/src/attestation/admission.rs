//! Decides whether a document admits its server. The format fixes the order of the checks.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::Signature;
use jiff::Timestamp;
use serde_json::Value;

use super::document::{self, SERVER_CAPABILITY};
use super::trust::TrustedKey;
use super::{TrustRoot, canonical, origin_of};

/// What the host asks of a server.
#[derive(Clone, Copy, Debug)]
pub struct Demand<'a> {
    /// Any URL of the server. `None` is a server on stdio.
    pub origin: Option<&'a str>,
    /// The least clearance, by name or alias.
    pub level: &'a str,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct Rejection {
    /// The format's word, such as `bad_signature`.
    pub reason: &'static str,
    /// May quote the document, which is untrusted.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admitted {
    pub id: String,
    pub version: String,
    /// The level's name, even where the document has an alias.
    pub clearance: String,
    pub rank: i64,
    /// From when the signer is no longer trusted.
    pub not_after: Option<Timestamp>,
    /// Each audited tool's name and digest. `None` unless mcpgate made the document.
    pub tools: Option<BTreeMap<String, String>>,
    /// The digest of the audited files. `None` unless mcpgate made the document.
    pub code: Option<String>,
}

fn reject<T>(reason: &'static str, detail: impl Into<String>) -> Result<T, Rejection> {
    Err(Rejection { reason, detail: detail.into() })
}

/// A field as a message may quote it.
fn quoted(value: &Value) -> String {
    format!("{:.200}", value.to_string())
}

impl Admitted {
    /// `found` is the digest of the code at hand.
    pub fn binds_code(&self, found: &str) -> Result<(), Rejection> {
        let (reason, detail) = match &self.code {
            Some(attested) if attested == found => return Ok(()),
            Some(_) => ("code_mismatch", "the server's files are not those that were audited"),
            None => (
                "code_not_bound",
                "the document has no digest of the code, since mcpgate did not make it",
            ),
        };
        Err(Rejection { reason, detail: detail.into() })
    }
}

pub fn verify(
    document: Option<&[u8]>,
    root: &TrustRoot,
    demand: &Demand,
) -> Result<Admitted, Rejection> {
    let document = &well_formed(document)?;
    let text = |name: &str| document[name].as_str().unwrap_or_default();
    if text("signerKeyId").is_empty() || text("signature").is_empty() {
        return reject("unsigned", "the document needs a `signerKeyId` and a `signature`");
    }
    let signer = quoted(&document["signerKeyId"]);
    let Some(key) = root.key(text("signerKeyId")) else {
        return reject("signer_not_trusted", format!("the trust root has no key {signer}"));
    };
    if let Some(end) = key.not_after.filter(|&end| demand.now >= end) {
        return reject("signer_expired", format!("the key {signer} expired at {end}"));
    }
    let clearance = quoted(&document["clearance"]);
    let Some(level) = root.level(text("clearance")) else {
        return reject("signer_not_approved", format!("the trust root has no level {clearance}"));
    };
    if !key.approved_clearances.contains(&level.name) {
        let detail = format!("the key {signer} may not sign for {clearance}");
        return reject("signer_not_approved", detail);
    }
    if !is_signed_by(document, key) {
        let detail = format!("the document was changed, or the key {signer} did not sign it");
        return reject("bad_signature", detail);
    }
    if root.rank(demand.level).is_none_or(|required| level.rank < required) {
        let detail = format!("the clearance {clearance} does not reach \"{}\"", demand.level);
        return reject("below_required", detail);
    }
    check_origin(&document["netAllowedHosts"], demand.origin)?;
    // To pass over a binding that cannot be read would admit every tool.
    let bound = document::bound(&document["verification"])
        .or_else(|cause| reject("unsupported_version", cause))?;
    let (tools, code) = bound.map(|bound| (bound.tools, bound.code)).unzip();
    Ok(Admitted {
        id: text("id").into(),
        version: text("version").into(),
        clearance: level.name.clone(),
        rank: level.rank,
        not_after: key.not_after,
        tools,
        code,
    })
}

fn well_formed(bytes: Option<&[u8]>) -> Result<Value, Rejection> {
    let document = match bytes.map(canonical::parse) {
        None | Some(Ok(Value::Null)) => return reject("not_mcp_server", "there is no document"),
        Some(Ok(document)) if document.is_object() => document,
        Some(Ok(_)) => return reject("not_mcp_server", "the document is not a JSON object"),
        Some(Err(error)) => {
            return reject("not_mcp_server", format!("the document is malformed: {error}"));
        }
    };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let minor = document["v"].as_str().and_then(|version| version.strip_prefix("1."));
    if !minor.is_some_and(is_number) {
        let detail = format!("`v` is {}, and mcpgate reads \"1.x\"", quoted(&document["v"]));
        return reject("unsupported_version", detail);
    }
    let capabilities = document["capabilities"].as_array();
    if !capabilities.is_some_and(|all| all.iter().any(|it| it == SERVER_CAPABILITY)) {
        return reject("not_mcp_server", format!("`capabilities` lacks \"{SERVER_CAPABILITY}\""));
    }
    let is_lacking = |name: &&str| document[*name].as_str().is_none_or(str::is_empty);
    match ["id", "publisher", "version"].into_iter().find(is_lacking) {
        Some(name) => reject("not_mcp_server", format!("`{name}` is missing, empty or not text")),
        None => Ok(document),
    }
}

fn is_signed_by(document: &Value, key: &TrustedKey) -> bool {
    let bytes = document["signature"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    bytes.and_then(|bytes| Signature::from_slice(&bytes).ok()).is_some_and(|signature| {
        key.public_key.verify_strict(&canonical::signed_bytes(document), &signature).is_ok()
    })
}

fn check_origin(bound: &Value, url: Option<&str>) -> Result<(), Rejection> {
    let hosts = match bound {
        Value::Null => return Ok(()),
        Value::Array(hosts) if hosts.is_empty() => return Ok(()),
        Value::Array(hosts) => hosts,
        _ => return reject("host_not_bound", "`netAllowedHosts` is not a list"),
    };
    let origin = url.and_then(|url| origin_of(url).ok());
    let mut allowed = hosts.iter().filter_map(|host| origin_of(host.as_str()?).ok());
    if allowed.any(|host| Some(host) == origin) {
        return Ok(());
    }
    let place = origin.as_deref().unwrap_or("a server without an origin");
    reject("host_not_bound", format!("the document holds for {}, not for {place}", quoted(bound)))
}
