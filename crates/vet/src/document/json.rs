//! JSON as it gets saved: with comments and trailing commas, as lines, or as an event stream.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast, parse_to_ast};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Content, Member, Node, SyntaxError};

pub(super) fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let text = without_event_fields(text);
    let text = without_lone_surrogates(&text);
    // With JSON5's escapes, the backslashes of a Windows path would be dropped without a word.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let mut roots = Vec::new();
    for Range { start, end } in top_level_values(&text) {
        let parsed = parse_to_ast(&text[start..end], &CollectOptions::default(), &options);
        let parsed = parsed.map_err(|error| syntax_error(&error, start))?;
        roots.extend(parsed.value.map(|value| node(value, start)));
    }
    Ok(roots)
}

/// Cuts after each closing bracket at the top. The last piece holds whatever is wrong.
fn top_level_values(text: &str) -> Vec<Range<usize>> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket if depth == 1 => {
                pieces.push(start..scanner.token_end());
                (start, depth) = (scanner.token_end(), 0);
            }
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    pieces.push(start..text.len());
    pieces
}

fn syntax_error(error: &ParseError, start: usize) -> SyntaxError {
    let mut message = error.kind().to_string();
    if message == "Invalid escape" {
        message += "; write each backslash twice";
    }
    SyntaxError { format: "JSON", offset: start + error.range().start, message }
}

fn node(value: ast::Value, start: usize) -> Node {
    let span = |of: &dyn Ranged| start + of.range().start..start + of.range().end;
    let member = |property: ast::ObjectProp| Member {
        key_span: span(&property.name),
        key: property.name.into_string(),
        value: node(property.value, start),
    };
    let own = span(&value);
    let content = match value {
        ast::Value::Object(object) => {
            Content::Table(object.properties.into_iter().map(member).collect())
        }
        ast::Value::Array(array) => {
            Content::Array(array.elements.into_iter().map(|item| node(item, start)).collect())
        }
        scalar => Content::Scalar(Value::from(scalar)),
    };
    Node { span: own, content }
}

/// `curl` saves an HTTP server's answer as an event stream. Blanks keep every offset as it is.
fn without_event_fields(text: &str) -> Cow<'_, str> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(data:|(event|id|retry)?:.*)").expect("the pattern is valid")
    });
    if !FIELD.is_match(text.trim_start().lines().next().unwrap_or_default()) {
        return text.into();
    }
    FIELD.replace_all(text, |field: &Captures| " ".repeat(field[0].len()))
}

/// A server that cuts its text short can leave half an emoji, which Rust's strings cannot hold.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))")
            .expect("the pattern is valid")
    });
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text.into();
    }
    ESCAPE.replace_all(text, |escape: &Captures| {
        escape.get(1).map_or(&escape[0], |_| "\\ufffd").to_owned()
    })
}
