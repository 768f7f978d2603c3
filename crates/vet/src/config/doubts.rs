//! Finds what is not known to be harmless in the words and values that a server is given.
//!
//! A secret need have no telling name or look. The server gets a doubtful value, since it may be a
//! setting that it needs, but no report shows it.

use regex::regex;

use super::decoys::is_path;
use super::references::{self, PROJECT};
use super::rules::PATTERNS;
use super::secrets::{MASK, holds_secret, is_opaque, snake_case};

/// Anything shorter protects nothing.
const MIN_BYTES: usize = 4;

/// The most that counts as harmless in a place. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shown {
    /// Paths, small numbers, and the values that the rules list.
    Known,
    /// One short word, or a host's name.
    Word,
    /// Words that are joined, as in `my-notes`.
    Phrase,
}

/// `usual` is for a place of which nothing is known.
pub(super) fn in_words(words: &[&str], usual: Shown) -> Vec<String> {
    let before = [""].into_iter().chain(words.iter().copied());
    let doubts = |(before, word): (&str, &&str)| {
        let is_option = before.starts_with('-') && !before.contains(['=', ' ']);
        in_value(if is_option { before } else { "" }, word, usual)
    };
    before.zip(words).flat_map(doubts).collect()
}

/// `name` is the option or the variable that `text` stands behind.
pub(super) fn in_value(name: &str, text: &str, usual: Shown) -> Vec<String> {
    let text = references::replaced(text, |_| MASK.into());
    let text = text.replace(PROJECT, ".").replace("{workspace}", ".");
    if is_plain_path(&text) && !regex!(r"^..+:|[=;&|]| -").is_match(&text) {
        return Vec::new();
    }
    let urls = regex!(r#"[A-Za-z][A-Za-z0-9+.-]*://[^\s"'`<>|;)]*"#);
    let mut doubts: Vec<_> = urls.find_iter(&text).flat_map(|url| in_url(url.as_str())).collect();
    let rest = urls.replace_all(&text, MASK);
    let pieces = in_pieces(name, &rest, usual);
    // A password may hold the very signs at which it was taken apart.
    let value = regex!(r"^[\w.-]+=").replace(&rest, "");
    if !pieces.is_empty() && !value.contains([' ', '\n', '{', ';', '*']) {
        doubts.push(value.into());
    }
    doubts.extend(pieces);
    doubts
}

/// Reads a shell line, JSON, a header and a connection string alike: as pieces, of which some name
/// the next.
fn in_pieces(outer: &str, text: &str, usual: Shown) -> Vec<String> {
    let around = shown_under(outer, usual);
    let unnamed = if text.contains(' ') { usual } else { around };
    let (mut doubts, mut before, mut done) = (Vec::new(), "", 0);
    for found in regex!(r#"[^\s"'`,;:=@{}\[\]()|&<>\\*]+"#).find_iter(text) {
        let (piece, between) = (found.as_str(), &text[done..found.start()]);
        let is_name = regex!(r#"^(=|: |\\?["'] *:)"#).is_match(&text[found.end()..]);
        let is_named = !between.contains(['*', ';', '&', '|'])
            && (between.contains(['=', ':']) || before.starts_with('-'));
        let shown = match () {
            () if around == Shown::Known => Shown::Known,
            // It may be the second half of a login.
            () if between == ":" && !outer.is_empty() && !is_plain_name(outer) => Shown::Known,
            () if between == ":" => shown_under(before, Shown::Word),
            () if is_named && !is_name => shown_under(before, usual),
            () if is_name => Shown::Phrase,
            () => unnamed,
        };
        let shown = if piece.starts_with('-') { Shown::Known } else { shown };
        if !is_option(piece) && !is_harmless(piece, shown) {
            doubts.push(piece.to_owned());
            // As in `-pPASSWORD`.
            doubts.extend(piece.get(2..).filter(|_| piece.starts_with('-')).map(str::to_owned));
        }
        (before, done) = (piece, found.end());
    }
    doubts
}

pub(super) fn in_url(url: &str) -> Vec<String> {
    let url = references::replaced(url, |_| MASK.into());
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", &url));
    let (rest, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mut parts = vec![(user, Shown::Word), (password, Shown::Known)];
    let labels =
        host.split(['.', ':']).filter(|it| is_opaque(it) || it.contains(char::is_uppercase));
    parts.extend(labels.map(|label| (label, Shown::Phrase)));
    // Elsewhere than on the web, the path names a database, a file or a repository.
    if ["http", "https", "ws", "wss"].contains(&scheme.to_lowercase().as_str()) {
        let before = [""].into_iter().chain(path.split('/'));
        parts.extend(path.split('/').zip(before).map(|(part, name)| {
            // No host is named here.
            let is_dotted = part.trim_start_matches('.').contains('.');
            (part, if holds_secret(name) || is_dotted { Shown::Known } else { Shown::Word })
        }));
    }
    for pair in query.split(['&', '#']) {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        parts.extend([(name, Shown::Phrase), (value, shown_under(name, Shown::Known))]);
    }
    let unmasked =
        parts.into_iter().flat_map(|(text, shown)| text.split(MASK).map(move |it| (it, shown)));
    unmasked.filter(|(it, shown)| !is_harmless(it, *shown)).map(|(it, _)| it.to_owned()).collect()
}

fn is_plain_name(name: &str) -> bool {
    PATTERNS.plain_name.is_match(&snake_case(name))
}

fn shown_under(name: &str, usual: Shown) -> Shown {
    match () {
        () if holds_secret(name) || PATTERNS.secret_option.is_match(name) => Shown::Known,
        () if is_plain_name(name) => Shown::Phrase,
        () if regex!(r"^-\w$").is_match(name) => Shown::Word,
        () => usual,
    }
}

/// With one dash, a long word may also be a short option with its value attached.
fn is_option(piece: &str) -> bool {
    match (piece.strip_prefix("--"), piece.strip_prefix('-')) {
        (Some(name), _) => is_harmless(name, Shown::Phrase),
        (_, Some(name)) if is_plain_name(name) || PATTERNS.plain_value.is_match(name) => {
            is_harmless(name, Shown::Phrase)
        }
        (_, Some(name)) => {
            regex!(r"^(?:[^p][a-z]{0,11}|password)([_-][a-z]{1,8})?$").is_match(name)
        }
        _ => false,
    }
}

/// Base64 may start with a slash.
fn is_plain_path(text: &str) -> bool {
    let is_key = |part: &str| is_opaque(part) && part.contains(char::is_uppercase);
    is_path(text) && !text.split(['/', '\\']).any(is_key)
}

fn is_harmless(piece: &str, shown: Shown) -> bool {
    if piece.len() < MIN_BYTES || is_plain_path(piece) || PATTERNS.plain_value.is_match(piece) {
        return true;
    }
    let word = regex!(r"^(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,5}|\.well-known|python[0-9.]*)$");
    let part = regex!(
        r"^(?:[A-Z]{0,4}[a-z]{1,14}(?:[A-Z][a-z]{2,12})*[A-Z]{0,4}|[A-Z]{1,11})?[0-9]{0,3}$|^[0-9]{1,5}[a-z]{0,2}$|^[a-z]{1,3}[0-9][a-z]$"
    );
    let is_phrase = piece.split(['-', '_', '.', '/', '+', '@', ',']).all(|it| part.is_match(it));
    let is_host = regex!(r"^(?:[a-z0-9-]+\.)+[a-z]{2,8}$").is_match(piece) && !is_opaque(piece);
    match shown {
        Shown::Known => false,
        Shown::Word => {
            word.is_match(piece)
                || is_host
                || is_phrase && regex!("^mcp[_-]|[_-]mcp([_-]server)?$").is_match(piece)
        }
        Shown::Phrase => is_phrase || is_host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mcpgate_secrets::Mask;

    fn shown(line: &str, usual: Shown) -> String {
        let words = shlex::split(line).unwrap();
        let doubts = in_words(&Vec::from_iter(words.iter().map(String::as_str)), usual);
        let mut line = line.to_owned();
        Mask::starring(doubts).text(&mut line);
        line
    }

    #[test]
    fn a_value_that_nothing_vouches_for_is_not_shown() {
        for line in [
            "-p swordfish",
            "-pswordfish",
            "-p 'sword fish'",
            "-p 'x=fish@1'",
            "-x sword-fish",
            "--connect me:swordfish",
            "--licence Sw0rdfish!",
            "'x https://a.example/s/sword-fish/mcp'",
            "--cred swordfish",
            "https://a.example/key/swordfish",
            "https://a.example/sword.fish/mcp",
            "https://SWORDFISH1SWORDfish.a.example/mcp",
            "https://a.example/mcp?k=swordfish#fishes",
            "wss://sword-fish@a.example",
            "-c 'run -k swordfish | tee'",
        ] {
            for usual in [Shown::Word, Shown::Phrase] {
                assert!(!shown(line, usual).contains("fish"), "{}", shown(line, usual));
            }
        }
        for line in [
            "sword-fish",
            "--licence=sword-fish",
            "-e LICENCE=SWORDFISH",
            "-H 'X-Licence: sword-fish'",
            r#"--config '{"a": {"licence": ["sword-fish"]}}'"#,
            "'Server=db;Licence=sword_fish;Port=1'",
        ] {
            assert!(!shown(line, Shown::Word).to_lowercase().contains("fish"), "{line}");
        }
    }

    #[test]
    fn settings_stay_readable() {
        for line in [
            "serve -t stdio -p 8080 --read-only --log-level=DEBUG -transport sse",
            "--toolsets pull_requests,issues --region us-east-1 --model gpt-4o --style brief",
            r"/srv/my-notes 'C:\Program Files\my-notes' {project}/a-b data/notes.db",
            "https://my-team.example:8443/v1/github-mcp/sse?v=2&profile=my-team",
            "postgres://reader:********@db.example/my_app --key ${input:my-key}",
            r#"-c 'cd /srv && API_KEY=******** python3 server.py' '{"logLevel": "info"}'"#,
        ] {
            assert_eq!(shown(line, Shown::Word), line);
        }
        let line = "first_mode --colour dark-blue -c 'import sys; sys.exit(my_main())'";
        assert_eq!(shown(line, Shown::Phrase), line);
    }
}
