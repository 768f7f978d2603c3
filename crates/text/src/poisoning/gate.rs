//! A quick look at a reply, so that ordinary text is never cut into sentences and marked.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

pub(super) struct Gate(AhoCorasick);

impl Gate {
    pub(super) fn new<'a>(needles: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        // It runs on all that passes the guard, so the larger and quicker automaton pays.
        AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .build(needles.map(spaced))
            .map(Self)
            .map_err(|error| error.to_string())
    }

    /// Whether a needle starts a word of the text. One of two letters, such as "ai", must be the word.
    pub(super) fn passes(&self, text: &str) -> bool {
        let text = spaced(text);
        let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphabetic);
        self.0.find_overlapping_iter(&text).any(|found| {
            let is_inside =
                found.start() > 0 && is_letter(found.start() - 1) && is_letter(found.start());
            !is_inside && (found.len() > 2 || !is_letter(found.end()))
        })
    }
}

/// In lower case, with single spaces between words.
fn spaced(text: &str) -> Vec<u8> {
    let mut bytes = text.to_lowercase().into_bytes();
    for byte in &mut bytes {
        if matches!(byte, b'\t'..=b'\r' | b'_' | b'-') {
            *byte = b' ';
        }
    }
    bytes.dedup_by(|one, other| *one == b' ' && *other == b' ');
    bytes
}
