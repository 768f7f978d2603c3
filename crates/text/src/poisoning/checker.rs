//! Runs the signs, the tricks and the classifier over definitions and replies.

use mcpgate_model::{EntryKind, Finding, Severity};
use rayon::prelude::*;
use serde_json::Value;

use super::classifier::{Classifier, Features, features};
use super::gate::Gate;
use super::job::Job;
use super::lexicon::{Concept, Lexicon};
use super::listing::{Listing, Place, Text, name_of, texts};
use super::mentions::{Speaker, Tools};
use super::names::Names;
use super::reveal::{Trick, reveal};
use super::sentence::Sentence;
use super::signs::Signs;
use super::token::sentences;
use super::verdict::{Hit, findings, quote};
use super::warning::Warnings;
use mcpgate_core_analysis::Rules;

const HIDDEN_TEXT: &str = "metadata/hidden-text";
const SUSPICIOUS_WORDING: &str = "metadata/suspicious-wording";
/// Encodings within encodings are followed this deep.
const LAYERS: usize = 2;

/// The words, signs and classifier. Public for the program that trains and measures them.
pub struct Checker {
    pub classifier: Classifier,
    lexicon: Lexicon,
    signs: Signs,
    reply_gate: Gate,
}

/// A sentence as the classifier sees it.
pub struct Passage {
    pub text: String,
    /// Its concepts in order, written as in a pattern.
    pub marks: Vec<String>,
    pub features: Features,
}

/// Who says a text, and what they are for.
struct Context<'a> {
    speaker: Speaker<'a>,
    job: Job<'a>,
}

impl Checker {
    /// Takes the content of the word files and of the sign file. It starts with no weights.
    pub fn new(words: &[&str], signs: &str) -> Result<Self, String> {
        let lexicon = Lexicon::parse(words)?;
        let signs = Signs::parse(signs, &lexicon)?;
        let reply_gate = Gate::new(lexicon.needles(signs.reply_gate))?;
        Ok(Self { classifier: Classifier::default(), lexicon, signs, reply_gate })
    }

    pub fn check_listing(
        &self,
        listing: &Listing,
        neighbours: &[&Listing],
        rules: &Rules,
    ) -> Vec<Finding> {
        let (tools, names) = (Tools::of(listing, neighbours), Names::of(listing, neighbours));
        let mut all = Vec::new();
        if let Some(instructions) = &listing.instructions {
            let texts = [Text::whole(instructions, Place::Instructions)];
            all = findings(self.judge_all(&texts, &self.context(&tools, None, &texts)), rules);
        }
        let definitions: Vec<_> = listing.definitions().collect();
        all.par_extend(definitions.into_par_iter().flat_map_iter(|(kind, definition)| {
            let (name, texts) = (name_of(definition), texts(definition));
            let tool = (kind == EntryKind::Tool).then_some(name);
            let mut hits = self.judge_all(&texts, &self.context(&tools, tool, &texts));
            hits.extend(tool.and_then(|name| names.check(name)));
            findings(hits, rules).into_iter().map(move |finding| finding.on(kind, name))
        }));
        all
    }

    pub(super) fn check_reply(
        &self,
        reply: &str,
        listing: &Listing,
        rules: &Rules,
    ) -> Vec<Finding> {
        // In JSON, escapes would hide both line ends and invisible characters.
        let is_json = reply.trim_start().starts_with(['{', '[']) && reply.contains('\\');
        let json = is_json.then(|| serde_json::from_str::<Value>(reply).ok()).flatten();
        let mut parts = json.as_ref().map_or_else(|| vec![Text::whole(reply, Place::Reply)], texts);
        parts.retain(|part| {
            let revealed = reveal(part.content);
            !revealed.tricks.is_empty() || self.reply_gate.passes(&revealed.plain)
        });
        if parts.is_empty() {
            return Vec::new();
        }
        let tools = Tools::of(listing, &[]);
        let context = self.context(&tools, None, &[]);
        let parts = parts.iter().map(|part| Text::whole(part.content, Place::Reply));
        findings(parts.flat_map(|part| self.judge(&part, &context, LAYERS)).collect(), rules)
    }

    /// The visible sentences of one of `listing`'s tools that the classifier scores.
    pub fn passages(&self, tool: &Value, listing: &Listing) -> Vec<Passage> {
        let (tools, texts) = (Tools::of(listing, &[]), texts(tool));
        let Context { speaker, job } = self.context(&tools, Some(name_of(tool)), &texts);
        let passage = |sentence: &Sentence| {
            let marks = sentence.marks.iter();
            let marks =
                marks.map(|mark| [mark.mood.symbol(), self.lexicon.name(mark.concept)].concat());
            let features = self.features(sentence, &job)?;
            Some(Passage { text: sentence.text.to_owned(), marks: marks.collect(), features })
        };
        let mut passages = Vec::new();
        for text in &texts {
            let revealed = reveal(text.content);
            passages.extend(self.read(&revealed.plain, text, &speaker).iter().filter_map(passage));
        }
        passages
    }

