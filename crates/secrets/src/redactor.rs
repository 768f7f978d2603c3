//! Masks secrets that are already known, wherever they turn up.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use crate::find::{find_secrets, masked};

/// A quote may cut a secret short, or change its case. Any piece this long is still recognised.
const PIECE_BYTES: usize = 12;
const MAX_SHORT_SECRETS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redactor {
    pieces: FxHashSet<[u8; PIECE_BYTES]>,
    /// Those that are shorter than a piece.
    short: Vec<String>,
}

impl Redactor {
    /// Remembers each secret in `text`.
    pub fn learn(&mut self, text: &str) {
        find_secrets(text).into_iter().for_each(|secret| self.add(&text[secret.range]));
    }

    pub fn add(&mut self, secret: &str) {
        let secret = secret.to_ascii_lowercase();
        // The quotes and indentation between the lines of a key are in other code too.
        let is_solid = |piece: &&[u8; PIECE_BYTES]| piece.iter().all(u8::is_ascii_graphic);
        self.pieces.extend(pieces(&secret).filter(is_solid));
        if secret.len() < PIECE_BYTES && self.short.len() < MAX_SHORT_SECRETS {
            self.short.push(secret);
        }
    }

    /// Puts stars in place of the secrets that were learned.
    pub fn mask(&self, text: &mut String) {
        if self.pieces.is_empty() && self.short.is_empty() {
            return;
        }
        let lower = text.to_ascii_lowercase();
        let long = pieces(&lower).enumerate().filter(|(_, piece)| self.pieces.contains(*piece));
        let short = self.short.iter().flat_map(|secret| lower.match_indices(secret.as_str()));
        let ranges =
            long.map(|(at, _)| at..at + PIECE_BYTES).chain(short.map(|(at, it)| at..at + it.len()));
        if let Cow::Owned(masked) = masked(text, ranges) {
            *text = masked;
        }
    }
}

fn pieces(text: &str) -> impl Iterator<Item = &[u8; PIECE_BYTES]> {
    text.as_bytes().windows(PIECE_BYTES).filter_map(<[u8]>::first_chunk)
}
