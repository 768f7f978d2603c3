//! Whether a name is a secret's, and whether a value is a real one.

use crate::patterns::{PATTERNS, cases};

const MIN_RANDOM_BYTES: usize = 16;
const MIN_PASSWORD_BYTES: usize = 8;
/// Random text runs this long without a separator somewhere. A UUID's last group does.
const MIN_UNBROKEN_BYTES: usize = 12;
const MIN_BITS_PER_BYTE: f64 = 3.0;
/// A long key holds a short word by chance, so only its start is searched for one.
const PLACEHOLDER_WINDOW: usize = 96;
/// `0x` and 40 hexadecimal digits. A blockchain's "token" is such a public address.
const ADDRESS_BYTES: usize = 42;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Named {
    Key,
    Password,
}

pub(crate) fn named(name: &str) -> Option<Named> {
    let rows = &PATTERNS.rows;
    let words = mcpgate_model::words(name);
    let last = words.last()?;
    if words.iter().any(|word| rows.harmless_names.contains(word))
        || words.len() == 1 && rows.vague_names.contains(last)
    {
        return None;
    }
    // `PGPASSWORD` is one word.
    let ends_in = |names: &[String]| names.iter().any(|name| last.ends_with(name.as_str()));
    let is_vague = ends_in(&rows.vague_names) && !rows.names.contains(last);
    match () {
        () if ends_in(&rows.password_names) => Some(Named::Password),
        () => (ends_in(&rows.names) && !is_vague).then_some(Named::Key),
    }
}

/// Any word counts, also with a number or in the plural.
pub(crate) fn is_named_for_log(name: &str) -> bool {
    let rows = &PATTERNS.rows;
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphabetic()).flat_map(mcpgate_model::words).collect();
    let is_secret = |word: &str| {
        let is_in = |names: &[String]| names.iter().any(|name| name == word);
        if is_in(&rows.vague_names) {
            return words.len() > 1 && !words.iter().any(|it| rows.harmless_names.contains(it));
        }
        is_in(&rows.log_names) || named(word).is_some()
    };
    words.iter().any(|word| is_secret(word) || word.strip_suffix('s').is_some_and(is_secret))
}

pub(crate) fn is_placeholder(value: &str) -> bool {
    let start = &value[..value.floor_char_boundary(PLACEHOLDER_WINDOW)];
    let mut spellings = PATTERNS.rows.placeholders.iter().flat_map(|word| cases(word));
    spellings.any(|word| start.contains(&word))
}

pub(crate) fn is_public(value: &str) -> bool {
    value.starts_with("0x") && value.len() == ADDRESS_BYTES
        || PATTERNS.rows.public.iter().any(|start| value.starts_with(start.as_str()))
}

/// Whether a machine drew it, as opposed to an identifier or a phrase.
pub(crate) fn is_random(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    value.len() >= MIN_RANDOM_BYTES
        && classes.into_iter().filter(|&class| has(class)).count() > 1
        && value.split(['-', '_', '.', ':', '/', ',']).any(|it| it.len() >= MIN_UNBROKEN_BYTES)
        && is_varied(value)
        && bytes_in_words(value) * 10 < value.len() * 7
}

/// Whether it has the mix that password policies ask for.
pub(crate) fn is_password(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let is_mixed = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    let has_symbol = value.contains(['!', '@', '#', '$', '%', '&', '*', '?']);
    value.len() >= MIN_PASSWORD_BYTES
        && !value.contains(['[', '(', '{', '<'])
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && (is_mixed || has_symbol)
        || is_random(value)
}

/// By Shannon entropy.
pub(crate) fn is_varied(value: &str) -> bool {
    let mut counts = [0u32; 256];
    value.bytes().for_each(|byte| counts[usize::from(byte)] += 1);
    let shares = counts.iter().filter(|&&n| n > 0).map(|&n| f64::from(n) / value.len() as f64);
    shares.map(|share| -share * share.log2()).sum::<f64>() >= MIN_BITS_PER_BYTE
}

/// How much of it is runs of letters that could be pronounced.
fn bytes_in_words(value: &str) -> usize {
    let is_word = |run: &String| {
        let vowels = run.bytes().filter(|byte| b"aeiouy".contains(byte)).count();
        run.len() >= 4 && vowels * 5 >= run.len()
    };
    let runs = value.split(|c: char| !c.is_ascii_alphabetic()).flat_map(mcpgate_model::words);
    // `XyzzY` has the letters of a word, but no identifier changes case like that.
    let is_spelled_so = |run: &String| cases(run).iter().any(|it| value.contains(it));
    runs.filter(is_word).filter(is_spelled_so).map(|run| run.len()).sum()
}
