//! Makes documents, and reads back what mcpgate put in their `verification`.
//!
//! The format types `verification` as text, so the binding is JSON inside a string. No other
//! verifier has to agree with us on how to sort or spell it.

use std::collections::BTreeMap;
use std::path::Path;

use mcpgate_model::Binding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, Signer, canonical, origin_of, source};

pub(super) const SERVER_CAPABILITY: &str = "mcp-server";
const BINDING_VERSION: u64 = 1;

/// What a signer says of a server.
#[derive(Clone, Debug)]
pub struct Claims {
    pub id: String,
    pub publisher: String,
    pub version: String,
    pub clearance: String,
    /// With none, the document holds wherever the server runs.
    pub origins: Vec<String>,
    pub binding: Binding,
}

#[derive(Serialize)]
struct Verification<'a> {
    /// Marks the text as ours, and gives its version.
    mcpgate: u64,
    #[serde(flatten)]
    binding: &'a Binding,
}

/// The part of a binding that a host enforces.
#[derive(Deserialize)]
pub(super) struct Bound {
    pub(super) tools: BTreeMap<String, String>,
    pub(super) code: String,
}

/// The signed document, as the text of its file.
pub fn sign(claims: &Claims, signer: &Signer) -> Result<String, Error> {
    let Claims { id, publisher, version, clearance, origins, binding } = claims;
    let named =
        [("id", id), ("publisher", publisher), ("version", version), ("clearance", clearance)];
    if let Some((name, _)) = named.iter().find(|(_, text)| text.trim().is_empty()) {
        return Err(Error(format!("the document's {name} cannot be empty")));
    }
    let mut document = json!({
        "v": "1.0",
        "id": id,
        "publisher": publisher,
        "version": version,
        "clearance": clearance,
        "capabilities": [SERVER_CAPABILITY],
    });
    if !origins.is_empty() {
        let mut origins =
            origins.iter().map(|url| origin_of(url)).collect::<Result<Vec<_>, _>>()?;
        origins.sort();
        origins.dedup();
        document["netAllowedHosts"] = origins.into();
    }
    let verification = json!(Verification { mcpgate: BINDING_VERSION, binding });
    document["verification"] = verification.to_string().into();
    document["signerKeyId"] = signer.id().into();
    document["signature"] = signer.sign(&canonical::signed_bytes(&document)).into();
    Ok(format!("{document:#}\n"))
}

/// Whether the file holds a document, whoever signed it.
pub fn is_document(path: &Path) -> bool {
    let json = source::read_file(path).ok().and_then(|bytes| canonical::parse(&bytes).ok());
    json.is_some_and(|json| json["v"].is_string() && json["capabilities"].is_array())
}

/// `None` for another signer's `verification`, or none at all.
pub(super) fn bound(verification: &Value) -> Result<Option<Bound>, String> {
    let parsed = verification.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let Some(ours) = parsed.filter(|it| it.get("mcpgate").is_some()) else { return Ok(None) };
    if ours["mcpgate"] != BINDING_VERSION {
        return Err(format!(
            "`verification` has version {:.20}, and this mcpgate reads {BINDING_VERSION}; upgrade it",
            ours["mcpgate"].to_string()
        ));
    }
    let malformed = |error: serde_json::Error| {
        format!("`verification` is malformed: {:.200}", error.to_string())
    };
    Bound::deserialize(ours).map(Some).map_err(malformed)
}
