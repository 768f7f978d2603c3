//! From byte offsets to lines and columns.

use std::ops::Range;

use mcpgate_model::Location;

/// A list is often one long line, on which counting from the start each time would be quadratic.
const BLOCK_BYTES: usize = 512;

pub(crate) struct Lines<'a> {
    pub(crate) text: &'a str,
    /// As a report names the file.
    pub(crate) path: String,
    starts: Vec<usize>,
    /// How many characters start before each block.
    characters: Vec<usize>,
}

fn count_characters(bytes: &[u8]) -> usize {
    let is_continuation = |byte: u8| byte & 0b1100_0000 == 0b1000_0000;
    bytes.iter().filter(|&&byte| !is_continuation(byte)).count()
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a str, path: String) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let totals = text.as_bytes().chunks(BLOCK_BYTES).scan(0, |total, block| {
            *total += count_characters(block);
            Some(*total)
        });
        let (starts, characters) = ([0].into_iter().chain(breaks), [0].into_iter().chain(totals));
        Self { text, path, starts: starts.collect(), characters: characters.collect() }
    }

    /// Both start at 1.
    pub(crate) fn line_and_column(&self, offset: usize) -> (u32, u32) {
        let offset = offset.min(self.text.len());
        let line = self.starts.partition_point(|&start| start <= offset);
        let before = |offset: usize| {
            let block = offset / BLOCK_BYTES;
            self.characters[block]
                + count_characters(&self.text.as_bytes()[block * BLOCK_BYTES..offset])
        };
        (line as u32, (before(offset) - before(self.starts[line - 1]) + 1) as u32)
    }

    /// It has no excerpt, since only the caller knows what is safe to quote.
    pub(crate) fn location(&self, span: &Range<usize>) -> Location {
        let (line, column) = self.line_and_column(span.start);
        let (end_line, end_column) = self.line_and_column(span.end);
        Location { path: self.path.clone(), line, column, end_line, end_column, excerpt: None }
    }
}
