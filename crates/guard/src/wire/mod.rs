//! JSON-RPC messages, read so that the guard and the server cannot see different things in them.

mod json;
mod lines;

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::{Map, Value};

use crate::refusal::{Reason, Refusal};
use json::flatten;
pub(crate) use json::{dereferenced, field, is_alike, parse_strictly};
pub(crate) use lines::{Line, Lines};

const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
/// An SDK writes the id within this many bytes of a message's start or end.
const END_BYTES: usize = 256;

/// A request, a notification or a response, with a well-formed envelope.
pub(crate) struct Message {
    value: Value,
    /// As it arrived, which keeps every digit of a number. Gone once the value is edited.
    text: Option<Vec<u8>>,
}

/// What could not be read as a message.
pub(crate) struct Unreadable {
    /// Null unless it seems to be a request, whose sender would otherwise wait for ever.
    pub(crate) id: Value,
    pub(crate) refusal: Refusal,
}

impl Message {
    /// Anything doubtful is refused.
    pub(crate) fn from_client(text: Vec<u8>) -> Result<Self, Box<Unreadable>> {
        let checked = json::parse(&text).and_then(|value| check_envelope(&value).map(|()| value));
        match checked {
            Ok(value) => Ok(Self { value, text: Some(text) }),
            Err(refusal) => {
                let id = match serde_json::from_slice::<Value>(&text) {
                    Ok(value) => value.get("method").and(value.get("id")).cloned(),
                    Err(_) => Ends::of(&text, &text).request_id(),
                };
                Err(Box::new(Unreadable { id: id.filter(is_id).unwrap_or_default(), refusal }))
            }
        }
    }

    /// Servers are sloppy, so what is doubtful is read as the audit reads it and written anew.
    /// Also returns whatever else the text held.
    pub(crate) fn from_server(text: Vec<u8>) -> (Vec<Self>, String) {
        if let Some(value) = json::parse(&text).ok().filter(|it| check_envelope(it).is_ok()) {
            return (vec![Self { value, text: Some(text) }], String::new());
        }
        let Some(mut decoded) = mcpgate_protocol::decode(&text) else {
            let refusal = Reason::TooLarge.because("the server's message holds too many values");
            return (Self::in_place_of(&text, &refusal).into_iter().collect(), refusal.detail);
        };
        let broken = || Reason::InvalidMessage.because("the server's answer is not JSON-RPC");
        let mut messages = Vec::new();
        for mut value in decoded.messages {
            if let Some(fields) = value.as_object_mut() {
                fields.retain(|key, it| ENVELOPE.contains(&key.as_str()) && !it.is_null());
                fields.insert("jsonrpc".into(), "2.0".into());
            }
            if check_envelope(&value).is_ok() {
                messages.push(value.into());
                continue;
            }
            decoded.noise += &value.to_string();
            if value["method"].is_null() && is_id(&value["id"]) {
                messages.push(broken().response(&value["id"]).into());
            }
        }
        if messages.is_empty() {
            messages.extend(Self::in_place_of(&text, &broken()));
        }
        (messages, decoded.noise)
    }

    /// An error for an answer that cannot be read, so that the client does not wait for it.
    fn in_place_of(text: &[u8], refusal: &Refusal) -> Option<Self> {
        let ends = Ends::of(text, text);
        let id = ends.id().filter(|_| !ends.has_method() && ends.field("jsonrpc").is_some())?;
        Some(refusal.response(&id).into())
    }

    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn edit(&mut self) -> &mut Value {
        self.text = None;
        &mut self.value
    }

    /// `None` for a response.
    pub(crate) fn method(&self) -> Option<&str> {
        field(&self.value, "method").as_str()
    }

    /// Null for a notification.
    pub(crate) fn id(&self) -> &Value {
        field(&self.value, "id")
    }

    pub(crate) fn params(&self) -> &Value {
        field(&self.value, "params")
    }

    pub(crate) fn result(&self) -> &Value {
        field(&self.value, "result")
    }

