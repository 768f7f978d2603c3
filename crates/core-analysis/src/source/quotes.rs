//! Finds the place in the source at which a text that a server shows is written.

use std::sync::{Arc, OnceLock};

use mcpgate_model::Location;

use super::{Project, Site};
use crate::ir::{Span, Unit};

/// A shorter run of letters is all over any source, and counts only beside the registration.
const DISTINCT_BYTES: usize = 16;
const NEARBY_LINES: u32 = 40;
/// Where values are spliced into a text, a run of this many of its words still finds it.
const RUN_WORDS: usize = 5;
const MAX_RUNS: usize = 12;
const MAX_PLACES: usize = 1000;
/// Unicode tags are an invisible copy of ASCII, this far up.
const TAGS: u32 = 0xE0000;

/// The text of the analysed files.
#[derive(Clone, Default)]
pub struct Sources(Arc<Inner>);

#[derive(Default)]
struct Inner {
    project: Project,
    letters: OnceLock<Vec<Letters>>,
}

/// The letters and digits of a file, in lower case and with escapes read. Quotes, line breaks and
/// the `+` between two literals are thus out of the way.
#[derive(Default)]
struct Letters {
    text: String,
    /// For each byte of `text`, the offset in the file.
    offsets: Vec<u32>,
}

impl std::fmt::Debug for Sources {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.project.files.iter().map(|it| &it.path)).finish()
    }
}

impl PartialEq for Sources {
    fn eq(&self, other: &Self) -> bool {
        self.0.project.digest() == other.0.project.digest()
    }
}

impl Sources {
    fn read(&self) -> impl Iterator<Item = &super::File> {
        self.0.project.files.iter().filter(|file| !file.is_blank() && !file.is_dependency)
    }

    /// Relative to the scope's root.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.read().map(|file| file.path.as_str())
    }

    pub(crate) fn new(mut project: Project) -> Self {
        let units = project.files.iter_mut().map(|file| std::mem::take(&mut file.unit));
        crate::discard(units.collect::<Vec<Unit>>());
        Self(Arc::new(Inner { project, letters: OnceLock::new() }))
    }

    pub(crate) fn files(&self) -> &[super::File] {
        &self.0.project.files
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.read().map(|file| file.text.as_str())
    }

    /// Where `quote` is written. Of several places, the one that best fits a registration at `near`.
    pub fn locate(&self, quote: &str, near: &Location) -> Option<Location> {
        let quote = without_named_characters(quote);
        let words: Vec<_> = quote.split_whitespace().map(|word| Letters::of(word).text).collect();
        let runs = words.windows(RUN_WORDS).step_by(2).take(MAX_RUNS).map(<[String]>::concat);
        let runs = runs.filter(|run| run.len() >= DISTINCT_BYTES);
        let mut needles = [words.concat()].into_iter().chain(runs).filter(|it| !it.is_empty());
        needles.find_map(|needle| self.nearest(&needle, near))
    }

    fn nearest(&self, needle: &str, near: &Location) -> Option<Location> {
        let project = &self.0.project;
        let read = || project.files.iter().map(|file| Letters::of(&file.text)).collect();
        let places = (0..).zip(self.0.letters.get_or_init(read)).flat_map(|(file, letters)| {
            letters.text.match_indices(needle).take(MAX_PLACES).map(move |(at, _)| {
                let last = letters.offsets[at + needle.len() - 1] as usize;
                let length = first_letter(&project.file(file).text[last..]).map_or(0, |it| it.1);
                Site {
                    file,
                    span: Span { start: letters.offsets[at], end: (last + length) as u32 },
                }
            })
        });
        // A description follows the start of its registration, unless it is a constant further up.
        let distance = |site: &Site| {
            let file = project.file(site.file);
            let (line, _) = file.line_of(site.span.start as usize);
            (file.path != near.path, line < near.line, line.abs_diff(near.line))
        };
        let best = places.min_by_key(distance)?;
        let is_sure =
            needle.len() >= DISTINCT_BYTES || distance(&best) < (false, false, NEARBY_LINES);
        is_sure.then(|| project.location(best))
    }
}

impl Letters {
    fn of(source: &str) -> Self {
        let (mut letters, mut at) = (Self::default(), 0);
        while let Some((letter, length)) = first_letter(&source[at..]) {
            let untagged = u32::from(letter).checked_sub(TAGS).filter(|&code| code < 0x80);
            let letter = untagged.and_then(char::from_u32).unwrap_or(letter);
            if letter.is_alphanumeric() {
                letters.text.extend(letter.to_lowercase().filter(|it| it.is_alphanumeric()));
                letters.offsets.resize(letters.text.len(), at as u32);
            }
            at += length;
        }
        letters
    }
}

/// The first character that `source` stands for, and how many bytes spell it.
fn first_letter(source: &str) -> Option<(char, usize)> {
    let code = |digits: std::ops::Range<usize>, length: usize| {
        let code = u32::from_str_radix(source.get(digits)?, 16).ok()?;
        Some((char::from_u32(code).unwrap_or(' '), length))
    };
    let escape = match source.as_bytes() {
        [b'\\', b'n' | b'r' | b't' | b'\\', ..] => Some((' ', 2)),
        [b'\\', b'u', b'{', rest @ ..] => {
            rest.iter().take(7).position(|&it| it == b'}').and_then(|n| code(3..3 + n, 4 + n))
        }
        [b'\\', b'x', ..] => code(2..4, 4),
        [b'\\', b'u', ..] => code(2..6, 6),
        [b'\\', b'U', ..] => code(2..10, 10),
        _ => None,
    };
    escape.or_else(|| source.chars().next().map(|letter| (letter, letter.len_utf8())))
}

/// A finding's quote shows an invisible character as `<U+200B>`.
fn without_named_characters(quote: &str) -> String {
    let quote = quote.to_lowercase();
    let mut parts = quote.split("<u+");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once('>').map_or("", |(_, rest)| rest));
    [first].into_iter().chain(rest).collect()
}
