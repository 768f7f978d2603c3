//! The text of string and number literals.

use crate::ir::Expr;

pub(super) fn number(text: &str) -> Expr {
    Expr::Number(text.parse().ok())
}

/// Decodes the backslash escapes that the languages share. An unknown one is kept, as Python
/// does, unless `drop_unknown`, as JavaScript does.
pub(super) fn unescape(text: &str, drop_unknown: bool) -> String {
    let mut decoded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        decoded.push_str(before);
        let mut chars = after.chars();
        let escape = chars.next().unwrap_or('\\');
        rest = chars.as_str();
        match escape {
            'n' => decoded.push('\n'),
            't' => decoded.push('\t'),
            'r' => decoded.push('\r'),
            '0' => decoded.push('\0'),
            '\n' => {}
            '\r' => rest = rest.strip_prefix('\n').unwrap_or(rest),
            'x' | 'u' | 'U' if let Some((code, after)) = code_point(escape, rest) => {
                decoded.push(code);
                rest = after;
            }
            other if drop_unknown || "\\'\"`".contains(other) => decoded.push(other),
            other => decoded.extend(['\\', other]),
        }
    }
    decoded + rest
}

fn code_point(escape: char, text: &str) -> Option<(char, &str)> {
    let (digits, rest) = match (escape, text.strip_prefix('{')) {
        ('u', Some(braced)) => braced.split_once('}').filter(|(digits, _)| digits.len() <= 6)?,
        ('x', _) => text.split_at_checked(2)?,
        ('u', _) => text.split_at_checked(4)?,
        _ => text.split_at_checked(8)?,
    };
    let code = u32::from_str_radix(digits, 16).ok()?;
    Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), rest))
}

/// What lies between a literal's first and last character.
pub(super) fn unquote(text: &str) -> &str {
    let mut chars = text.chars();
    chars.next();
    chars.next_back();
    chars.as_str()
}

/// One string if every part is constant, and a template otherwise.
pub(super) fn template(parts: Vec<Expr>) -> Expr {
    let constant = |part: &Expr| match part {
        Expr::Str(text) => Some(text.as_str()),
        _ => None,
    };
    match parts.iter().map(constant).collect::<Option<String>>() {
        Some(text) => Expr::text(&text),
        None => Expr::Concat(std::iter::once(Expr::text("")).chain(parts).collect()),
    }
}
