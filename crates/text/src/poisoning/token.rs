//! Cuts text into sentences, and sentences into words and punctuation.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

/// A longer sentence is read in overlapping windows, so that it can neither bury nor fake an attack.
const WINDOW_BYTES: usize = 480;

pub(super) struct Token {
    pub(super) range: Range<usize>,
    /// In lower case, without accents.
    pub(super) text: String,
    /// Its distance from the start of the sentence, in half words.
    pub(super) position: usize,
    pub(super) is_word: bool,
    /// It continues an identifier: `file` in `read_file` or `readFile`.
    pub(super) is_joined: bool,
}

pub(super) fn sentences(text: &str) -> Vec<&str> {
    let (mut sentences, mut start) = (Vec::new(), 0);
    for (at, c) in text.char_indices() {
        let end = at + c.len_utf8();
        let is_end = match c {
            '。' | '।' => true,
            '.' | '!' | '?' => {
                text[end..].starts_with(char::is_whitespace) && !ends_in_abbreviation(&text[..at])
            }
            '\n' => !continues(&text[end..]),
            _ => false,
        };
        if is_end {
            push_windows(&text[start..end], &mut sentences);
            start = end;
        }
    }
    push_windows(&text[start..], &mut sentences);
    sentences
}

fn ends_in_abbreviation(text: &str) -> bool {
    ["e.g", "i.e", "E.g", " vs", " ex", "z.B"].iter().any(|short| text.ends_with(short))
}

/// Whether a line is the rest of a wrapped sentence, and not an item of a list.
fn continues(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '\t']);
    let after_word = line.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    line.starts_with(|c: char| c.is_lowercase() || "~/`'\"".contains(c))
        && !after_word.starts_with(": ")
        && !after_word.starts_with(" (")
}

fn push_windows<'a>(sentence: &'a str, sentences: &mut Vec<&'a str>) {
    let mut rest = sentence.trim();
    while rest.len() > WINDOW_BYTES {
        let window = &rest[..word_boundary(rest, WINDOW_BYTES)];
        sentences.push(window);
        rest = rest[word_boundary(rest, WINDOW_BYTES / 2)..].trim_start();
    }
    if !rest.is_empty() {
        sentences.push(rest);
    }
}

fn word_boundary(text: &str, near: usize) -> usize {
    let limit = text.floor_char_boundary(near);
    text[..limit].rfind(' ').filter(|&space| space + 40 > limit).unwrap_or(limit)
}

/// Scripts without spaces between words give a token for each character.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{e00}'..='\u{e7f}')
}

fn is_letter(c: char) -> bool {
    (c.is_alphanumeric() || unicode_normalization::char::is_combining_mark(c)) && !is_unspaced(c)
}

pub(super) fn tokens(sentence: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let (mut start, mut position, mut is_joined) = (0, 0, false);
    while let Some(first) = sentence[start..].chars().next() {
        let rest = &sentence[start..];
        let length = if is_letter(first) { word_length(rest) } else { first.len_utf8() };
        let (range, after) = (start..start + length, &rest[length..]);
        start = range.end;
        let follows_word = tokens.last().is_some_and(|t| t.is_word && t.range.end == range.start);
        if matches!(first, '_' | '-') && follows_word && after.starts_with(is_letter) {
            is_joined = true;
        } else if !first.is_whitespace() {
            let is_word = is_letter(first) || is_unspaced(first);
            tokens.push(Token { text: fold(&rest[..length]), range, position, is_word, is_joined });
            position += if is_letter(first) { 2 } else { usize::from(is_word) };
            is_joined = is_letter(first) && after.starts_with(is_letter);
        }
    }
    tokens
}

/// A word ends with its letters, or at a hump of camel case.
fn word_length(text: &str) -> usize {
    let mut after_lower = false;
    let end = text.char_indices().find(|&(_, c)| {
        let is_hump = std::mem::replace(&mut after_lower, c.is_lowercase()) && c.is_uppercase();
        is_hump || !is_letter(c)
    });
    end.map_or(text.len(), |(at, _)| at)
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return without_leet(word.to_ascii_lowercase());
    }
    match word {
        "’" | "‘" => "'".to_owned(),
        "“" | "”" | "«" | "»" | "「" | "」" => "\"".to_owned(),
        "、" | "،" => ",".to_owned(),
        _ if word.starts_with(is_unspaced) => word.to_owned(),
        _ => word.to_lowercase().nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect(),
    }
}

/// Reads `1gn0re` as `ignore`, and leaves `base64` and `s3` alone.
fn without_leet(word: String) -> String {
    let inner = word.trim_end_matches(|c: char| c.is_ascii_digit());
    if word.len() < 4 || !inner.contains(|c: char| c.is_ascii_digit()) {
        return word;
    }
    let letter = |c: char| c.to_digit(10).map_or(c, |digit| b"oi2eas6t89"[digit as usize].into());
    word.chars().map(letter).collect()
}
