//! One line of the log: a JSON object whose last field chains it to all that came before.

use std::io::Write;

use blake3::{Hash, Hasher};
use jiff::Timestamp;
use mcpgate_secrets::is_secret_argument;
use serde_json::Value;

use crate::refusal::{Refusal, shortened};

pub(super) const START: &[u8] = br#"{"v":1,"seq":"#;
const HASH_START: &[u8] = br#","hash":""#;
const HASH_END: &[u8] = b"\"}\n";
/// Ends a record that was not written whole, so that it cannot pass for one.
pub(super) const CUT_MARK: &[u8] = b" [cut short]\n";
pub(super) const RECOVERED: &str = "recovered";

const MAX_TEXT_BYTES: usize = 256;
/// Past this, the rest of the arguments is left out.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// The last record of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Head {
    pub(super) seq: u64,
    pub(super) hash: Hash,
}

impl Head {
    pub(super) const EMPTY: Self = Self { seq: 0, hash: Hash::from_bytes([0; 32]) };

    /// What a line claims, and the part of it that is hashed. `None` for what is no whole record.
    pub(super) fn of(line: &[u8]) -> Option<(Self, &[u8])> {
        let (rest, hex) = line.strip_suffix(HASH_END)?.split_last_chunk::<64>()?;
        let body = rest.strip_suffix(HASH_START)?;
        let digits = body.strip_prefix(START)?.split(|&byte| byte == b',').next()?;
        let seq = str::from_utf8(digits).ok()?.parse().ok()?;
        let hash = Hash::from_hex(hex).ok().filter(|hash| hash.to_hex().as_bytes() == hex)?;
        Some((Self { seq, hash }, body))
    }

    /// `torn` is whatever lies between this record and the next.
    pub(super) fn next(self, torn: &[u8], body: &[u8]) -> Self {
        let hash = Hasher::new().update(self.hash.as_bytes()).update(torn).update(body).finalize();
        Self { seq: self.seq.saturating_add(1), hash }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Record<'a> {
    /// `start`, `stop`, `allow`, `refuse`, `warn` or `recovered`.
    pub(crate) event: &'static str,
    /// What was judged: a `request`, a `reply`, a `definition` or the `server`.
    pub(crate) on: &'static str,
    pub(crate) caller: &'a str,
    pub(crate) method: &'a str,
    /// Of the tool, the prompt or the resource.
    pub(crate) name: &'a str,
    pub(crate) id: Option<&'a Value>,
    pub(crate) arguments: Option<&'a Value>,
    pub(crate) refusal: Option<&'a Refusal>,
    pub(crate) note: &'a str,
}

impl Record<'_> {
    /// Makes `line` the record after `previous`.
    pub(super) fn write(&self, line: &mut Vec<u8>, previous: Head, torn: &[u8]) -> Head {
        line.clear();
        line.extend_from_slice(START);
        let seq = previous.seq.saturating_add(1);
        let _ = write!(line, r#"{seq},"time":"{:.6}""#, Timestamp::now());
        let (reason, detail) =
            self.refusal.map_or(("", self.note), |it| (it.reason.word(), it.detail.as_str()));
        for (name, text) in [
            ("event", self.event),
            ("on", self.on),
            ("caller", &shortened(self.caller, MAX_TEXT_BYTES)),
            ("method", &shortened(self.method, MAX_TEXT_BYTES)),
            ("name", &shortened(self.name, MAX_TEXT_BYTES)),
            ("reason", reason),
            ("detail", detail),
        ] {
            if !text.is_empty() {
                write_name(line, name);
                write_text(line, text);
            }
        }
        for (name, value) in [("id", self.id), ("arguments", self.arguments)] {
            if let Some(value) = value.filter(|value| !value.is_null()) {
                write_name(line, name);
                write_masked(line, value, line.len() + MAX_ARGUMENT_BYTES);
            }
        }
        let head = previous.next(torn, line);
        for part in [HASH_START, head.hash.to_hex().as_bytes(), HASH_END] {
            line.extend_from_slice(part);
        }
        head
    }
}

fn write_name(line: &mut Vec<u8>, name: &str) {
    for part in [b",\"", name.as_bytes(), b"\":"] {
        line.extend_from_slice(part);
    }
}

/// In ASCII, so that nothing in a log can steer a terminal or reorder what it shows.
fn write_text(line: &mut Vec<u8>, text: &str) {
    let is_plain = |unit: u16| matches!(unit, 0x20..0x7f) && !matches!(unit as u8, b'"' | b'\\');
    line.push(b'"');
    if text.bytes().all(|byte| is_plain(byte.into())) {
        line.extend_from_slice(text.as_bytes());
    } else {
        for unit in text.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if is_plain(unit) => line.push(byte),
                Ok(byte @ (b'"' | b'\\')) => line.extend([b'\\', byte]),
                Ok(b'\n') => line.extend(b"\\n"),
                _ => drop(write!(line, "\\u{unit:04x}")),
            }
        }
    }
    line.push(b'"');
}

/// Stops once the line is `end` bytes long.
fn write_masked(line: &mut Vec<u8>, value: &Value, end: usize) {
    const HIDDEN: &[u8] = br#""********""#;
    match value {
        Value::String(text) => write_text(line, &shortened(text, MAX_TEXT_BYTES)),
        Value::Array(items) => {
            line.push(b'[');
            for (position, item) in items.iter().enumerate() {
                line.extend((position > 0).then_some(b','));
                if line.len() > end {
                    line.extend(br#""...""#);
                    break;
                }
                // As in a command line.
                let flag = position.checked_sub(1).and_then(|before| items[before].as_str());
                if flag.is_some_and(|it| {
                    it.starts_with('-') && !it.contains('=') && is_secret_argument(it)
                }) {
                    line.extend(HIDDEN);
                } else {
                    write_masked(line, item, end);
                }
            }
            line.push(b']');
        }
        Value::Object(fields) => {
            // Headers and variables often come as `{"name": "API_KEY", "value": ...}`.
            let names = fields
                .iter()
                .filter(|(key, _)| ["name", "key"].iter().any(|it| key.eq_ignore_ascii_case(it)));
            let is_pair = names.filter_map(|(_, name)| name.as_str()).any(is_secret_argument);
            line.push(b'{');
            for (position, (key, field)) in fields.iter().enumerate() {
                line.extend((position > 0).then_some(b','));
                if line.len() > end {
                    line.extend(br#""...":null"#);
                    break;
                }
                write_text(line, &shortened(key, MAX_TEXT_BYTES));
                line.push(b':');
                let is_count = field.is_number() && key.ends_with("okens");
                if is_secret_argument(key) && !is_count
                    || is_pair && key.eq_ignore_ascii_case("value")
                {
                    line.extend(HIDDEN);
                } else {
                    write_masked(line, field, end);
                }
            }
            line.push(b'}');
        }
        plain => drop(serde_json::to_writer(line, plain)),
    }
}
