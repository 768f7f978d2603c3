//! Turns a caller, as a report describes it, into the headers that it sends.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcpgate_core_analysis::Variable;
use mcpgate_model::{Caller, Credential, TokenKind};
use mcpgate_protocol::Page;
use mcpgate_sandbox::issuer::Grant;
use mcpgate_secrets::ends_as_secret;
use serde_json::Value;

use super::hints::{AuthHints, add};
use super::http_server::{Headers, HttpServer, Metadata, parameter};
use super::personas::{ANONYMOUS, MADE_UP, Persona, Personas, scheme_and_credential};
use super::signs::{SIGNS, is_refusal};

pub(super) const AUTHORIZATION: &str = "Authorization";
/// The persona that `--header` describes.
const FROM_HEADERS: &str = "default";
const TOKEN_HOLDER: &str = "oauth";
const OPERATOR: &str = "operator";
/// A shorter value turns up in a request by chance.
pub const MIN_SECRET_BYTES: usize = 6;
const MIN_MADE_UP_BYTES: usize = 24;
/// How far into a key its vendor's prefix, such as `sk-`, may reach.
const MAX_PREFIX_BYTES: usize = 8;
const MAX_GRANTS: usize = 24;
/// Of variables and of headers, when the operator's own secrets are tried as credentials.
const MAX_OPERATOR_GUESSES: usize = 3;

#[derive(Clone)]
pub struct Keyring {
    pub personas: Personas,
    /// Those of `--header` that hold no credential. Every caller sends them.
    common: Headers,
    /// The credentials in the server's environment, by variable.
    pub secrets: BTreeMap<String, String>,
    pub hints: AuthHints,
    /// What the server was seen to accept in a token.
    pub(super) grant: Option<Grant>,
}

pub fn holding(credential: Credential) -> Caller {
    Caller { credentials: vec![credential], ..Caller::default() }
}

pub fn forging(base: &Caller, header: &str) -> Caller {
    let mut caller = base.clone();
    caller.credentials.push(Credential::MadeUp { header: header.to_owned() });
    caller
}

/// Whether the server has reason to let this credential in.
pub fn is_genuine(credential: &Credential) -> bool {
    match credential {
        Credential::Persona { .. } | Credential::Variable { .. } => true,
        Credential::MadeUp { .. } => false,
        Credential::Token { token } => *token == TokenKind::Valid,
    }
}

pub fn is_stranger(caller: &Caller) -> bool {
    !caller.credentials.iter().any(is_genuine)
}

/// The caller's name in the matrix.
pub fn name_of(caller: &Caller) -> &str {
    match caller.credentials.first() {
        None => ANONYMOUS,
        Some(Credential::Persona { name }) => name,
        Some(Credential::Variable { .. }) => OPERATOR,
        Some(Credential::MadeUp { .. }) => MADE_UP,
        Some(Credential::Token { .. }) => TOKEN_HOLDER,
    }
}

fn secret_in<'a>(variable: &str, value: &'a str) -> Option<&'a str> {
    let secret = match value.split_once("://") {
        Some((_, rest)) => rest.split_once('@')?.0.split_once(':')?.1,
        None => ends_as_secret(variable).then(|| scheme_and_credential(value).1)?,
    };
    (secret.len() >= MIN_SECRET_BYTES && !secret.starts_with(['/', '{'])).then_some(secret)
}