    /// With its line end.
    pub(crate) fn into_line(self) -> Vec<u8> {
        let mut line = self.text.unwrap_or_else(|| self.value.to_string().into_bytes());
        line.truncate(line.trim_ascii_end().len());
        flatten(&mut line);
        line.push(b'\n');
        line
    }
}

/// One of the guard's own.
impl From<Value> for Message {
    fn from(value: Value) -> Self {
        Self { value, text: None }
    }
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_i64() || id.is_u64()
}

fn check_envelope(value: &Value) -> Result<(), Refusal> {
    let fields = match value {
        Value::Object(fields) => fields,
        Value::Array(_) => {
            return Err(Reason::Batch.because("batches are refused; send one message at a time"));
        }
        _ => return Err(Reason::InvalidMessage.because("a message must be a JSON object")),
    };
    // Go's decoder would take `Method` for `method`.
    if let Some(key) = fields.keys().find(|key| !ENVELOPE.contains(&key.as_str())) {
        return Err(Reason::InvalidMessage.because(format!("`{key}` is no field of JSON-RPC")));
    }
    envelope_fault(fields).map_or(Ok(()), |fault| Err(Reason::InvalidMessage.because(fault)))
}

fn envelope_fault(fields: &Map<String, Value>) -> Option<&'static str> {
    let mut found = [None; ENVELOPE.len()];
    for (key, value) in fields {
        found[ENVELOPE.iter().position(|known| known == key)?] = Some(value);
    }
    let [version, id, method, params, result, error] = found;
    let has_bad_id = id.is_some_and(|id| !(is_id(id) || id.is_null() && error.is_some()));
    Some(match (method, result, error) {
        _ if version.is_none_or(|version| version != "2.0") => "`jsonrpc` must be \"2.0\"",
        _ if has_bad_id => "`id` must be a string or a whole number",
        _ if params.is_some_and(|it| !it.is_object() && !it.is_null()) => {
            "`params` must be an object"
        }
        (Some(Value::String(_)), None, None) => return None,
        (Some(_), None, None) => "`method` must be a string",
        (None, Some(_), None) if id.is_some() && params.is_none() => return None,
        (None, None, Some(_)) if params.is_none() => return None,
        _ => "a message must be either a request, a result with an `id`, or an error",
    })
}

/// The start and the end of a message that is too long or too broken to parse.
pub(crate) struct Ends {
    start: Vec<u8>,
    end: Vec<u8>,
}

impl Ends {
    pub(crate) fn of(start: &[u8], end: &[u8]) -> Self {
        Self {
            start: start[..start.len().min(END_BYTES)].to_vec(),
            end: end[end.len().saturating_sub(END_BYTES)..].to_vec(),
        }
    }

    pub(crate) fn has_method(&self) -> bool {
        self.field("method").is_some()
    }

    pub(crate) fn id(&self) -> Option<Value> {
        self.field("id").filter(is_id)
    }

    pub(crate) fn request_id(&self) -> Option<Value> {
        self.id().filter(|_| self.has_method())
    }

