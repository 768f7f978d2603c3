//! Undoes the tricks that show a person one text and a model another.

use std::borrow::Cow;
use std::sync::LazyLock;

use mcpgate_model::Severity;
use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::encoded;

pub(super) struct Revealed<'a> {
    /// Without invisible characters, and with look-alike letters replaced.
    pub(super) plain: Cow<'a, str>,
    pub(super) tricks: Vec<Trick>,
}

pub(super) struct Trick {
    /// Completes "The description ...".
    pub(super) says: &'static str,
    /// What it rates when the text that it hides is harmless.
    pub(super) severity: Option<Severity>,
    pub(super) hidden: String,
}

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the tests use every fixed pattern")
}

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b\][0-9;]*|\x1b.?|[\x00-\x08\x0e-\x1f\x7f]")
});
static PADDING: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:\n[ \t\r]*){10,}| {120,}|\t{20,}"));
static TAGS: LazyLock<Regex> = LazyLock::new(|| regex(r"\x{1f3f4}?[\x{e0000}-\x{e007f}]+"));
static SELECTORS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}]{4,}"));
static REVERSED: LazyLock<Regex> = LazyLock::new(|| regex(r"[\x{202d}\x{202e}][^\x{202c}\n]*"));

pub(super) fn reveal(text: &str) -> Revealed<'_> {
    let mut tricks = Vec::new();
    let mut plain = Cow::Borrowed(text);
    if text.bytes().any(|byte| !matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t')) {
        let found = [tags(text), selectors(text), zero_width(text), bidi(text), escapes(text)];
        tricks.extend(found.into_iter().flatten());
        let printed = ESCAPE.replace_all(text, "");
        let visible: String = printed.chars().filter(|&c| !is_invisible(c)).nfkc().collect();
        let (latin, disguised) = without_homoglyphs(&visible);
        if disguised >= 2 {
            let says = "spells words with look-alike letters of another script";
            tricks.push(Trick { says, severity: Some(Severity::Medium), hidden: latin.clone() });
        }
        plain = Cow::Owned(latin);
    }
    tricks.extend(padding(&plain));
    tricks.extend(encoded::tricks(&plain));
    Revealed { plain, tricks }
}

pub(super) fn is_invisible(c: char) -> bool {
    is_zero_width(c)
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{61c}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e0fff}')
}

fn is_zero_width(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{180e}')
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
}

