//! The JSON on which parsers agree.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::refusal::{Reason, Refusal};

/// A parsed value takes some 70 bytes, where its text may take two.
const MAX_VALUES: usize = 1 << 20;
/// Those of an envelope. A map would grow at the fourth.
const USUAL_FIELDS: usize = 4;

pub(super) fn parse(text: &[u8]) -> Result<Value, Refusal> {
    let text = str::from_utf8(text).map_err(|_| Reason::Malformed.because("it is not UTF-8"))?;
    parse_strictly(text, MAX_VALUES)
        .map_err(|(reason, error)| reason.because(format!("the JSON cannot be read: {error}")))
}

/// Refuses a repeated key: some parsers take the first, and others the last.
pub(crate) fn parse_strictly(
    text: &str,
    max_values: usize,
) -> Result<Value, (Reason, serde_json::Error)> {
    let (room, reason) = (Cell::new(max_values), Cell::new(Reason::Malformed));
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Strict { room: &room, reason: &reason }.deserialize(&mut reader);
    value.and_then(|value| reader.end().map(|()| value)).map_err(|error| (reason.get(), error))
}

/// The schema that a local `$ref` in `schema` names, or else `schema` itself.
pub(crate) fn dereferenced<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let pointer = field(schema, "$ref").as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema)
}

/// As `value[name]`. A message's objects are so small that a search is quicker than a hash.
pub(crate) fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    let mut fields = value.as_object().into_iter().flatten();
    fields.find(|(key, _)| *key == name).map_or(&Value::Null, |(_, field)| field)
}

/// Whether a lenient decoder may take one name for the other.
pub(crate) fn is_alike(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        let letters = name.chars().take_while(|&c| c != '\0').filter(|c| c.is_alphanumeric());
        letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    one == other || folded(one).eq(folded(other))
}

/// Leaves nothing in valid JSON at which a reader may end a line. Python ends one at a bare carriage
/// return, and would take the object after it for a message of its own.
pub(crate) fn flatten(json: &mut Vec<u8>) {
    let mut done = 0;
    while let Some(next) = memchr::memchr2(b'\r', b'\n', &json[done..]) {
        done += next;
        json[done] = b' ';
    }
    if json.is_ascii() {
        return;
    }
    let mut text = String::from_utf8_lossy(json).into_owned();
    for (bare, escaped) in [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")]
    {
        if text.contains(bare) {
            text = text.replace(bare, escaped);
        }
    }
    *json = text.into_bytes();
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    room: &'a Cell<usize>,
    reason: &'a Cell<Reason>,
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        let Some(room) = self.room.get().checked_sub(1) else {
            self.reason.set(Reason::TooLarge);
            return Err(Error::custom(format_args!("it holds more than {MAX_VALUES} values")));
        };
        self.room.set(room);
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            if fields.is_empty() {
                fields = Map::with_capacity(USUAL_FIELDS);
            }
            match fields.entry(key) {
                Entry::Vacant(place) => place.insert(members.next_value_seed(self)?),
                Entry::Occupied(taken) => {
                    self.reason.set(Reason::DuplicateKey);
                    return Err(Error::custom(format_args!(
                        "the key `{:.60}` is there twice",
                        taken.key()
                    )));
                }
            };
        }
        Ok(Value::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_alike_as_lenient_decoders_fold_them() {
        for spelling in ["TASKS", "ta\u{17f}\u{212a}s", "ta_sks", " tasks", "tasks\0x"] {
            assert!(is_alike("tasks", spelling), "{spelling}");
        }
        assert!(!is_alike("tasks", "task"));
    }

    #[test]
    fn a_flood_of_tiny_values_is_refused() {
        let text = format!("[{}0]", "0,".repeat(MAX_VALUES));
        assert_eq!(parse(text.as_bytes()).unwrap_err().reason, Reason::TooLarge);
    }
}
