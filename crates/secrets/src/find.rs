//! Finds secrets in text, and masks them.
//!
//! A mask is as long as what it hides, so that offsets into the text stay right.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::looks::{self, Named};
use crate::patterns::{PATTERNS, anchored};

/// Enough for the longest private key.
const MAX_FORMAT_BYTES: usize = 16 * 1024;
/// No token of a known format is shorter.
const MIN_FORMAT_BYTES: usize = 16;
const MAX_ASSIGNMENT_BYTES: usize = 600;
const MAX_NAME_BYTES: usize = 64;

/// What follows a name: `= "value"` in any language's spelling, a default for a variable of that
/// name, or a bare value as in a header, a query or a command line.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    anchored(concat!(
        r#"(?:\\?["'])?[\])]?\s*(?::\s*&?(?:'static )?\w+\s*|string\s*)?"#,
        r#"(?:[:=!]=?=?|=>|\|\||\?\?|or|(?<listed>,))\s*[br]?\\?["'`](?:Bearer |Basic |token )?"#,
        r#"(?<quoted>[!#-&(-\[\]-_a-~]+)\\?["'`]"#,
        r"|(?:=|: ?| )(?:Bearer |Basic )?(?<bare>[\w+/~-][\w+/.~-]*=*)(?:$|[^\w+/.~=(\[-])",
    ))
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// Where it is in the text, in bytes.
    pub range: Range<usize>,
    /// Such as "GitHub token".
    pub kind: &'static str,
    /// Whether it has a format that is used for nothing but secrets.
    pub is_certain: bool,
}

/// Tokens of known formats, private keys, and real-looking values under a secret's name. They come
/// in order and do not overlap.
pub fn find_secrets(text: &str) -> Vec<Secret> {
    find(text, Doubt::Spares)
}

/// What becomes of a value that is in a secret's place, but does not look real.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    Spares,
    Masks,
}

fn find(text: &str, doubt: Doubt) -> Vec<Secret> {
    let mut secrets = by_format(text, doubt);
    let is_free = |secret: &Secret| {
        let next = secrets.partition_point(|known| known.range.end <= secret.range.start);
        secrets.get(next).is_none_or(|known| secret.range.end <= known.range.start)
    };
    let named: Vec<_> = by_name(text, doubt).into_iter().filter(is_free).collect();
    secrets.extend(named);
    secrets.sort_by_key(|secret| secret.range.start);
    secrets
}

/// The text with stars in place of what [`find_secrets`] finds.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    masked(text, find_secrets(text).into_iter().map(|secret| secret.range))
}

/// As [`mask_secrets`], and weak passwords and seeming placeholders too. For a log, where a star
/// too many does no harm.
pub fn mask_possible_secrets(text: &str) -> Cow<'_, str> {
    let is_in_name = |byte: u8| is_word_byte(&byte) || byte == b'/';
    if text.len() < MIN_FORMAT_BYTES && text.bytes().all(is_in_name) {
        return Cow::Borrowed(text);
    }
    masked(text, find(text, Doubt::Masks).into_iter().map(|secret| secret.range))
}

/// Whether a tool's argument of this name may hold a secret. A call is full of keys and tokens that
/// are only data, so this is narrower than [`is_secret_name`](crate::is_secret_name).
pub fn is_secret_argument(name: &str) -> bool {
    PATTERNS.log_names.is_match(name) && looks::is_named_for_log(name)
}

/// The kind of secret that a variable or a header holds, if it holds one.
pub fn secret_kind(name: &str, value: &str) -> Option<&'static str> {
    let by_name = || judge(looks::named(name)?, value.rsplit(' ').next()?);
    find_secrets(value).first().map(|secret| secret.kind).or_else(by_name)
}

pub fn masked(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> Cow<'_, str> {
    let mut ranges = ranges.into_iter().peekable();
    if ranges.peek().is_none() {
        return Cow::Borrowed(text);
    }
    let mut bytes = text.as_bytes().to_vec();
    for range in ranges {
        bytes[range].iter_mut().filter(|byte| byte.is_ascii_graphic()).for_each(|it| *it = b'*');
    }
    Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())
}

fn by_format(text: &str, doubt: Doubt) -> Vec<Secret> {
    let (mut secrets, mut done) = (Vec::new(), 0);
    for start in PATTERNS.starts.find_iter(text) {
        if start.start() < done || is_inside_word(text.as_bytes(), start.start()) {
            continue;
        }
        let (format, from) = (PATTERNS.format(start), start.end());
        let Some(found) = format.rest().captures(window(text, from, MAX_FORMAT_BYTES)) else {
            continue;
        };
        done = from + found[0].len();
        let range = found.get(1).map_or(start.start()..done, |it| shifted(it.range(), from));
        let value = &text[range.clone()];
        let is_real = if format.chosen { looks::is_password } else { looks::is_varied };
        if doubt == Doubt::Masks || is_real(value) && !looks::is_placeholder(value) {
            secrets.push(Secret { range, kind: &format.kind, is_certain: !format.ambiguous });
        }
    }
    secrets
}

fn by_name(text: &str, doubt: Doubt) -> Vec<Secret> {
    let mut secrets: Vec<Secret> = Vec::new();
    for word in PATTERNS.names.find_iter(text) {
        let rest = window(text, word.end(), MAX_ASSIGNMENT_BYTES);
        let is_in_last = secrets.last().is_some_and(|last| word.start() < last.range.end);
        if rest.first().is_none_or(is_word_byte) || is_in_last || !ASSIGNMENT.is_match(rest) {
            continue;
        }
        secrets.extend(assigned(text, word.end(), rest, doubt));
    }
    secrets
}

fn assigned(text: &str, name_end: usize, rest: &[u8], doubt: Doubt) -> Option<Secret> {
    let before = text.as_bytes()[..name_end].iter().rev().take(MAX_NAME_BYTES);
    let name_start = name_end - before.take_while(|&byte| is_word_byte(byte)).count();
    let named = looks::named(&text[name_start..name_end])?;
    let found = ASSIGNMENT.captures(rest)?;
    let range = shifted(found.name("quoted").or(found.name("bare"))?.range(), name_end);
    // What follows a comma, or has no quotes, is often just the next name.
    let is_plain = found.name("quoted").is_some() && found.name("listed").is_none();
    let kind = judge(if is_plain { named } else { Named::Key }, &text[range.clone()]);
    let is_assigned = is_plain || found.name("bare").is_some() && rest[0] != b' ';
    let kind = kind.or((doubt == Doubt::Masks && is_assigned).then_some("possible secret"))?;
    Some(Secret { range, kind, is_certain: false })
}

fn judge(named: Named, value: &str) -> Option<&'static str> {
    let (kind, is_real) = match named {
        Named::Key => ("key or token", looks::is_random(value)),
        Named::Password => ("password", looks::is_password(value)),
    };
    (is_real && !looks::is_public(value) && !looks::is_placeholder(value)).then_some(kind)
}

fn window(text: &str, from: usize, length: usize) -> &[u8] {
    &text.as_bytes()[from..text.len().min(from + length)]
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// The letter of an escape such as `\n` starts no word, and neither does the end of `%3D`.
fn is_inside_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [] | [.., b'\\', _] | [.., b'%', _, _] => false,
        [.., last] => is_word_byte(last) && is_word_byte(&text[at]),
    }
}
