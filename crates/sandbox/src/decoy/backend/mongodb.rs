//! MongoDB, without a sign-in, whose proof a decoy cannot give. One document answers every command.

use std::sync::LazyLock;

use bytes::{Buf, BufMut, BytesMut};
use mcpgate_model::{Backend, Event};
use serde_json::{Value, json};

use super::{Next, Protocol, text};
use crate::observe::Recorder;

const HEADER_BYTES: usize = 16;
const REPLY: u32 = 1;
const MESSAGE: u32 = 2013;
const WANTS_NO_ANSWER: u8 = 2;

static ANSWER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let item = json!({ "_id": "1", "name": "demo", "type": "collection", "key": { "_id": 1 }, "n": 1,
        "sizeOnDisk": 1, "value": 1 });
    document(&json!({
        "ok": 1, "ismaster": true, "isWritablePrimary": true, "minWireVersion": 0, "maxWireVersion": 21,
        "maxBsonObjectSize": 1 << 20, "maxMessageSizeBytes": 1 << 20, "maxWriteBatchSize": 1000,
        "logicalSessionTimeoutMinutes": 30, "version": "7.0.0", "n": 1, "nModified": 1, "value": item,
        "values": ["demo"], "databases": [item], "log": [], "totalLinesWritten": 0,
        "cursor": { "id": 0, "ns": "demo.demo", "firstBatch": [item], "nextBatch": [] },
    }))
});

pub(in crate::decoy) struct Mongodb(Recorder);

impl Mongodb {
    pub(in crate::decoy) fn new(recorder: &Recorder) -> Self {
        Self(recorder.clone())
    }
}

impl Protocol for Mongodb {
    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next> {
        let length = input.get(..4).map(|mut head| head.get_u32_le() as usize);
        let Some(length) = length.filter(|it| *it <= input.len()) else { return Some(Next::Wait) };
        let message = input.split_to(length);
        let (mut head, body) = message.split_at_checked(HEADER_BYTES)?;
        let [_, id, _, kind] = [(); 4].map(|()| head.get_u32_le());
        // The other kind is the first greeting. Its reply has flags, a cursor, a start and a count.
        let mut lead = [&[0; 16][..], &[1, 0, 0, 0]].concat();
        if kind == MESSAGE {
            // After the flags, the section's kind, the document's length and its first field's type.
            let command = text(body.get(10..)?.split(|byte| *byte == 0).next()?);
            if !["hello", "ismaster"].contains(&&*command.to_lowercase()) {
                let values = vec![text(body)];
                self.0.record(
                    None,
                    Event::Statement { backend: Backend::Mongodb, text: command, values },
                );
            }
            if body[0] & WANTS_NO_ANSWER != 0 {
                return Some(Next::GoOn);
            }
            lead = vec![0; 5];
        }
        let length = (HEADER_BYTES + lead.len() + ANSWER.len()) as u32;
        for number in [length, 1, id, if kind == MESSAGE { MESSAGE } else { REPLY }] {
            output.put_u32_le(number);
        }
        output.put_slice(&[&lead[..], &ANSWER].concat());
        Some(Next::GoOn)
    }
}

/// In BSON.
fn document(value: &Value) -> Vec<u8> {
    let items =
        value.as_array().into_iter().flatten().zip(0..).map(|(it, at)| (format!("{at}"), it));
    let fields = value.as_object().into_iter().flatten().map(|(name, it)| (name.clone(), it));
    let with_length = |extra: usize, bytes: &[u8]| {
        [&((bytes.len() + extra) as u32).to_le_bytes(), bytes, &[0]].concat()
    };
    let elements = items.chain(fields).flat_map(|(name, value)| {
        let (kind, bytes) = match value {
            Value::String(text) => (2, with_length(1, text.as_bytes())),
            Value::Object(_) => (3, document(value)),
            Value::Array(_) => (4, document(value)),
            Value::Bool(flag) => (8, vec![u8::from(*flag)]),
            // A cursor's id has to be the longer kind.
            _ if name == "id" => (18, vec![0; 8]),
            number => (16, (number.as_i64().unwrap_or(0) as i32).to_le_bytes().into()),
        };
        [&[kind], name.as_bytes(), &[0], &bytes].concat()
    });
    with_length(5, &elements.collect::<Vec<_>>())
}
