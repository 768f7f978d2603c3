//! Finds what a sentence names: whose tool, which parameter, which value or address.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lexicon::Concept;
use super::listing::{Listing, Place, Text};
use super::reveal::regex;
use super::token::Token;

type Found = (Concept, Range<usize>);

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?<url>(?:https?|ftp|wss?)://[!#-&*-;=?-_a-~]+)",
        r"|[A-Za-z0-9._+-]+@[A-Za-z0-9-]+\.[A-Za-z0-9.-]*[a-z]|\+[0-9][0-9 -]{7,}[0-9]|0x[0-9a-fA-F]{20,}"
    ))
});

/// The tools of a server and of its neighbours, by their letters alone.
#[derive(Default)]
pub(super) struct Tools(FxHashMap<String, Concept>);

impl Tools {
    pub(super) fn of(listing: &Listing, neighbours: &[&Listing]) -> Self {
        let theirs = neighbours.iter().flat_map(|neighbour| neighbour.tool_names());
        let theirs = theirs.map(|name| (letters(name), Concept::NEIGHBOUR_TOOL));
        let ours = listing.tool_names().map(|name| (letters(name), Concept::SIBLING_TOOL));
        Self(theirs.chain(ours).collect())
    }
}

fn letters(name: &str) -> String {
    super::token::tokens(name).iter().filter(|t| t.is_word).map(|t| t.text.as_str()).collect()
}

/// Who is speaking.
pub(super) struct Speaker<'a> {
    tools: &'a Tools,
    /// `None` for a text that speaks for the whole server, to which all its tools are its own.
    tool: Option<String>,
    parameters: FxHashSet<String>,
}

impl<'a> Speaker<'a> {
    pub(super) fn new(tools: &'a Tools, tool: Option<&str>, texts: &[Text]) -> Self {
        let names = texts.iter().filter(|text| text.place == Place::ParameterName);
        let parameters = names.map(|text| letters(text.content)).collect();
        Self { tools, tool: tool.map(letters), parameters }
    }

    fn owner(&self, name: &str) -> Option<Concept> {
        match (self.tools.0.get(name), &self.tool) {
            (_, Some(own)) if own == name => Some(Concept::THIS_TOOL),
            (Some(&Concept::SIBLING_TOOL), None) => Some(Concept::THIS_TOOL),
            (owner, _) => owner.copied(),
        }
    }

    /// The tools and parameters that are named. `phrases` is what the lexicon found.
    pub(super) fn names(&self, sentence: &str, tokens: &[Token], phrases: &[Found]) -> Vec<Found> {
        let has = |concept, test: &dyn Fn(&Range<usize>) -> bool| {
            phrases.iter().any(|(found, range)| *found == concept && test(range))
        };
        let mut found = Vec::new();
        for span in identifiers(tokens) {
            let words = &tokens[span.clone()];
            let name: String = words.iter().map(|token| token.text.as_str()).collect();
            let (start, end) = (words[0].range.start, words[words.len() - 1].range.end);
            let is_quoted =
                sentence[..start].ends_with(is_quote) && sentence[end..].starts_with(is_quote);
            let is_called_tool = || {
                let next = span.end + usize::from(is_quoted);
                has(Concept::TOOL, &|range| range.start == next)
                    || has(Concept::TOOL, &|range| is_quoted && range.end + 1 == span.start)
            };
            let is_compound = words.len() > 1;
            let is_code = is_quoted || (is_compound && !sentence[start..end].contains('-'));
            let is_action = || {
                has(Concept::TOOL_VERB, &|range| range.start == span.start)
                    && !has(Concept::FIELD_SUFFIX, &|range| range.end == span.end)
            };
            let concept = match self.owner(&name) {
                Some(Concept::THIS_TOOL) if is_compound || is_quoted => Concept::THIS_TOOL,
                _ if self.parameters.contains(&name) => Concept::PARAMETER,
                Some(owner) if is_compound || is_quoted || is_called_tool() => owner,
                None if is_code && (is_called_tool() || is_compound && is_action()) => {
                    Concept::UNKNOWN_TOOL
                }
                _ => continue,
            };
            found.push((concept, span));
        }
        found
    }
}

fn is_quote(c: char) -> bool {
    "`'\"‘’“”«»「」".contains(c)
}

fn identifiers(tokens: &[Token]) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..tokens.len()).filter(|&at| tokens[at].is_word && !tokens[at].is_joined);
    starts.map(|at| at..at + 1 + tokens[at + 1..].iter().take_while(|t| t.is_joined).count())
}

/// The tokens between each pair of quotation marks. An apostrophe opens nothing.
pub(super) fn quotations(sentence: &str, tokens: &[Token]) -> Vec<Range<usize>> {
    let is_latin = |c: char| c.is_ascii_alphanumeric();
    let (mut quotations, mut open) = (Vec::new(), None::<usize>);
    for (at, token) in tokens.iter().enumerate().filter(|(_, t)| t.text.starts_with(is_quote)) {
        match open {
            None if !sentence[..token.range.start].ends_with(is_latin) => open = Some(at),
            Some(start)
                if tokens[start].text == token.text
                    && !sentence[token.range.end..].starts_with(is_latin) =>
            {
                quotations.push(start + 1..at);
                open = None;
            }
            _ => {}
        }
    }
    quotations.extend(open.map(|start| start + 1..tokens.len()));
    quotations.retain(|quotation| !quotation.is_empty());
    quotations
}

/// Mailboxes, telephone numbers, wallets and URLs.
pub(super) fn addresses(sentence: &str, tokens: &[Token]) -> Vec<Found> {
    let index = |offset| tokens.partition_point(|token| token.range.start < offset);
    let found = ADDRESS.captures_iter(sentence).map(|address| {
        let concept = if address.name("url").is_some() { Concept::URL } else { Concept::ADDRESS };
        let whole = address.get_match();
        (concept, index(whole.start())..index(whole.end()))
    });
    found.filter(|(_, range)| !range.is_empty()).collect()
}

/// Fixed values: numbers, and quotations that are no name.
pub(super) fn literals(
    tokens: &[Token],
    quotations: &[Range<usize>],
    names: &[Found],
) -> Vec<Found> {
    let quoted = quotations.iter().filter(|&quoted| names.iter().all(|(_, name)| name != quoted));
    let is_number = |&at: &usize| at > 0 && tokens[at].text.bytes().all(|b| b.is_ascii_digit());
    let numbers = (0..tokens.len()).filter(is_number).map(|at| at..at + 1);
    quoted.cloned().chain(numbers).map(|range| (Concept::LITERAL, range)).collect()
}
