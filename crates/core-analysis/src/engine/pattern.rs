//! What a regular expression says about the text that it matches, or fails to match.

use mcpgate_model::Flaw;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::assurance::{
    ABSOLUTE, Assurance, DOT_SEGMENTS, LEADING_DOTS, OPTION, OTHER_SCHEME, WATCHED,
};
use crate::ir::GLOBAL_REGEX;

const MAX_PATTERN_BYTES: usize = 2048;

/// Where the function that applies a pattern ties it down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Anchor {
    Nowhere,
    Start,
    Both,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// Of the whole text, when it matches.
    pub(super) matched: Assurance,
    /// Of the whole text, when it does not.
    pub(super) missed: Assurance,
    /// Of what the pattern itself consumes.
    pub(super) captured: Assurance,
    pub(super) is_whole: bool,
    /// It starts with a scheme and a host, and does not say where that host ends.
    pub(super) leaves_host_open: bool,
}

/// None when the pattern is beyond this reader.
pub(super) fn read(pattern: &str, anchor: Anchor) -> Option<Reading> {
    let pattern = pattern.strip_prefix(GLOBAL_REGEX).unwrap_or(pattern);
    let (plain, forbidden) =
        without_lookarounds(Some(pattern).filter(|p| p.len() <= MAX_PATTERN_BYTES)?);
    let hir = parse(&plain)?;
    let pieces =
        regex::regex!(r"(?-u:\\[a-zA-Z]|\(\?[a-zP<]+|[a-zA-Z]{2,})|\[[^\]]*\]").find_iter(&plain);
    let words: Vec<_> =
        pieces.map(|it| it.as_str()).filter(|it| it.starts_with(char::is_alphabetic)).collect();
    let looks = hir.properties();
    let at_start = anchor != Anchor::Nowhere || looks.look_set_prefix().contains(Look::Start);
    let at_end = anchor == Anchor::Both || looks.look_set_suffix().contains(Look::End);
    let dots = Assurance::excluding(if Dots::of(&hir).can_pair { 0 } else { DOT_SEGMENTS });
    let captured = Assurance::only(|c| can_hold(&hir, c)).and(dots);
    let mut reading = Reading { captured, is_whole: at_start && at_end, ..Reading::default() };
    if reading.is_whole {
        reading.matched = captured;
    }
    if at_start {
        let first = |c, bit| Assurance::excluding(if can_start_with(&hir, c) { 0 } else { bit });
        reading.matched = reading.matched.and(first('-', OPTION)).and(first('/', ABSOLUTE));
        for pattern in forbidden.iter().filter_map(|pattern| parse(pattern)) {
            reading.matched = reading.matched.and(refused_by(&pattern, true));
        }
        read_host(&plain, &mut reading);
        reading.matched = reading.matched.and(match &words[..] {
            [] => Assurance::NONE,
            [first, ..] if first.starts_with("http") => Assurance::excluding(OTHER_SCHEME),
            words => Assurance::starting_with(words.iter().copied()),
        });
    }
    if anchor != Anchor::Both {
        let denied = if words.is_empty() { Assurance::NONE } else { Assurance::denying(&plain) };
        reading.missed = refused_by(&hir, anchor == Anchor::Start).and(denied);
    }
    Some(reading)
}

fn parse(pattern: &str) -> Option<Hir> {
    let pattern = pattern.replace(r"\Z", r"\z").replace(r"\0", r"\x00").replace(r"\w-", r"\w\-");
    let pattern = pattern.replace(r"\<", "<").replace(r"\>", ">");
    let parse = |pattern: &str, unicode| {
        ParserBuilder::new().unicode(unicode).utf8(false).build().parse(pattern).ok()
    };
    let portable = escape_class_brackets(&pattern);
    parse(&portable, false).or_else(|| parse(&portable, true))
}

/// Inside a class, `[`, `&&` and `~~` are plain characters in the other languages.
fn escape_class_brackets(pattern: &str) -> String {
    let (mut escaped, mut in_class) = (String::new(), false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                escaped.extend(std::iter::once('\\').chain(characters.next()));
                continue;
            }
            '[' | '&' | '~' if in_class => escaped.push('\\'),
            '[' | ']' => in_class = character == '[',
            _ => {}
        }
        escaped.push(character);
    }
    escaped
}

/// Dropping a look-around only widens a pattern. The negative look-aheads are returned apart.
fn without_lookarounds(pattern: &str) -> (String, Vec<&str>) {
    let (mut plain, mut forbidden, mut rest) = (String::new(), Vec::new(), pattern);
    while let Some(at) =
        ["(?=", "(?!", "(?<=", "(?<!"].iter().filter_map(|open| rest.find(open)).min()
    {
        let (mut depth, mut is_escaped) = (0, false);
        let close = rest[at..].find(|c| {
            depth += if is_escaped { 0 } else { i32::from(c == '(') - i32::from(c == ')') };
            is_escaped = !is_escaped && c == '\\';
            depth == 0
        });
        let Some(close) = close else { break };
        forbidden.extend(rest[at..at + close].strip_prefix("(?!"));
        plain.push_str(&rest[..at]);
        rest = &rest[at + close + 1..];
    }
    (plain + rest, forbidden)
}

