//! Strings that are only partly known, and the input inside them.

use std::hash::Hash;

use super::assurance::Assurance;
use super::context::root;
use super::fact::{self, Fact, Subject};
use crate::ir::{Name, name};
use crate::rules::model::Mark;

/// Stands for unknown text in a shape.
pub(super) const HOLE: char = '\u{1}';
const SHAPE_HEAD_BYTES: usize = 240;
const SHAPE_TAIL_BYTES: usize = 160;
/// One parameter can be in one string in this many ways, before those of one kind are merged.
const MAX_VARIANTS: usize = 6;
/// In a string with this many inputs, one member of a parameter stands for the others.
const MAX_TAINTS: usize = 12;
/// Deeper members of a parameter go by the name of this one.
const MAX_FIELDS: usize = 4;
/// Likewise for the parts of parts.
const MAX_PARTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Text {
    /// The known text, with a [`HOLE`] for each unknown stretch.
    pub(super) shape: Name,
    pub(super) taints: Vec<Taint>,
    /// The environment variable that this is the value of.
    pub(super) variable: Option<Name>,
}

/// The last character before some input, the open quote, the parts of a URL, and the first word.
pub(super) type Place = (Option<char>, Option<char>, [bool; 3], Option<&'static str>);

/// The caller's input, somewhere inside a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Taint {
    pub(super) subject: Subject,
    pub(super) assurance: Assurance,
    /// The shape of the text in front of it.
    pub(super) before: Name,
    /// What it was split at, while it stands for all the pieces.
    pub(super) separator: Option<char>,
    /// Still as the caller sent it, so its members are parameters too.
    pub(super) is_raw: bool,
    /// A set of [`Mark`]s.
    pub(super) marks: u32,
    /// The watched characters that were taken out of it. A check of it says nothing of them.
    pub(super) removed: u64,
}

impl Taint {
    pub(super) fn new(parameter: Name) -> Self {
        Self {
            subject: Subject { parameter, part: name("=") },
            assurance: Assurance::default(),
            before: Name::default(),
            separator: None,
            is_raw: true,
            marks: 0,
            removed: 0,
        }
    }

    pub(super) fn has(&self, mark: Mark) -> bool {
        self.marks & 1 << mark as u32 != 0
    }

    pub(super) fn marked(self, mark: Mark, is_set: bool) -> Self {
        let bit = 1 << mark as u32;
        Self { marks: if is_set { self.marks | bit } else { self.marks & !bit }, ..self }
    }

    pub(super) fn changed(self) -> Self {
        Self { is_raw: false, ..self }
    }

    /// Whether it is all of a parameter, so that an empty value means an empty parameter.
    pub(super) fn is_whole(&self) -> bool {
        self.subject.part.len() == 1 && !self.has(Mark::Host) && !self.has(Mark::FromBase)
    }

    /// Whether it may be one character of the input, met in a loop over all of them.
    pub(super) fn is_item(&self) -> bool {
        self.has(Mark::Item) || self.subject.parameter.ends_with("[]")
    }

    /// A field of the input or, with `[]`, its items.
    pub(super) fn field(self, field: &str) -> Self {
        let parent = self.subject.parameter;
        let depth = parent.bytes().filter(|byte| b".[".contains(byte)).count();
        let path = match field {
            // `node.next.next` is as good as `node.next`.
            _ if depth >= MAX_FIELDS || parent.split('.').skip(1).any(|own| own == field) => parent,
            "[]" if parent.is_empty() => parent,
            "[]" => name(&format!("{parent}[]")),
            _ if parent.is_empty() => name(field),
            _ => name(&format!("{parent}.{field}")),
        };
        Self { subject: Subject { parameter: path, ..self.subject }, ..self }
    }

    /// The values of a table that the caller sent. A check of its keys says nothing of them.
    pub(super) fn entry(self) -> Self {
        let item = self.field("[]");
        if item.subject.parameter.is_empty() {
            return item;
        }
        Self { subject: Subject { part: name("*"), ..item.subject }, ..item }
    }

    /// A part of it. A check of the part says nothing of the rest, except that a host's parts
    /// all speak of the host.
    pub(super) fn part(self, key: &str) -> Self {
        let mut subject = self.subject;
        if !self.has(Mark::Host)
            && subject.part.bytes().filter(|byte| *byte == b'/').count() < MAX_PARTS
        {
            subject.part = name(&format!("{}{key}/", subject.part));
        }
        Self { subject, ..self.changed() }
    }

    /// What sort of text is before it.
    pub(super) fn place(&self) -> Place {
        let before = self.before.as_str();
        let first_word = before.split_once(' ').map(|(word, _)| word);
        (
            before.chars().next_back().map(|last| if last.is_alphanumeric() { 'a' } else { last }),
            open_quote(before, "'\"`"),
            ["//", "/", "?"].map(|mark| before.contains(mark)),
            first_word.filter(|word| word.len() <= 8 && word.chars().all(char::is_alphabetic)),
        )
    }

    /// All about it that decides a verdict, but for the very words before it.
    pub(super) fn kind(&self) -> impl Hash + Eq + use<> {
        let (place, Subject { parameter, part }) = (self.place(), self.subject);
        let part = (part.matches('/').count() <= 1).then_some(part);
        (
            Self { before: Name::default(), subject: Subject::default(), ..*self },
            parameter,
            part,
            place,
        )
    }

