//! Keeps secrets from the model. Prompts are made from a server's record, which is already masked
//! as a report is. This goes further, and masks every value that the user gave, whatever its name.

use mcpgate_secrets::{Mask, mask_secrets};

use super::clipped;
use crate::config::Config;
use crate::request::Request;
use crate::settings::Settings;

pub(super) struct Outgoing(Mask);

impl Outgoing {
    pub(super) fn new<'a>(
        request: &'a Request,
        config: &'a Config,
        audits: impl IntoIterator<Item = &'a Settings>,
        given: &'a [(String, String)],
    ) -> Self {
        let pair = |(name, value): &'a (String, String)| (name, value);
        let mut variables: Vec<_> = request.variables.iter().chain(&config.env).collect();
        let mut headers: Vec<_> = request.headers.iter().map(pair).chain(&config.headers).collect();
        headers.extend(given.iter().map(pair));
        for settings in audits {
            variables.extend(&settings.run.variables);
            headers.extend(settings.run.headers.iter().map(pair));
        }
        let key = std::env::var(mcpgate_chat::KEY_VARIABLE).unwrap_or_default();
        let variables = variables.into_iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let headers = headers.into_iter().flat_map(|(name, value)| {
            [value.as_str(), value.rsplit(' ').next().unwrap_or(value)]
                .map(|it| (name.as_str(), it))
        });
        let given = variables.chain(headers).chain([(mcpgate_chat::KEY_VARIABLE, key.trim())]);
        let mut pairs: Vec<_> = given
            .filter(|(_, value)| !["true", "false"].contains(value))
            // A finding's subject may quote a text in lower case.
            .flat_map(|(name, value)| {
                [value.to_owned(), value.to_lowercase()].map(|it| (it, format!("<{name}>")))
            })
            .collect();
        // One value may be a part of another, whose rest would then stay.
        pairs.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Self(Mask::of(pairs.into_iter()))
    }

    /// Masked before it is cut, since the start of a secret would no longer be recognised.
    pub(super) fn text(&self, text: &str, limit: usize) -> String {
        let mut text = text.to_owned();
        self.0.text(&mut text);
        self.0.end_of(&mut text);
        clipped(&mask_secrets(&text), limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_given_value_is_left() {
        let request = Request {
            variables: [("A".into(), "heron".into()), ("B".into(), "blue-heron-77".into())].into(),
            headers: vec![("Authorization".into(), "Bearer abc123".into())],
            ..Request::default()
        };
        let entry = [("TENANT".into(), "Acme-Private".into())];
        let outgoing = Outgoing::new(&request, &Config::default(), [], &entry);
        assert_eq!(outgoing.text("Acme-Private, acme-private", 99), "<TENANT>, <TENANT>");
        assert_eq!(outgoing.text("blue-heron-77 and abc123", 99), "<B> and <Authorization>");
        assert_eq!(outgoing.text("for blue-heron-77", 9), "for <B>");
        assert_eq!(outgoing.text("cut at blue-h", 99), "cut at <B>");
    }
}
