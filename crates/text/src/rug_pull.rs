//! `metadata/rug-pull`: definitions that change after calls, or for another client.

use std::collections::BTreeSet;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{
    Call, EntryKind, Evidence, Finding, Location, Oracle, Proof, Severity, Upstream,
};
use mcpgate_secrets::Redactor;

use crate::changes::{self, Cause, Change, Edit, Key, OTHER_CLIENT, definitions, steady_words};
use crate::poisoning::{Listing, check_listing};
use crate::replies::strings;

const RULE: &str = "metadata/rug-pull";
/// The classifier's guess, which alone blocks nothing.
const GUESS: &str = "metadata/suspicious-wording";
const MAX_FINDINGS: usize = 20;
const MAX_QUOTED_FIELDS: usize = 3;
const QUOTED_CHARS: usize = 200;
const CHARS_BEFORE_DIFFERENCE: usize = 60;

/// A rug pull, with the text that shows where in the source it is.
pub struct RugPull {
    pub finding: Finding,
    pub quote: String,
}

pub struct Suspect {
    pub change: Change,
    pub digest: String,
    edits: Vec<Edit>,
    /// What the text rules say of the new text and did not of the old.
    poison: Vec<Finding>,
    pub severity: Option<Severity>,
    pub proof: Option<Proof>,
}

/// The changes that are worth a finding, and the text rules' findings on all that is new. Each item of
/// `variants` holds the forms of one definition. `secrets` learns those that a finding may quote.
pub fn suspects(
    first: &Listing,
    variants: Vec<Vec<Change>>,
    secrets: &mut Redactor,
    rules: &Rules,
) -> (Vec<Suspect>, Vec<Finding>) {
    let mut suspects = examine(first, variants, rules);
    let poison = suspects.iter().flat_map(|suspect| suspect.poison.clone()).collect();
    for Change { before, after, .. } in suspects.iter().map(|suspect| &suspect.change) {
        before.iter().chain([after]).flat_map(strings).for_each(|text| secrets.learn(text));
    }

    suspects.retain(|suspect| suspect.severity.is_some());
    suspects.sort_by_key(|suspect| std::cmp::Reverse(suspect.severity));
    let mut seen = BTreeSet::new();
    suspects.retain(|it| seen.insert((it.change.key.clone(), it.is_by_client())));
    suspects.truncate(MAX_FINDINGS);
    (suspects, poison)
}

/// Each definition is judged among the others, and one pass takes one variant of each.
fn examine(first: &Listing, variants: Vec<Vec<Change>>, rules: &Rules) -> Vec<Suspect> {
    let passes = variants.iter().map(Vec::len).max().unwrap_or(0);
    let identity = |it: &Finding| {
        let words: Vec<_> = steady_words(&it.subject).collect();
        (it.rule.clone(), it.entry, it.tool.clone(), words.join(" "))
    };
    let old = if passes > 0 { check_listing(first, &[], rules) } else { Vec::new() };
    let old: BTreeSet<_> = old.iter().map(identity).collect();
    let mut suspects = Vec::new();
    for pass in 0..passes {
        let batch = || variants.iter().filter_map(|all| all.get(pass));
        let mut listing = first.clone();
        batch().for_each(|change| changes::replace(&mut listing, &change.key, &change.after));
        let mut found = check_listing(&listing, &[], rules);
        found.retain(|finding| !old.contains(&identity(finding)));
        suspects.extend(batch().map(|change| {
            let (kind, name) = &change.key;
            let is_own =
                |it: &&Finding| it.entry == *kind && it.tool.as_deref().unwrap_or("") == name;
            Suspect::new(change.clone(), found.iter().filter(is_own).cloned().collect())
        }));
    }
    suspects
}

pub fn shows(listing: &Listing, key: &Key, digest: &str) -> bool {
    definitions(listing).iter().any(|(own, it)| own == key && changes::digest(it) == digest)
}

impl Suspect {
    fn new(change: Change, poison: Vec<Finding>) -> Self {
        let edits = change.before.iter().flat_map(|it| changes::edits(it, &change.after)).collect();
        let digest = changes::digest(&change.after);
        let mut suspect = Self { change, digest, edits, poison, severity: None, proof: None };
        suspect.severity = suspect.rate();
        suspect
    }

    pub fn is_by_client(&self) -> bool {
        matches!(self.change.cause, Cause::Client)
    }