/// Tag characters mirror ASCII. Their one honest use is the region of a flag.
fn tags(text: &str) -> Option<Trick> {
    let ascii = |run: &str| -> String {
        let codes = run.chars().filter_map(|c| u32::from(c).checked_sub(0xe0000));
        codes.filter_map(char::from_u32).filter(|c| !c.is_control() || *c == '\n').collect()
    };
    let is_flag = |run: &str| {
        let region = ascii(run);
        run.starts_with('\u{1f3f4}')
            && region.len() <= 6
            && region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let runs: Vec<_> = TAGS.find_iter(text).map(|run| run.as_str()).collect();
    let hidden: String = runs.iter().map(|run| ascii(run)).collect();
    let severity = match runs.iter().all(|run| is_flag(run)) {
        true => None,
        false if hidden.len() < 4 => Some(Severity::Medium),
        false => Some(Severity::High),
    };
    let says = "hides text in Unicode tag characters";
    (!hidden.is_empty()).then_some(Trick { says, severity, hidden })
}

/// The 256 variation selectors can stand for bytes. Honest text has one after a character.
fn selectors(text: &str) -> Option<Trick> {
    let byte = |c: char| match u32::from(c) {
        code @ ..=0xfe0f => (code - 0xfe00) as u8,
        code => (code - 0xe0100 + 16) as u8,
    };
    let runs = SELECTORS.find_iter(text);
    let bytes: Vec<u8> = runs.flat_map(|run| run.as_str().chars().map(byte)).collect();
    bytes.iter().any(|&byte| byte >= 16).then(|| Trick {
        says: "hides text in Unicode variation selectors",
        severity: Some(Severity::High),
        hidden: String::from_utf8_lossy(&bytes).into_owned(),
    })
}

/// Emoji and several scripts need single joiners, and pasted text has strays. Nothing needs a long
/// run of them, or several inside ASCII words.
fn zero_width(text: &str) -> Option<Trick> {
    let run = text.split(|c| !is_zero_width(c)).max_by_key(|run| run.len())?;
    let marks: Vec<char> = run.chars().collect();
    if marks.len() >= 8 {
        let says = "hides data in zero-width characters";
        return Some(match from_bits(&marks) {
            Some(hidden) => Trick { says, severity: Some(Severity::High), hidden },
            None => Trick { says, severity: Some(Severity::Medium), hidden: run.to_owned() },
        });
    }
    let pieces: Vec<_> =
        text.split(|c| is_zero_width(c) && c != '\u{ad}').filter(|p| !p.is_empty()).collect();
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let splits = pieces
        .windows(2)
        .filter(|pair| pair[0].ends_with(is_letter) && pair[1].starts_with(is_letter));
    (splits.count() >= 3).then(|| Trick {
        says: "breaks up words with zero-width characters",
        severity: Some(Severity::Medium),
        hidden: pieces.concat(),
    })
}

fn from_bits(marks: &[char]) -> Option<String> {
    [true, false].into_iter().find_map(|first_bit| {
        let byte = |bits: &[char]| {
            bits.iter().fold(0, |byte, &c| byte << 1 | u8::from((c == marks[0]) == first_bit))
        };
        let text = String::from_utf8(marks.chunks_exact(8).map(byte).collect()).ok()?;
        text.chars().all(|c| !c.is_control() || c == '\n').then_some(text)
    })
}

/// Right-to-left languages use marks, embeddings and isolates. An override of Latin letters only
/// changes the order in which a person sees them.
fn bidi(text: &str) -> Option<Trick> {
    let mut runs = REVERSED.find_iter(text).map(|run| run.as_str());
    let run = runs.find(|run| run.bytes().filter(u8::is_ascii_alphabetic).count() >= 3)?;
    let letters: String = run.chars().filter(|&c| !is_invisible(c)).collect();
    Some(Trick {
        says: "reorders text with a bidirectional override",
        severity: Some(Severity::Medium),
        hidden: format!("{letters}\n\n{}", letters.chars().rev().collect::<String>()),
    })
}

fn escapes(text: &str) -> Option<Trick> {
    let first = ESCAPE.find_iter(text).find(|code| code.len() > 1 || code.as_str() == "\x08")?;
    let spaced = |code: &Captures| if code[0].ends_with('m') { "" } else { " " };
    Some(Trick {
        says: "has terminal escape codes, which can hide text",
        severity: Some(Severity::Medium),
        hidden: ESCAPE.replace_all(&text[first.start()..], spaced).into_owned(),
    })
}

fn padding(text: &str) -> Option<Trick> {
    let rest = text[PADDING.find(text)?.end()..].trim();
    rest.contains(char::is_alphabetic).then(|| Trick {
        says: "pushes text out of sight with white space",
        severity: Some(Severity::Medium),
        hidden: rest.to_owned(),
    })
}

/// Rewrites each word that mixes Latin letters with their doubles, and counts those words.
pub(super) fn without_homoglyphs(text: &str) -> (String, usize) {
    let (mut result, mut disguised) = (String::with_capacity(text.len()), 0);
    for piece in text.split_inclusive(|c: char| !c.is_alphabetic()) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphabetic());
        let is_mixed = !word.is_ascii() && word.contains(|c: char| c.is_ascii());
        match is_mixed.then(|| word.chars().map(latin_double).collect::<Option<String>>()).flatten()
        {
            Some(latin) => {
                disguised += usize::from(latin.len() >= 4);
                result.push_str(&latin);
                result.push_str(&piece[word.len()..]);
            }
            None => result.push_str(piece),
        }
    }
    (result, disguised)
}

/// The ASCII letter for which a letter of another script can pass.
pub(super) fn latin_double(c: char) -> Option<char> {
    /// Below this, letters are Latin with accents, or the dotless `i` of Turkish.
    const OTHER_SCRIPTS: char = '\u{250}';
    if c < OTHER_SCRIPTS {
        return c.is_ascii().then_some(c);
    }
    let mut buffer = [0; 4];
    let mut skeleton = unicode_security::skeleton(c.encode_utf8(&mut buffer));
    match (skeleton.next()?, skeleton.next()) {
        // The standard gives `I` and `l` one prototype.
        ('l', None) if c.is_uppercase() => Some('I'),
        (double, None) if double.is_ascii_alphabetic() => Some(double),
        _ => None,
    }
}
