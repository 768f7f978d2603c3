//! Turns a complaint about one value into values that would meet it.

use serde_json::{Value, json};

use super::hints::{self, lazy_regex};
use super::leaf::{number, resize};
use super::names::{Phrase, TABLE};
use super::pattern::Pattern;
use super::{Slot, World};

/// Words that name a format, and the row of `values.toml` that serves it.
const FORMATS: [(&[&str], &str); 9] = [
    (&["uuid", "guid"], "uuid"),
    (&["email"], "email"),
    (&["url", "uri"], "url"),
    (&["datetime", "date time", "iso", "isoformat", "rfc3339", "timestamp"], "date-time"),
    (&["date"], "date"),
    (&["ipv4", "ip address"], "ipv4"),
    (&["hostname"], "hostname"),
    (&["base64"], "base64"),
    (&["json", "expecting value"], "json-string"),
];

/// Best first. Empty when the message says nothing about how a value should look.
pub(super) fn values(message: &str, slot: &Slot, current: &Value) -> Vec<Value> {
    let text = current.as_str().unwrap_or_default();
    let words = Phrase::new(message);
    let mut texts = matching(message);
    texts.extend(affixed(message, text));
    texts.extend(hints::formatted_date(message));
    texts.extend(choices(message));
    let mut values: Vec<_> = texts.into_iter().map(|text| in_kind_of(current, text)).collect();
    values.extend(bounded(message, current));
    values.extend(paths(&words, slot, text));
    if current.is_string() {
        values.extend(formatted(&words));
    }
    values.extend(retyped(message, current));
    values.retain(|value| value != current);
    values
}

fn in_kind_of(current: &Value, text: String) -> Value {
    let parsed = serde_json::from_str(&text).ok().filter(|_| !current.is_string());
    parsed.unwrap_or_else(|| text.into())
}

fn matching(message: &str) -> Vec<String> {
    lazy_regex!(
        PATTERN = r#"(?x) (?i-u:match(?:es)?|pattern|regexp?|expression) :?\ +
            (?: /(.+)/[a-z]* | '(.+)' | "(.+)" | `(.+)` | (\^[^\ \n]+) )"#
    );
    let Some(found) = PATTERN.captures(message) else { return Vec::new() };
    let source = found.extract::<1>().1[0];
    // Python and Go print a pattern as a string literal, with its backslashes doubled.
    let pattern = Pattern::new(&source.replace("\\\\", "\\"));
    pattern.and_then(|pattern| pattern.samples(0).next()).into_iter().collect()
}