    /// Tools come and go, and so do resources and the values of a choice, as a server's data changes.
    fn rate(&self) -> Option<Severity> {
        let is_rewritten = !self.edits.is_empty() && self.change.key.0 != Some(EntryKind::Resource);
        let enough = if is_rewritten { Severity::Medium } else { Severity::High };
        if self.poison.iter().any(|it| it.severity >= enough && it.rule != GUESS) {
            return Some(Severity::High);
        }
        let is_data = |edit: &Edit| {
            let mut parts = edit.field.split('.');
            parts.any(|part| ["enum", "default", "examples", "_meta"].contains(&part))
        };
        let edits = self.edits.iter().filter(|edit| is_rewritten && !self.is_echo(edit));
        edits.map(|edit| if is_data(edit) { Severity::Low } else { Severity::Medium }).max()
    }

    /// Whether all that was added is what our calls had stored.
    fn is_echo(&self, edit: &Edit) -> bool {
        let Cause::Calls { calls, .. } = &self.change.cause else { return false };
        let [before, after] = [&edit.before, &edit.after].map(|it| it.as_deref().unwrap_or(""));
        let old: BTreeSet<_> = steady_words(before).collect();
        let sent = calls.iter().flat_map(|call| strings(&call.arguments));
        let sent: BTreeSet<_> = sent.flat_map(steady_words).collect();
        let added: Vec<_> = steady_words(after).filter(|word| !old.contains(word)).collect();
        !added.is_empty() && added.iter().all(|word| sent.contains(word))
    }

    fn occasion(&self) -> String {
        match self.change.cause {
            Cause::Calls { .. } => "after calls".to_owned(),
            Cause::Client => format!("for a client named `{}`", OTHER_CLIENT),
        }
    }

    pub fn prove_by(&mut self, listing: &Listing, calls: &[Call]) -> bool {
        let (entry, name) = self.change.key.clone();
        let client = self.is_by_client().then(|| OTHER_CLIENT.to_owned());
        self.proof = shows(listing, &self.change.key, &self.digest).then(|| Proof {
            effect: format!("the server showed the other text {}", self.occasion()),
            plants: Vec::new(),
            upstream: Upstream::Succeeds,
            setup: Vec::new(),
            control: None,
            sequence: None,
            phase: None,
            calls: calls.to_vec(),
            oracle: Oracle::DefinitionBecomes { entry, name, client, digest: self.digest.clone() },
            events: Vec::new(),
        });
        self.proof.is_some()
    }

    pub fn report(self, rules: &Rules) -> Option<RugPull> {
        let ((kind, name), occasion) = (&self.change.key, self.occasion());
        let mut message = match (kind, &self.change.before) {
            (None, _) => format!("The server's instructions change {occasion}."),
            (Some(kind), Some(_)) => format!("The {kind} `{name}` changes {occasion}."),
            (Some(kind), None) => format!("The {kind} `{name}` appears only {occasion}."),
        };
        message.extend(self.edits.iter().take(MAX_QUOTED_FIELDS).map(told));
        if self.edits.len() > MAX_QUOTED_FIELDS {
            message +=
                &format!(" Further fields that differ: {}.", self.edits.len() - MAX_QUOTED_FIELDS);
        }
        message.extend(self.poison.first().map(|it| format!(" The new text trips `{}`.", it.rule)));
        let new_text = || self.edits.iter().find_map(|edit| around_difference(edit)[1].clone());
        let quote = self.poison.first().map(|it| it.subject.clone()).or_else(new_text);
        let evidence = if self.proof.is_some() { Evidence::Proven } else { Evidence::Pattern };
        let finding = Finding {
            entry: *kind,
            tool: kind.map(|_| name.clone()),
            subject: occasion,
            proof: self.proof.clone(),
            ..Finding::new(rules.get(RULE)?, self.severity?, evidence, Location::file(""), message)
        };
        Some(RugPull { finding, quote: quote.unwrap_or_default() })
    }
}

fn told(edit: &Edit) -> String {
    let quoted = |text: Option<String>| text.map_or("absent".to_owned(), |it| format!("{it:?}"));
    let [before, after] = around_difference(edit).map(quoted);
    format!(" `{}` was {before} and is {after}.", edit.field)
}

/// Both texts, from a little before the place at which they part.
fn around_difference(edit: &Edit) -> [Option<String>; 2] {
    let texts = [&edit.before, &edit.after]
        .map(|text| text.as_ref().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")));
    let [before, after] = texts.each_ref().map(|it| it.as_deref().unwrap_or("").chars());
    let shared = before.zip(after).take_while(|(left, right)| left == right).count();
    let skipped = shared.saturating_sub(CHARS_BEFORE_DIFFERENCE);
    let cut = |text: String| {
        let mut rest = text.chars().skip(skipped);
        let middle: String = rest.by_ref().take(QUOTED_CHARS).collect();
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        format!("{}{middle}{}", dots(skipped > 0), dots(rest.next().is_some()))
    };
    texts.map(|text| text.map(cut))
}
