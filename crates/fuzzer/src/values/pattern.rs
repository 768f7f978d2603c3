//! Checks strings against a schema's `pattern`, and makes strings that match it.

use fancy_regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

/// The longest string that is made, whatever a schema asks for.
pub(super) const MAX_LENGTH: usize = 4096;
const MAX_SOURCE: usize = 4096;
/// A hostile pattern gets this much memory and this many steps.
const SIZE_LIMIT: usize = 1 << 20;
const BACKTRACK_LIMIT: usize = 20_000;
/// Classes are searched in this order, so that values look ordinary.
const ALPHABET: &str = "a1A0bcdefghijklmnopqrstuvwxyzBCDEFGHIJKLMNOPQRSTUVWXYZ23456789_-.";

pub(super) struct Pattern {
    matcher: Regex,
    /// Without the lookarounds, which only `matcher` enforces.
    structure: Option<Hir>,
}

impl Pattern {
    /// `None` for a pattern that can't be understood, which then constrains nothing.
    pub(super) fn new(source: &str) -> Option<Self> {
        let source = Some(source).filter(|source| source.len() <= MAX_SOURCE)?;
        let mut builder = RegexBuilder::new(&translate(source, true));
        builder.delegate_size_limit(SIZE_LIMIT).backtrack_limit(BACKTRACK_LIMIT);
        let structure = regex_syntax::parse(&translate(source, false)).ok();
        Some(Self { matcher: builder.build().ok()?, structure })
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.matcher.is_match(text).unwrap_or(false)
    }

    /// Matching strings of various lengths, the most ordinary first.
    pub(super) fn samples(&self, min_length: usize) -> impl Iterator<Item = String> {
        let near_minimum = (0..8).map(move |fixed| min_length.saturating_sub(fixed));
        let stretches = [3, 1, 0, 2, 8].into_iter().chain(near_minimum).chain([min_length / 2 + 1]);
        let plans = (0..4).flat_map(move |style| stretches.clone().map(move |it| (style, it)));
        let samples = plans.filter_map(|(style, stretch)| {
            let mut writer = Writer { text: String::new(), style, stretch, steps: 0 };
            writer.write(self.structure.as_ref()?);
            Some(writer.text)
        });
        samples.filter(|sample| !sample.is_empty() && self.is_match(sample))
    }
}

/// From JavaScript's dialect: its classes are ASCII, and `[` and `{` are often left bare.
fn translate(source: &str, keep_lookarounds: bool) -> String {
    let mut output = String::new();
    // For each open group, where it started if it is a lookaround.
    let mut groups = Vec::new();
    let mut in_class = false;
    let mut rest = source.chars();
    while let Some(next) = rest.next() {
        match next {
            '\\' => match rest.next() {
                Some('d') => output.push_str("[0-9]"),
                Some('w') => output.push_str("[0-9A-Za-z_]"),
                Some('0') => output.push_str("\\x00"),
                Some(bare @ ('<' | '>' | '/')) => output.push(bare),
                escaped => output.extend(['\\'].into_iter().chain(escaped)),
            },
            '[' | '&' | '~' if in_class => output.extend(['\\', next]),
            '[' | ']' => {
                in_class = next == '[';
                output.push(next);
            }
            '(' if !in_class => {
                let looks =
                    ["?=", "?!", "?<=", "?<!"].iter().any(|it| rest.as_str().starts_with(it));
                groups.push((looks && !keep_lookarounds).then_some(output.len()));
                output.push(next);
            }
            ')' if !in_class => match groups.pop().flatten() {
                Some(start) => output.truncate(start),
                None => output.push(next),
            },
            '{' if !in_class && !is_repetition(&output, rest.as_str()) => output.push_str("\\{"),
            _ => output.push(next),
        }
    }
    output
}

fn is_repetition(before: &str, after: &str) -> bool {
    let takes_braces = ["\\p", "\\P", "\\u", "\\x"].iter().any(|escape| before.ends_with(escape));
    takes_braces || after.starts_with(|c: char| c.is_ascii_digit())
}

struct Writer {
    text: String,
    /// Picks among alternatives. From 2 on, characters are mixed, as password rules demand.
    style: usize,
    /// How often an open repetition repeats.
    stretch: usize,
    steps: usize,
}

impl Writer {
    fn is_spent(&self) -> bool {
        self.text.len() > MAX_LENGTH || self.steps > 4 * MAX_LENGTH
    }

    fn write(&mut self, hir: &Hir) {
        self.steps += 1;
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(class) => {
                let picked = self.pick(class);
                self.text.extend(picked);
            }
            HirKind::Capture(capture) => self.write(&capture.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(options) => self.write(&options[self.style % options.len()]),
            HirKind::Repetition(repetition) => {
                let is_class = matches!(repetition.sub.kind(), HirKind::Class(_));
                let is_optional = repetition.max == Some(1) || !is_class;
                let wanted = if is_optional && self.stretch <= 3 { 0 } else { self.stretch };
                let most = repetition.max.map_or(usize::MAX, |max| max as usize);
                for _ in 0..wanted.min(most).max(repetition.min as usize) {
                    if self.is_spent() {
                        break;
                    }
                    self.write(&repetition.sub);
                }
            }
        }
    }

    fn pick(&self, class: &Class) -> Option<char> {
        let ranges = match class {
            Class::Unicode(class) => class.clone(),
            Class::Bytes(class) => class.to_unicode_class()?,
        };
        let holds = |c: &char| ranges.iter().any(|range| (range.start()..=range.end()).contains(c));
        let mixed = ["a", "A", "1", "!@#_-"][self.text.len() % 4];
        let favoured = ["", "1A", mixed, mixed][self.style];
        let ordinary = favoured.chars().chain(ALPHABET.chars()).chain(' '..='~').find(holds);
        ordinary.or_else(|| Some(ranges.iter().next()?.start()))
    }
}