fn affixed(message: &str, current: &str) -> Vec<String> {
    lazy_regex!(
        AFFIX = r#"(?x) (?i-u: (not\ )? \b(start|begin|end|include|contain)s?\ (?:with|in)?:?\ ?)
            (?: ['"`]([^'"`]+)['"`] | ([^\ ,'"`\n]*[^\ ,.'"`\n]) )"#
    );
    lazy_regex!(EXTENSION = r#"(?:^|[ ('"`*\[])(\.[a-z][a-z0-9]{1,5})(?-u:\b)"#);
    let with_extension = |extension: &str| {
        let name_start = current.rfind('/').map_or(0, |slash| slash + 1);
        let stem_end = current.rfind('.').filter(|&dot| dot > name_start).unwrap_or(current.len());
        format!("{}{extension}", &current[..stem_end])
    };
    let mut values = Vec::new();
    for found in AFFIX.captures_iter(message).filter(|found| found.get(1).is_none()) {
        let Some(affix) = found.get(3).or(found.get(4)).map(|it| it.as_str()) else { continue };
        let is_prose = found.get(3).is_none() && !found[0].contains(" with");
        values.extend(match found[2].to_ascii_lowercase().as_str() {
            _ if is_prose => None,
            "start" | "begin" if affix.contains("://") && affix.ends_with("//") => {
                Some(format!("{affix}www.site.example/page"))
            }
            "start" | "begin" => {
                Some(format!("{affix}{}", current.rsplit('/').next().unwrap_or(current)))
            }
            _ if affix.starts_with('.') => Some(with_extension(affix)),
            _ => Some(format!("{current}{affix}")),
        });
    }
    values.extend(EXTENSION.captures_iter(message).take(3).map(|found| with_extension(&found[1])));
    values
}

fn choices(message: &str) -> Vec<String> {
    lazy_regex!(EXPECTED = r#"(?i-u)(?:expected|(?:should|must)\ be|use)\ ['"`]"#);
    let mut choices = hints::examples(message);
    if let Some(found) = EXPECTED.find(message) {
        let rest = &message[found.end() - 1..];
        choices.extend(hints::quoted(rest.split("received").next().unwrap_or(rest)));
    }
    choices
}

fn bounded(message: &str, current: &Value) -> Option<Value> {
    lazy_regex!(
        BOUND = r"(?ix-u) ( at\ least | at\ most | exactly | between | (?:minimum|maximum)(?:\ of|\ is)?
            | (?:greater|less|more|fewer)\ than(?:\ or\ equal\ to)? | [<>]=? ) \ ? (-?\d+(?:\.\d+)?)"
    );
    let found = BOUND.captures(message)?;
    let bound = found[2].parse::<f64>().ok()?
        + match found[1].to_ascii_lowercase().as_str() {
            ">" | "greater than" | "more than" => 1.0,
            "<" | "less than" | "fewer than" => -1.0,
            _ => 0.0,
        };
    match current {
        Value::Number(_) => Some(number(bound)),
        Value::String(text) if message.contains("char") || message.contains("length") => {
            Some(resize(text, bound as usize, bound as usize).into())
        }
        _ => None,
    }
}

/// The slot's candidates already hold each kind of path.
fn paths(words: &Phrase, slot: &Slot, current: &str) -> Vec<Value> {
    let is_folder =
        |path: &str| path == "." || !path.rsplit('/').next().unwrap_or(path).contains('.');
    let wanted: &dyn Fn(&str) -> bool = if words.holds_any(&["absolute", "relative"]) {
        &|path| path.starts_with('/') != current.starts_with('/')
    } else if words.holds_any(&["not a directory", "be a directory", "enotdir", "git repository"]) {
        &is_folder
    } else if words.holds_any(&["is a directory", "not a file", "be a file", "eisdir"]) {
        &|path| !is_folder(path)
    } else if words.holds_any(&["already exists", "file exists", "eexist"]) {
        &|path| path.contains("new")
    } else {
        return Vec::new();
    };
    slot.candidates.iter().filter(|path| path.as_str().is_some_and(wanted)).cloned().collect()
}

fn formatted(words: &Phrase) -> Vec<Value> {
    let is_demand = words.holds_any(&[
        "invalid",
        "valid",
        "must",
        "expected",
        "expecting",
        "unexpected",
        "malformed",
        "parse",
        "format",
    ]);
    let named = FORMATS.iter().filter(|(names, _)| is_demand && words.holds_any(names));
    // None of these rows names the workspace.
    let world = World { workspace: String::new() };
    named
        .filter_map(|(_, format)| TABLE.format.get(*format))
        .flat_map(|row| row.values(&world))
        .collect()
}

/// For schemas that state no type, or the wrong one.
pub(super) fn retyped(message: &str, current: &Value) -> Option<Value> {
    lazy_regex!(
        TYPE = r#"(?ix-u) (?: expected | (?:should|must)\ be | of\ type | want ) :?\ (?:an?\ )? (?:valid\ )? ['"]?
            (array|list|sequence|object|dict|map|bool|int|number|numeric|float|[iuf](?:32|64)|str|\[\])"#
    );
    Some(match TYPE.captures(message)?[1].to_ascii_lowercase().as_str() {
        "array" | "list" | "sequence" | "[]" => json!([current]),
        "object" | "dict" | "map" => json!({}),
        "bool" => json!(false),
        "str" if current.is_string() => return None,
        "str" => current.to_string().into(),
        _ => json!(1),
    })
}
