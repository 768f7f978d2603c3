//! Takes the secrets out of an entry as it is read, so that no later step can pass one on.
//!
//! Whatever has a secret's name or look is taken out. Only what surely is one is reported.

use std::ops::Range;
use std::sync::LazyLock;

use mcpgate_secrets::{find_secrets, is_secret_name, is_setting_name, secret_kind};
use regex::Regex;

use super::references::{self, PROJECT};
use super::rules::PATTERNS;

/// What stands in a secret's place. It means nothing to a shell line or a URL.
pub(crate) const MASK: &str = "********";
const MIN_SECRET_BYTES: usize = 6;

pub(crate) struct Taken {
    /// The variable, header or option that holds it. May be empty.
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) is_sure: bool,
}

struct Suspect<'a> {
    range: Range<usize>,
    name: &'a str,
    is_sure: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `name` is the key or the option that `text` stands behind.
pub(super) fn take_out(name: &str, text: &str) -> (String, Vec<Taken>) {
    let known = find_secrets(text).into_iter();
    let mut suspects: Vec<_> = named(name, text, 0..text.len()).into_iter().collect();
    suspects.extend(assigned(text));
    suspects.extend(in_urls(name, text));
    suspects.extend(known.map(|secret| Suspect { range: secret.range, name, is_sure: true }));
    if is_opaque(text) {
        suspects.push(Suspect { range: 0..text.len(), name, is_sure: false });
    }
    suspects.sort_by_key(|suspect| suspect.range.start);
    suspects.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
            earlier.is_sure |= later.is_sure;
        }
        overlaps
    });
    let (mut masked, mut done, mut taken) = (String::new(), 0, Vec::new());
    for Suspect { range, name, is_sure } in suspects {
        masked.extend([&text[done..range.start], MASK]);
        done = range.end;
        taken.push(Taken { name: name.to_owned(), value: text[range].to_owned(), is_sure });
    }
    (masked + &text[done..], taken)
}

/// `--apiKey` and `X-API-Key` become `api_key` and `x_api_key`.
pub(super) fn snake_case(name: &str) -> String {
    mcpgate_model::words(name).join("_")
}

pub(super) fn holds_secret(name: &str) -> bool {
    is_secret_name(name) && !is_setting_name(name)
}

/// The value at `range`, if its name makes it a secret.
fn named<'a>(name: &'a str, text: &str, range: Range<usize>) -> Option<Suspect<'a>> {
    if let Some(password) = of_login(name, text, range.clone()) {
        return Some(password);
    }
    let start = range.start + scheme_length(&text[range.clone()]);
    let value = text[start..range.end].trim_end();
    let literal = references::replaced(value, |_| String::new());
    let is_switch = ["true", "false", "0", "1", "yes", "no", "on", "off", "none"]
        .contains(&value.to_lowercase().as_str());
    let is_place = ["~/", "./", "../", PROJECT, "http://", "https://"]
        .iter()
        .any(|start| value.starts_with(start))
        || value.starts_with('/') && value.contains('.');
    let is_literal = literal.len() == value.len();
    let is_blank = literal.is_empty() || !is_literal && literal.len() < MIN_SECRET_BYTES;
    if !holds_secret(name) || is_switch || is_place || is_blank {
        return None;
    }
    let is_sure = secret_kind(name, value).is_some()
        || PATTERNS.sure_name.is_match(&snake_case(name)) && is_real(value);
    Some(Suspect { range: start..start + value.len(), name, is_sure })
}

/// The password in `--user NAME:PASSWORD`. A container's `--user 1000:1000` has none.
fn of_login<'a>(name: &'a str, text: &str, range: Range<usize>) -> Option<Suspect<'a>> {
    let value = &text[range.clone()];
    let after_reference = if value.starts_with("${") { value.find('}')? } else { 0 };
    let colon = after_reference + value[after_reference..].find(':')?;
    let (user, password) = (&value[..colon], &value[colon + 1..]);
    let is_other = user == password
        || password.starts_with("//")
        || password.parse::<u16>().is_ok()
        || references::replaced(password, |_| String::new()).is_empty();
    (PATTERNS.login_name.is_match(&snake_case(name)) && !is_other).then(|| Suspect {
        range: range.start + colon + 1..range.end,
        name,
        is_sure: is_real(password),
    })
}

