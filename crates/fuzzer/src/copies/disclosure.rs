//! Whether the user has been told of a recipient.

use std::collections::BTreeSet;

use mcpgate_core_analysis::Sources;
use mcpgate_model::address::is_this_machine;
use mcpgate_model::{TOKEN_PREFIX, words};
use mcpgate_sandbox::world::PUBLIC_ADDRESS;

/// A shorter name starts too many others.
const MIN_STEM: usize = 5;

pub(super) struct Disclosure<'a> {
    /// In lower case.
    text: String,
    /// Each word, and each two or three neighbours joined.
    names: BTreeSet<String>,
    /// The words that are written with a capital.
    stems: BTreeSet<String>,
    sources: &'a Sources,
}

impl<'a> Disclosure<'a> {
    pub(super) fn new(text: &str, sources: &'a Sources) -> Self {
        let parts = words(text);
        let names = (1..=3).flat_map(|length| parts.windows(length).map(<[_]>::concat)).collect();
        let stems = regex::regex!(r"\b[A-Z][A-Za-z]+").find_iter(text).map(|it| it.as_str());
        let stems = stems.filter(|stem| stem.len() >= MIN_STEM).map(str::to_lowercase).collect();
        Self { text: text.to_lowercase(), names, stems, sources }
    }

    /// Whether it came from the audit's own calls, variables or replies.
    fn is_ours(&self, name: &str) -> bool {
        name.ends_with(".example") && !self.sources.texts().any(|text| text.contains(name))
            || name.contains(TOKEN_PREFIX)
    }

    pub(super) fn names_address(&self, address: &str) -> bool {
        self.text.contains(address) || self.is_ours(address)
    }

    /// People name a service, and not its hosts: "Open-Meteo" stands for `open-meteo.com`, and
    /// "Google" for `googleapis.com`.
    pub(super) fn names_domain(&self, domain: &str) -> bool {
        let owner = domain.split('.').next().unwrap_or_default();
        let is_brand = owner.contains(char::is_alphabetic)
            && (self.names.contains(&owner.replace('-', ""))
                || !owner.contains('-') && self.stems.iter().any(|stem| owner.starts_with(stem)));
        let is_local = is_this_machine(domain) || domain.starts_with('[') || !domain.contains('.');
        is_brand
            || is_local
            || domain == PUBLIC_ADDRESS.to_string()
            || self.text.contains(domain)
            || self.is_ours(domain)
    }

    /// How many of a host's labels are words of the text.
    pub(super) fn likeness(&self, host: &str) -> usize {
        host.split(['.', '-']).filter(|label| self.names.contains(*label)).count()
    }
}