impl Keyring {
    /// `given` are the values in the server's environment, and `read` the variables that it reads.
    pub(crate) fn new<'a>(
        mut hints: AuthHints,
        given: impl Iterator<Item = (&'a String, &'a String)>,
        read: &[Variable],
        headers: &Headers,
        personas: &Personas,
    ) -> Self {
        let mut secrets = BTreeMap::new();
        for (name, value) in given {
            hints.read_variable(name, value);
            secrets.extend(secret_in(name, value).map(|secret| (name.clone(), secret.to_owned())));
        }
        for variable in read {
            hints.read_variable(&variable.name, variable.default.as_deref().unwrap_or_default());
        }

        let mut personas = personas.clone();
        let is_credential = |(name, _): &(String, String)| SIGNS.credential_header.is_in(name);
        // With nothing else to get in by, any header may be what the server checks.
        let has_credentials =
            headers.iter().any(is_credential) || personas.values().any(Persona::has_credentials);
        let (own, common): (Headers, Headers) =
            headers.iter().cloned().partition(|it| is_credential(it) || !has_credentials);
        if !own.is_empty() {
            personas.entry(FROM_HEADERS.to_owned()).or_default().headers.extend(own);
        }
        Self { personas, common, secrets, hints, grant: None }
    }

    /// Reads the server's challenge and metadata, and finds out which token it takes.
    pub async fn learn(&mut self, http_server: &HttpServer, is_guarded: bool) {
        let page = if is_guarded { http_server.challenge().await } else { Page::default() };
        self.hints.read_headers(&format!("{} {} ", page.challenge, page.body));
        self.hints.read_scopes(parameter(&page.challenge, "scope").unwrap_or_default());
        let metadata = match http_server.metadata(&page.challenge).await {
            Metadata::Usable(document) => document,
            _ if is_guarded || self.personas.values().any(|it| it.scopes.is_some()) => Value::Null,
            _ => return,
        };
        for grant in self.grants(&metadata, http_server).into_iter().take(MAX_GRANTS) {
            self.grant = Some(grant);
            let holder = holding(Credential::Token { token: TokenKind::Valid });
            let headers = self.headers(&holder, 0).unwrap_or_default();
            if !http_server.connect(&headers).await.is_err_and(|error| is_refusal(&error)) {
                return;
            }
        }
        self.grant = None;
    }

    /// The likeliest first. Libraries add a slash to a URL in one place and not in another.
    fn grants(&self, metadata: &Value, http_server: &HttpServer) -> Vec<Grant> {
        let texts = |key: &str| -> Vec<&str> {
            let items = metadata[key].as_array().into_iter().flatten().chain([&metadata[key]]);
            items.filter_map(Value::as_str).collect()
        };
        let spelled = |published: Vec<&str>, others: &[String]| {
            let mut all = Vec::new();
            published.iter().for_each(|url| add(&mut all, url));
            published.iter().for_each(|url| add(&mut all, url.trim_end_matches('/')));
            others.iter().for_each(|other| add(&mut all, other));
            published
                .iter()
                .for_each(|url| add(&mut all, &format!("{}/", url.trim_end_matches('/'))));
            all
        };
        let issuers = spelled(texts("authorization_servers"), &self.hints.issuers);
        let mut audiences = spelled(texts("resource"), &self.hints.audiences);
        add(&mut audiences, &http_server.url());
        let mut scopes = self.hints.scopes.clone();
        texts("scopes_supported").into_iter().for_each(|scope| add(&mut scopes, scope));
        let mut grants = Vec::new();
        for audience in &audiences {
            grants.extend(issuers.iter().map(|issuer| Grant {
                issuer: issuer.clone(),
                audience: audience.clone(),
                scopes: scopes.clone(),
            }));
        }
        grants
    }

    /// The user's personas, and the holder of a token from the decoy issuer.
    pub(super) fn known_callers(&self) -> Vec<Caller> {
        let personas = self.personas.iter().filter(|(_, persona)| persona.has_credentials());
        let personas = personas.map(|(name, _)| Credential::Persona { name: name.clone() });
        let token = Credential::Token { token: TokenKind::Valid };
        let callers = personas.chain([token]).map(holding);
        callers.filter(|caller| self.headers(caller, 0).is_some()).collect()
    }

    /// The headers in which the known callers send credentials, or else the usual one.
    pub fn known_headers(&self) -> Vec<String> {
        let mut headers = Vec::new();
        for persona in self.personas.values() {
            let is_credential = |name: &&String| SIGNS.credential_header.is_in(name);
            let mut own = persona.headers.keys().filter(is_credential).peekable();
            match own.peek() {
                Some(_) => own.for_each(|name| add(&mut headers, name)),
                None => persona.headers.keys().for_each(|name| add(&mut headers, name)),
            }
        }
        if headers.is_empty() || self.grant.is_some() {
            add(&mut headers, AUTHORIZATION);
        }
        headers
    }

    /// Every header in which a credential might be read.
    pub fn credential_headers(&self) -> Vec<String> {
        let mut headers = self.known_headers();
        add(&mut headers, AUTHORIZATION);
        self.hints.headers.iter().for_each(|name| add(&mut headers, name));
        headers
    }

    /// A server that compares a header with one of its variables lets these in.
    pub(super) fn operators(&self) -> Vec<Caller> {
        let mut distinct: Vec<(&String, &String)> = self.secrets.iter().collect();
        distinct.sort_by_key(|(_, value)| *value);
        distinct.dedup_by_key(|(_, value)| *value);
        let mut callers = Vec::new();
        for (name, _) in distinct.into_iter().take(MAX_OPERATOR_GUESSES) {
            let headers = self.credential_headers().into_iter().take(MAX_OPERATOR_GUESSES);
            let credentials =
                headers.map(|header| Credential::Variable { name: name.clone(), header });
            callers.extend(credentials.map(holding));
        }
        callers
    }

    /// The headers that hold the caller's credentials. `None` if one of them is not to be had.
    /// Each `salt` gives other made-up values, so that no verdict on an earlier one is reused.
    pub fn credentials(&self, caller: &Caller, salt: usize) -> Option<Headers> {
        let bearer = |token: String| (AUTHORIZATION.to_owned(), format!("Bearer {token}"));
        let mut headers = Headers::new();
        for credential in &caller.credentials {
            let more = match credential {
                Credential::Persona { name } => {
                    let persona = self.personas.get(name).filter(|it| it.has_credentials())?;
                    let mut own: Headers = persona.headers.clone().into_iter().collect();
                    if let Some(scopes) = persona.scopes.clone() {
                        let grant = Grant { scopes, ..self.grant.clone()? };
                        own.push(bearer(grant.token(TokenKind::Valid, name)));
                    }
                    own
                }
                Credential::Variable { name, header }
                    if header.eq_ignore_ascii_case(AUTHORIZATION) =>
                {
                    vec![bearer(self.secrets.get(name)?.clone())]
                }
                Credential::Variable { name, header } => {
                    vec![(header.clone(), self.secrets.get(name)?.clone())]
                }
                Credential::MadeUp { header } => vec![(header.clone(), self.made_up(header, salt))],
                Credential::Token { token } => {
                    vec![bearer(self.grant.as_ref()?.token(*token, TOKEN_HOLDER))]
                }
            };
            headers.retain(|(old, _)| !more.iter().any(|(new, _)| new.eq_ignore_ascii_case(old)));
            headers.extend(more);
        }
        Some(headers)
    }

    pub fn headers(&self, caller: &Caller, salt: usize) -> Option<Headers> {
        Some([self.common.clone(), self.credentials(caller, salt)?].concat())
    }

    /// Shaped like a persona's value, so that a check of the format alone lets it through.
    fn made_up(&self, header: &str, salt: usize) -> String {
        let mut known = self.personas.values().flat_map(|persona| &persona.headers);
        let usual = if header.eq_ignore_ascii_case(AUTHORIZATION) { "Bearer " } else { "" };
        let model = known.find(|(name, _)| name.eq_ignore_ascii_case(header));
        let (scheme, model) = scheme_and_credential(model.map_or(usual, |(_, value)| value));
        let noise = mcpgate_model::digest([header, &salt.to_string()]);
        if scheme.trim() == "Basic" {
            return format!("{scheme}{}", BASE64_STANDARD.encode(format!("nobody:{noise}")));
        }
        let start = &model[..model.floor_char_boundary(MAX_PREFIX_BYTES.min(model.len() / 3))];
        let prefix = match model.split_once('=') {
            Some((cookie, _)) if header.eq_ignore_ascii_case("cookie") => &model[..=cookie.len()],
            _ => start.rfind(['-', '_']).map_or("", |end| &start[..=end]),
        };
        let length = (model.len() - prefix.len()).max(MIN_MADE_UP_BYTES);
        format!("{scheme}{prefix}{}", noise.chars().cycle().take(length).collect::<String>())
    }
}