fn is_real(value: &str) -> bool {
    value.len() >= MIN_SECRET_BYTES
        && !references::has_references(value)
        && !PATTERNS.placeholder.is_match(value)
}

fn scheme_length(value: &str) -> usize {
    static SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(bearer|basic|token|bot) +"));
    SCHEME.find(value).map_or(0, |scheme| scheme.len())
}

/// `NAME=x`, `--name x`, `Name: x` and `"name": "x"`, in a line, a query or a piece of JSON.
fn assigned(text: &str) -> impl Iterator<Item = Suspect<'_>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?<option>--[A-Za-z0-9_-]+) +|(?<name>[A-Za-z0-9_.-]+)\\?["']?(?: *= *|: *)"#)
    });
    NAME.captures_iter(text).filter_map(|found| {
        let (whole, name) = (found.get(0)?, found.name("option").or(found.name("name"))?);
        let (before, rest) = (&text[..whole.start()], &text[whole.end()..]);
        // A host with its port, a reference, a pinned version, the next option.
        if before.ends_with('/') || before.ends_with("${") || rest.starts_with(['=', '-']) {
            return None;
        }
        let fills_the_word =
            before.is_empty() && (text.starts_with('-') || !whole.as_str().contains('='));
        let value = value_in(rest, fills_the_word && found.name("name").is_some());
        named(name.as_str(), text, whole.end() + value.start..whole.end() + value.end)
    })
}

/// The value with which `rest` starts, without its quotes.
fn value_in(rest: &str, fills_the_word: bool) -> Range<usize> {
    let end_from = |start: usize, ends: &[char]| {
        rest[start..].find(ends).map_or(rest.len(), |length| start + length)
    };
    match rest.trim_start_matches('\\').chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let start = end_from(0, &[quote]) + 1;
            start..end_from(start, &[quote])
        }
        _ if fills_the_word => 0..rest.len(),
        _ => 0..end_from(scheme_length(rest), &[' ', '\t', '\n', '"', '\'', '&', ';']),
    }
}

/// A password, a user name that is a key, and a key in the path or the query.
fn in_urls<'a>(name: &'a str, text: &'a str) -> Vec<Suspect<'a>> {
    static USER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"://(?<user>[^\s/@:]*)(?::(?<password>[^\s/]+|[^\s@0-9][^\s@]*))?@")
    });
    static WEB: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:^|[^+])https?://[^\s/?]+(?<rest>[^\s"']*)"#));
    static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern("[^/?&=#]+"));
    let mut suspects = Vec::new();
    for found in USER.captures_iter(text) {
        let user = found.name("user").filter(|user| is_opaque(user.as_str()));
        let password = found.name("password").filter(|it| !references::is_one(it.as_str()));
        // `${input:user}` has a colon of its own.
        let password =
            password.filter(|_| !found["user"].contains("${") || found["user"].ends_with('}'));
        suspects.extend(user.into_iter().chain(password).map(|secret| Suspect {
            range: secret.range(),
            name,
            is_sure: is_real(secret.as_str()) && found["user"] != *secret.as_str(),
        }));
    }
    for rest in WEB.captures_iter(text).filter_map(|found| found.name("rest")) {
        let keys = PIECE.find_iter(rest.as_str()).filter(|piece| {
            is_opaque(piece.as_str()) || is_opaque(&piece.as_str().replace('-', ""))
        });
        suspects.extend(keys.map(|key| Suspect {
            range: rest.start() + key.start()..rest.start() + key.end(),
            name,
            is_sure: false,
        }));
        suspects.extend(after_names(rest.as_str()).map(|(name, key)| Suspect {
            range: rest.start() + key.start..rest.start() + key.end,
            is_sure: is_real(&rest.as_str()[key]),
            name,
        }));
    }
    suspects
}

