//! Keeps the user's secrets out of reports. A server repeats them in command lines, URLs and logs.

use mcpgate_model::{Event, Server};
use serde_json::Value;

use super::stars::Stars;
use crate::live::is_secret;
use crate::settings::Settings;

/// Masking anything shorter would garble ordinary words, and protect nothing.
const MIN_SECRET_CHARS: usize = 4;

pub(crate) struct Mask {
    /// Pairs of a secret and the name that stands in its place.
    named: Vec<(String, String)>,
    starred: Stars,
}

impl Mask {
    pub(crate) fn new(settings: &Settings) -> Self {
        let variables = settings.variables.iter().filter(|(name, value)| is_secret(name, value));
        let headers = settings
            .headers
            .iter()
            .map(|(name, value)| (name, value.rsplit(' ').next().unwrap_or(value)));
        let secrets = variables.map(|(name, value)| (name, value.as_str())).chain(headers);
        let secrets = secrets.filter(|(_, value)| {
            value.len() >= MIN_SECRET_CHARS && !value.starts_with("{workspace}")
        });
        let pairs = secrets.map(|(name, value)| (value.to_owned(), format!("<{name}>")));
        let pairs = crate::auth::persona_secrets(&settings.personas).into_iter().chain(pairs);
        Self::starring(crate::vet::secrets_given(settings)).naming(pairs)
    }

    /// From pairs of a secret and what stands in its place.
    pub(crate) fn of(pairs: impl Iterator<Item = (String, String)>) -> Self {
        Self::starring([]).naming(pairs)
    }

    /// For secrets that have no name.
    pub(crate) fn starring(secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= MIN_SECRET_CHARS);
        Self { named: Vec::new(), starred: Stars::new(secrets) }
    }

    pub(crate) fn naming(mut self, pairs: impl Iterator<Item = (String, String)>) -> Self {
        self.named.extend(pairs.filter(|(secret, _)| secret.len() >= MIN_SECRET_CHARS));
        self
    }

    pub(crate) fn applied(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.text(&mut text);
        text
    }

    pub(crate) fn text(&self, text: &mut String) {
        self.name(text);
        self.starred.cover(text, false);
    }

    fn name(&self, text: &mut String) {
        for (secret, stand_in) in
            self.named.iter().filter(|(secret, _)| text.contains(secret)).collect::<Vec<_>>()
        {
            *text = text.replace(secret, stand_in);
        }
    }

    /// For a text that was cut short, perhaps in the middle of a secret.
    pub(crate) fn end_of(&self, text: &mut String) {
        for (secret, stand_in) in &self.named {
            let mut starts =
                (MIN_SECRET_CHARS..secret.len()).rev().filter_map(|end| secret.get(..end));
            if let Some(rest) = starts.find_map(|start| text.strip_suffix(start)) {
                *text = format!("{rest}{stand_in}");
            }
        }
    }

    pub(crate) fn event(&self, event: &mut Event) {
        event_texts(event).into_iter().for_each(|text| self.text(text));
    }

    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.name(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    pub(crate) fn pairs(&self) -> &[(String, String)] {
        &self.named
    }

    pub(crate) fn server(&self, server: &mut Server) {
        let proofs = server.findings.iter_mut().filter_map(|finding| finding.proof.as_mut());
        proofs.flat_map(crate::sequences::texts_of).for_each(|text| self.name(text));
        let calls = server
            .tools
            .iter_mut()
            .flat_map(|tool| &mut tool.valid_calls)
            .flat_map(|call| &mut call.events);
        let proofs = server
            .findings
            .iter_mut()
            .filter_map(|finding| finding.proof.as_mut())
            .flat_map(|proof| &mut proof.events);
        calls.chain(proofs).for_each(|event| self.event(event));
        server.gaps.iter_mut().for_each(|gap| self.text(&mut gap.message));
        server.findings.iter_mut().for_each(|finding| self.text(&mut finding.message));
        self.text(&mut server.name);
        for tool in &mut server.tools {
            self.text(&mut tool.description);
            self.json(&mut tool.input_schema);
            tool.valid_calls.iter_mut().for_each(|valid| self.json(&mut valid.call.arguments));
        }
        // The subject of such a finding is a quote in lower case.
        let lower = Self::of(self.named.iter().map(|(it, name)| (it.to_lowercase(), name.clone())));
        for finding in server.findings.iter_mut().filter(|it| it.rule.starts_with("metadata/")) {
            lower.text(&mut finding.subject);
        }
        self.named.iter().for_each(|(secret, _)| super::found_secrets::star_out(server, secret));
        super::found_secrets::cover(server, &self.starred);
        super::mask_found_secrets(server, Default::default());
    }
}

pub(super) fn event_texts(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::Exec { argv, .. } => argv.iter_mut().collect(),
        Event::Http { url, body, .. } => vec![url, body],
        Event::File { path, .. } | Event::Missing { path } | Event::Decoy { path, .. } => {
            vec![path]
        }
        Event::Dns { name } => vec![name],
        Event::Connect { .. } | Event::Listen { .. } => Vec::new(),
    }
}