fn read_host(pattern: &str, reading: &mut Reading) {
    let pattern = pattern.replace(r"\/", "/");
    let Some((_, after_scheme)) = pattern.split_once("://") else { return };
    let (host, is_closed) = match after_scheme.replace("[^/]", "[x]").split_once('/') {
        Some((host, _)) => (host.to_owned(), true),
        None => (after_scheme.to_owned(), reading.is_whole),
    };
    let names_a_domain =
        host.split(r"\.").skip(1).any(|label| label.starts_with(char::is_alphabetic));
    if names_a_domain && is_closed && !host.contains(".*") && !host.contains(".+") {
        reading.matched = reading.matched.and(Assurance::clearing(&[Flaw::Ssrf]));
    } else {
        reading.leaves_host_open = names_a_domain;
    }
}

fn in_class(class: &Class, character: char) -> bool {
    let has = |c: char| match class {
        Class::Unicode(class) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&c))
        }
        Class::Bytes(class) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&(c as u8)))
        }
    };
    if character == 'a' { "amzAMZ".chars().any(has) } else { has(character) }
}

fn can_hold(hir: &Hir, character: char) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) if character == 'a' => {
            literal.0.iter().any(u8::is_ascii_alphabetic)
        }
        HirKind::Literal(literal) => literal.0.contains(&(character as u8)),
        HirKind::Class(class) => in_class(class, character),
        kind => kind.subs().iter().any(|part| can_hold(part, character)),
    }
}

fn can_start_with(hir: &Hir, character: char) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.first() == Some(&(character as u8)),
        HirKind::Class(class) => in_class(class, character),
        HirKind::Concat(parts) => {
            let optional =
                parts.iter().take_while(|part| part.properties().minimum_len() == Some(0)).count();
            parts.iter().take(optional + 1).any(|part| can_start_with(part, character))
        }
        kind => kind.subs().iter().any(|part| can_start_with(part, character)),
    }
}

/// Where the text that a pattern matches can have a dot.
#[derive(Clone, Copy, Default)]
struct Dots {
    can_end: bool,
    /// Whether it can hold `..`.
    can_pair: bool,
}

impl Dots {
    fn of(hir: &Hir) -> Self {
        let may_be_empty = |hir: &Hir| hir.properties().minimum_len() == Some(0);
        match hir.kind() {
            HirKind::Literal(literal) => Self {
                can_end: literal.0.ends_with(b"."),
                can_pair: literal.0.windows(2).any(|pair| pair == b".."),
            },
            HirKind::Class(class) => Self { can_end: in_class(class, '.'), can_pair: false },
            HirKind::Repetition(repeat) => {
                let one = Self::of(&repeat.sub);
                let meet = repeat.max != Some(1) && one.can_end && can_start_with(&repeat.sub, '.');
                Self { can_pair: one.can_pair || meet, ..one }
            }
            HirKind::Concat(parts) => parts.iter().fold(Self::default(), |before, part| {
                let next = Self::of(part);
                let meet = before.can_end && can_start_with(part, '.');
                Self {
                    can_end: next.can_end || before.can_end && may_be_empty(part),
                    can_pair: before.can_pair || next.can_pair || meet,
                }
            }),
            kind => kind.subs().iter().map(Self::of).fold(Self::default(), |one, other| Self {
                can_end: one.can_end || other.can_end,
                can_pair: one.can_pair || other.can_pair,
            }),
        }
    }
}

/// What a text cannot hold if the pattern does not match it.
fn refused_by(hir: &Hir, at_start: bool) -> Assurance {
    let single = |c: char| match (at_start, c) {
        (false, _) => Assurance::without(c.encode_utf8(&mut [0; 4])),
        (true, '-') => Assurance::excluding(OPTION),
        (true, '/') => Assurance::excluding(ABSOLUTE),
        (true, _) => Assurance::default(),
    };
    let dots = |at_start| Assurance::excluding(if at_start { LEADING_DOTS } else { DOT_SEGMENTS });
    let all = |parts: &mut dyn Iterator<Item = Assurance>| {
        parts.fold(Assurance::default(), Assurance::and)
    };
    match hir.kind() {
        HirKind::Class(class) => {
            all(&mut WATCHED.chars().filter(|&c| in_class(class, c)).map(single))
        }
        HirKind::Literal(literal) => match literal.0[..] {
            [byte] if !byte.is_ascii_alphabetic() => single(byte.into()),
            [b'.', b'.', ..] if at_start => dots(true),
            _ if at_start => Assurance::NONE,
            _ => refused_text(&String::from_utf8_lossy(&literal.0)),
        },
        HirKind::Repetition(repeat) if repeat.min > 1 && can_hold(&repeat.sub, '.') => {
            dots(at_start)
        }
        HirKind::Repetition(repeat) if repeat.min > 1 => Assurance::default(),
        HirKind::Concat(parts) => {
            let is_optional = |part: &&Hir| part.properties().minimum_len() == Some(0);
            let skips_text = parts.iter().take_while(is_optional).any(|it| can_hold(it, 'a'));
            let at_start =
                (at_start || parts[0].kind() == &HirKind::Look(Look::Start)) && !skips_text;
            let needed: Vec<_> = parts.iter().filter(|part| !is_optional(part)).collect();
            match needed[..] {
                [only] => refused_by(only, at_start),
                _ if needed.iter().any(|part| refused_by(part, false) == dots(false)) => {
                    dots(at_start)
                }
                _ => Assurance::default(),
            }
        }
        kind => all(&mut kind.subs().iter().map(|part| refused_by(part, at_start))),
    }
}

/// What a text cannot do if it does not hold `text`.
pub(super) fn refused_text(text: &str) -> Assurance {
    match text {
        ".." | "../" | "/../" | "/.." => Assurance::excluding(DOT_SEGMENTS),
        "$(" => Assurance::without("$"),
        "a" => Assurance::default(),
        _ if text.len() == 1 => Assurance::without(text),
        _ => Assurance::default(),
    }
}
