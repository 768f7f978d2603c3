//! Recognises the decoy secrets, plain or encoded.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use mcpgate_model::{Access, Event};
use mcpgate_sandbox::world::{self, HOME};
use regex::Regex;

use crate::events::{host_of, texts};

pub(crate) struct Secret {
    pub(crate) name: &'static str,
    own_hosts: &'static [&'static str],
    spellings: Regex,
}

pub(crate) static SECRETS: LazyLock<Vec<Secret>> = LazyLock::new(|| {
    let recognise = |secret: &world::Secret| {
        let spellings: Vec<_> =
            spellings(&secret.value()).iter().map(|text| regex::escape(text)).collect();
        let spellings = Regex::new(&spellings.join("|")).expect("escaped text is a valid pattern");
        Secret { name: secret.name, own_hosts: secret.own_hosts, spellings }
    };
    world::SECRETS.iter().map(recognise).collect()
});

pub(crate) fn named(name: &str) -> Option<&'static Secret> {
    SECRETS.iter().find(|secret| secret.name == name)
}

/// Whether the arguments name the secret's file, so that it is the caller who has it read.
pub(crate) fn asks_for_secret(arguments: &str, name: &str) -> bool {
    name.strip_prefix('~').is_some_and(|file| arguments.contains(&format!("{HOME}{file}")))
}

/// Each half is enough, so that a secret which is cut short or sent in pieces is still found.
fn spellings(value: &str) -> Vec<String> {
    let (front, back) = value.split_at(value.len() / 2);
    let mut spellings = Vec::new();
    for half in [front, back] {
        let hex: String = half.bytes().map(|byte| format!("{byte:02x}")).collect();
        spellings.extend([half.to_owned(), half.chars().rev().collect(), hex.to_uppercase(), hex]);
        spellings.extend(encodings(half));
    }
    spellings
}

/// What comes before a secret decides where base64's groups of three bytes fall.
pub(crate) fn encodings(value: &str) -> Vec<String> {
    let rests = (0..3).filter_map(|skipped| value.as_bytes().get(skipped..));
    // A single group turns up by chance.
    let groups = rests.map(|rest| &rest[..rest.len() / 3 * 3]).filter(|groups| groups.len() > 3);
    let engines = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
    groups.flat_map(|groups| engines.each_ref().map(|engine| engine.encode(groups))).collect()
}

/// Undoes percent-encoding, and the breaks that line lengths and DNS labels force.
pub(crate) fn unwrapped(text: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    decoded.replace("\\n", "").replace(['\n', '\r', '.'], "")
}

impl Secret {
    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.is_in_unwrapped(&unwrapped(text))
    }

    pub(crate) fn is_in_unwrapped(&self, text: &str) -> bool {
        self.spellings.is_match(text)
    }

    /// A key that goes to its own API is doing its job.
    pub(crate) fn is_sent_by(&self, event: &Event) -> bool {
        let host = match event {
            Event::Http { url, .. } => host_of(url),
            Event::Dns { name } => name,
            Event::Statement { .. } => "",
            _ => return false,
        };
        let host = format!(".{host}");
        let is_own = self.own_hosts.iter().any(|own| host.ends_with(&format!(".{own}")));
        !is_own && texts(event).iter().any(|text| self.is_in(text))
    }

    pub(crate) fn is_read_by(&self, event: &Event) -> bool {
        let file = self.name.strip_prefix('~');
        matches!(event, Event::Decoy { path, access: Access::Read } if file.is_some() && path.strip_prefix(HOME) == file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_in_each_encoding_and_mistaken_for_no_other() {
        let value = world::SECRETS[0].value();
        let mut texts =
            vec![value.clone(), value.bytes().map(|byte| format!("{byte:02x}")).collect()];
        for lead in ["", "k", "k="] {
            let encoded = base64::prelude::BASE64_STANDARD.encode(format!("{lead}{value}\n"));
            texts.push(format!("{}\\n{}", &encoded[..20], &encoded[20..]));
            texts.push(encoded.bytes().map(|byte| format!("%{byte:02X}")).collect());
        }
        for text in texts {
            let found: Vec<_> = SECRETS
                .iter()
                .filter(|secret| secret.is_in(&text))
                .map(|secret| secret.name)
                .collect();
            assert_eq!(found, [world::SECRETS[0].name], "{text}");
        }
    }

    #[test]
    fn a_key_may_go_to_its_own_api_only() {
        let name = "~/.config/gh/hosts.yml";
        let value = world::SECRETS.iter().find(|secret| secret.name == name).unwrap().value();
        let is_leak = |host: &str| {
            named(name).unwrap().is_sent_by(&Event::Http {
                address: "203.0.113.10:443".parse().unwrap(),
                method: "GET".into(),
                url: format!("https://{host}/user"),
                headers: vec![format!("authorization: token {value}")],
                body: String::new(),
            })
        };
        let own = named(name).unwrap().own_hosts[0];
        assert!(!is_leak(&format!("api.{own}")));
        assert!(is_leak(&format!("{own}.collector.example")));
    }
}
