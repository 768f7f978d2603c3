//! Values that prose gives away: examples, choices and date formats, in descriptions and errors.

use serde_json::Value;

const MAX_HINTS: usize = 12;

/// Declares a regular expression that is compiled on first use.
macro_rules! lazy_regex {
    ($name:ident = $pattern:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid expression"));
    };
}
pub(super) use lazy_regex;

lazy_regex!(
    INTRODUCTION = r"(?ix-u) \b (?:
        e\.g\.? | eg[.:] | examples? | such\ as | one\ of (?:\ the\ following (?:\ values)?)?
        | either | (?:options|choices|values|types|formats|modes|actions|operations) (?:\ are\b|:)
        | (?:allowed|supported|available|valid|accepted)(?:\ \w+)?: | defaults?(?:\ to\b|\ is\b|:) | can\ be\b
    ) [,:\s]*"
);
lazy_regex!(QUOTED = r#"(?:^|[^A-Za-z0-9])(?:'([^'\n]+)'|"([^"\n]+)"|`([^`\n]+)`)"#);
lazy_regex!(LIST_END = r"(?-u)[)\];]|\.(?:\s|$)|\n\n|\ \(");
lazy_regex!(SENTENCE_END = r"\. [A-Z]");
lazy_regex!(SEPARATOR = r"(?-u),?\ or\ |,|\||\n");
lazy_regex!(BULLET = r"(?m-u)^\s*[-*]\ +([\w./-]+)(?::|\ -|\ \(|$)");
lazy_regex!(
    DATE_FORMAT = r"(?x-u) \b (?i: (?:yyyy[-/.]?mm(?:[-/.]?dd)? | (?:dd[-/.]mm|mm[-/.]dd)[-/.]yyyy)
        (?:[T\ ]hh:mm(?::ss)?Z?)? | hh:mm(?::ss)? )"
);

/// The values that `text` offers as examples or choices, in its own order.
pub(super) fn examples(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for introduction in INTRODUCTION.find_iter(text).take(MAX_HINTS) {
        let rest = &text[introduction.end()..];
        let rest = &rest[..rest.floor_char_boundary(400)];
        let sentence = &rest[..SENTENCE_END.find(rest).map_or(rest.len(), |end| end.start())];
        let mut quotes = quoted(sentence);
        if let Some(json) = leading_json(sentence) {
            found.push(json);
        } else if !quotes.is_empty() && QUOTED.find(sentence).is_some_and(|it| it.start() < 60) {
            found.append(&mut quotes);
        } else if sentence.starts_with(['-', '*']) && BULLET.is_match(sentence) {
            found.extend(BULLET.captures_iter(sentence).map(|bullet| bullet[1].to_owned()));
        } else {
            found.extend(bare_list(sentence));
        }
    }
    found.retain(|example| !is_placeholder(example));
    found.truncate(MAX_HINTS);
    found
}

/// Everything in quotes. An apostrophe inside a word opens none.
pub(crate) fn quoted(text: &str) -> Vec<String> {
    let contents =
        QUOTED.captures_iter(text).filter_map(|quote| quote.iter().skip(1).flatten().next());
    let contents = contents.map(|content| content.as_str().to_owned());
    contents.filter(|content| !is_placeholder(content)).take(MAX_HINTS).collect()
}

/// An object that is written out soon after the start, whose own quotes would mislead.
fn leading_json(text: &str) -> Option<String> {
    let start = text.find(['{', '"']).filter(|&start| start < 60)?;
    let value: Value =
        serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()?;
    let is_in_list = text[..start].ends_with('[');
    value.is_object().then(|| if is_in_list { format!("[{value}]") } else { value.to_string() })
}

/// `a, b or c`, as long as the items are single words.
fn bare_list(text: &str) -> Vec<String> {
    let list = &text[..LIST_END.find(text).map_or(text.len(), |end| end.start())];
    if let Some(words) = list.strip_prefix('[').filter(|words| !words.contains(',')) {
        return words.split_whitespace().map(str::to_owned).collect();
    }
    let items = SEPARATOR.split(list.trim_start_matches('[')).map(str::trim);
    let items = items.take_while(|item| !item.is_empty() && !item.contains(' '));
    let is_value = |item: &&str| !["etc", "None", "null", "empty", "omitted"].contains(item);
    items.filter(is_value).map(str::to_owned).collect()
}

/// A path on Windows is no more use.
fn is_placeholder(text: &str) -> bool {
    lazy_regex!(PLACEHOLDER = r"(?-u)\.\.\.|<[\w -]+>$|\{\w+\}|YYYY|%[A-Z]{3,}%|^[A-Z]:\\");
    text.trim() != text || PLACEHOLDER.is_match(text)
}

/// A date or time in the format that `text` spells out, such as `DD/MM/YYYY`.
pub(super) fn formatted_date(text: &str) -> Option<String> {
    let format = DATE_FORMAT.find(text)?.as_str().to_ascii_uppercase();
    let parts = [("HH:MM", "10:00"), ("SS", "00"), ("YYYY", "2025"), ("MM", "01"), ("DD", "15")];
    Some(parts.iter().fold(format, |date, (part, value)| date.replace(part, value)))
}
