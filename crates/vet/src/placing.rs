//! Finds the place in a saved list of the text that a finding is about.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use mcpgate_model::{EntryKind, Excerpt, Finding, Location};
use mcpgate_secrets::mask_secrets;

use crate::document::{Content, Lines, Node};
use crate::list::{SavedList, name_of};

const EXCERPT_BYTES_BEFORE: usize = 60;
const EXCERPT_BYTES: usize = 240;
/// Enough of a subject to tell it from the sentences around it.
const NEEDLE_CHARACTERS: usize = 24;
/// How many definitions of one name are searched for one finding.
const MAX_NAMESAKES: usize = 16;

/// A key or a string value.
struct Text<'a> {
    span: &'a Range<usize>,
    /// The key in front of a value.
    key_start: usize,
    letters: String,
    is_plain: bool,
    /// The keys on the way to it.
    keys: Vec<&'a str>,
}

struct Definition<'a> {
    node: &'a Node,
    texts: OnceCell<Vec<Text<'a>>>,
}

/// The definitions that share a kind and a name. Findings come in their order.
#[derive(Default)]
struct Namesakes<'a> {
    definitions: Vec<Definition<'a>>,
    current: usize,
}

pub(crate) struct Placer<'a> {
    lines: &'a Lines<'a>,
    by_name: HashMap<(Option<EntryKind>, String), Namesakes<'a>>,
    /// Each offset that has a finding, with that finding's rule and subject.
    taken: HashSet<(usize, String, String)>,
}

impl<'a> Placer<'a> {
    pub(crate) fn new(list: &SavedList<'a>, lines: &'a Lines<'a>) -> Self {
        let named = list.definitions.iter().map(|&(kind, node)| (Some(kind), name_of(node), node));
        let mut by_name = HashMap::<_, Namesakes>::new();
        for (kind, name, node) in named.chain(list.instructions.iter().map(|&it| (None, "", it))) {
            let definition = Definition { node, texts: OnceCell::new() };
            by_name.entry((kind, name.to_owned())).or_default().definitions.push(definition);
        }
        Self { lines, by_name, taken: HashSet::new() }
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Location> {
        let first =
            self.by_name.get(&(Some(EntryKind::Tool), name.to_owned()))?.definitions.first()?;
        let span = &first.node.get("name")?.span;
        Some(located(self.lines, span, span.start, ""))
    }

    pub(crate) fn finding(&mut self, finding: &Finding) -> Location {
        let key = (finding.entry, finding.tool.clone().unwrap_or_default());
        let Some(namesakes) = self.by_name.get_mut(&key) else {
            return Location::file(&self.lines.path);
        };
        let mark = |text: &Text| (text.span.start, finding.rule.clone(), finding.subject.clone());
        let candidates = namesakes.definitions.iter().enumerate().skip(namesakes.current);
        let fits = candidates.take(MAX_NAMESAKES).filter_map(|(at, definition)| {
            let texts = definition.texts.get_or_init(|| texts(definition.node));
            let free = texts.iter().filter(|text| !self.taken.contains(&mark(text)));
            // Of equals, `max_by_key` takes the last.
            let (fit, text) = free.rev().map(|it| (fit(it, finding), it)).max_by_key(|it| it.0)?;
            Some((fit, at, text))
        });
        let Some((_, at, text)) = fits.min_by_key(|(fit, ..)| std::cmp::Reverse(*fit)) else {
            return self.lines.location(&namesakes.definitions[namesakes.current].node.span);
        };
        self.taken.insert(mark(text));
        let location = located(self.lines, text.span, text.key_start, &finding.subject);
        namesakes.current = at;
        location
    }
}

/// The greater, the likelier that the finding is about this text. Hidden text is quoted decoded, and
/// so cannot be searched for; but it stands in a string that is not plain, or else in a long one.
fn fit(text: &Text, finding: &Finding) -> (bool, bool, bool, usize) {
    let wanted = letters(finding.subject.split("<u+").next().unwrap_or_default());
    let is_quoted = !wanted.is_empty() && text.letters.contains(&wanted);
    let is_in_parameter = match finding.parameter.as_deref() {
        Some(path) => {
            let last = path.rsplit('.').next().unwrap_or(path).trim_end_matches("[]");
            text.keys.contains(&last) || text.keys.contains(&path)
        }
        None => !text.keys.contains(&"properties"),
    };
    if is_quoted {
        return (true, is_in_parameter, text.letters == wanted, 0);
    }
    (false, is_in_parameter, !text.is_plain, text.span.len())
}

fn letters(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).filter(|letter| letter.is_alphanumeric()).collect()
}

fn texts(definition: &Node) -> Vec<Text<'_>> {
    let mut texts = Vec::new();
    collect(definition, definition.span.start, &mut Vec::new(), &mut texts);
    texts
}

fn collect<'a>(node: &'a Node, key_start: usize, keys: &mut Vec<&'a str>, all: &mut Vec<Text<'a>>) {
    let text = |content: &str, span, key_start, keys: &[&'a str]| Text {
        span,
        key_start,
        letters: letters(content),
        is_plain: content.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()),
        keys: keys.to_vec(),
    };
    match &node.content {
        Content::Scalar(value) => {
            all.extend(value.as_str().map(|content| text(content, &node.span, key_start, keys)));
        }
        Content::Array(items) => {
            items.iter().for_each(|item| collect(item, item.span.start, keys, all));
        }
        Content::Table(members) => {
            for member in members {
                keys.push(&member.key);
                all.push(text(&member.key, &member.key_span, member.key_span.start, keys));
                collect(&member.value, member.key_span.start, keys, all);
                keys.pop();
            }
        }
    }
}

/// From where the subject starts to the end of its string. The excerpt holds only that string and
/// its key, and is cut after masking, so that it cannot show a part of a secret.
fn located(lines: &Lines, span: &Range<usize>, key_start: usize, subject: &str) -> Location {
    let opening = subject.chars().take_while(|it| it.is_ascii() && !"\"\\".contains(*it));
    let opening: String = opening.take(NEEDLE_CHARACTERS).collect();
    let find = |text: &str| text.to_ascii_lowercase().find(&opening).unwrap_or(0);
    let raw = &lines.text[span.clone()];
    let key = Some(&lines.text[key_start..span.start]).filter(|key| !key.contains('\n'));
    let key = key.unwrap_or_default();
    let shown = format!("{}{}", mask_secrets(key), mask_secrets(raw));
    let value_start = mask_secrets(key).len();
    let start = value_start + find(&shown[value_start..]);
    let from = shown.ceil_char_boundary(start.saturating_sub(EXCERPT_BYTES_BEFORE));
    let text = shown[from..shown.floor_char_boundary(from + EXCERPT_BYTES)].replace('\n', " ");
    let excerpt = Excerpt { start: start - from, end: text.len(), text };
    Location { excerpt: Some(excerpt), ..lines.location(&(span.start + find(raw)..span.end)) }
}
