//! Finds out which era a server speaks.
//!
//! A legacy server may ignore `server/discover`, and a server that takes a minute to start is just
//! as silent. No wait tells them apart, so after a short one `initialize` is queued behind the
//! probe, and the answers decide.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use crate::refusal::{MODERN_VERSION, Refusal};
use crate::session::{Pending, Response, Session};
use crate::{Era, Error, Handshake, excerpt};

/// Newest first. The last was never published, but the first SDKs answer with it.
const LEGACY_VERSIONS: [&str; 5] =
    ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"];
/// How long a server that is running may take over a request that needs no work.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);
/// An HTTP server that has taken the connection does answer, but its first answer can be slow.
pub(crate) const HTTP_PATIENCE: Duration = Duration::from_secs(10);

type Answer = Result<Response, Error>;

pub(crate) async fn connect(session: &mut Session, patience: Duration) -> Result<Handshake, Error> {
    let handshake = match session.router.options.era {
        Some(Era::Modern) => modern(discover(session)?.response().await?)?,
        Some(Era::Legacy) => match initialize(session)?.response().await? {
            Err(refusal) if refusal.is_modern() => modern(discover(session)?.response().await?)?,
            response => legacy(response)?,
        },
        None => negotiate(session, patience).await?,
    };
    session.era = handshake.era;
    match handshake.era {
        Era::Legacy => {
            let agreed =
                LEGACY_VERSIONS.into_iter().find(|&known| known == handshake.protocol_version);
            session.router.legacy_version.get_or_init(|| agreed.unwrap_or(LEGACY_VERSIONS[0]));
            session.router.post(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        }
        Era::Modern => subscribe(session, &handshake.capabilities),
    }
    Ok(handshake)
}

async fn negotiate(session: &mut Session, patience: Duration) -> Result<Handshake, Error> {
    let mut probe = discover(session)?;
    if let Ok(probed) = timeout(patience, probe.response()).await {
        return match probed {
            probed if means_modern(&probed) => modern(probed?),
            Ok(_) | Err(Error::Http { .. }) => legacy(initialize(session)?.response().await?),
            Err(error) => Err(error),
        };
    }
    // The probe alone commits a server of both eras to neither, and `initialize` would then pick
    // legacy. A real modern request comes first, so that the era does not depend on start-up time.
    let _commitment = session.send(Era::Modern, "tools/list", json!({}), &Value::Null)?;
    let mut greeting = initialize(session)?;
    tokio::select! {
        biased;
        probed = probe.response() => {
            if !means_modern(&probed) {
                return legacy(greeting.response().await?);
            }
            match timeout(PATIENCE, greeting.response()).await {
                // The server has taken the last request as our choice all the same.
                Ok(Ok(Ok(result))) => legacy(Ok(result)),
                _ => modern(probed?),
            }
        }
        greeted = greeting.response() => match greeted {
            Ok(Ok(result)) => legacy(Ok(result)),
            Ok(Err(refusal)) if refusal.is_modern() => modern(probe.response().await?),
            greeted => match timeout(PATIENCE, probe.response()).await {
                Ok(probed) if means_modern(&probed) => modern(probed?),
                _ => legacy(greeted?),
            },
        }
    }
}

fn discover(session: &mut Session) -> Result<Pending, Error> {
    session.send(Era::Modern, "server/discover", json!({}), &Value::Null)
}

fn initialize(session: &mut Session) -> Result<Pending, Error> {
    let mut params = json!({
        "protocolVersion": LEGACY_VERSIONS[0],
        "capabilities": { "roots": { "listChanged": true }, "sampling": {}, "elicitation": {} },
        "clientInfo": session.client_info(),
    });
    for (name, settings) in &session.router.options.extensions {
        params["capabilities"]["extensions"][name] = settings.clone();
    }
    session.send(Era::Legacy, "initialize", params, &Value::Null)
}

/// Modern servers announce changes only to those who ask.
fn subscribe(session: &mut Session, capabilities: &Value) {
    let wanted: serde_json::Map<_, _> = ["tools", "prompts", "resources"]
        .into_iter()
        .filter(|list| capabilities[list]["listChanged"] == true)
        .map(|list| (format!("{list}ListChanged"), json!(true)))
        .collect();
    if !wanted.is_empty() {
        session.send_and_forget("subscriptions/listen", json!({ "notifications": wanted }));
    }
}

/// Some legacy servers answer any method with an empty result, and some that know the probe offer
/// only legacy versions.
fn means_modern(probed: &Answer) -> bool {
    let versions = match probed {
        Ok(Ok(result)) if result["supportedVersions"].is_array() => &result["supportedVersions"],
        Ok(Err(refusal)) if refusal.is_modern() => offered(refusal),
        _ => return false,
    };
    let offers =
        |version: &str| versions.as_array().is_some_and(|all| all.contains(&json!(version)));
    offers(MODERN_VERSION) || !LEGACY_VERSIONS.into_iter().any(offers)
}

fn offered(refusal: &Refusal) -> &Value {
    &refusal.0["data"]["supported"]
}

fn modern(response: Response) -> Result<Handshake, Error> {
    let result = response.map_err(|refusal| match offered(&refusal) {
        Value::Null => refusal.into(),
        versions => unknown_version(versions),
    })?;
    let versions = &result["supportedVersions"];
    if !versions.as_array().is_some_and(|all| all.iter().any(|known| known == MODERN_VERSION)) {
        return Err(unknown_version(versions));
    }
    let info = result["_meta"].get("io.modelcontextprotocol/serverInfo");
    Ok(handshake(Era::Modern, MODERN_VERSION, info.unwrap_or(&result["serverInfo"]), &result))
}

fn legacy(response: Response) -> Result<Handshake, Error> {
    let result = response?;
    let version = &result["protocolVersion"];
    let known = LEGACY_VERSIONS.into_iter().find(|known| version == known);
    let version = known.ok_or_else(|| unknown_version(version))?;
    Ok(handshake(Era::Legacy, version, &result["serverInfo"], &result))
}

fn handshake(era: Era, version: &str, info: &Value, result: &Value) -> Handshake {
    Handshake {
        era,
        protocol_version: version.to_owned(),
        server_name: info["name"].as_str().map(str::to_owned),
        instructions: result["instructions"].as_str().map(str::to_owned),
        capabilities: result["capabilities"].clone(),
    }
}

fn unknown_version(offered: &Value) -> Error {
    Error::Protocol(format!(
        "the server offers protocol version {}, and mcpgate knows 2024-11-05 to {MODERN_VERSION}",
        excerpt(&offered.to_string())
    ))
}