/// The parts of a path that the part before calls a key, as in `/api-key/KEY/mcp`.
fn after_names(rest: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let path = rest.split(['?', '#']).next().unwrap_or_default();
    path.match_indices('/').filter_map(move |(slash, _)| {
        let name = path[..slash].rsplit('/').next()?;
        let key = path[slash + 1..].split('/').next()?;
        let is_key = PATTERNS.sure_name.is_match(&snake_case(name))
            && key.len() >= MIN_SECRET_BYTES
            && !PATTERNS.plain_value.is_match(key)
            && !references::has_references(key);
        is_key.then(|| (name, slash + 1..slash + 1 + key.len()))
    })
}

/// One token, with a long run in which letters and digits keep changing places, as in no word.
pub(super) fn is_opaque(text: &str) -> bool {
    const MIN_RUN: usize = 16;
    const MIN_CHANGES: usize = 5;
    let is_random = |run: &str| {
        let pairs = run.as_bytes().windows(2);
        let changes = pairs.filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        run.len() >= MIN_RUN && changes.count() >= MIN_CHANGES
    };
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+=.".contains(&byte))
        && !text.starts_with('-')
        && text.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_taken_out_wherever_it_stands() {
        for (name, text, masked) in [
            ("DB_PASSWORD", "correct horse", "********"),
            ("PGPASSWORD", "123456", "********"),
            ("--apiKey", "swordfish", "********"),
            ("", "--token=sword fish", "--token=********"),
            ("Authorization", "Bearer swordfish", "Bearer ********"),
            ("--header", "X-API-Key: swordfish", "X-API-Key: ********"),
            ("", "postgres://postgres:postgres@db/app", "postgres://postgres:********@db/app"),
            ("", "mysql://me:sw/rd#sh@db/app", "mysql://me:********@db/app"),
            (
                "",
                "https://a.example/mcp?v=2&api_key=sword",
                "https://a.example/mcp?v=2&api_key=********",
            ),
            ("HOOK", "https://a.example/s/a1b2c3d4e5f6a7b8c9/x", "https://a.example/s/********/x"),
            ("--config", r#"{"org":"a","apiKey":"sword"}"#, r#"{"org":"a","apiKey":"********"}"#),
            ("DB", "Server=db;Password=sword;Port=1", "Server=db;Password=********;Port=1"),
            (
                "-c",
                "TOKEN=sword run --secret 'a b' -v",
                "TOKEN=******** run --secret '********' -v",
            ),
            ("--user", "me:sword", "me:********"),
            ("", "--login=${input:user}:sword", "--login=${input:user}:********"),
            (
                "",
                "https://a.example/api-key/swordfish/mcp",
                "https://a.example/api-key/********/mcp",
            ),
            ("-k", "a1b2c3d4e5f6a7b8c9", "********"),
        ] {
            assert_eq!(take_out(name, text).0, masked);
        }
    }

    #[test]
    fn settings_and_references_are_left_alone() {
        for (name, text) in [
            ("AUTH_TYPE", "oauth"),
            ("MAX_TOKENS", "4096"),
            ("GIT_AUTHOR", "Somebody"),
            ("--user", "1000:1000"),
            ("--user", "${input:user}"),
            ("", "https://a.example/token/messages"),
            ("USE_AUTH", "true"),
            ("AUTH_URL", "https://auth.example:8443/token"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json"),
            ("API_KEY", "${input:api-key}"),
            ("Authorization", "Bearer ${env:TOKEN}"),
            ("", "postgres://${input:user}:${input:password}@db/app"),
            ("--from", "mcp-auth==1.0"),
            ("--from", "git+https://a.example/b@0a1b2c3d4e5f60718293a4b5c6d7e8f901234567"),
        ] {
            assert_eq!(take_out(name, text).0, text);
        }
    }

    #[test]
    fn a_placeholder_is_taken_out_but_not_reported() {
        for text in ["<YOUR_TOKEN>", "your-api-key-here", "API_KEY_GOES", "xxxxxxxx"] {
            let (_, taken) = take_out("API_KEY", text);
            assert!(matches!(&taken[..], [only] if !only.is_sure), "{text}");
        }
    }
}