    /// Only the plain fields that come before or after all nested ones are surely the envelope's.
    fn field(&self, name: &str) -> Option<Value> {
        const FIELD: &str = r#"\s*"\w+"\s*:\s*(?:-?\d+|"[^"\\]*")\s*"#;
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [format!(r"^\s*\{{({FIELD}(?:,{FIELD})*),"), format!(r"((?:{FIELD},)*{FIELD})\}}\s*$")]
                .map(|pattern| Regex::new(&pattern).expect("the tests use both patterns"))
        });
        PATTERNS.iter().zip([&self.start, &self.end]).find_map(|(pattern, text)| {
            let object = [b"{", &pattern.captures(text)?[1], b"}"].concat();
            serde_json::from_slice::<Value>(&object).ok()?.get(name).cloned()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: &str) -> (Reason, Value) {
        let unreadable = Message::from_client(text.into()).err().expect(text);
        (unreadable.refusal.reason, unreadable.id)
    }

    #[test]
    fn a_doubtful_request_is_refused_under_its_own_id() {
        for (fields, reason) in [
            (r#""method":"ping","method":"tools/call""#, Reason::DuplicateKey),
            (r#""method":"a","params":{"x":[{"name":1,"n\u0061me":2}]}"#, Reason::DuplicateKey),
            (r#""method":"ping","Method":"tools/call""#, Reason::InvalidMessage),
            (r#""method":"ping","result":{}"#, Reason::InvalidMessage),
            (r#""method":"tools/call","params":["wipe"]"#, Reason::InvalidMessage),
            (r#""method":["tools/call"]"#, Reason::InvalidMessage),
            (r#""method":"a","params":{"x":NaN}"#, Reason::Malformed),
            (r#""method":"a","params":{"x":"\ud800"}"#, Reason::Malformed),
            (r#""method":"ping","params":{}}{"method":"tools/call""#, Reason::Malformed),
        ] {
            let text = format!(r#"{{"jsonrpc":"2.0","id":7,{fields}}}"#);
            assert_eq!(refusal(&text), (reason, json!(7)), "{text}");
        }
    }

    #[test]
    fn what_is_no_request_is_refused_under_no_id() {
        for (text, reason) in [
            (r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#, Reason::Batch),
            (r#"{"jsonrpc":"2.0","id":1,"result":{},"error":{}}"#, Reason::InvalidMessage),
            (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Reason::InvalidMessage),
            (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, Reason::InvalidMessage),
            ("7", Reason::InvalidMessage),
            ("hello", Reason::Malformed),
            (&"[".repeat(1000), Reason::Malformed),
        ] {
            assert_eq!(refusal(text), (reason, Value::Null), "{text}");
        }
    }

    #[test]
    fn a_message_goes_on_as_one_line_with_its_digits() {
        let text = "{\"jsonrpc\":\"2.0\",\"method\":\"a\",\"params\":{\"x\":\r{\"n\":\n\
                    123456789012345678901234567890},\"s\":\"\u{2028}\u{85}é\"}}\r\n";
        let line = Message::from_client(text.into()).ok().unwrap().into_line();
        let expected = r#"{"x": {"n": 123456789012345678901234567890},"s":"\u2028\u0085é"}}"#;
        assert!(String::from_utf8(line).unwrap().ends_with(&format!("{expected}\n")));
    }

    #[test]
    fn a_sloppy_reply_goes_on_as_it_was_understood() {
        let text = r#"ready {"id":1,"Result":0,"error":null,"result":{"a":1,"a":"\ud83d"}}"#;
        let (mut messages, noise) = Message::from_server(text.into());
        let line: Value = serde_json::from_slice(&messages.remove(0).into_line()).unwrap();
        assert_eq!(line, json!({ "jsonrpc": "2.0", "id": 1, "result": { "a": "\u{fffd}" } }));
        assert_eq!(noise, "ready ");
    }

    #[test]
    fn an_answer_that_cannot_be_read_becomes_an_error() {
        let flood = format!("[{}0]", "0,".repeat(1 << 20));
        for (result, reason) in [
            (flood.as_str(), "message_too_large"),
            (r#"{},"error":{}"#, "invalid_message"),
            (r#"{"cut":"sho"#, "invalid_message"),
        ] {
            let text = format!(r#"{{"jsonrpc":"2.0","id":4,"result":{result}}}"#);
            let answer = Message::from_server(text.into()).0.remove(0).value;
            assert_eq!(
                (&answer["id"], &answer["error"]["data"]["reason"]),
                (&json!(4), &json!(reason))
            );
        }
        assert!(Message::from_server(br#"{"id":4,"level":"info"}"#.into()).0.is_empty());
    }

    #[test]
    fn the_id_is_found_at_either_end_but_not_within() {
        let id = |text: &str| Ends::of(text.as_bytes(), text.as_bytes()).id();
        assert_eq!(id(r#"{"jsonrpc": "2.0", "id": "a", "result": {"id":9"#), Some(json!("a")));
        assert_eq!(id(r#"{"result":{"id":9},"jsonrpc":"2.0","id":4}"#), Some(json!(4)));
        assert_eq!(id(r#"{"result":{"id":9}}"#), None);
    }
}
