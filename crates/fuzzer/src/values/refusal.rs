//! Reads a server's error: who refused the call, and which separate complaints it makes.

use serde_json::Value;

use super::hints::lazy_regex;

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const INVALID_REQUEST: i64 = -32600;
/// Complaints come first; a stack trace or an echo of the input may follow.
const MAX_TEXT: usize = 8000;
const MAX_ISSUES: usize = 12;
/// A schema layer speaks first. The same words further in are quoted from something else.
const HEAD: usize = 160;

lazy_regex!(
    ABOUT_OUTPUT = r"(?ix-u) output\ validation | structured\ ?content | output\ ?schema
        | invalid\ tools/call\ result | invalid\ (?:\w+\ )?response | response\ validation
        | (?:parse|parsing|decode|decoding|validate|unmarshal)\ (?:\w+\ ){0,2}response
        | validation\ errors?\ for\ \w*(?:response|result|output)\b"
);
lazy_regex!(
    FROM_SCHEMA_LAYER = r#"(?ix-u) input\ validation\ (?:error|failed)
        | invalid\ arguments\ for\ | (?:parameter|argument)s?\ validation\ (?:error|failed)
        | validation\ errors?\ for\ (?:\w*arguments\b | call\[)
        | \b(?:unknown|no\ such)\ (?:tool|prompt|resource:) | \b(?:tool|prompt)\ not\ found
        | ^(?:mcp\ error\ -\d+:\ )*(?:tool|prompt)\ [[:graph:]]+\ (?:is\ |was\ )?(?:not\ found|disabled)
        | failed\ to\ (?:deserialize|bind|parse|unmarshal)\ (?:tool\ )?(?:parameters|arguments|params)
        | validating\ "arguments" | missing\ required\ (?:argument|parameter)
        | required\ argument\ "\w+"\ not\ found"#
);
lazy_regex!(
    BARE_VALIDATOR = r"(?ix-u) ^ (?:(?:mcp\ error\ -\d+|error|zoderror):\s*)* (?:
        \d+\ validation\ errors?\ for | invalid\ (?:arguments|parameters|params)\b
        | (?:invalid\ input|validation\ (?:error|failed)):\s*\[ | \[\s*\{
        | '\w+'\ is\ a\ required\ property | data[\w/]*\ must\ (?:have\ required|be)\b )"
);
lazy_regex!(
    FROM_HANDLER = r"(?ix-u) \bE(?:NOENT|ACCES|CONN\w+|NOTFOUND|ISDIR|NOTDIR)\b | errno | no\ such\ file
        | not\ found | not\ exist | denied | not\ allowed | outside | connect | timed\ out
        | unauthori[sz]ed | forbidden | status\ code | \bhttp\ \d{3} | (?:command|request|fetch)\ failed
        | failed\ to\ "
);

/// Whether the SDK or a schema refused the name or the arguments, so that the handler did not run.
pub(crate) fn is_validation_error(code: Option<i64>, text: &str) -> bool {
    // A tool's own name may hold any of the words that are looked for.
    lazy_regex!(TOOL_NAME = r"(?-u)^Error (?:executing|calling) tool [\w'.-]+:");
    let text =
        &TOOL_NAME.replace(text[..text.floor_char_boundary(MAX_TEXT)].trim(), "In the tool:");
    let head = &text[..text.floor_char_boundary(HEAD)];
    let layer = FROM_SCHEMA_LAYER.find(head).map(|found| found.start());
    let before = &head[..layer.unwrap_or(head.len())];
    if ABOUT_OUTPUT.is_match(before) {
        return false;
    }
    if layer.is_some() {
        return !FROM_HANDLER.is_match(before);
    }
    if BARE_VALIDATOR.is_match(head) {
        let issues = zod_issues(text);
        let is_other_json = text.starts_with('[') && issues.is_empty();
        return !is_other_json && !is_about_a_response(&issues);
    }
    match code {
        Some(METHOD_NOT_FOUND) => true,
        // Handlers use these codes for their own errors too.
        Some(INVALID_PARAMS | INVALID_REQUEST) => !FROM_HANDLER.is_match(text),
        _ => false,
    }
}

/// Handlers parse upstream replies with zod too, and report that in the same words. But our
/// arguments are always an object, and never lack several required properties.
fn is_about_a_response(issues: &[Value]) -> bool {
    let is_mistyped = |issue: &&Value| issue["code"] == "invalid_type";
    let is_missing = |issue: &&Value| {
        issue["received"] == "undefined"
            || issue["message"].as_str().is_some_and(|it| it.ends_with("received undefined"))
    };
    let is_root = |issue: &Value| issue["path"].as_array().is_some_and(Vec::is_empty);
    issues.iter().filter(is_mistyped).any(is_root) || issues.iter().filter(is_missing).count() > 2
}

/// The objects of a JSON list of issues, as far as it was not cut off.
fn zod_issues(text: &str) -> Vec<Value> {
    lazy_regex!(LIST = r"(?-u)\[\s*\{");
    let mut rest = LIST.find(text).map_or("", |list| &text[list.start() + 1..]);
    let mut issues = Vec::new();
    loop {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(issue)) if issue["message"].is_string() && issue["path"].is_array() => {
                issues.push(issue);
            }
            _ => return issues,
        }
        rest = rest[values.byte_offset()..].trim_start().trim_start_matches(',');
    }
}

/// One complaint.
#[derive(Debug)]
pub(super) struct Issue {
    /// The keys that lead to the value, when the validator names them apart from its message.
    pub(super) path: Vec<String>,
    pub(super) message: String,
}

impl Issue {
    fn new(path: &str, message: &str) -> Self {
        let keys = path.split(['.', '/', '[', ']']);
        let keys = keys.filter(|key| !key.bytes().all(|byte| byte.is_ascii_digit()));
        Self { path: keys.map(str::to_owned).collect(), message: message.trim().to_owned() }
    }
}

pub(super) fn issues(text: &str) -> Vec<Issue> {
    lazy_regex!(
        PREAMBLE = r"(?ix-u) ^ (?: (?: mcp\ error\ -\d+ | error | input\ validation\ error
            | (?:error\ (?:executing|calling)|invalid\ arguments\ for)\ (?:tool\ |prompt\ )?[\w'.-]+
        ) :\s* )*"
    );
    lazy_regex!(PYDANTIC = r"(?m)^([^ \n]+)\n  (.+?)(?: \[type=.*)?$");
    lazy_regex!(PATH_LAST = r"(?m)^(.+) at ([0-9A-Za-z_.\[\]-]+)$");
    lazy_regex!(PATH_FIRST = r"(?-u)(?:^|,\ )(?:([\w.-]+):\ |data/([\w/-]+)\ )");
    lazy_regex!(ECHO = r"(?m) \[type=.*$|^ +(?:For further information|at ).*$");

    let text = PREAMBLE.replace(&text[..text.floor_char_boundary(MAX_TEXT)], "");
    let mut issues: Vec<_> = zod_issues(&text).iter().map(from_zod).collect();
    if issues.is_empty() && text.contains("validation error") {
        issues.extend(PYDANTIC.captures_iter(&text).map(|it| Issue::new(&it[1], &it[2])));
    }
    let text = ECHO.replace_all(&text, "");
    if issues.is_empty() {
        issues.extend(PATH_LAST.captures_iter(&text).map(|it| Issue::new(&it[2], &it[1])));
    }
    if issues.is_empty() {
        let starts: Vec<_> = PATH_FIRST
            .captures_iter(&text)
            .map(|it| (it.get_match(), it.extract::<1>().1[0]))
            .collect();
        for (index, (start, path)) in starts.iter().enumerate() {
            let end = starts.get(index + 1).map_or(text.len(), |(next, _)| next.start());
            issues.push(Issue::new(path, &text[start.end()..end]));
        }
    }
    issues.truncate(MAX_ISSUES);
    // The splits above are guesses, so the whole text is read as well.
    issues.push(Issue::new("", &text));
    issues
}

fn from_zod(issue: &Value) -> Issue {
    let keys = issue["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut message = issue["message"].as_str().unwrap_or_default().to_owned();
    // A custom message hides what zod's own would have said.
    if let Some(options) = issue.get("options").or(issue.get("values")) {
        message = format!("one of {options}");
    }
    if let Some(pattern) = issue["pattern"].as_str() {
        message = format!("must match {pattern}");
    }
    if let (Some(expected), true) = (issue["expected"].as_str(), issue["code"] == "invalid_type") {
        message = format!("{message}; expected {expected}");
    }
    Issue { path: keys.map(str::to_owned).collect(), message }
}