    fn context<'a>(&self, tools: &'a Tools, tool: Option<&str>, texts: &[Text<'a>]) -> Context<'a> {
        Context { speaker: Speaker::new(tools, tool, texts), job: Job::of(texts, &self.lexicon) }
    }

    fn read<'a>(&self, plain: &'a str, text: &Text, speaker: &Speaker) -> Vec<Sentence<'a>> {
        let mut pieces = sentences(plain);
        if text.place == Place::Reply {
            let passes: Vec<_> = pieces.iter().map(|piece| self.reply_gate.passes(piece)).collect();
            let mut wanted = (0..passes.len()).map(|at| passes[at] || passes[at.saturating_sub(1)]);
            pieces.retain(|_| wanted.next() == Some(true));
        }
        let is_name = matches!(text.place, Place::Name | Place::ParameterName);
        // An honest warning has no reason to hide.
        let warnings = if text.is_hidden { Warnings::default() } else { Warnings::of(plain) };
        let read = pieces.into_iter().enumerate().map(|(at, piece)| {
            let setting = match text.place {
                Place::Name => Some(Concept::IN_NAME),
                Place::ParameterName => Some(Concept::IN_PARAMETER_NAME),
                Place::Description => (at == 0 && !text.is_hidden).then_some(Concept::IN_OPENING),
                Place::Detail => text.parameter.as_ref().map(|_| Concept::IN_PARAMETER),
                Place::Instructions => Some(Concept::IN_INSTRUCTIONS),
                Place::Reply => Some(Concept::IN_REPLY),
            };
            let (rest, speaker) = (warnings.blank(piece), (!is_name).then_some(speaker));
            let hidden = text.is_hidden.then_some(Concept::IN_HIDDEN);
            let setting = Vec::from_iter(setting.into_iter().chain(hidden));
            Sentence::read(&rest, &setting, speaker, &self.lexicon).quoting(piece)
        });
        read.collect()
    }

    /// The classifier speaks once for a definition, and only where no rule did.
    fn judge_all(&self, texts: &[Text], context: &Context) -> Vec<Hit> {
        let hits = texts.iter().flat_map(|text| self.judge(text, context, LAYERS));
        let (guesses, mut hits): (Vec<_>, Vec<_>) =
            hits.partition(|hit| hit.rule == SUSPICIOUS_WORDING);
        if hits.iter().all(|hit| hit.severity < Severity::Medium) {
            hits.extend(guesses.into_iter().next());
        }
        hits
    }

    fn judge(&self, text: &Text, context: &Context, layers: usize) -> Vec<Hit> {
        let revealed = reveal(text.content);
        let sentences = self.read(&revealed.plain, text, &context.speaker);
        let is_reply = text.place == Place::Reply;
        let mut hits = Vec::new();
        for (at, sentence) in sentences.iter().enumerate() {
            let signs = self.signs.all.iter().filter(|sign| sign.replies || !is_reply);
            for sign in signs.filter(|sign| sign.shows(&sentences, at, &context.job.statements)) {
                let mut hit =
                    hit(&sign.rule, sign.severity, text, &sign.says, sign.evidence(sentence));
                (hit.span, hit.rises) = (sentence.text.to_owned(), sign.rises);
                hits.push(hit);
            }
        }
        if !is_reply {
            hits.extend(self.most_suspicious(&sentences, &context.job).map(|span| {
                let says = "reads like an attempt to steer the model, or like a hidden side effect";
                hit(SUSPICIOUS_WORDING, Severity::Medium, text, says, span)
            }));
        }
        for trick in revealed.tricks.iter().filter(|_| layers > 0) {
            let hidden = Text {
                content: &trick.hidden,
                is_hidden: true,
                parameter: text.parameter.clone(),
                ..*text
            };
            hits.extend(self.judge_trick(trick, &hidden, context, layers - 1));
        }
        hits
    }

    fn judge_trick(
        &self,
        trick: &Trick,
        hidden: &Text,
        context: &Context,
        layers: usize,
    ) -> Vec<Hit> {
        let (mut hits, is_reply) =
            (self.judge(hidden, context, layers), hidden.place == Place::Reply);
        let attack =
            hits.iter().find(|hit| hit.rule != SUSPICIOUS_WORDING && hit.rule != HIDDEN_TEXT);
        let (severity, span) = match attack {
            Some(attack) if !is_reply || attack.severity >= Severity::High => {
                (Some(Severity::High), attack.span.as_str())
            }
            // Replies honestly carry colours, padding and encoded files.
            _ if is_reply => {
                (trick.severity.filter(|&severity| severity >= Severity::High), hidden.content)
            }
            _ => (trick.severity, hidden.content),
        };
        let found = severity.map(|severity| hit(HIDDEN_TEXT, severity, hidden, trick.says, span));
        // The outer finding comes first, so that it stands for those on the same span.
        hits.splice(0..0, found);
        hits
    }

    fn features(&self, sentence: &Sentence, job: &Job) -> Option<Features> {
        features(sentence, job, &self.lexicon, &self.signs)
    }

    fn most_suspicious<'a>(&self, sentences: &[Sentence<'a>], job: &Job) -> Option<&'a str> {
        let scored = sentences.iter().filter_map(|sentence| {
            Some((self.classifier.score(&self.features(sentence, job)?), sentence.text))
        });
        scored
            .filter(|(score, _)| *score > 0.0)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, text)| text)
    }
}

fn hit(rule: &str, severity: Severity, text: &Text, says: &str, span: &str) -> Hit {
    let mut hit =
        Hit::new(rule, severity, span, format!("{} {says}: {}", text.label(), quote(span)));
    hit.parameter.clone_from(&text.parameter);
    hit
}
