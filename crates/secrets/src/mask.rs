//! Keeps the user's secrets out of reports. A server repeats them in command lines, URLs and logs.

use mcpgate_model::{Event, Server};
use serde_json::Value;

use crate::report::{self, event_texts};
use crate::stars::Stars;

/// Masking anything shorter would garble ordinary words, and protect nothing.
const MIN_SECRET_CHARS: usize = 4;

pub struct Mask {
    /// Pairs of a secret and the name that stands in its place.
    named: Vec<(String, String)>,
    starred: Stars,
}

impl Mask {
    /// From pairs of a secret and what stands in its place.
    pub fn of(pairs: impl Iterator<Item = (String, String)>) -> Self {
        Self::starring([]).naming(pairs)
    }

    /// For secrets that have no name.
    pub fn starring(secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= MIN_SECRET_CHARS);
        Self { named: Vec::new(), starred: Stars::new(secrets) }
    }

    pub fn naming(mut self, pairs: impl Iterator<Item = (String, String)>) -> Self {
        self.named.extend(pairs.filter(|(secret, _)| secret.len() >= MIN_SECRET_CHARS));
        self
    }

    pub fn applied(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.text(&mut text);
        text
    }

    pub fn text(&self, text: &mut String) {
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
    pub fn end_of(&self, text: &mut String) {
        for (secret, stand_in) in &self.named {
            let mut starts =
                (MIN_SECRET_CHARS..secret.len()).rev().filter_map(|end| secret.get(..end));
            if let Some(rest) = starts.find_map(|start| text.strip_suffix(start)) {
                *text = format!("{rest}{stand_in}");
            }
        }
    }

    pub fn event(&self, event: &mut Event) {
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

    pub fn pairs(&self) -> &[(String, String)] {
        &self.named
    }

    pub fn server(&self, server: &mut Server) {
        let proofs = server.findings.iter_mut().filter_map(|finding| finding.proof.as_mut());
        proofs.flat_map(mcpgate_model::texts_of).for_each(|text| self.name(text));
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
            tool.stopped_at.iter_mut().for_each(|reply| self.text(reply));
            self.json(&mut tool.input_schema);
            tool.valid_calls.iter_mut().for_each(|valid| self.json(&mut valid.call.arguments));
        }
        // The subject of such a finding is a quote in lower case.
        let lower = Self::of(self.named.iter().map(|(it, name)| (it.to_lowercase(), name.clone())));
        for finding in server.findings.iter_mut().filter(|it| it.rule.starts_with("metadata/")) {
            lower.text(&mut finding.subject);
        }
        self.named.iter().for_each(|(secret, _)| report::star_out(server, secret));
        report::cover(server, &self.starred);
        report::mask_found_secrets(server, Default::default());
    }
}