    pub(super) fn assured(self, assurance: Assurance) -> Self {
        Self { assurance: self.assurance.and(assurance), ..self }
    }

    pub(super) fn given(self, facts: &[Fact]) -> Self {
        Self { assurance: fact::assurance(self.assurance, self.subject, facts), ..self }
    }
}

impl Text {
    pub(super) fn known(shape: Name) -> Self {
        Self { shape, taints: Vec::new(), variable: None }
    }

    pub(super) fn unknown() -> Self {
        static SHAPE: std::sync::LazyLock<Name> = std::sync::LazyLock::new(|| name("\u{1}"));
        Self::known(*SHAPE)
    }

    /// Unknown text that is, or holds, these inputs.
    pub(super) fn of(taints: impl IntoIterator<Item = Taint>) -> Self {
        let mut text = Self::unknown();
        taints.into_iter().for_each(|taint| text.add(taint));
        text
    }

    pub(super) fn map(&self, change: impl FnMut(Taint) -> Taint) -> Self {
        Self { taints: self.taints.iter().copied().map(change).collect(), ..*self }
    }

    pub(super) fn concat(parts: &[Self]) -> Self {
        let mut whole = Self::unknown();
        let mut shape = String::new();
        for part in parts {
            for taint in &part.taints {
                let before = shorten(&format!("{shape}{}", taint.before));
                whole.add(Taint { before, ..taint.changed().marked(Mark::Item, false) });
            }
            let repeats_hole = shape.ends_with(HOLE) && part.shape.starts_with(HOLE);
            shape.push_str(&part.shape[usize::from(repeats_hole)..]);
        }
        // A description is kept whole, because it is judged as text.
        whole.shape = if whole.taints.is_empty() { name(&shape) } else { shorten(&shape) };
        whole
    }

    /// A string that is one of the two.
    pub(super) fn merged(&self, other: &Self) -> Self {
        let mut text = Self { shape: common_shape(self.shape, other.shape), ..self.clone() };
        text.variable = self.variable.filter(|_| self.variable == other.variable);
        other.taints.iter().for_each(|taint| text.add(*taint));
        text
    }

    /// Whether some input of the same parameter can stand for this too.
    fn takes_in(&mut self, taint: Taint) -> bool {
        let own = root(taint.subject.parameter);
        let is_kin = |it: &&mut Taint| {
            it.subject.parameter.starts_with(own)
                && root(it.subject.parameter) == own
                && it.before.is_empty() == taint.before.is_empty()
        };
        let kin =
            self.taints.iter_mut().filter(is_kin).min_by_key(|it| it.assurance != taint.assurance);
        kin.map(|kin| kin.assurance = kin.assurance.or(taint.assurance)).is_some()
    }

    fn add(&mut self, taint: Taint) {
        if self.taints.len() >= MAX_TAINTS && self.takes_in(taint) {
            return;
        }
        let is_variant = |own: &&Taint| own.subject.parameter == taint.subject.parameter;
        let is_crowded = self.taints.iter().filter(is_variant).count() >= MAX_VARIANTS;
        let kind = std::cell::LazyCell::new(|| taint.kind());
        let is_twin = |own: &&mut Taint| {
            let own = Taint { assurance: taint.assurance, ..**own };
            let sort = |it: &Taint| {
                (
                    it.subject.parameter,
                    it.marks,
                    it.before
                        .as_bytes()
                        .last()
                        .map(|last| if last.is_ascii_alphanumeric() { b'a' } else { *last }),
                )
            };
            own == taint || is_crowded && sort(&own) == sort(&taint) && own.kind() == *kind
        };
        match self.taints.iter_mut().find(is_twin) {
            Some(twin) if twin.assurance == taint.assurance => {}
            Some(twin) => twin.assurance = twin.assurance.or(taint.assurance),
            None => self.taints.push(taint),
        }
    }
}

fn shorten(shape: &str) -> Name {
    if shape.len() <= SHAPE_HEAD_BYTES + SHAPE_TAIL_BYTES + 1 {
        return name(shape);
    }
    let head = &shape[..shape.floor_char_boundary(SHAPE_HEAD_BYTES)];
    let tail = &shape[shape.ceil_char_boundary(shape.len() - SHAPE_TAIL_BYTES)..];
    name(&format!("{head}{HOLE}{tail}"))
}

/// The start and the end that two shapes share.
fn common_shape(first: Name, second: Name) -> Name {
    if first == second {
        return first;
    }
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    };
    let head = shared(&mut first.chars().zip(second.chars()));
    let tail = shared(&mut first[head..].chars().rev().zip(second[head..].chars().rev()));
    let (head, tail) = (&first[..head], &first[first.len() - tail..]);
    name(&format!("{}{HOLE}{}", head.trim_end_matches(HOLE), tail.trim_start_matches(HOLE)))
}

/// The quote that is open at the end of `text`.
pub(super) fn open_quote(text: &str, quotes: &str) -> Option<char> {
    let mut open = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match open {
            Some(quote) if quote == character => open = None,
            None if quotes.contains(character) => open = Some(character),
            _ if character == '\\' && open != Some('\'') => drop(characters.next()),
            _ => {}
        }
    }
    open
}
