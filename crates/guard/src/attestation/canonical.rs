//! The bytes that a signature covers. They follow the format's reference verifier, which is in
//! JavaScript: its order of strings and its spelling of numbers.

use serde_json::{Map, Value};

use crate::wire::parse_strictly;

const SIGNED_FIELDS: [&str; 9] = [
    "v",
    "id",
    "publisher",
    "version",
    "clearance",
    "capabilities",
    "signerKeyId",
    "netAllowedHosts",
    "verification",
];

pub(super) fn signed_bytes(document: &Value) -> Vec<u8> {
    let field = |name: &str| Some((name.to_owned(), document.get(name)?.clone()));
    let mut body: Map<_, _> = SIGNED_FIELDS.into_iter().filter_map(field).collect();
    body.entry("signerKeyId").or_insert(Value::Null);
    canonical(&Value::Object(body)).into_bytes()
}

fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(canonical).collect();
            items.sort_by(|left, right| left.encode_utf16().cmp(right.encode_utf16()));
            format!("[{}]", items.join(","))
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by(|(left, _), (right, _)| left.encode_utf16().cmp(right.encode_utf16()));
            let member = |(key, value): (&String, &Value)| {
                format!("{}:{}", Value::from(key.as_str()), canonical(value))
            };
            format!("{{{}}}", fields.into_iter().map(member).collect::<Vec<_>>().join(","))
        }
        Value::Number(number) => spelled(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

fn spelled(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        ..1e-6 => format!("{number:e}"),
        1e-6..1e21 => number.to_string(),
        _ => format!("{number:e}").replace('e', "e+"),
    }
}

/// Refuses a repeated key, on whose value two readers of one signed document could disagree.
pub(super) fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    parse_strictly(&mcpgate_model::decoded(bytes), usize::MAX).map_err(|(_, error)| error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> String {
        canonical(&parse(text.as_bytes()).unwrap())
    }

    #[test]
    fn members_are_sorted_by_their_own_text_in_utf16() {
        assert_eq!(
            of(r#"{"b": [[2, 1], 10, 9, "a"], "a": null}"#),
            r#"{"a":null,"b":["a",10,9,[1,2]]}"#
        );
        assert_eq!(of(r#"["\uff5e", "😀", "a", "a!"]"#), r#"["a!","a","😀","～"]"#);
        assert_eq!(
            of(r#"{"\uff5e": 1, "😀": 2, "a!": 3, "a": 4}"#),
            r#"{"a":4,"a!":3,"😀":2,"～":1}"#
        );
    }

    #[test]
    fn numbers_are_spelled_as_in_javascript() {
        for (given, expected) in [
            ("1.0", "1"),
            ("-0.0", "0"),
            ("0.000001", "0.000001"),
            ("-1.5e-7", "-1.5e-7"),
            ("1e20", "100000000000000000000"),
            ("1e21", "1e+21"),
            ("9007199254740993", "9007199254740992"),
        ] {
            assert_eq!(of(given), expected);
        }
    }

    #[test]
    fn only_known_fields_are_signed() {
        let document = serde_json::json!({ "v": "1.0", "signature": "x", "other": 1 });
        assert_eq!(signed_bytes(&document), br#"{"signerKeyId":null,"v":"1.0"}"#);
    }
}
