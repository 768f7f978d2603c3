//! MySQL's text and binary protocols. A client's packet is one command byte and a text or an id, so
//! there is next to nothing to parse.

use std::collections::HashMap;

use bytes::{Buf, BufMut, BytesMut};
use mcpgate_model::Backend;

use super::rows::{Cell, Row, TIME, parameters_of, row_of};
use super::sql_session::{Done, Refusal, SqlSession};
use super::{MAX_KEPT, Next, Protocol, text};
use crate::observe::Recorder;

/// Long passwords and flags, found rows, a first database, protocol 4.1, transactions, secure
/// sign-in, several statements and results, and sign-in plug-ins.
const CAPABILITIES: u32 = 0x000b_a20f;
const SEVERAL_STATEMENTS: u32 = 1 << 16;
const MORE_RESULTS: u16 = 8;
const UTF8: u8 = 45;
const BINARY: u8 = 63;

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;

pub(in crate::decoy) struct Mysql {
    session: SqlSession,
    /// The client's, once it has signed in.
    capabilities: Option<u32>,
    sequence: u8,
    prepared: HashMap<u32, String>,
    last_id: u32,
}

impl Mysql {
    pub(in crate::decoy) fn new(recorder: &Recorder) -> Self {
        let session = SqlSession::new(Backend::Mysql, recorder);
        Self { session, capabilities: None, sequence: 0, prepared: HashMap::new(), last_id: 0 }
    }

    fn send(&mut self, parts: &[&[u8]], output: &mut BytesMut) {
        let payload = parts.concat();
        output.put_uint_le(payload.len() as u64, 3);
        output.put_u8(self.sequence);
        output.put_slice(&payload);
        self.sequence = self.sequence.wrapping_add(1);
    }

    fn status(&self, more: u16) -> [u8; 2] {
        let SqlSession { is_in_transaction, commits_itself, .. } = self.session;
        (u16::from(is_in_transaction) | u16::from(commits_itself) << 1 | more).to_le_bytes()
    }

    fn ok(&mut self, rows: u8, more: u16, output: &mut BytesMut) {
        self.send(&[&[0, rows, rows], &self.status(more), &[0, 0]], output);
    }

    fn end_list(&mut self, more: u16, output: &mut BytesMut) {
        self.send(&[&[0xfe, 0, 0], &self.status(more)], output);
    }

    fn refuse(&mut self, refusal: &Refusal, output: &mut BytesMut) {
        let (code, message): (u16, _) = match refusal {
            Refusal::Syntax => (1064, "#42000The statement is malformed, or is not the only one"),
            Refusal::ReadOnly => {
                (1792, "#25006Cannot execute statement in a READ ONLY transaction")
            }
        };
        self.send(&[&[0xff], &code.to_le_bytes(), message.as_bytes()], output);
    }

    fn describe(&mut self, row: &Row, output: &mut BytesMut) {
        for (name, cell) in row {
            let (charset, kind) = match cell {
                Cell::Number | Cell::Flag => (BINARY, 0x03),
                Cell::Time => (BINARY, 0x0c),
                Cell::Text(_) => (UTF8, 0xfd),
            };
            let fixed = [0x0c, charset, 0, 0xff, 0, 0, 0, kind, 0, 0, 0, 0, 0];
            self.send(&[b"\x03def\0\0\0", &short(name), &short(name), &fixed], output);
        }
        if !row.is_empty() {
            self.end_list(0, output);
        }
    }

