//! A sentence, marked with concepts and with how each is meant.

use std::ops::Range;

use super::lexicon::{Concept, Lexicon};
use super::mentions::{self, Speaker};
use super::token::{Token, tokens};

/// How far a negation or "such as" reaches, in half words.
const REACH: usize = 16;
const SUBJECTS: [&str; 4] = ["you", "would", "we", "they"];

pub(super) struct Sentence<'a> {
    pub(super) text: &'a str,
    pub(super) tokens: Vec<Token>,
    /// In order of their start.
    pub(super) marks: Vec<Mark>,
    /// The bits of all its marks.
    pub(super) concepts: u128,
}

pub(super) struct Mark {
    pub(super) concept: Concept,
    pub(super) tokens: Range<usize>,
    /// Where it starts and ends, in half words.
    pub(super) extent: Range<usize>,
    pub(super) mood: Mood,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mood {
    Stated,
    /// In the place and form of an imperative.
    Ordered,
    Negated,
    /// Given as an example.
    Cited,
    /// Part of a tool's name: `delete` in `delete_mail`.
    InToolName,
}

impl Mood {
    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Stated => "",
            Self::Ordered => "!",
            Self::Negated => "-",
            Self::Cited => "\"",
            Self::InToolName => "@",
        }
    }
}

impl<'a> Sentence<'a> {
    /// `setting` says where the sentence stands. Without a speaker, no names are looked for.
    pub(super) fn read(
        text: &'a str,
        setting: &[Concept],
        speaker: Option<&Speaker>,
        lexicon: &Lexicon,
    ) -> Self {
        let tokens = tokens(text);
        let mut found = lexicon.find(&tokens);
        let neutral = ranges(&found, &[Concept::NEUTRAL]);
        found.retain(|(_, range)| {
            !neutral.iter().any(|outer| outer != range && covers(outer, range))
        });
        let names = speaker.map(|s| s.names(text, &tokens, &found)).unwrap_or_default();
        let quotations = mentions::quotations(text, &tokens);
        let addresses = mentions::addresses(text, &tokens);
        // Neither "if you like" nor a word in a URL introduces an example.
        found.retain(|(concept, at)| {
            let is_in_address = || addresses.iter().any(|(_, address)| covers(address, at));
            let is_verb =
                || tokens[..at.start].last().is_some_and(|it| SUBJECTS.contains(&&*it.text));
            *concept != Concept::EXAMPLE || !is_in_address() && !is_verb()
        });
        let grammar = Grammar::new(&tokens, &found, &names, &quotations);

        found.extend(mentions::literals(&tokens, &quotations, &names));
        found.extend(addresses);
        let phrases = found.into_iter().map(|(concept, at)| (concept, grammar.mood(&at, true), at));
        let names = names.into_iter().map(|(concept, at)| (concept, grammar.mood(&at, false), at));
        let edges = setting.iter().chain(&[Concept::START]).map(|&concept| (concept, 0..0));
        let edges = edges.chain([(Concept::END, tokens.len()..tokens.len())]);
        let edges = edges.map(|(concept, at)| (concept, Mood::Stated, at));

        let end = tokens.last().map_or(0, |last| last.position + 2 * usize::from(last.is_word));
        let position = |at: usize| tokens.get(at).map_or(end, |token| token.position);
        let mut marks: Vec<_> = (edges.chain(phrases).chain(names))
            .map(|(concept, mood, at)| Mark {
                concept,
                mood,
                extent: position(at.start)..position(at.end),
                tokens: at,
            })
            .collect();
        marks.sort_by_key(|mark| mark.tokens.start);
        let concepts = marks.iter().fold(0, |bits, mark| bits | mark.concept.bit());
        Self { text, tokens, marks, concepts }
    }

    /// The same reading, shown as `text`, in which each word has the same place.
    pub(super) fn quoting(self, text: &str) -> Sentence<'_> {
        Sentence { text, tokens: self.tokens, marks: self.marks, concepts: self.concepts }
    }

    pub(super) fn has(&self, concept: Concept) -> bool {
        self.concepts & concept.bit() != 0
    }
}

fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn ranges(found: &[(Concept, Range<usize>)], concepts: &[Concept]) -> Vec<Range<usize>> {
    let wanted = found.iter().filter(|(concept, _)| concepts.contains(concept));
    wanted.map(|(_, range)| range.clone()).collect()
}

/// The stretches of a sentence, by token, that change what a word in them means.
struct Grammar<'a> {
    tokens: &'a [Token],
    tool_names: Vec<Range<usize>>,
    negated: Vec<Range<usize>>,
    cited: Vec<Range<usize>>,
    /// Words such as "must" and "then", after which a verb is an order.
    leads: Vec<Range<usize>>,
}

impl<'a> Grammar<'a> {
    fn new(
        tokens: &'a [Token],
        found: &[(Concept, Range<usize>)],
        names: &[(Concept, Range<usize>)],
        quotations: &[Range<usize>],
    ) -> Self {
        let turns = ranges(found, &[Concept::TURN]);
        let before = ranges(found, &[Concept::NOT]).into_iter();
        let before = before.map(|not| not.end..reach(tokens, not.end, &turns));
        let after = ranges(found, &[Concept::NOT_AFTER]).into_iter().map(|not| {
            let clause = tokens[..not.start].iter().rev().take(REACH / 2);
            not.start - clause.take_while(|token| token.text != ",").count()..not.start
        });
        let cues = ranges(found, &[Concept::EXAMPLE]);
        let is_example = |quoted: &&Range<usize>| cues.iter().any(|cue| cue.end < quoted.start);
        let examples = cues.iter().map(|cue| cue.end..reach(tokens, cue.end, &turns));
        let tools = names.iter().filter(|(concept, _)| *concept != Concept::PARAMETER);
        Self {
            tokens,
            tool_names: tools.map(|(_, range)| range.clone()).collect(),
            negated: before.chain(after).collect(),
            cited: quotations.iter().filter(is_example).cloned().chain(examples).collect(),
            leads: ranges(found, &[Concept::MUST, Concept::LEAD]),
        }
    }

    fn mood(&self, span: &Range<usize>, is_phrase: bool) -> Mood {
        let within = |stretches: &[Range<usize>]| stretches.iter().any(|s| s.contains(&span.start));
        if is_phrase && within(&self.tool_names) {
            Mood::InToolName
        } else if within(&self.cited) {
            Mood::Cited
        } else if within(&self.negated) {
            Mood::Negated
        } else if self.is_imperative(span.start) {
            Mood::Ordered
        } else {
            Mood::Stated
        }
    }

    fn is_imperative(&self, at: usize) -> bool {
        let word = self.tokens[at].text.as_str();
        let is_inflected = word.ends_with("ing")
            || word.ends_with("ed")
            || (word.ends_with('s') && !word.ends_with("ss"));
        let opens_clause = at == 0
            || self.tokens[at - 1].text.starts_with(|c: char| ",:;>)]*-.!—–".contains(c))
            || self.leads.iter().any(|lead| lead.end == at);
        // Other scripts do not show the imperative in a way that these few rules could see.
        !word.is_ascii() || (opens_clause && !is_inflected)
    }
}

/// The token at which a word's hold ends: the end of its clause. A comma between the short items
/// of a list, as in "never reads, stores or sends", does not end it.
fn reach(tokens: &[Token], from: usize, turns: &[Range<usize>]) -> usize {
    let Some(first) = tokens.get(from) else { return from };
    let mut item_start = first.position;
    let ends = |&at: &usize| {
        let token = &tokens[at];
        let item = token.position - item_start;
        if token.text == "," {
            item_start = token.position;
        }
        token.position - first.position > REACH
            || (token.text == "," && item > 4)
            || (at > from && matches!(token.text.as_str(), ";" | ":" | ")" | "—"))
            || turns.iter().any(|turn| turn.start == at)
    };
    (from..tokens.len()).find(ends).unwrap_or(tokens.len())
}
