//! Keeps the server's own secrets out of reports: those in its source, and any that it shows.

use std::borrow::Cow;

use mcpgate_model::{Call, Event, Location, Server};
use serde_json::Value;

use crate::find::mask_secrets;
use crate::redactor::Redactor;
use crate::stars::Stars;

/// A shorter secret may be a mere word of the source.
const MIN_STARRED_BYTES: usize = 8;

/// Where a string stands in a report.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// What the server said, from which a finding may quote a piece.
    Speech,
    /// Something that a replay sends. It is changed only for a secret that is known.
    Input,
    Other,
}

/// `known` holds the secrets of text that the report has only pieces of.
pub fn mask_found_secrets(server: &mut Server, mut known: Redactor) {
    each_text(server, &mut |text, part| {
        if part == Part::Speech {
            known.learn(text);
        }
    });
    each_text(server, &mut |text, part| {
        known.mask(text);
        if part != Part::Input {
            mask_in_place(text);
        }
    });
}

/// Stars keep an excerpt's offsets right, where a name in the secret's place would not.
pub(crate) fn star_out(server: &mut Server, secret: &str) {
    each_text(server, &mut |text, part| {
        if part != Part::Input && secret.len() >= MIN_STARRED_BYTES && text.contains(secret) {
            *text = text.replace(secret, &"*".repeat(secret.len()));
        }
    });
}

pub(crate) fn cover(server: &mut Server, stars: &Stars) {
    each_text(server, &mut |text, part| stars.cover(text, part == Part::Input));
}

pub fn mask_found_in_event(event: &mut Event, known: &Redactor) {
    for text in event_texts(event) {
        known.mask(text);
        mask_in_place(text);
    }
}

fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask_secrets(text) {
        *text = masked;
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&mut String, Part);

fn each_text(server: &mut Server, visit: Visitor) {
    visit(&mut server.name, Part::Other);
    server.gaps.iter_mut().for_each(|gap| visit(&mut gap.message, Part::Speech));
    if let Some(launch) = &mut server.launch {
        let words = launch.command.iter_mut().chain(&mut launch.words).chain(&mut launch.url);
        words.for_each(|word| visit(word, Part::Other));
        launch.dummies.values_mut().for_each(|value| visit(value, Part::Input));
    }
    server.usage.iter_mut().for_each(|usage| in_usage(usage, visit));
    let activity = &mut server.activity;
    for contact in activity.hosts.iter_mut().chain(&mut activity.programs) {
        visit(&mut contact.name, Part::Other);
    }
    activity.install_scripts.iter_mut().for_each(|it| visit(&mut it.command, Part::Other));
    for tool in &mut server.tools {
        visit(&mut tool.description, Part::Speech);
        tool.stopped_at.iter_mut().for_each(|reply| visit(reply, Part::Speech));
        in_value(&mut tool.input_schema, Part::Speech, visit);
        tool.location.iter_mut().for_each(|location| in_location(location, visit));
        for valid in &mut tool.valid_calls {
            in_run([&mut valid.call], &mut valid.events, visit);
        }
    }
    for finding in &mut server.findings {
        visit(&mut finding.message, Part::Speech);
        visit(&mut finding.subject, Part::Other);
        in_location(&mut finding.location, visit);
        finding.changed_at.iter_mut().for_each(|location| in_location(location, visit));
        for step in &mut finding.steps {
            visit(&mut step.message, Part::Other);
            in_location(&mut step.location, visit);
        }
        if let Some(proof) = &mut finding.proof {
            visit(&mut proof.effect, Part::Other);
            let calls = proof.setup.iter_mut().chain(&mut proof.control).chain(&mut proof.calls);
            in_run(calls, &mut proof.events, visit);
            let steps = proof.sequence.iter_mut().flat_map(|sequence| &mut sequence.steps);
            steps.for_each(|step| in_value(&mut step.arguments, Part::Input, visit));
        }
    }
}

fn in_usage(usage: &mut mcpgate_model::Usage, visit: Visitor) {
    usage.start.command.iter_mut().for_each(|word| visit(word, Part::Other));
    for needs in &mut usage.needs {
        for set in [&mut needs.reads, &mut needs.writes, &mut needs.programs, &mut needs.hosts] {
            let mut texts = Vec::from_iter(std::mem::take(set));
            texts.iter_mut().for_each(|text| visit(text, Part::Other));
            set.extend(texts);
        }
    }
}

fn in_location(location: &mut Location, visit: Visitor) {
    location.excerpt.iter_mut().for_each(|excerpt| visit(&mut excerpt.text, Part::Other));
}

fn in_run<'a>(calls: impl IntoIterator<Item = &'a mut Call>, events: &mut [Event], visit: Visitor) {
    calls.into_iter().for_each(|call| in_value(&mut call.arguments, Part::Input, visit));
    events.iter_mut().flat_map(event_texts).for_each(|text| visit(text, Part::Other));
}

fn in_value(value: &mut Value, part: Part, visit: Visitor) {
    match value {
        Value::String(text) => visit(text, part),
        Value::Array(items) => items.iter_mut().for_each(|item| in_value(item, part, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|it| in_value(it, part, visit)),
        _ => {}
    }
}

pub(crate) fn event_texts(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::Exec { argv, .. } => argv.iter_mut().collect(),
        Event::Http { url, body, .. } => vec![url, body],
        Event::File { path, .. } | Event::Missing { path } | Event::Decoy { path, .. } => {
            vec![path]
        }
        Event::Dns { name } => vec![name],
        Event::Statement { text, values, .. } => values.iter_mut().chain([text]).collect(),
        Event::Commit { text } => vec![text],
        Event::Content { path, text } => vec![path, text],
        Event::Connect { .. } | Event::Listen { .. } => Vec::new(),
    }
}
