//! Verifies an issuer's tokens against its published keys.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::signature::{self, Verifier};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, Validation};
use mcpgate_protocol::Web;
use ring::signature as algorithms;
use ring::signature::{RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Guard;
use crate::attestation::is_url;
use crate::caller::Credential;
use crate::policy::Issuer;

const MAX_KEY_SET_BYTES: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const REFRESH: Duration = Duration::from_secs(300);
/// Tokens with made-up key ids must not turn into requests to the issuer.
const MIN_FETCH_GAP: Duration = Duration::from_secs(10);
/// How long keys outlive an issuer that does not answer.
const MAX_KEY_AGE: Duration = Duration::from_secs(3600);

pub(super) struct TokenIssuer {
    name: String,
    issuer: String,
    audience: String,
    tier: usize,
    source: Source,
    keys: Mutex<KeySet>,
}

enum Source {
    File(String),
    Url(Box<Web>),
}

struct KeySet {
    /// Each with its JWK.
    keys: Vec<(Value, DecodingKey)>,
    read_at: Instant,
    tried_at: Instant,
}

/// Unverified, and only for choosing whose keys to try.
pub(super) fn claimed_issuer(token: &str) -> Option<String> {
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
    claims["iss"].as_str().map(str::to_owned)
}

impl TokenIssuer {
    pub(super) async fn new(issuer: &Issuer, url: &str, guard: &Guard) -> Result<Self, String> {
        // It fails only when this has been called before.
        let _ = PROVIDER.install_default();
        let source = match is_url(&issuer.keys).then(|| Web::new(&issuer.keys)) {
            None => Source::File(issuer.keys.clone()),
            Some(Ok(web)) if web.is_private() => Source::Url(web.into()),
            Some(Ok(_)) => return Err("`keys` has to be a file or an https URL".into()),
            Some(Err(error)) => return Err(format!("`keys`: {error}")),
        };
        let keys = match source.read().await {
            Err(cause) if matches!(source, Source::Url(_)) => {
                guard.notify(&format!("the issuer `{}`: {cause}", issuer.name));
                Vec::new()
            }
            Ok(keys) if keys.is_empty() && matches!(source, Source::File(_)) => {
                return Err(format!("{} holds no public signing key", issuer.keys));
            }
            keys => keys?,
        };
        Ok(Self {
            name: issuer.name.clone(),
            issuer: issuer.issuer.clone(),
            audience: issuer.audience.clone().unwrap_or_else(|| url.to_owned()),
            tier: guard.policy.tiers.rank(issuer.tier.as_deref())?,
            source,
            keys: Mutex::new(KeySet { keys, read_at: Instant::now(), tried_at: Instant::now() }),
        })
    }

    pub(super) fn is(&self, issuer: &str) -> bool {
        self.issuer == issuer
    }

    pub(super) async fn verify(&self, token: &str, guard: &Guard) -> Result<Credential, String> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| "its header cannot be read")?;
        if header.crit.is_some() {
            return Err("it needs an extension that is not supported".into());
        }
        let mut demands = Validation::new(header.alg);
        demands.set_issuer(&[&self.issuer]);
        demands.set_audience(&[self.audience.as_str(), self.audience.trim_end_matches('/')]);
        demands.set_required_spec_claims(&["exp", "iss", "aud"]);
        demands.validate_nbf = true;
        let mut verdict = Err("none of the issuer's keys fits it".to_owned());
        for key in self.keys_for(header.kid.as_deref(), header.alg, guard).await {
            if verdict.is_err() {
                verdict = jsonwebtoken::decode(token, &key, &demands).map_err(|it| it.to_string());
            }
        }
        self.credential(&verdict?.claims)
    }

    fn credential(&self, claims: &Value) -> Result<Credential, String> {
        // The library's allowance for clocks suits `nbf`, but no token is taken past its end.
        let seconds = claims["exp"].as_f64().unwrap_or_default() as i64;
        let expires = Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        if expires <= Timestamp::now() {
            return Err("it has expired".into());
        }
        let subject = claims["sub"].as_str().or(claims["client_id"].as_str());
        let subject =
            subject.filter(|it| !it.is_empty()).ok_or("it has no `sub` or `client_id`")?;
        let lists = [&claims["scope"], &claims["scp"]].into_iter();
        let lists =
            lists.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let scopes = lists.filter_map(Value::as_str).flat_map(str::split_whitespace);
        Ok(Credential {
            source: self.name.clone(),
            subject: Some(subject.to_owned()),
            tier: self.tier,
            scopes: scopes.map(str::to_owned).collect(),
            expires: Some(expires),
        })
    }

    async fn keys_for(
        &self,
        id: Option<&str>,
        algorithm: Algorithm,
        guard: &Guard,
    ) -> Vec<DecodingKey> {
        let algorithm = serde_json::to_value(algorithm).unwrap_or_default();
        let fits = |(jwk, _): &&(Value, DecodingKey)| {
            id.is_none_or(|id| jwk["kid"].is_null() || jwk["kid"] == id)
                && (jwk["alg"].is_null() || jwk["alg"] == algorithm)
        };
        let mut set = self.keys.lock().await;
        let is_due = set.read_at.elapsed() > REFRESH || !set.keys.iter().any(|key| fits(&key));
        if is_due && set.tried_at.elapsed() > MIN_FETCH_GAP {
            set.tried_at = Instant::now();
            match self.source.read().await {
                Ok(keys) => (set.keys, set.read_at) = (keys, Instant::now()),
                Err(cause) => guard.notify(&format!("the issuer `{}`: {cause}", self.name)),
            }
            set.tried_at = Instant::now();
        }
        let fitting = set.keys.iter().filter(fits).filter(|_| set.read_at.elapsed() < MAX_KEY_AGE);
        fitting.map(|(_, key)| key.clone()).collect()
    }
}

