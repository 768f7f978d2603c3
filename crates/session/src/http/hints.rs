//! What a server's source says about the credentials that it wants.

use std::sync::{Arc, OnceLock};

use mcpgate_core_analysis::Sources;

use super::signs::SIGNS;

/// Of each kind. Every one costs a few requests.
const MAX_HINTS: usize = 6;

/// Reads the source only when asked, which for a stdio server is never.
#[derive(Clone)]
pub(crate) struct SourceHints(Sources, Arc<OnceLock<AuthHints>>);

impl SourceHints {
    pub(crate) fn new(sources: &Sources) -> Self {
        Self(sources.clone(), Arc::default())
    }

    pub(crate) fn read(&self) -> AuthHints {
        let read = || {
            let mut hints = AuthHints::default();
            self.0.texts().for_each(|text| hints.read_source(text));
            hints
        };
        self.1.get_or_init(read).clone()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AuthHints {
    /// Headers that may hold a credential.
    pub(super) headers: Vec<String>,
    /// Other headers that it reads, and might trust.
    pub markers: Vec<String>,
    pub(super) issuers: Vec<String>,
    pub(super) audiences: Vec<String>,
    pub(super) scopes: Vec<String>,
}

/// Header names are the same in any case, and nothing else here differs by case alone.
pub fn add(list: &mut Vec<String>, item: &str) {
    if !item.is_empty() && !list.iter().any(|known| known.eq_ignore_ascii_case(item)) {
        list.push(item.to_owned());
    }
}

fn add_few(list: &mut Vec<String>, item: &str) {
    if list.len() < MAX_HINTS {
        add(list, item);
    }
}

impl AuthHints {
    fn read_source(&mut self, text: &str) {
        for line in text.lines().filter(|line| SIGNS.reads_header.is_in(line)) {
            self.read_headers(line);
        }
        SIGNS.issuer_constant.finds(text).for_each(|it| add_few(&mut self.issuers, it));
        SIGNS.audience_constant.finds(text).for_each(|it| add_few(&mut self.audiences, it));
        SIGNS.resource_constant.finds(text).for_each(|it| add_few(&mut self.audiences, it));
        SIGNS.scope_constant.finds(text).for_each(|list| self.read_scopes(list));
    }

    pub(super) fn read_headers(&mut self, text: &str) {
        let names = SIGNS.named_header.finds(text).filter(|name| !SIGNS.neutral_header.is_in(name));
        for name in names {
            let is_credential = SIGNS.credential_header.is_in(name);
            add_few(if is_credential { &mut self.headers } else { &mut self.markers }, name);
        }
    }

    pub(super) fn read_scopes(&mut self, list: &str) {
        let scopes = list.split(|letter: char| letter.is_whitespace() || ",[]\"'".contains(letter));
        scopes.for_each(|scope| add(&mut self.scopes, scope));
    }

    pub(super) fn read_variable(&mut self, name: &str, value: &str) {
        if SIGNS.issuer_variable.is_in(name) {
            add(&mut self.issuers, value);
        } else if SIGNS.audience_variable.is_in(name) {
            add(&mut self.audiences, value);
        } else if SIGNS.scope_variable.is_in(name) {
            self.read_scopes(value);
        } else if name.ends_with("HEADER") || name.ends_with("HEADER_NAME") {
            self.read_headers(&format!(" {value} "));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_that_are_read_count_and_those_that_are_sent_do_not() {
        let mut hints = AuthHints::default();
        hints.read_source(
            r#"
            key = request.headers.get("X-API-Key") or request.headers.get("x-api-key")
            if (req.headers['x-internal-call'] || req.get("x-request-id")) next();
            post(url, headers={"X-Upstream-Token": token})
            verifier = JWTVerifier(issuer="https://id.example", audience="notes", required_scopes=["a", "b:c"])
            "#,
        );
        assert_eq!(
            (hints.headers, hints.markers),
            (vec!["X-API-Key".into()], vec!["x-internal-call".into()])
        );
        assert_eq!([hints.issuers, hints.audiences].concat(), ["https://id.example", "notes"]);
        assert_eq!(hints.scopes, ["a", "b:c"]);
    }
}
