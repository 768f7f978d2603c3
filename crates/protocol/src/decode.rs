//! Finds the JSON-RPC messages in a line, however sloppily it was written.

use serde_json::Value;

/// Each attempt may read the whole line, so a line full of braces gets only so many.
const MAX_FAILED_ATTEMPTS: usize = 8;
/// Below serde_json's own limit of 128.
const MAX_DEPTH: usize = 100;
/// A parsed value takes some 70 bytes, where its text may take two.
const MAX_VALUES: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub messages: Vec<Value>,
    /// Whatever else was on the line.
    pub noise: String,
}

/// `None` when the line holds too many values to keep in memory.
pub fn decode(line: &[u8]) -> Option<Decoded> {
    if has_too_many_values(line) {
        return None;
    }
    let line = String::from_utf8_lossy(line);
    let mut rest = line.trim_start_matches('\u{feff}').trim();
    let mut decoded = Decoded::default();
    let mut failures = 0;
    while let Some(start) = value_start(rest).filter(|_| failures < MAX_FAILED_ATTEMPTS) {
        decoded.noise.push_str(&rest[..start]);
        rest = &rest[start..];
        let (value, length) = leading_value(rest).unwrap_or((Value::Null, 1));
        let values = match value {
            Value::Array(batch) => batch,
            value => vec![value],
        };
        if values.iter().any(is_message) {
            decoded.messages.extend(values.into_iter().filter(is_message));
        } else {
            failures += 1;
            decoded.noise.push_str(&rest[..length]);
        }
        rest = &rest[length..];
    }
    decoded.noise.push_str(rest);
    Some(decoded)
}

fn is_message(value: &Value) -> bool {
    let has = |key| value.get(key).is_some();
    let is_response = has("id") && (has("result") || has("error"));
    is_response || (has("jsonrpc") && (has("method") || has("id") || has("error") || has("result")))
}

/// Where the next object with a key, or array of objects, starts.
fn value_start(text: &str) -> Option<usize> {
    text.match_indices(['{', '[']).find_map(|(start, bracket)| {
        let next = if bracket == "{" { '"' } else { '{' };
        text[start + 1..].trim_start().starts_with(next).then_some(start)
    })
}

/// The value that `text` starts with, and its length.
fn leading_value(text: &str) -> Option<(Value, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    if let Some(Ok(value)) = values.next() {
        return Some((value, values.byte_offset()));
    }
    let (repaired, length) = repair(text)?;
    Some((serde_json::from_str(&repaired).ok()?, length))
}

/// Rewrites what other languages' encoders emit and serde_json refuses: lone surrogates, raw
/// control characters, `NaN`, numbers out of range, and deep nesting.
fn repair(text: &str) -> Option<(String, usize)> {
    let mut repaired = String::new();
    let (mut depth, mut position, mut kept) = (0_usize, 0, 0);
    loop {
        let rest = &text[position..];
        let first = rest.chars().next()?;
        position += match first {
            '"' => repair_string(rest, &mut repaired)?,
            '-' | '0'..='9' | 'N' | 'I' => repair_number(rest, &mut repaired),
            _ => {
                repaired.push(first);
                first.len_utf8()
            }
        };
        match first {
            '{' | '[' => {
                depth += 1;
                if depth == MAX_DEPTH {
                    kept = repaired.len() - 1;
                }
            }
            '}' | ']' => {
                if depth == MAX_DEPTH {
                    repaired.replace_range(kept.., "null");
                }
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    return Some((repaired, position));
                }
            }
            _ => {}
        }
    }
}

fn repair_number(text: &str, repaired: &mut String) -> usize {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let token = &text[..text.find(|c| !is_part(c)).unwrap_or(text.len())];
    let overflows = token.parse::<f64>().is_ok_and(|number| !number.is_finite());
    repaired.push_str(if overflows { "null" } else { token });
    token.len()
}

fn repair_string(text: &str, repaired: &mut String) -> Option<usize> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    repaired.push('"');
    let mut position = 1;
    loop {
        let next = text[position..].chars().next()?;
        let (length, replacement) = match (next, unit(position)) {
            (_, Some(0xd800..=0xdbff)) if matches!(unit(position + 6), Some(0xdc00..=0xdfff)) => {
                (12, None)
            }
            (_, Some(0xd800..=0xdfff)) => (6, Some("\u{fffd}".to_owned())),
            ('\\', _) => (1 + text[position + 1..].chars().next()?.len_utf8(), None),
            ('\0'..' ', _) => (1, Some(format!("\\u{:04x}", u32::from(next)))),
            _ => (next.len_utf8(), None),
        };
        repaired.push_str(replacement.as_deref().unwrap_or(&text[position..position + length]));
        position += length;
        if next == '"' {
            return Some(position);
        }
    }
}

fn has_too_many_values(line: &[u8]) -> bool {
    if line.len() < MAX_VALUES {
        return false;
    }
    // A banner with an odd quote turns strings inside out, so the count starts at the JSON.
    let start = line.windows(2).position(|pair| pair == b"{\"").unwrap_or(0);
    let (mut values, mut in_string, mut escaped) = (0, false, false);
    for &byte in &line[start..] {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b',' | b'[' | b':' if !in_string => values += 1,
            _ => {}
        }
    }
    values > MAX_VALUES
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result_of(result: &[u8]) -> Value {
        let line = [br#"{"jsonrpc":"2.0","id":1,"result":"#, result, b"}"].concat();
        let decoded = decode(&line).unwrap();
        assert_eq!(decoded.noise, "");
        decoded.messages[0]["result"].clone()
    }

    #[test]
    fn sloppy_encodings_keep_the_message() {
        assert_eq!(result_of(b"\"a\xffb\""), "a\u{fffd}b");
        assert_eq!(result_of(br#""\ud83d \ud83d\ude00 \udc00 \\ud83d""#), "� 😀 � \\ud83d");
        assert_eq!(result_of(b"\"a\tb\""), "a\tb");
        assert_eq!(
            result_of(b"[NaN,-Infinity,1e999,-2.5,true]"),
            json!([null, null, null, -2.5, true])
        );
        let deep = format!("[1,{}{}]", "[".repeat(500), "]".repeat(500));
        assert_eq!(result_of(deep.as_bytes())[0], 1);
    }

    #[test]
    fn messages_are_found_among_noise() {
        let message = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
        for (line, count, noise) in [
            (format!("\u{feff}{message}\r\n"), 1, ""),
            (format!("[{message},{message}]"), 2, ""),
            (format!("{message}{message}"), 2, ""),
            (format!("[info] 5\" ready {{\"oops {message}"), 1, "[info] 5\" ready {\"oops "),
            (format!("{{\"level\":30}}{message}bye"), 1, "{\"level\":30}bye"),
            (r#"{"method":"GET","id":7}"#.to_owned(), 0, r#"{"method":"GET","id":7}"#),
        ] {
            let decoded = decode(line.as_bytes()).unwrap();
            assert_eq!((decoded.messages.len(), decoded.noise.as_str()), (count, noise), "{line}");
        }
    }

    #[test]
    fn a_line_of_tiny_values_is_refused_but_a_long_string_is_not() {
        let commas = "0,".repeat(MAX_VALUES + 1);
        assert_eq!(decode(format!(r#"{{"id":1,"result":[{commas}0]}}"#).as_bytes()), None);
        assert_eq!(result_of(format!("\"{commas}\"").as_bytes()), commas);
    }
}
