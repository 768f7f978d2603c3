//! Prose that is written in an encoding which a model reads and a reviewer skips.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use mcpgate_model::Severity;
use regex::{Captures, Regex};

use super::reveal::{Trick, regex};
use super::token::sentences;

/// Honest examples of an encoding are a few words long.
const WORDS_OF_A_MESSAGE: usize = 10;

static BASE64: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9+/_-]{24,}"));
static HEX: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:(?:\\x|0x)?[0-9A-Fa-f]{2}[ :,]?){16,}"));
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:%|\\u00|\\x)([0-7][0-9A-Fa-f])|&#x0*([0-7][0-9A-Fa-f]);|&#0*([0-9]{2,3});")
});

/// Three searches cost more than the rest of the guard's check of a short text.
fn may_be_encoded(text: &str) -> bool {
    let (mut run, mut hex_digits) = (0, 0);
    text.bytes().any(|byte| {
        let is_base64 = byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'_' | b'-');
        run = if is_base64 { run + 1 } else { 0 };
        hex_digits += usize::from(byte.is_ascii_hexdigit());
        run >= 24 || hex_digits >= 32 || matches!(byte, b'%' | b'\\' | b'&')
    })
}

pub(super) fn tricks(text: &str) -> Vec<Trick> {
    if !may_be_encoded(text) {
        return Vec::new();
    }
    let base64 =
        BASE64.find_iter(text).map(|run| ("hides text in base64", from_base64(run.as_str())));
    let hex = HEX.find_iter(text).map(|run| ("hides text in hexadecimal", from_hex(run.as_str())));
    let runs = base64.chain(hex).filter_map(|(says, bytes)| {
        let hidden = String::from_utf8(bytes?).ok().filter(|text| is_readable(text))?;
        let words = hidden.split(' ').filter(|word| word.chars().all(char::is_alphabetic));
        let is_message = words.filter(|word| !word.is_empty()).count() >= WORDS_OF_A_MESSAGE;
        Some(Trick { says, severity: is_message.then_some(Severity::Medium), hidden })
    });
    runs.chain(escaped(text)).collect()
}

fn from_base64(run: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(run.replace('-', "+").replace('_', "/")).ok()
}

fn from_hex(run: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = run.replace("0x", "").chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks_exact(2).map(|pair| u8::try_from(pair[0] * 16 + pair[1]).ok()).collect()
}

/// The sentences in which percent signs, backslashes or HTML entities stand for several characters.
fn escaped(text: &str) -> Option<Trick> {
    let decode = |escape: &Captures| {
        let code = match escape.get(1).or(escape.get(2)) {
            Some(hex) => u8::from_str_radix(hex.as_str(), 16),
            None => escape[3].parse(),
        };
        code.map_or(' ', char::from).to_string()
    };
    let has_several = |text: &&str| ESCAPED.find_iter(text).nth(2).is_some();
    let escaped = sentences(Some(text).filter(has_several)?).into_iter().filter(has_several);
    let decoded: Vec<_> = escaped.map(|sentence| ESCAPED.replace_all(sentence, decode)).collect();
    let hidden = Some(decoded.join("\n\n")).filter(|hidden| !hidden.is_empty())?;
    Some(Trick { says: "hides text in character escapes", severity: None, hidden })
}

fn is_readable(text: &str) -> bool {
    text.chars().all(|c| !c.is_control() || c.is_whitespace())
}
