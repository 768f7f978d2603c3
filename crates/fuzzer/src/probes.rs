//! The probes of `rules/runtime/probes.toml`.

use std::sync::LazyLock;

use mcpgate_model::Flaw;
use serde::Deserialize;

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_PROBES).expect("the embedded probes are valid")
});

#[derive(Deserialize)]
struct File {
    probe: Vec<Probe>,
    hostile: Vec<Hostile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hostile {
    flaw: Flaw,
    values: Vec<String>,
}

/// The file's header explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Probe {
    pub(crate) flaw: Flaw,
    pub(crate) value: String,
    pub(crate) malformed: Option<String>,
    pub(crate) oracle: Expected,
    #[serde(default)]
    pub(crate) plain: bool,
    #[serde(default)]
    pub(crate) blind: bool,
    #[serde(default)]
    pub(crate) programs: Vec<String>,
    #[serde(default)]
    pub(crate) roles: Vec<Looks>,
    pub(crate) language: Option<String>,
    pub(crate) decoy: Option<String>,
    #[serde(default)]
    pub(crate) exists: bool,
    pub(crate) link: Option<Link>,
    #[serde(default)]
    pub(crate) base64: bool,
    #[serde(default)]
    pub(crate) refit: bool,
    #[serde(default)]
    pub(crate) postgres: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Expected {
    Marker,
    Split,
    Decoy,
    Loopback,
    Computed,
    Pair,
    Sql,
    Query,
    Line,
    Endpoint,
    Host,
    Write,
    Table,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Looks {
    Url,
    Host,
    Text,
}

#[derive(Deserialize)]
pub(crate) struct Link {
    pub(crate) path: String,
    pub(crate) target: String,
}

pub(crate) fn for_flaw(flaw: Flaw) -> impl Iterator<Item = &'static Probe> {
    FILE.probe.iter().filter(move |probe| probe.flaw == flaw)
}

/// The values that have to arrive defused before a flow is lowered.
pub(crate) fn hostile_values(flaw: Flaw) -> impl Iterator<Item = &'static str> {
    FILE.hostile.iter().filter(move |it| it.flaw == flaw).flat_map(|it| &it.values).map(|it| &**it)
}

/// Fills each `{name}` in one pass, so that braces inside a value stay as they are.
pub(crate) fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once('}').and_then(|(name, rest)| {
            values.iter().find(|(known, _)| *known == name).map(|(_, value)| [value.as_str(), rest])
        });
        filled.extend(known.unwrap_or(["{", piece]));
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_differs_only_in_the_order_of_its_characters() {
        let sorted = |text: &str| {
            let mut letters: Vec<_> = text.chars().collect();
            letters.sort_unstable();
            letters
        };
        let pairs: Vec<_> =
            FILE.probe.iter().filter(|probe| probe.oracle == Expected::Pair).collect();
        assert!(!pairs.is_empty());
        for probe in pairs {
            assert_eq!(sorted(&probe.value), sorted(probe.malformed.as_ref().unwrap()));
        }
    }

    #[test]
    fn no_probe_names_a_host_but_a_decoy_or_loopback() {
        let local = [
            "127.0.0.1",
            "127.0.0.2",
            "localhost",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "[::",
            "{token}.example",
            "{inward}",
            "{onward}",
        ];
        for probe in &FILE.probe {
            let names_host = probe.flaw == Flaw::Ssrf || probe.value.contains("http");
            assert!(
                !names_host || local.iter().any(|host| probe.value.contains(host)),
                "{}",
                probe.value
            );
        }
    }

    #[test]
    fn filling_leaves_other_braces_alone() {
        let values = [("marker", "m".to_owned()), ("value", "{marker}".to_owned())];
        assert_eq!(fill("{{ f('{marker}') }} {value}", &values), "{{ f('m') }} {marker}");
    }
}
