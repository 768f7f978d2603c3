//! The words that probes carry, by which an event is laid to its call.

use std::collections::BTreeSet;

/// Starts every probe token. Missing files are reported when their path holds it.
pub const TOKEN_PREFIX: &str = "mgz";
/// How many letters follow the prefix.
pub const TOKEN_LETTERS: usize = 7;

/// In lower case, whatever case the server has given them.
pub fn tokens_in(text: &str) -> BTreeSet<String> {
    let text = text.to_ascii_lowercase();
    let starts = text.match_indices(TOKEN_PREFIX).map(|(start, _)| start);
    let words =
        starts.filter_map(|start| text.get(start..start + TOKEN_PREFIX.len() + TOKEN_LETTERS));
    words.map(str::to_owned).collect()
}