impl Source {
    async fn read(&self) -> Result<Vec<(Value, DecodingKey)>, String> {
        let bytes = match self {
            Self::File(path) => std::fs::read(path).map_err(|error| format!("{path}: {error}")),
            Self::Url(web) => match web.get(MAX_KEY_SET_BYTES, FETCH_TIMEOUT).await {
                Ok(page) if page.status().is_success() => Ok(page.into_body().into()),
                Ok(page) => Err(format!("the answer is HTTP {}", page.status())),
                Err(error) => Err(error.to_string()),
            },
        };
        let bytes = bytes.map_err(|cause| format!("its keys cannot be read: {cause}"))?;
        let set: Value = serde_json::from_str(&mcpgate_model::decoded(&bytes))
            .map_err(|error| format!("its keys are not JSON: {error}"))?;
        let public = |jwk: &Value| {
            let key =
                DecodingKey::from_jwk(&serde_json::from_value::<Jwk>(jwk.clone()).ok()?).ok()?;
            (key.family() != AlgorithmFamily::Hmac && jwk["use"] != "enc")
                .then(|| (jwk.clone(), key))
        };
        let keys = set["keys"].as_array().ok_or("its keys are not a JWK set")?;
        Ok(keys.iter().filter_map(public).collect())
    }
}

/// Has `jsonwebtoken` verify with `ring`, which TLS needs anyway. Only public-key algorithms are
/// known to it, so a public key cannot be used as a shared secret.
static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    verifier_factory: |algorithm, key| Ok(Box::new(RingVerifier(*algorithm, key.clone()))),
    key_utils: KeyUtils::new_unimplemented(),
};

struct RingVerifier(Algorithm, DecodingKey);

impl Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), signature::Error> {
        let verified = match self.1.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                let padding = match self.0 {
                    Algorithm::RS256 => &algorithms::RSA_PKCS1_2048_8192_SHA256,
                    Algorithm::RS384 => &algorithms::RSA_PKCS1_2048_8192_SHA384,
                    Algorithm::RS512 => &algorithms::RSA_PKCS1_2048_8192_SHA512,
                    Algorithm::PS256 => &algorithms::RSA_PSS_2048_8192_SHA256,
                    Algorithm::PS384 => &algorithms::RSA_PSS_2048_8192_SHA384,
                    Algorithm::PS512 => &algorithms::RSA_PSS_2048_8192_SHA512,
                    _ => return Err(signature::Error::new()),
                };
                // Some issuers write the modulus with a sign byte.
                let n = n.strip_prefix(&[0]).unwrap_or(n);
                RsaPublicKeyComponents { n, e }.verify(padding, message, signature)
            }
            DecodingKeyKind::SecretOrDer(key) => {
                let curve: &dyn algorithms::VerificationAlgorithm = match self.0 {
                    Algorithm::ES256 => &algorithms::ECDSA_P256_SHA256_FIXED,
                    Algorithm::ES384 => &algorithms::ECDSA_P384_SHA384_FIXED,
                    Algorithm::EdDSA => &algorithms::ED25519,
                    _ => return Err(signature::Error::new()),
                };
                UnparsedPublicKey::new(curve, key).verify(message, signature)
            }
        };
        verified.map_err(|_| signature::Error::new())
    }
}

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}
