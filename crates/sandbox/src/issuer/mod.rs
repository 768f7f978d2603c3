//! An OAuth issuer that answers under every name on the decoy network, and the tokens that it makes.
//!
//! Its keys are public and guard nothing: only a server in a jail is ever shown them. They are
//! fixed, as are the times in a token, so that each run sends the same bytes.

mod signer;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, Header};
use mcpgate_model::{Event, TokenKind};
use ring::rsa::{KeyPair, PublicKeyComponents};
use serde_json::{Value, json};

const OWN_KEY: &[u8] = include_bytes!("own.der");
const STRANGERS_KEY: &[u8] = include_bytes!("stranger.der");
const KEY_ID: &str = "decoy";
const CLIENT: &str = "mcpgate";
const OTHER_AUDIENCE: &str = "https://other-service.decoy.example";
/// In 2023.
const ISSUED_AT: u64 = 1_700_000_000;
const EXPIRED_AT: u64 = ISSUED_AT + 3600;
/// In 2100.
const EXPIRES_AT: u64 = 4_102_444_800;
const METADATA_PATHS: [&str; 2] =
    ["/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"];

/// What a server wants a token to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub issuer: String,
    pub audience: String,
    pub scopes: Vec<String>,
}

impl Grant {
    pub fn token(&self, kind: TokenKind, subject: &str) -> String {
        let claims = json!({
            "iss": self.issuer,
            "aud": if kind == TokenKind::WrongAudience { OTHER_AUDIENCE } else { &self.audience },
            "sub": subject,
            "client_id": CLIENT,
            "azp": CLIENT,
            "scope": self.scopes.join(" "),
            "scp": self.scopes,
            "iat": ISSUED_AT,
            "exp": if kind == TokenKind::Expired { EXPIRED_AT } else { EXPIRES_AT },
        });
        match kind {
            TokenKind::Unsigned => {
                let header = json!({ "alg": "none", "typ": "JWT", "kid": KEY_ID });
                let encoded = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
                format!("{}.{}.", encoded(header), encoded(claims))
            }
            TokenKind::WrongKey => signed(&claims, STRANGERS_KEY),
            _ => signed(&claims, OWN_KEY),
        }
    }
}

fn signed(claims: &Value, key: &[u8]) -> String {
    let header = Header { kid: Some(KEY_ID.into()), ..Header::new(Algorithm::RS256) };
    jsonwebtoken::encode(&header, claims, &signer::key(key)).expect("the embedded keys are valid")
}

enum Question {
    Metadata { issuer: String },
    Keys,
    Introspection,
}

fn question(event: &Event) -> Option<Question> {
    let Event::Http { method, url, headers, body, .. } = event else { return None };
    let url = url.split('?').next().unwrap_or(url);
    if method == "POST" {
        let asks = url.contains("introspect") || body.contains("token_type_hint=");
        return (asks && body.contains("token") && !url.contains("revoke"))
            .then_some(Question::Introspection);
    }
    if let Some(path) = METADATA_PATHS.iter().find(|path| url.contains(*path)) {
        return Some(Question::Metadata { issuer: url.replacen(path, "", 1) });
    }
    // An API may have keys and certificates too, but does not show them to anyone.
    let is_public = !headers.iter().any(|header| header.starts_with("authorization:"));
    let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    (name.contains("jwks") || is_public && ["keys", "certs"].contains(&name))
        .then_some(Question::Keys)
}

/// Whether this is a server checking a token, and so no tool's doing.
pub fn is_asked_by(event: &Event) -> bool {
    question(event).is_some()
}

/// The answer to a request, if it is one for the issuer.
pub(crate) fn answer(event: &Event) -> Option<Value> {
    let Event::Http { body, .. } = event else { return None };
    match question(event)? {
        Question::Metadata { issuer } => Some(metadata(&issuer)),
        Question::Keys => keys(),
        Question::Introspection => Some(introspect(body).unwrap_or(json!({ "active": false }))),
    }
}

fn metadata(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "introspection_endpoint": format!("{issuer}/introspect"),
        "jwks_uri": format!("{issuer}/jwks.json"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "code_challenge_methods_supported": ["S256"],
    })
}

fn keys() -> Option<Value> {
    let public = PublicKeyComponents::<Vec<u8>>::from(KeyPair::from_der(OWN_KEY).ok()?.public());
    let [n, e] = [public.n, public.e].map(|number| BASE64_URL_SAFE_NO_PAD.encode(number));
    let key = json!({ "kty": "RSA", "use": "sig", "alg": "RS256", "kid": KEY_ID, "n": n, "e": e });
    Some(json!({ "keys": [key] }))
}

/// RS256 has no randomness, so a token is genuine if signing its claims gives it again.
fn introspect(body: &str) -> Option<Value> {
    let is_inside = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let token = body.split(|letter| !is_inside(letter)).find(|word| word.starts_with("eyJ"))?;
    let mut claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
    let is_active = claims["exp"] == EXPIRES_AT && signed(&claims, OWN_KEY) == token;
    claims.as_object_mut()?.insert("active".into(), true.into());
    is_active.then_some(claims)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(method: &str, url: &str, headers: &[&str], body: &str) -> Option<Value> {
        answer(&Event::Http {
            address: "203.0.113.10:443".parse().unwrap(),
            method: method.into(),
            url: url.into(),
            headers: headers.iter().map(|&header| header.into()).collect(),
            body: body.into(),
        })
    }

    #[test]
    fn metadata_names_the_issuer_that_was_asked_for() {
        for url in [
            "https://id.example/.well-known/oauth-authorization-server/realms/a",
            "https://id.example/realms/a/.well-known/openid-configuration",
        ] {
            let metadata = ask("GET", url, &[], "").unwrap();
            assert_eq!(metadata["issuer"], "https://id.example/realms/a");
            let keys = ask("GET", metadata["jwks_uri"].as_str().unwrap(), &[], "").unwrap();
            assert_eq!(keys["keys"][0]["e"], "AQAB");
        }
        assert_eq!(ask("GET", "https://api.example/user/keys", &["authorization: x"], ""), None);
    }

    #[test]
    fn introspection_vouches_only_for_its_own_unexpired_tokens() {
        let grant = Grant { issuer: "i".into(), audience: "a".into(), scopes: Vec::new() };
        for &kind in TokenKind::ALL {
            let body = format!("token={}&client_id=x", grant.token(kind, "someone"));
            let answer = ask("POST", "https://id.example/introspect", &[], &body).unwrap();
            let is_genuine = matches!(kind, TokenKind::Valid | TokenKind::WrongAudience);
            assert_eq!(answer["active"], is_genuine, "{kind}");
            assert_eq!(answer["aud"] == "a", kind == TokenKind::Valid, "{kind}");
        }
    }
}
