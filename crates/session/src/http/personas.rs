//! The callers that the user describes, with `--persona` and under `[personas]`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcpgate_model::{Unexpanded, UsageError};
use serde::{Deserialize, Serialize};

use super::signs::SIGNS;

pub(super) const ANONYMOUS: &str = "anonymous";
pub const MADE_UP: &str = "made-up";
/// A shorter piece of a value, such as a cookie's name, is an ordinary word.
const MIN_PIECE_BYTES: usize = 8;

pub type Personas = BTreeMap<String, Persona>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Persona {
    pub(super) headers: BTreeMap<String, String>,
    /// It holds a token from the decoy issuer, with these scopes.
    pub scopes: Option<Vec<String>>,
    /// The tools that it should have. A final `*` stands for any ending.
    pub tools: Option<Vec<String>>,
}

impl Persona {
    pub(super) fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || self.scopes.is_some()
    }

    /// `None` when the config does not say.
    pub fn should_have(&self, tool: &str) -> Option<bool> {
        let names = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => tool.starts_with(start),
            None => tool == pattern,
        };
        Some(self.tools.as_ref()?.iter().any(names))
    }

    /// Beside a credential, a short value such as a user's or a role's name is no secret, and
    /// masking it would garble every word that holds it.
    fn secret_headers(&self) -> impl Iterator<Item = (&String, &String)> {
        let is_credential = |header: &String| SIGNS.credential_header.is_in(header);
        let has_credential = self.headers.keys().any(is_credential);
        self.headers.iter().filter(move |(header, value)| {
            is_credential(header) || !has_credential || value.len() >= MIN_PIECE_BYTES
        })
    }
}

/// Lays the flags over the config and reads the variables that they name. No error quotes a value.
pub fn personas(
    flags: &[String],
    mut personas: Personas,
    is_config_trusted: bool,
) -> Result<Personas, UsageError> {
    let flags = flags.iter().map(|flag| split(flag)).collect::<Result<Vec<_>, _>>()?;
    for (name, header, _) in &flags {
        let headers = &mut personas.entry((*name).to_owned()).or_default().headers;
        headers.retain(|known, _| !known.eq_ignore_ascii_case(header));
    }
    for (name, persona) in &mut personas {
        for (header, value) in &mut persona.headers {
            if !is_config_trusted && value.contains("${") {
                return Err(UsageError(format!(
                    "`{header}` of persona `{name}` names a variable, but a config that is found in the target \
                     may not read the host's variables; name the file with `--config`, or use `--persona`"
                )));
            }
            *value = expanded(value, name)?;
        }
    }
    for (name, header, value) in flags {
        let headers = &mut personas.entry(name.to_owned()).or_default().headers;
        headers.insert(header.to_owned(), expanded(value, name)?);
    }
    personas.iter().try_for_each(|(name, persona)| check(name, persona))?;
    Ok(personas)
}

fn is_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    !text.is_empty() && text.chars().all(is_plain)
}

fn split(flag: &str) -> Result<(&str, &str, &str), UsageError> {
    let parts = flag.split_once('=').and_then(|(name, rest)| {
        let (header, value) = rest.split_once(':')?;
        Some((name.trim(), header.trim(), value.trim()))
    });
    let parts = parts.filter(|(name, header, _)| is_name(name) && is_name(header));
    parts.ok_or_else(|| UsageError("write `--persona` as 'NAME=Header: value'".into()))
}

fn expanded(value: &str, persona: &str) -> Result<String, UsageError> {
    mcpgate_model::expanded(value, |name| std::env::var(name).ok()).map_err(|error| {
        UsageError(match error {
            Unexpanded::Malformed => {
                format!("persona `{persona}`: write a variable as `${{NAME}}`")
            }
            Unexpanded::Unset(name) => {
                format!("persona `{persona}` needs `{name}`, which is not set or is empty")
            }
        })
    })
}

fn check(name: &str, persona: &Persona) -> Result<(), UsageError> {
    let is_sendable = |value: &str| {
        !value.trim().is_empty() && value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    let fault = if !is_name(name) {
        "a name takes letters, digits, `-`, `_` and `.`"
    } else if name == MADE_UP {
        "that name is taken by the caller whose credential mcpgate makes up"
    } else if name == ANONYMOUS && persona.has_credentials() {
        "this caller sends no credential, and takes only `tools`"
    } else if !persona.headers.keys().all(|header| is_name(header)) {
        "a header's name takes letters, digits, `-`, `_` and `.`"
    } else if !persona.headers.values().all(|value| is_sendable(value)) {
        "a header's value must be one line of printable ASCII, and not empty"
    } else {
        return Ok(());
    };
    Err(UsageError(format!("persona `{name}`: {fault}")))
}

/// The parts of a header's value that a server might repeat, longest first.
pub fn pieces(value: &str) -> Vec<String> {
    let (scheme, credential) = scheme_and_credential(value);
    let decoded = BASE64_STANDARD.decode(credential).ok().filter(|_| scheme.trim() == "Basic");
    let decoded = String::from_utf8_lossy(&decoded.unwrap_or_default()).into_owned();
    let password = decoded.split_once(':').map(|(_, password)| password);
    let cookies = credential.split(';').filter_map(|pair| Some(pair.split_once('=')?.1));
    let parts = password.into_iter().chain(cookies).filter(|part| part.len() >= MIN_PIECE_BYTES);
    [credential].into_iter().chain(parts).map(str::to_owned).collect()
}

/// Such as `Bearer ` and the token. The scheme may be empty.
pub(super) fn scheme_and_credential(value: &str) -> (&str, &str) {
    let scheme = value.find(' ').filter(|&end| value[..end].chars().all(char::is_alphabetic));
    value.split_at(scheme.map_or(0, |end| end + 1))
}

/// Pairs of a persona's secret and what stands in its place.
pub fn persona_secrets(personas: &Personas) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for (name, persona) in personas {
        for (header, value) in persona.secret_headers() {
            let secrets = pieces(value).into_iter().filter(|piece| piece != name);
            pairs.extend(secrets.map(|piece| (piece, format!("<{header} of {name}>"))));
        }
    }
    pairs.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_in_each_form_that_a_server_may_unwrap() {
        assert_eq!(pieces("Bearer abc.def"), ["abc.def"]);
        assert_eq!(pieces("Basic YW5uOm9wZW4tc2VzYW1l"), ["YW5uOm9wZW4tc2VzYW1l", "open-sesame"]);
        assert_eq!(pieces("lang=en; sid=0123456789"), ["lang=en; sid=0123456789", "0123456789"]);
    }

    #[test]
    fn a_name_given_twice_is_one_persona_and_flags_win() {
        let configured = toml::from_str("ann.headers.x-key = '${UNREAD}'").unwrap();
        let flags = ["ann=X-Key: a=b:c".into(), "ann=X-Team: blue".into()];
        let all = personas(&flags, configured, false).unwrap();
        let headers: Vec<_> = all["ann"].headers.iter().map(|(a, b)| format!("{a} {b}")).collect();
        assert_eq!(headers, ["X-Key a=b:c", "X-Team blue"]);
    }
}