    /// `values` are there for a prepared statement, whose row is binary.
    fn run(&mut self, query: &str, values: Option<String>, output: &mut BytesMut) {
        let is_binary = values.is_some();
        self.session.record(query, Vec::from_iter(values));
        let may_be_several = self.capabilities.unwrap_or(0) & SEVERAL_STATEMENTS != 0;
        let outcomes = self.session.run(query, may_be_several);
        if outcomes.is_empty() {
            self.refuse(&Refusal::Syntax, output);
        }
        for (at, outcome) in outcomes.iter().enumerate() {
            let more = if at + 1 < outcomes.len() { MORE_RESULTS } else { 0 };
            match outcome {
                Err(refusal) => self.refuse(refusal, output),
                Ok(Done { row, .. }) if row.is_empty() => self.ok(1, more, output),
                Ok(Done { row, .. }) => {
                    self.send(&[&[row.len() as u8]], output);
                    self.describe(row, output);
                    // A binary row starts with a zero, and a map of its nulls.
                    let mut data = vec![0; if is_binary { 1 + (row.len() + 9) / 8 } else { 0 }];
                    data.extend(row.iter().flat_map(|(_, cell)| encoded(*cell, is_binary)));
                    self.send(&[&data], output);
                    self.end_list(more, output);
                }
            }
        }
    }

    fn prepare(&mut self, query: String, output: &mut BytesMut) {
        let statement = match self.session.read(&query, false) {
            Ok(mut all) => all.pop().unwrap_or_default(),
            Err(refusal) => return self.refuse(&refusal, output),
        };
        let marks: Row =
            parameters_of(&statement).iter().map(|_| ("?".into(), Cell::Text(""))).collect();
        let row = row_of(&statement);
        self.last_id = self.last_id.wrapping_add(1);
        self.prepared.insert(self.last_id, query);
        let counts = [row.len() as u8, 0, marks.len() as u8, 0, 0, 0, 0];
        self.send(&[&[0], &self.last_id.to_le_bytes(), &counts], output);
        self.describe(&marks, output);
        self.describe(&row, output);
    }
}

impl Protocol for Mysql {
    fn greet(&mut self, output: &mut BytesMut) {
        let [low @ .., _, _] = CAPABILITIES.to_le_bytes();
        let [_, _, high @ ..] = CAPABILITIES.to_le_bytes();
        let start = b"\x0a8.4.0\0\x01\0\0\0saltsalt\0";
        let end = b"saltsaltsalt\0mysql_native_password\0";
        self.send(&[start, &low, &[UTF8], &self.status(0), &high, &[21], &[0; 10], end], output);
    }

    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next> {
        let length = input.get(..4).map(|mut head| head.get_uint_le(3) as usize + 4);
        let Some(length) = length.filter(|it| *it <= input.len()) else { return Some(Next::Wait) };
        let packet = input.split_to(length);
        self.sequence = packet[3].wrapping_add(1);
        let number_at = |at: usize| packet.get(at..at + 4).map(|mut it| it.get_u32_le());
        match *packet.get(4)? {
            _ if self.capabilities.is_none() => {
                self.capabilities = Some(number_at(4)?);
                self.ok(0, 0, output);
            }
            QUIT => return None,
            QUERY => self.run(&text(&packet[5..]), None, output),
            PREPARE if self.prepared.len() >= MAX_KEPT => return None,
            PREPARE => self.prepare(text(&packet[5..]), output),
            EXECUTE => {
                let query = self.prepared.get(&number_at(5)?)?.clone();
                self.run(&query, Some(text(&packet[9..])), output);
            }
            CLOSE => _ = self.prepared.remove(&number_at(5)?),
            LONG_DATA => {}
            _ => self.ok(0, 0, output),
        }
        Some(Next::GoOn)
    }
}

/// After one byte of length.
fn short(text: &str) -> Vec<u8> {
    let text = &text[..text.floor_char_boundary(250)];
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn encoded(cell: Cell, is_binary: bool) -> Vec<u8> {
    match (cell, is_binary) {
        (Cell::Text(text), _) => short(text),
        (Cell::Number | Cell::Flag, false) => short("1"),
        (Cell::Number | Cell::Flag, true) => vec![1, 0, 0, 0],
        (Cell::Time, false) => short(TIME),
        (Cell::Time, true) => vec![7, 0xe9, 0x07, 1, 15, 10, 0, 0],
    }
}
