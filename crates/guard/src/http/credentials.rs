//! Turns a request's headers into a caller.

use std::collections::HashMap;
use std::sync::Mutex;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName};
use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, digest};

use super::jwt::{TokenIssuer, claimed_issuer};
use crate::caller::{Caller, Credential};
use crate::policy::{Policy, ServiceKey};
use crate::refusal::{Reason, Refusal};
use crate::{Guard, locked};

const MIN_KEY_BYTES: usize = 16;
const MAX_VERIFIED: usize = 10_000;
/// So that a signing key which was withdrawn stops working before its tokens expire.
const MAX_VERIFIED_AGE: SignedDuration = SignedDuration::from_secs(60);

/// Secrets are held and compared only as SHA-256, so that timing tells nothing of them.
type Fingerprint = Vec<u8>;

pub(super) struct Credentials {
    by_header: Vec<HeaderCredentials>,
    /// The tier of a caller who presents nothing, if such a caller gets in.
    anonymous: Option<usize>,
}

/// All that may come on one header.
struct HeaderCredentials {
    header: HeaderName,
    issuers: Vec<TokenIssuer>,
    keys: HashMap<Fingerprint, Credential>,
    /// Tokens, each with the time until which its verification stands.
    verified: Mutex<HashMap<Fingerprint, (Credential, Timestamp)>>,
}

impl Credentials {
    /// `url` is the audience of an issuer that names none.
    pub(super) async fn new(guard: &Guard, url: &str) -> Result<Self, String> {
        let (policy, mut by_header) = (&guard.policy, Vec::new());
        for issuer in &policy.issuers {
            let within = |cause| format!("the issuer `{}`: {cause}", issuer.name);
            let tokens = TokenIssuer::new(issuer, url, guard).await.map_err(within)?;
            for_header(&mut by_header, issuer.header.as_deref())
                .map_err(within)?
                .issuers
                .push(tokens);
        }
        for key in &policy.service_keys {
            let within = |cause| format!("the service key `{}`: {cause}", key.name);
            let (fingerprint, credential) = service_key(key, policy).map_err(within)?;
            let keys = &mut for_header(&mut by_header, key.header.as_deref()).map_err(within)?.keys;
            if keys.insert(fingerprint, credential).is_some() {
                return Err(within("another has the same value".into()));
            }
        }
        let is_open = policy.http.anonymous.unwrap_or(by_header.is_empty());
        Ok(Self { by_header, anonymous: is_open.then_some(policy.tier) })
    }

    pub(super) fn is_open(&self) -> bool {
        self.anonymous.is_some()
    }

    pub(super) fn are_presented(&self, headers: &HeaderMap) -> bool {
        self.by_header.iter().any(|accepted| headers.contains_key(&accepted.header))
    }

    /// Each credential that is presented has to be good: a bad one is never just passed over.
    pub(super) async fn caller(
        &self,
        headers: &HeaderMap,
        guard: &Guard,
    ) -> Result<Caller, Refusal> {
        let mut credentials = Vec::new();
        for accepted in &self.by_header {
            let mut values = headers.get_all(&accepted.header).iter();
            let opened = match (values.next(), values.next()) {
                (None, _) => continue,
                (Some(value), None) => {
                    accepted.open(value.to_str().unwrap_or_default(), guard).await
                }
                _ => Err("the header is repeated".into()),
            };
            credentials.push(opened.map_err(|cause| {
                let refusal =
                    Reason::Unauthenticated.because(format!("`{}`: {cause}", accepted.header));
                refusal.told_only("a credential is invalid or has expired")
            })?);
        }
        match self.anonymous {
            _ if !credentials.is_empty() => Ok(Caller::new(credentials)),
            Some(tier) => Ok(Caller::anonymous(tier)),
            None => Err(Reason::Unauthenticated.because("the request has no credential")),
        }
    }
}

impl HeaderCredentials {
    async fn open(&self, value: &str, guard: &Guard) -> Result<Credential, String> {
        let bearer =
            value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let secret = bearer.map_or(value, |(_, secret)| secret).trim();
        let (fingerprint, now) = (fingerprint(secret), Timestamp::now());
        if let Some(key) = self.keys.get(&fingerprint) {
            return Ok(key.clone());
        }
        if let Some((known, _)) = locked(&self.verified).get(&fingerprint).filter(|it| now < it.1) {
            return Ok(known.clone());
        }
        let claimed = claimed_issuer(secret).ok_or("it is no known key, and no signed JWT")?;
        let mut verdict = Err("its issuer is not one of the policy's for this header".to_owned());
        for issuer in self.issuers.iter().filter(|issuer| issuer.is(&claimed)) {
            if verdict.is_err() {
                verdict = issuer.verify(secret, guard).await;
            }
        }
        let credential = verdict?;
        let until = credential.expires.unwrap_or(now).min(now + MAX_VERIFIED_AGE);
        let mut verified = locked(&self.verified);
        if verified.len() >= MAX_VERIFIED {
            verified.clear();
        }
        verified.insert(fingerprint, (credential.clone(), until));
        Ok(credential)
    }
}

fn fingerprint(secret: &str) -> Fingerprint {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

fn for_header<'a>(
    by_header: &'a mut Vec<HeaderCredentials>,
    header: Option<&str>,
) -> Result<&'a mut HeaderCredentials, String> {
    let header: HeaderName = header
        .map_or(Ok(AUTHORIZATION), str::parse)
        .map_err(|_| "`header` is not the name of a header")?;
    if super::exchange::is_passed_on(&header) {
        return Err(format!("`{header}` goes on to the server, so it cannot carry a credential"));
    }
    let at = by_header.iter().position(|accepted| accepted.header == header).unwrap_or_else(|| {
        by_header.push(HeaderCredentials {
            header,
            issuers: Vec::new(),
            keys: HashMap::new(),
            verified: Mutex::default(),
        });
        by_header.len() - 1
    });
    Ok(&mut by_header[at])
}

fn service_key(key: &ServiceKey, policy: &Policy) -> Result<(Fingerprint, Credential), String> {
    let fingerprint = match (&key.variable, &key.sha256) {
        (Some(name), None) => {
            let value = std::env::var(name).ok().filter(|it| it.trim().len() >= MIN_KEY_BYTES);
            let unfit =
                || format!("its variable is unset, or shorter than {MIN_KEY_BYTES} characters");
            fingerprint(value.ok_or_else(unfit)?.trim())
        }
        (None, Some(hex)) => {
            let byte = |at: usize| u8::from_str_radix(hex.get(at * 2..at * 2 + 2)?, 16).ok();
            let bytes = (0..32).map(byte).collect::<Option<Vec<_>>>().filter(|_| hex.len() == 64);
            bytes.ok_or("`sha256` is not 64 hexadecimal digits")?
        }
        _ => return Err("give either `variable` or `sha256`".into()),
    };
    // An unset shell variable hashes to this, and a request without a key would then match.
    if fingerprint == self::fingerprint("") {
        return Err("`sha256` is that of an empty key".into());
    }
    let credential = Credential {
        source: key.name.clone(),
        scopes: key.scopes.clone(),
        ..Credential::anonymous(policy.tiers.rank(key.tier.as_deref())?)
    };
    Ok((fingerprint, credential))
}
